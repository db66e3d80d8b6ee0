//! The request headers with which Inquest's processes mark calls to each other.

/// Marks a call that came by another process, so that a stale address cannot send it round in a circle.
pub(super) const FORWARDED: &str = "inquest-passed-on";

/// Marks a call that a fellow replica has sent here, to be answered from this one's share alone.
pub(super) const ROUTED: &str = "inquest-routed";
