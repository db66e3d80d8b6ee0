//! One counted occurrence of a failure.

/// One failure.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hit<'h> {
    /// When the failure happened, in seconds since 1970.
    pub time: u64,
    pub version: &'h str,
    pub build_id: &'h str,
    pub environment: &'h str,
    /// The hit is from an environment that may not raise alerts.
    pub is_unwatched: bool,
    pub user: Option<u64>,
}
