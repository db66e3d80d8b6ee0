//! The interface of a storage back end for blobs, and the form of its keys.

use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;

/// The maximum size of a blob. A blob is held in memory in one piece.
pub const MAX_BLOB_BYTES: usize = 512 << 20;
pub(super) const SHA1_DIGITS: usize = 40;

/// Storage for blobs. A key is `PROJECT.SHA256`, or `PROJECT.SHA1` for a chunk.
#[async_trait]
pub(super) trait Backend: Send + Sync {
    /// Stores the content. If the key already exists, only its expiry is extended.
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()>;
    /// Extends the expiry, and returns whether the key exists.
    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool>;
    /// Reads the content without checking it. Damaged content may be truncated or changed.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;
    async fn remove(&self, key: &str) -> Result<()>;
    /// Like [`Backend::remove`], but also leaves none of the content in any file.
    async fn erase(&self, key: &str) -> Result<()>;
    async fn remove_expired(&self, now: SystemTime) -> Result<()>;
    /// Lists each key with its expiry.
    async fn list(&self) -> Result<Vec<(String, SystemTime)>>;
    /// The bytes in use and the limit, or `None` if there is no limit.
    async fn usage(&self) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }
}

pub(crate) fn is_chunk(key: &str) -> bool {
    key.rsplit_once('.').is_some_and(|(_, digest)| digest.len() == SHA1_DIGITS)
}
