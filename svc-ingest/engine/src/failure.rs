//! A failure as a third-party client reported it, in a form that is independent of the protocol.

use std::{collections::BTreeMap, time::SystemTime};

use inquest_stacktrace::{ReportKind, Trace};

use crate::{limits, scrub::truncate};

/// The attribute that sets the kind of report, for protocols that have no field for it.
const KIND_ATTRIBUTE: &str = "inquest.kind";
/// The attribute that names the first attachment that was dropped.
pub const DROPPED_ATTACHMENT: &str = "inquest.dropped_attachment";

/// One failure from a third-party client, not yet scrubbed. Such a client cannot correct and resend a report, so long
/// texts and lists are truncated instead of rejected.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Failure {
    /// An id that is the same in every retry. It is empty if the protocol has no such id.
    pub id: String,
    pub program: String,
    pub version: String,
    pub build_id: String,
    pub kind: Option<ReportKind>,
    pub content: Content,
    /// The trace of the event that came with a dump. It is used if the dump cannot be.
    pub fallback: Option<Box<Trace>>,
    pub time: Option<SystemTime>,
    /// When the report was sent, by the same clock as `time`.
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
    /// A stack trace as the runtime printed it, and a fallback in case the text contains no stack.
    Text(String, Box<Trace>),
    /// A minidump or core file, which may still be compressed with gzip or zstd.
    Dump(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub content: Vec<u8>,
}

/// The contents of one request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ParsedRequest {
    pub failure: Option<Failure>,
    pub skipped: Vec<Skipped>,
    pub discarded: Vec<Discarded>,
}

/// A number of events that a client reports having discarded instead of sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Discarded {
    pub reason: &'static str,
    pub count: u64,
}

/// Why a part of an accepted request was not stored. The variants' names appear in a metric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skipped {
    /// A session, a transaction, a log or another item that is not a failure.
    OtherItem,
    /// An attachment that came without its event.
    LoneAttachment,
    /// An attachment that exceeds the limit on the number or size of attachments.
    AttachmentPastLimit,
    /// An attachment, a dump or the end of a long text that exceeds the project's quota.
    AttachmentPastQuota,
    /// A secondary part that could not be read, such as a damaged event that came with a minidump.
    DamagedPart,
}

impl Default for Content {
    fn default() -> Self {
        Self::Trace(Box::default())
    }
}

impl Failure {
    /// Adds an attribute, unless it is empty, its key is already used, or the limit is reached.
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

    /// Attaches a file, unless that would exceed the limits on attachments.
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
