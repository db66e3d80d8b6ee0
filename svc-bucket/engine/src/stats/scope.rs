//! A filter on hits.

/// Selects which hits are counted. The default selects all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope<'s> {
    pub version: Option<&'s str>,
    pub environment: Option<&'s str>,
    /// The earliest time that is counted, in seconds since 1970.
    pub since: Option<u64>,
}
