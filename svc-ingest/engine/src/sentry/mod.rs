//! Sentry's protocol: envelopes, events, and the key of a DSN.

mod chain;
mod client_report;
mod context;
mod dotnet;
mod envelope;
mod facts;
mod frames;
mod pieces;
mod stack;

pub use envelope::{envelope_dsn_key, read_envelope};
pub(crate) use pieces::{BREADCRUMB_FILES, EVENT_FILE, Pieces};

use crate::{ReadError, Reading, json, limits, tree::Trees};

/// Reads the body of the store endpoint: one event.
pub fn read_event(body: &[u8]) -> Result<Reading, ReadError> {
    let mut pieces = Pieces::default();
    pieces.add_event(event(body, &pieces.trees)?);
    pieces.assemble("")
}

/// The key in a header such as `Sentry sentry_version=7, sentry_key=KEY`.
pub fn header_key(header: &str) -> Option<&str> {
    let mut pairs = header.split([',', ' ']).filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| *name == "sentry_key").map(|(_, key)| key.trim_matches('"'))
}

fn event(bytes: &[u8], trees: &Trees) -> Result<serde_json::Value, ReadError> {
    limits::check_size("the event", bytes.len(), limits::EVENT_BYTES)?;
    json::object("the event", bytes, trees)
}
