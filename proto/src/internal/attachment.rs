//! The limits and checks for attachments, which all services share.

use crate::v1::Attachment;
use crate::v1::attachment::{Data, Kind};

impl Attachment {
    /// The most attachments that one message may have.
    pub const MAX_COUNT: usize = 16;
    /// The maximum length of a name.
    pub const MAX_NAME_BYTES: usize = 255;
    const MAX_INPUT_BYTES: u64 = 1 << 20;
    const MAX_TESTS_BYTES: u64 = 256 << 20;

    /// Whether test generation can use the attachment as an initial input.
    pub fn is_input(&self) -> bool {
        matches!(self.kind(), Kind::Input | Kind::Tests)
    }

    /// The length of the attachment's content.
    pub fn size_bytes(&self) -> u64 {
        match &self.data {
            Some(Data::Content(content)) => content.len() as u64,
            Some(Data::Blob(blob)) => blob.size_bytes,
            None => 0,
        }
    }

    /// Checks a list of attachments. The error is worded to follow the name of the list's field.
    pub fn check_all(attachments: &[Self]) -> Result<(), String> {
        if attachments.len() > Self::MAX_COUNT {
            return Err(format!("there may be at most {}", Self::MAX_COUNT));
        }
        let problem = |(number, it): (usize, &Self)| Some(format!("number {number} {}", it.problem()?));
        (1..).zip(attachments).find_map(problem).map_or(Ok(()), Err)
    }

    fn problem(&self) -> Option<&'static str> {
        match self.kind() {
            _ if self.name.len() > Self::MAX_NAME_BYTES => Some("has a name of more than 255 bytes"),
            _ if self.data.is_none() => Some("has neither `content` nor a `blob`"),
            Kind::Input if self.size_bytes() > Self::MAX_INPUT_BYTES => {
                Some("is an input of more than 1 MiB")
            }
            Kind::Tests if self.size_bytes() > Self::MAX_TESTS_BYTES => {
                Some("has more than 256 MiB of tests")
            }
            _ => None,
        }
    }
}
