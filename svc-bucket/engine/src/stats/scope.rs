//! A filter on hits.

/// Which hits count. The default is all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope<'s> {
    pub version: Option<&'s str>,
    pub environment: Option<&'s str>,
    /// A time in seconds since 1970.
    pub since: Option<u64>,
}
