//! The interface of a storage back end for blobs, and the form of its keys.

use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;

/// A blob is held in memory whole.
pub const MAX_BLOB_BYTES: usize = 512 << 20;
pub(super) const SHA1_DIGITS: usize = 40;

/// Where blobs lie. A key is `PROJECT.SHA256`, or `PROJECT.SHA1` for a chunk.
#[async_trait]
pub(super) trait Backend: Send + Sync {
    /// Stores the content, or only moves its expiry on if it is there.
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()>;
    /// Moves the expiry on, and says whether the content is there.
    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool>;
    /// Damaged content may come back cut short or changed.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;
    async fn remove(&self, key: &str) -> Result<()>;
    /// As [`Backend::remove`], and leaves none of the content in any file.
    async fn erase(&self, key: &str) -> Result<()>;
    async fn remove_expired(&self, now: SystemTime) -> Result<()>;
    /// Each key with its expiry.
    async fn list(&self) -> Result<Vec<(String, SystemTime)>>;
    /// The bytes that all blobs take and the most that they may, if there is a limit.
    async fn usage(&self) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }
}

pub(crate) fn is_chunk(key: &str) -> bool {
    key.rsplit_once('.').is_some_and(|(_, digest)| digest.len() == SHA1_DIGITS)
}
