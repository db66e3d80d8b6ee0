//! A report in terms of no protocol.

use std::{collections::BTreeMap, time::SystemTime};

use inquest_stacktrace::{ReportKind, Trace};

use crate::{limits, scrub::truncate};

/// Names the kind of report, in protocols that have no field for it.
const KIND_ATTRIBUTE: &str = "inquest.kind";
/// The attribute that names the first attachment that was not kept.
pub const DROPPED_ATTACHMENT: &str = "inquest.dropped_attachment";

/// One failure, as another system's client has told it. That client cannot be asked to mend it, so
/// what is too long or too many has been cut, and not refused. It is not yet scrubbed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// The same in every retry; empty where the protocol offers nothing of the kind.
    pub id: String,
    pub program: String,
    pub version: String,
    pub build_id: String,
    pub kind: Option<ReportKind>,
    pub content: Content,
    /// What the event beside a dump says of the failure. It counts if the dump cannot be used.
    pub fallback: Option<Box<Trace>>,
    pub time: Option<SystemTime>,
    /// When it was sent, by the same clock as `time`.
    pub sent_time: Option<SystemTime>,
    pub user: String,
    pub fingerprint: Vec<String>,
    pub attributes: BTreeMap<String, String>,
    pub breadcrumbs: Vec<String>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Trace(Box<Trace>),
    /// A runtime's own text, and what is known of the failure should that hold no stack.
    Text(String, Box<Trace>),
    /// It may still be packed in gzip or zstd.
    Dump(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub content: Vec<u8>,
}

/// What a request held.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedRequest {
    pub failure: Option<Failure>,
    pub skipped: Vec<Skipped>,
    pub discarded: Vec<Discarded>,
}

/// Failures that a client says it has not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Discarded {
    pub reason: &'static str,
    pub count: u64,
}

/// Why a part of an accepted request is not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skipped {
    /// A session, a transaction, a log or another item that tells of no failure.
    OtherItem,
    /// An attachment that came without its event.
    LoneAttachment,
    /// An attachment past the limit of their number or size.
    AttachmentPastLimit,
    /// An attachment, a dump or the end of a long text, past the project's quota.
    AttachmentPastQuota,
    /// A part beside the failure that could not be read, such as a damaged event beside a minidump.
    DamagedPart,
}

impl Default for Content {
    fn default() -> Self {
        Self::Trace(Box::default())
    }
}

impl Failure {
    /// Adds an attribute, unless it is empty, its key is taken or there is no more room.
    pub fn add_attribute(&mut self, key: &str, value: &str) {
        if key == KIND_ATTRIBUTE
            && let Some(kind) = ReportKind::from_name(&value.replace('_', "-"))
        {
            self.kind = Some(kind);
        } else if !key.is_empty() && !value.is_empty() && self.attributes.len() < limits::ATTRIBUTES {
            let value = || truncate(value, limits::ATTRIBUTE_VALUE_BYTES);
            self.attributes.entry(truncate(key, limits::ATTRIBUTE_KEY_BYTES)).or_insert_with(value);
        }
    }

    /// Attaches a file, if there is room for it.
    pub(crate) fn attach(&mut self, name: &str, content: &[u8]) -> Result<(), Skipped> {
        let bytes: usize = self.files.iter().map(|file| file.content.len()).sum();
        if self.files.len() == limits::ATTACHMENTS || bytes + content.len() > limits::ATTACHMENT_BYTES {
            self.add_attribute(DROPPED_ATTACHMENT, name);
            return Err(Skipped::AttachmentPastLimit);
        }
        self.files.push(File { name: name.into(), content: content.into() });
        Ok(())
    }
}
