//! The state that all uploads through Sentry's web API share.

use inquest_platform::{Allowance, ServerConfig};
use tokio::sync::Semaphore;

const ASSEMBLIES_AT_ONCE: usize = 2;

/// What all uploads of a process share.
pub(crate) struct Uploads {
    pub(crate) quota: Allowance,
    pub(crate) assembly_slots: Semaphore,
    /// Whether the operator has said where clients reach the server.
    pub(crate) has_public_url: bool,
}

impl Uploads {
    pub(crate) fn new(server: &ServerConfig) -> Self {
        let assembly_slots = Semaphore::new(ASSEMBLIES_AT_ONCE);
        Self { quota: Allowance::default(), assembly_slots, has_public_url: server.public_url.is_some() }
    }
}
