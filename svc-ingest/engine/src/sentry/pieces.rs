//! Gathers the pieces of one event, which envelopes and forms carry in many ways.

use serde::Deserialize;
use serde_json::Value;

use super::{facts, stack};
use crate::{Content, ReadError, Reading, Skipped, limits, upload};

/// The native SDK keeps its event and its breadcrumbs in files, in MessagePack, for Crashpad to send.
pub(crate) const EVENT_FILE: &str = "__sentry-event";
pub(crate) const BREADCRUMB_FILES: &str = "__sentry-breadcrumb";

#[derive(Default)]
pub(crate) struct Pieces<'a> {
    event: Value,
    breadcrumbs: Vec<Value>,
    pub(crate) dump: Option<&'a [u8]>,
    pub(crate) files: Vec<(String, &'a [u8])>,
    pub(crate) skipped: Vec<Skipped>,
}

impl Pieces<'_> {
    /// Adds what the event does not yet say.
    pub(crate) fn add_event(&mut self, event: Value) {
        merge(&mut self.event, event);
    }

    pub(crate) fn add_packed_event(&mut self, bytes: &[u8]) {
        self.unpack(bytes).into_iter().filter(Value::is_object).for_each(|event| self.add_event(event));
    }

    pub(crate) fn add_breadcrumbs(&mut self, bytes: &[u8]) {
        let breadcrumbs = self.unpack(bytes);
        self.breadcrumbs.extend(breadcrumbs);
        // The SDK writes to two files in turn.
        self.breadcrumbs.sort_by_cached_key(|breadcrumb| facts::time(&breadcrumb["timestamp"]));
        self.breadcrumbs.drain(..self.breadcrumbs.len().saturating_sub(limits::BREADCRUMBS));
    }

    /// `event_id`, unless it is empty, counts before that of the event.
    pub(crate) fn assemble(mut self, event_id: &str) -> Result<Reading, ReadError> {
        let content = match self.dump.map(upload::dump) {
            Some(Ok(dump)) => dump,
            Some(Err(error)) if self.event["exception"].is_null() => return Err(error),
            None if self.event.is_null() || self.event["type"] == "transaction" => {
                self.skipped.extend(self.files.iter().map(|_| Skipped::LoneAttachment));
                self.skipped.extend(self.event.is_object().then_some(Skipped::OtherItem));
                return Ok(Reading { failure: None, skipped: self.skipped });
            }
            damaged => {
                self.skipped.extend(damaged.map(|_| Skipped::DamagedPart));
                Content::Trace(stack::trace(&self.event).into())
            }
        };
        if !self.breadcrumbs.is_empty() {
            merge(&mut self.event, serde_json::json!({ "breadcrumbs": self.breadcrumbs }));
        }
        let mut failure = facts::failure(&self.event, event_id, content);
        self.skipped
            .extend(self.files.iter().filter_map(|(name, content)| failure.attach(name, content).err()));
        Ok(Reading { failure: Some(failure), skipped: self.skipped })
    }

    /// The values of a stream, up to any damage: the process may have died while it wrote.
    fn unpack(&mut self, mut bytes: &[u8]) -> Vec<Value> {
        let mut values = Vec::new();
        while (1..=limits::EVENT_BYTES).contains(&bytes.len()) && values.len() < limits::PARTS {
            let mut reader = rmp_serde::Deserializer::new(&mut bytes);
            reader.set_max_depth(limits::NESTING);
            match Value::deserialize(&mut reader) {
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

/// The readers bound the depth.
fn merge(known: &mut Value, more: Value) {
    match (known, more) {
        (known @ Value::Null, more) => *known = more,
        (Value::Object(known), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(known.entry(key).or_insert(Value::Null), value));
        }
        _ => {}
    }
}
