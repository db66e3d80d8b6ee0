//! The request headers with which Inquest's processes mark calls to each other.

/// Marks a call that another process has forwarded, so that a stale address cannot cause a forwarding loop.
pub(super) const FORWARDED: &str = "inquest-passed-on";

/// Marks a call that another replica has routed here. It is answered from this replica's partitions only.
pub(super) const ROUTED: &str = "inquest-routed";
