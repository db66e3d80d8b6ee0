//! The service's part in an erasure. An investigation's session and spectra have its id, so they go by themselves.

use std::sync::Arc;

use inquest_platform::{Eraser, Result};
use inquest_proto::internal::Reach;

use crate::service::Localize;

/// Drops the copies in memory, which a new session of the same name would otherwise be given.
pub(crate) struct MemoryEraser(pub(crate) Arc<Localize>);

#[tonic::async_trait]
impl Eraser for MemoryEraser {
    async fn scrub(&self, _: &Reach) -> Result<Vec<String>> {
        self.0.session_cache.clear().await;
        self.0.last_spectra.clear();
        Ok(Vec::new())
    }
}
