//! The service's part in an erasure. An investigation's session and spectra share its id, so their records are erased
//! with it, and only the caches need handling here.

use std::sync::Arc;

use inquest_platform::{Eraser, Result};
use inquest_proto::internal::ErasureScope;

use crate::service::Localize;

/// Clears the in-memory caches, whose contents a new session of the same name would otherwise inherit.
pub(crate) struct MemoryEraser(pub(crate) Arc<Localize>);

#[tonic::async_trait]
impl Eraser for MemoryEraser {
    async fn scrub(&self, _: &ErasureScope) -> Result<Vec<String>> {
        self.0.session_cache.clear().await;
        self.0.last_spectra.clear();
        Ok(Vec::new())
    }
}
