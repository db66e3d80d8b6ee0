//! Converts one exception of an OpenTelemetry export to a failure.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use inquest_ingest_engine::{Content, Failure, limits, scrub};
use inquest_stacktrace::{Format, Trace};
use sha2::{Digest, Sha256};

const EXCEPTION_KEYS: [&str; 3] = ["exception.type", "exception.message", "exception.stacktrace"];
const USER_KEYS: [&str; 5] = ["enduser.id", "user.id", "user.hash", "user.email", "device.id"];
const BUILD_KEYS: [&str; 4] =
    ["service.name", "service.version", "telemetry.sdk.language", "process.executable.build_id.gnu"];
const ENVIRONMENT_KEYS: [&str; 2] = ["deployment.environment.name", "deployment.environment"];
/// Attributes with these prefixes are not copied to the report. They fill its fields, are personal, or differ in every
/// process.
const EXCLUDED_PREFIXES: [&str; 8] = [
    "exception.",
    "enduser.",
    "user.",
    "device.id",
    "service.name",
    "service.version",
    "service.instance.id",
    "process.pid",
];
/// The most attributes that are kept from one list, which is more than a report holds. Beyond this, only attributes
/// that fill a report's fields are kept.
const MAX_ATTRIBUTES: usize = 2 * limits::ATTRIBUTES;
/// The memory of an attribute without its text, and of a report without its attributes.
const ATTRIBUTE_BYTES: usize = 96;
const REPORT_BYTES: usize = 2 << 10;

/// A log record or a span's event that describes an exception.
pub(crate) struct Record {
    pub(super) own: Attributes,
    pub(super) span: Arc<Attributes>,
    pub(super) resource: Arc<Attributes>,
    /// The log's message or the span's name, after the key of the attribute that it becomes.
    pub(super) title: (&'static str, String),
    pub(super) nanoseconds: u64,
    pub(super) trace_id: Vec<u8>,
    /// An id that is the same in every resend. It is empty if a resend cannot be distinguished from a new failure.
    pub(super) id: String,
}

/// The attributes of one list that a report can use, as text.
#[derive(Default)]
pub(super) struct Attributes {
    pairs: Vec<(String, String)>,
    /// The memory that the attributes use.
    pub(super) bytes: usize,
    /// The digest of all attributes that were added, including those that were not kept.
    digest: Sha256,
    pub(super) has_exception: bool,
}

impl Attributes {
    pub(super) fn add(&mut self, key: &str, value: String) {
        self.digest.update([key.len(), value.len()].map(usize::to_le_bytes).as_flattened());
        self.digest.update(key);
        self.digest.update(&value);
        let is_of_exception = EXCEPTION_KEYS.contains(&key);
        self.has_exception |= is_of_exception;
        let is_field = is_of_exception
            || USER_KEYS.contains(&key)
            || BUILD_KEYS.contains(&key)
            || ENVIRONMENT_KEYS.contains(&key);
        let has_room = self.pairs.len() < MAX_ATTRIBUTES || (is_field && self.find(key).is_none());
        if has_room && !key.is_empty() && !value.is_empty() {
            let key = scrub::truncate(key, limits::ATTRIBUTE_KEY_BYTES);
            let value =
                if is_of_exception { value } else { scrub::truncate(&value, limits::ATTRIBUTE_VALUE_BYTES) };
            self.bytes += ATTRIBUTE_BYTES + key.len() + value.len();
            self.pairs.push((key, value));
        }
    }

    fn find(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    fn take(&mut self, key: &str) -> String {
        let found = self.pairs.iter_mut().find(|(known, _)| known == key);
        found.map(|(_, value)| std::mem::take(value)).unwrap_or_default()
    }
}

impl Record {
    /// Estimates the size of the record's report.
    pub(super) fn report_bytes(&self) -> usize {
        REPORT_BYTES + self.own.bytes + self.span.bytes + self.resource.bytes
    }

    pub(crate) fn into_failure(mut self) -> Failure {
        let [kind, message, stack] = EXCEPTION_KEYS.map(|key| self.own.take(key));
        let lists = [&self.own, &*self.span, &*self.resource];
        let get = |key: &str| lists.iter().find_map(|list| list.find(key)).map(str::to_owned);
        let [program, version, language, build_id] = BUILD_KEYS.map(|key| get(key).unwrap_or_default());
        let known =
            Box::new(Trace { format: Format::of_platform(&language), kind, message, ..Trace::default() });
        let mut failure = Failure {
            id: self.id,
            program,
            version,
            build_id,
            content: if stack.is_empty() { Content::Trace(known) } else { Content::Text(stack, known) },
            time: (self.nanoseconds > 0).then(|| UNIX_EPOCH + Duration::from_nanos(self.nanoseconds)),
            user: USER_KEYS.into_iter().find_map(get).unwrap_or_default(),
            ..Failure::default()
        };
        ENVIRONMENT_KEYS.iter().for_each(|key| failure.add_attribute(key, &get(key).unwrap_or_default()));
        failure.add_attribute(self.title.0, &self.title.1);
        failure.add_attribute("trace.id", &hex::encode(self.trace_id.get(..16).unwrap_or_default()));
        // The resource's attributes go first, because they best describe what failures have in common.
        for (key, value) in lists.iter().rev().flat_map(|list| &list.pairs) {
            if !EXCLUDED_PREFIXES.iter().any(|start| key.starts_with(start)) {
                failure.add_attribute(key, value);
            }
        }
        failure
    }

    /// Derives an id from the distributed trace. An exception is recorded on every span that it propagates through, and
    /// may also be logged. All of those records get the same id.
    pub(super) fn id_in_trace(&self) -> Option<String> {
        if self.trace_id.iter().all(|byte| *byte == 0) {
            return None;
        }
        let (kind, message) = (self.own.find("exception.type")?, self.own.find("exception.message"));
        let digest = Sha256::new().chain_update(&self.trace_id).chain_update(kind).chain_update("\n");
        let digest = digest.chain_update(message.unwrap_or_default()).chain_update(self.origin());
        Some(hex::encode(&digest.finalize()[..16]))
    }

    /// Returns the location where the exception was raised, which is the same on every span. It is empty for Go, whose
    /// stack shows where the error was recorded instead.
    fn origin(&self) -> String {
        let trace =
            self.own.find("exception.stacktrace").and_then(|text| inquest_stacktrace::parse(text).ok());
        let frame = trace.filter(|it| it.format != Format::Go).and_then(|it| it.frames.into_iter().next());
        frame.map(|frame| format!("\n{frame}")).unwrap_or_default()
    }

    /// Hashes the record's whole content.
    pub(super) fn digest(&self, span_id: &[u8]) -> [u8; 16] {
        let mut digest = Sha256::new().chain_update(self.nanoseconds.to_be_bytes());
        for list in [&self.own, &*self.span, &*self.resource] {
            digest.update(list.digest.clone().finalize());
        }
        let digest =
            digest.chain_update(&self.trace_id).chain_update(span_id).chain_update(&self.title.1).finalize();
        std::array::from_fn(|at| digest[at])
    }
}
