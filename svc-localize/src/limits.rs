//! The limits of a session.

/// How many rows a session or an event includes.
pub(crate) const SHOWN_ROWS: usize = 50;

/// The number of labels is bounded because every undo replays them, and every response includes them.
pub(crate) const MAX_LABELS: usize = 2000;
