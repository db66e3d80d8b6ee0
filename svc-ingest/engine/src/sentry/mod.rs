//! Reads Sentry's protocol: envelopes, events, and the key of a DSN.

mod chain;
mod client_report;
mod context;
mod dotnet;
mod envelope;
mod event_parts;
mod frames;
mod metadata;
mod stack;

pub use envelope::{envelope_dsn_key, read_envelope};
pub(crate) use event_parts::{BREADCRUMB_FILES, EVENT_FILE, EventParts};

use crate::{ParsedRequest, ReadError, json, limits, tree::TreeBudget};

/// Reads the body of the store endpoint: one event.
pub fn read_event(body: &[u8]) -> Result<ParsedRequest, ReadError> {
    let mut parts = EventParts::default();
    parts.add_event(event(body, &parts.budget)?);
    parts.assemble("")
}

/// Returns the key in a header such as `Sentry sentry_version=7, sentry_key=KEY`.
pub fn header_key(header: &str) -> Option<&str> {
    let mut pairs = header.split([',', ' ']).filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| *name == "sentry_key").map(|(_, key)| key.trim_matches('"'))
}

fn event(bytes: &[u8], budget: &TreeBudget) -> Result<serde_json::Value, ReadError> {
    limits::check_size("the event", bytes.len(), limits::EVENT_BYTES)?;
    json::object("the event", bytes, budget)
}
