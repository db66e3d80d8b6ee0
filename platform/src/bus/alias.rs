//! Aliases of message ids.
//!
//! A NATS cluster may treat an id as a duplicate although it has never stored the message. Such a message is
//! published again under an alias of its id.

/// Separates an id from the number of its alias.
const SEPARATOR: &str = "~retry-";

pub(super) fn alias(id: &str, number: usize) -> String {
    format!("{id}{SEPARATOR}{number}")
}

/// The id of a message that may have been stored under an alias.
pub(super) fn original_id(id: &str) -> &str {
    id.rsplit_once(SEPARATOR).map_or(id, |(original, _)| original)
}
