//! The state that all uploads through Sentry's web API share.

use inquest_platform::{RateLimiter, ServerConfig};
use tokio::sync::Semaphore;

const ASSEMBLIES_AT_ONCE: usize = 2;

/// The quota and the concurrency limit that all uploads in a process share.
pub(crate) struct Uploads {
    pub(crate) quota: RateLimiter,
    pub(crate) assembly_slots: Semaphore,
    /// Whether the operator has configured the server's public URL.
    pub(crate) has_public_url: bool,
}

impl Uploads {
    pub(crate) fn new(server: &ServerConfig) -> Self {
        let assembly_slots = Semaphore::new(ASSEMBLIES_AT_ONCE);
        Self { quota: RateLimiter::default(), assembly_slots, has_public_url: server.public_url.is_some() }
    }
}
