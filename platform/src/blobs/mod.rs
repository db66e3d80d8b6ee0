//! Large content, named by its hash, within a project, until it expires.

mod files;
mod objects;

pub(crate) use files::FORMAT_VERSION;

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use inquest_proto::{names::ProjectName, v1::Blob};
use prost::Message;

use crate::{Error, Result, blocking, ids, nats::Nats};

/// A blob is held in memory whole.
pub const MAX_BLOB_BYTES: usize = 512 << 20;

const COLLECTION: &str = "blobs";
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Blobs {
    shelf: Arc<dyn Shelf>,
    /// Keeps a sweep from removing a blob whose life is being extended.
    sweeping: Arc<tokio::sync::RwLock<()>>,
}

/// Where blobs lie. A key is `PROJECT.SHA256`.
#[async_trait]
trait Shelf: Send + Sync {
    /// Stores the content, or only moves its expiry on if it is there.
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()>;
    /// Moves the expiry on, and says whether the content is there.
    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool>;
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;
    async fn remove(&self, key: &str) -> Result<()>;
    async fn remove_expired(&self, now: SystemTime) -> Result<()>;
    /// Each key with its expiry.
    async fn list(&self) -> Result<Vec<(String, SystemTime)>>;
}

impl Blobs {
    pub(crate) fn in_folder(folder: &Path) -> Result<Self> {
        Ok(Self { shelf: Arc::new(files::Files::open(folder)?), sweeping: Arc::default() })
    }

    pub(crate) async fn on_nats(nats: &Nats) -> Result<Self> {
        Ok(Self { shelf: Arc::new(objects::Objects::open(nats).await?), sweeping: Arc::default() })
    }

    /// Stores content for at least `lifetime` from now.
    pub async fn put(
        &self,
        project: &ProjectName,
        content: impl Into<Bytes>,
        lifetime: Duration,
    ) -> Result<Blob> {
        let content = content.into();
        if content.len() > MAX_BLOB_BYTES {
            return Err(Error::TooLarge { what: "a blob", bytes: content.len(), limit: MAX_BLOB_BYTES });
        }
        let digest = digest(content.clone()).await;
        let blob = Blob { name: project.child(COLLECTION, &digest), size_bytes: content.len() as u64 };
        let _no_sweep = self.sweeping.read().await;
        self.shelf.put(&format!("{}.{digest}", project.id()), content, SystemTime::now() + lifetime).await?;
        Ok(blob)
    }

    /// The content of a blob of this project. Another project's blob is as good as missing, so a
    /// name from a request needs no other check.
    pub async fn get(&self, project: &ProjectName, blob: &Blob) -> Result<Bytes> {
        let wanted = digest_in(project, blob)?;
        let content = self.shelf.get(&format!("{}.{wanted}", project.id())).await?;
        let content = content.ok_or_else(|| Error::BlobMissing(blob.name.clone()))?;
        if digest(content.clone()).await != wanted {
            return Err(Error::Corrupt(format!("{} does not match its hash", blob.name)));
        }
        Ok(content)
    }

    /// Keeps a blob of this project for at least `lifetime` from now.
    pub async fn extend(&self, project: &ProjectName, blob: &Blob, lifetime: Duration) -> Result<()> {
        let key = format!("{}.{}", project.id(), digest_in(project, blob)?);
        let _no_sweep = self.sweeping.read().await;
        let is_there = self.shelf.extend(&key, SystemTime::now() + lifetime).await?;
        if is_there { Ok(()) } else { Err(Error::BlobMissing(blob.name.clone())) }
    }

    /// Removes a blob of this project before its time, for everybody who has stored that content.
    pub async fn delete(&self, project: &ProjectName, blob: &Blob) -> Result<()> {
        let key = format!("{}.{}", project.id(), digest_in(project, blob)?);
        let _no_put = self.sweeping.write().await;
        self.shelf.remove(&key).await
    }

    /// Stores a message in protobuf's binary form.
    pub async fn put_message(
        &self,
        project: &ProjectName,
        message: &impl Message,
        lifetime: Duration,
    ) -> Result<Blob> {
        self.put(project, message.encode_to_vec(), lifetime).await
    }

    pub async fn get_message<M: Message + Default>(&self, project: &ProjectName, blob: &Blob) -> Result<M> {
        M::decode(self.get(project, blob).await?).map_err(|error| {
            Error::Invalid(format!("{} does not hold the expected message: {error}", blob.name))
        })
    }

    /// For a backup: each key with its expiry.
    pub(crate) async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        self.shelf.list().await
    }

    pub(crate) async fn get_by_key(&self, key: &str) -> Result<Option<Bytes>> {
        self.shelf.get(key).await
    }

    /// Stores what a backup holds under a key, which must fit it.
    pub(crate) async fn restore(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        let (project, wanted) = key.split_once('.').unwrap_or_default();
        if ProjectName::new(project).is_err() || digest(content.clone()).await != wanted {
            return Err(Error::Corrupt(format!("the blob {key:?} does not match its hash")));
        }
        let _no_sweep = self.sweeping.read().await;
        self.shelf.put(key, content, expiry).await
    }

    pub(crate) async fn sweep(&self, now: SystemTime) -> Result<()> {
        let _no_put = self.sweeping.write().await;
        self.shelf.remove_expired(now).await
    }

    pub(crate) async fn sweep_regularly(self) -> Result<()> {
        loop {
            if let Err(error) = self.sweep(SystemTime::now()).await {
                tracing::warn!(%error, "expired blobs stay until the next sweep");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}

fn digest_in(project: &ProjectName, blob: &Blob) -> Result<String> {
    let (owner, digest) = ProjectName::parse_child(&blob.name, COLLECTION)?;
    let well_formed = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    if owner == *project && well_formed { Ok(digest) } else { Err(Error::BlobMissing(blob.name.clone())) }
}

async fn digest(content: Bytes) -> String {
    blocking(move || ids::sha256_hex(&content)).await
}
