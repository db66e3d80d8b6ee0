//! The limits of a session.

/// The rows that a session or an event shows.
pub(crate) const SHOWN_ROWS: usize = 50;

/// Every undo replays the labels, and every answer carries them.
pub(crate) const MAX_LABELS: usize = 2000;
