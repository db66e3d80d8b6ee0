//! Assembles one event from its parts, which envelopes and forms deliver in many ways.

use serde::de::DeserializeSeed;
use serde_json::Value;

use super::{metadata, stack};
use crate::{
    Content, DROPPED_ATTACHMENT, Discarded, ParsedRequest, ReadError, Skipped, dump, json, limits,
    tree::TreeBudget,
};

/// Sentry's native SDK writes its event and breadcrumbs to these MessagePack files, which Crashpad then sends.
pub(crate) const EVENT_FILE: &str = "__sentry-event";
pub(crate) const BREADCRUMB_FILES: &str = "__sentry-breadcrumb";

#[derive(Default)]
pub(crate) struct EventParts<'a> {
    event: Value,
    breadcrumbs: Vec<Value>,
    /// The name of an attachment that arrived truncated.
    truncated_file: Option<String>,
    pub(crate) budget: TreeBudget,
    /// The dump, or the reason why it is incomplete.
    pub(crate) dump: Option<Result<&'a [u8], ReadError>>,
    pub(crate) discarded: Vec<Discarded>,
    pub(crate) files: Vec<(String, &'a [u8])>,
    pub(crate) skipped: Vec<Skipped>,
}

impl EventParts<'_> {
    /// Merges another part of the event. Fields that are already set keep their values.
    pub(crate) fn add_event(&mut self, event: Value) {
        merge(&mut self.event, event);
    }

    pub(crate) fn add_msgpack_event(&mut self, bytes: &[u8]) {
        self.read_msgpack(bytes).into_iter().filter(Value::is_object).for_each(|event| self.add_event(event));
    }

    pub(crate) fn add_breadcrumbs(&mut self, bytes: &[u8]) {
        let breadcrumbs = self.read_msgpack(bytes);
        self.breadcrumbs.extend(breadcrumbs);
        // The SDK alternates between two files, so the breadcrumbs need sorting.
        self.breadcrumbs.sort_by_cached_key(|breadcrumb| metadata::time(&breadcrumb["timestamp"]));
        self.breadcrumbs.drain(..self.breadcrumbs.len().saturating_sub(limits::BREADCRUMBS));
    }

    /// Records that a part is incomplete. It is dropped, because the scrubber would not recognise half of a secret.
    pub(crate) fn add_truncated_part(&mut self, file_name: Option<String>) {
        self.skipped.push(Skipped::DamagedPart);
        self.truncated_file = file_name;
    }

    /// Whether an event or a dump has been read.
    pub(crate) fn has_failure(&self) -> bool {
        !self.event.is_null() || matches!(self.dump, Some(Ok(_)))
    }

    /// Whether the event alone, without its dump, is enough for a report.
    fn describes_failure(&self) -> bool {
        let has_stack = |holder: &Value| !json::items(&holder["stacktrace"]["frames"]).is_empty();
        ["exception", "message", "logentry"].iter().any(|key| !self.event[key].is_null())
            || json::items(&self.event["threads"]).iter().chain([&self.event]).any(has_stack)
    }

    /// Builds the failure. A non-empty `event_id` overrides the id inside the event.
    pub(crate) fn assemble(mut self, event_id: &str) -> Result<ParsedRequest, ReadError> {
        let content = match self.dump.take().map(|bytes| bytes.and_then(dump::read)) {
            Some(Ok(dump)) => dump,
            Some(Err(error)) if !self.describes_failure() => return Err(error),
            None if self.event.is_null() || self.event["type"] == "transaction" => {
                self.skipped.extend(self.files.iter().map(|_| Skipped::LoneAttachment));
                self.skipped.extend(self.event.is_object().then_some(Skipped::OtherItem));
                return Ok(ParsedRequest { failure: None, skipped: self.skipped, discarded: self.discarded });
            }
            damaged => {
                if damaged.is_some() && !self.skipped.contains(&Skipped::DamagedPart) {
                    self.skipped.push(Skipped::DamagedPart);
                }
                Content::Trace(stack::trace(&self.event).into())
            }
        };
        if !self.breadcrumbs.is_empty() {
            merge(&mut self.event, serde_json::json!({ "breadcrumbs": self.breadcrumbs }));
        }
        let mut failure = metadata::failure(&self.event, event_id, content);
        if matches!(failure.content, Content::Dump(_)) && self.describes_failure() {
            failure.fallback = Some(stack::trace(&self.event).into());
        }
        failure.add_attribute(DROPPED_ATTACHMENT, &self.truncated_file.unwrap_or_default());
        self.skipped
            .extend(self.files.iter().filter_map(|(name, content)| failure.attach(name, content).err()));
        Ok(ParsedRequest { failure: Some(failure), skipped: self.skipped, discarded: self.discarded })
    }

    /// Reads MessagePack values up to the first damage, since the process may have died while writing them.
    fn read_msgpack(&mut self, mut bytes: &[u8]) -> Vec<Value> {
        let mut values = Vec::new();
        while (1..=limits::EVENT_BYTES).contains(&bytes.len()) && values.len() < limits::PARTS {
            let mut reader = rmp_serde::Deserializer::new(&mut bytes);
            reader.set_max_depth(limits::NESTING);
            match self.budget.builder().deserialize(&mut reader) {
                Ok(value) => values.push(value),
                Err(_) => {
                    self.skipped.push(Skipped::DamagedPart);
                    return values;
                }
            }
        }
        self.skipped.extend((!bytes.is_empty()).then_some(Skipped::DamagedPart));
        values
    }
}

/// Fills in what `known` lacks from `more`. The recursion is safe because the parsers bound the depth.
fn merge(known: &mut Value, more: Value) {
    match (known, more) {
        (known @ Value::Null, more) => *known = more,
        (Value::Object(known), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(known.entry(key).or_insert(Value::Null), value));
        }
        _ => {}
    }
}
