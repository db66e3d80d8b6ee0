//! An in-memory cache of converted symbol files, limited by size.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::converted::Symbols;
use crate::lock::lock;

/// The estimated overhead of a cache entry.
const ENTRY_BYTES: usize = 1024;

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
    max_bytes: usize,
    entries: Mutex<Entries<T>>,
    /// Allows only one conversion at a time, because a conversion needs several times the file's size in memory.
    converting: Mutex<()>,
}

struct Entries<T> {
    by_key: HashMap<String, (Arc<T>, u64)>,
    uses: u64,
    bytes: usize,
}

impl<T: Cached> SymbolCache<T> {
    pub fn new(max_bytes: usize) -> Self {
        let entries = Entries { by_key: HashMap::new(), uses: 0, bytes: 0 };
        Self { max_bytes, entries: Mutex::new(entries), converting: Mutex::default() }
    }

    pub fn get(&self, key: &str) -> Option<Arc<T>> {
        lock(&self.entries).get(key)
    }

    /// Returns a cached file, or converts and caches it. This may block while other files are being converted.
    pub fn get_or_convert<E>(&self, key: &str, convert: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        if let Some(symbols) = self.get(key) {
            return Ok(symbols);
        }
        let _turn = lock(&self.converting);
        let symbols = self.get(key).map_or_else(|| convert().map(Arc::new), Ok)?;
        lock(&self.entries).insert(key, symbols.clone(), self.max_bytes);
        Ok(symbols)
    }

    pub fn remove(&self, key: &str) {
        lock(&self.entries).remove(key);
    }
}

impl<T: Cached> Entries<T> {
    fn get(&mut self, key: &str) -> Option<Arc<T>> {
        let (symbols, last_use) = self.by_key.get_mut(key)?;
        self.uses += 1;
        *last_use = self.uses;
        Some(symbols.clone())
    }

    /// Adds a file. A file larger than the limit evicts all others, which is better than converting it for each report.
    fn insert(&mut self, key: &str, symbols: Arc<T>, max_bytes: usize) {
        self.remove(key);
        self.bytes += ENTRY_BYTES + symbols.size_bytes();
        while self.bytes > max_bytes
            && let Some((oldest, _)) = self.by_key.iter().min_by_key(|(_, (_, last_use))| *last_use)
        {
            self.remove(&oldest.clone());
        }
        self.uses += 1;
        self.by_key.insert(key.to_owned(), (symbols, self.uses));
    }

    fn remove(&mut self, key: &str) {
        self.bytes -= self.by_key.remove(key).map_or(0, |(symbols, _)| ENTRY_BYTES + symbols.size_bytes());
    }
}
