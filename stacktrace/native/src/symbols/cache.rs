//! An in-memory cache of converted symbol files, limited by size.

use std::sync::{Arc, Mutex};

use quick_cache::{OptionsBuilder, Weighter, sync::Cache};

use super::converted::Symbols;
use crate::lock::lock;

/// The estimated overhead of a cache entry.
const ENTRY_BYTES: usize = 1024;
/// The expected number of cached files. It determines how many evicted keys the cache remembers.
const ESTIMATED_FILES: usize = 1024;

/// A converted file that can be cached.
pub trait Cached {
    /// Returns the approximate memory use. The result must never change.
    fn size_bytes(&self) -> usize;
}

impl Cached for Symbols {
    fn size_bytes(&self) -> usize {
        Symbols::size_bytes(self)
    }
}

/// A cache of converted files. The caller chooses the keys, and a key must identify both a file's content and its
/// owner.
pub struct SymbolCache<T = Symbols> {
    entries: Cache<String, Arc<T>, SizeWeighter>,
    /// Allows only one conversion at a time, because a conversion needs several times the file's size in memory.
    converting: Mutex<()>,
}

/// Weighs a file by its memory use, but never above the cache's capacity. So an oversized file is admitted and evicts
/// all others, which is better than converting it for each report.
#[derive(Clone)]
struct SizeWeighter {
    max_bytes: usize,
}

impl<T: Cached> Weighter<String, Arc<T>> for SizeWeighter {
    fn weight(&self, _: &String, file: &Arc<T>) -> u64 {
        (ENTRY_BYTES + file.size_bytes()).min(self.max_bytes) as u64
    }
}

impl<T: Cached> SymbolCache<T> {
    pub fn new(max_bytes: usize) -> Self {
        // The cache rejects a file that exceeds the hot part of one shard, so that part must be the whole capacity.
        let options = OptionsBuilder::new()
            .shards(1)
            .hot_allocation(1.0)
            .estimated_items_capacity(ESTIMATED_FILES)
            .weight_capacity(max_bytes as u64)
            .build()
            .expect("both capacities are set");
        let entries =
            Cache::with_options(options, SizeWeighter { max_bytes }, Default::default(), Default::default());
        Self { entries, converting: Mutex::default() }
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        self.entries.get(key)
    }

    /// Returns a cached file, or converts and caches it. This may block while other files are being converted.
    pub fn get_or_convert<E>(&self, key: &str, convert: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        if let Some(file) = self.get(key) {
            return Ok(file);
        }
        let _guard = lock(&self.converting);
        // Another thread may have converted the file while this one waited.
        if let Some(file) = self.get(key) {
            return Ok(file);
        }
        let file = Arc::new(convert()?);
        self.entries.insert(key.to_owned(), file.clone());
        Ok(file)
    }

    pub fn remove(&self, key: &str) {
        self.entries.remove(key);
    }
}
