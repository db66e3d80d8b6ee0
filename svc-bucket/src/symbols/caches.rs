//! The in-memory caches of converted symbol files and mappings.

use inquest_mappings::Mapping;
use inquest_native::SymbolCache;

/// The size of each of the two caches.
const CACHE_BYTES: usize = 256 << 20;

/// Converted files, keyed by the names of their blobs.
pub(crate) struct SymbolCaches {
    pub(super) native: SymbolCache,
    pub(super) mappings: SymbolCache<Mapping>,
    /// Stops the deletion of one file from deleting the blob of another that is being added.
    pub(super) changing: tokio::sync::Mutex<()>,
}

impl Default for SymbolCaches {
    fn default() -> Self {
        Self {
            native: SymbolCache::new(CACHE_BYTES),
            mappings: SymbolCache::new(CACHE_BYTES),
            changing: Default::default(),
        }
    }
}
