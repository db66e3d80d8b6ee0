//! The state that the service's handlers and tasks share.

use inquest_platform::{Platform, Store};

use crate::cache::{LastSpectra, SessionCache};

pub(crate) struct Localize {
    pub(crate) platform: Platform,
    pub(crate) store: Store,
    pub(crate) last_spectra: LastSpectra,
    pub(crate) session_cache: SessionCache,
}
