//! Stores the chunks of an upload in progress. Any replica can receive a chunk, and any replica can assemble them.
//!
//! A chunk is a blob whose key is its SHA-1, because that is how the sender names it. Backups leave chunks out.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use inquest_proto::names::ProjectName;

use super::{Blobs, backend::SHA1_DIGITS};
use crate::{Error, Result, blocking, ids};

const LIFETIME: Duration = Duration::from_secs(4 * 3600);

impl Blobs {
    /// Stores a chunk. `sha1` must be the SHA-1 of the content, in hex.
    pub async fn put_chunk(&self, project: &ProjectName, sha1: &str, content: Bytes) -> Result<()> {
        let (key, hashed) = (key(project, sha1)?, content.clone());
        if !blocking(move || ids::sha1_hex(&hashed)).await.eq_ignore_ascii_case(sha1) {
            return Err(Error::Invalid(format!("the chunk {sha1} does not have that SHA-1")));
        }
        let _no_sweep = self.sweeping.read().await;
        self.backend.put(&key, content, SystemTime::now() + LIFETIME).await
    }

    /// Returns whether the chunk exists, and extends its expiry if it does.
    pub async fn keep_chunk(&self, project: &ProjectName, sha1: &str) -> Result<bool> {
        let key = key(project, sha1)?;
        let _no_sweep = self.sweeping.read().await;
        self.backend.extend(&key, SystemTime::now() + LIFETIME).await
    }

    pub async fn get_chunk(&self, project: &ProjectName, sha1: &str) -> Result<Bytes> {
        let content = self.get_by_key(&key(project, sha1)?).await?;
        content.ok_or_else(|| Error::BlobMissing(format!("the chunk {sha1}")))
    }
}

fn key(project: &ProjectName, sha1: &str) -> Result<String> {
    match sha1.len() == SHA1_DIGITS && sha1.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(format!("{}.{}", project.id(), sha1.to_ascii_lowercase())),
        false => Err(Error::Invalid(format!("a chunk is named by its SHA-1, in {SHA1_DIGITS} hex digits"))),
    }
}
