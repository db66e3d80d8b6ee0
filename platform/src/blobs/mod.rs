//! Content-addressed storage for large data. Each blob belongs to a project and has an expiry.

mod backend;
mod chunks;
mod files;
mod objects;

use backend::Backend;
pub use backend::MAX_BLOB_BYTES;
pub(crate) use backend::is_chunk;
pub(crate) use files::FORMAT_VERSION;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use inquest_proto::{names::ProjectName, v1::Blob};
use prost::Message;

use crate::{
    DamageLog, Error, Registry, Result, backoff::Backoff, blocking, consume::settled, ids, nats::Nats,
};

const COLLECTION: &str = "blobs";
/// The share of the blob storage that reports may fill. The rest is reserved for investigations and symbol uploads.
const REPORTS_SHARE: f64 = 0.9;
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// A handle to the blob storage.
#[derive(Clone)]
pub struct Blobs {
    backend: Arc<dyn Backend>,
    /// Prevents a sweep from deleting a blob while its expiry is being extended.
    sweeping: Arc<tokio::sync::RwLock<()>>,
    damage: DamageLog,
    /// The directory or the object store, as shown in damage notes.
    location: PathBuf,
}

impl Blobs {
    pub(crate) fn in_directory(directory: &Path, damage: &DamageLog) -> Result<Self> {
        Ok(Self::new(files::Files::open(directory, damage)?, directory, damage))
    }

    /// Opens blob storage in a directory, for a process that is not a server.
    pub fn private(directory: &Path) -> Result<Self> {
        Self::in_directory(&directory.join(COLLECTION), &DamageLog::of(directory))
    }

    pub(crate) async fn on_nats(nats: &Nats, damage: &DamageLog) -> Result<Self> {
        Ok(Self::new(objects::Objects::open(nats).await?, Path::new("nats:inquest_blobs"), damage))
    }

    fn new(backend: impl Backend + 'static, location: &Path, damage: &DamageLog) -> Self {
        Self {
            backend: Arc::new(backend),
            sweeping: Arc::default(),
            damage: damage.clone(),
            location: location.into(),
        }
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
        self.backend
            .put(&format!("{}.{digest}", project.id()), content, SystemTime::now() + lifetime)
            .await?;
        Ok(blob)
    }

    /// Reads a blob of this project. Another project's blob is reported as missing, so a name from a request needs no
    /// other check.
    pub async fn get(&self, project: &ProjectName, blob: &Blob) -> Result<Bytes> {
        let content = self.get_by_key(&format!("{}.{}", project.id(), digest_in(project, blob)?)).await?;
        content.ok_or_else(|| Error::BlobMissing(blob.name.clone()))
    }

    /// Keeps a blob of this project for at least `lifetime` from now.
    pub async fn extend(&self, project: &ProjectName, blob: &Blob, lifetime: Duration) -> Result<()> {
        let key = format!("{}.{}", project.id(), digest_in(project, blob)?);
        let _no_sweep = self.sweeping.read().await;
        let is_there = self.backend.extend(&key, SystemTime::now() + lifetime).await?;
        if is_there { Ok(()) } else { Err(Error::BlobMissing(blob.name.clone())) }
    }

    /// Deletes a blob of this project before it expires, even if other callers have stored the same content.
    pub async fn delete(&self, project: &ProjectName, blob: &Blob) -> Result<()> {
        let key = format!("{}.{}", project.id(), digest_in(project, blob)?);
        let _no_put = self.sweeping.write().await;
        self.backend.remove(&key).await
    }

    /// Like [`Blobs::delete`], but takes a key and leaves none of the blob's bytes in any file.
    pub(crate) async fn erase(&self, key: &str) -> Result<()> {
        let _no_put = self.sweeping.write().await;
        self.backend.erase(key).await
    }

    /// Deletes each blob, unless its expiry has been extended past the time that is paired with it.
    pub async fn delete_unless_kept_longer(
        &self,
        project: &ProjectName,
        blobs: Vec<(Blob, SystemTime)>,
    ) -> Result<()> {
        if blobs.is_empty() {
            return Ok(());
        }
        let expiries: HashMap<_, _> = self.backend.list().await?.into_iter().collect();
        for (blob, time) in blobs {
            let key = format!("{}.{}", project.id(), digest_in(project, &blob)?);
            if expiries.get(&key).is_some_and(|expiry| *expiry <= time) {
                self.delete(project, &blob).await?;
            }
        }
        Ok(())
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

    /// How many more bytes of dumps and attachments reports may store.
    pub async fn free_bytes_for_reports(&self) -> Result<u64> {
        let room = |(used, limit): (u64, u64)| ((limit as f64 * REPORTS_SHARE) as u64).saturating_sub(used);
        Ok(self.backend.usage().await?.map_or(u64::MAX, room))
    }

    /// The share of the blob storage that is in use, or `None` if there is no limit.
    pub(crate) async fn fullness(&self) -> Result<Option<f64>> {
        Ok(self.backend.usage().await?.map(|(used, limit)| used as f64 / limit as f64))
    }

    /// Lists each key with its expiry.
    pub(crate) async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        self.backend.list().await
    }

    /// Reads a blob and checks its hash. A damaged blob returns [`Error::Corrupt`] and is deleted, so that the same
    /// content can be stored again.
    pub(crate) async fn get_by_key(&self, key: &str) -> Result<Option<Bytes>> {
        let Some(content) = self.backend.get(key).await? else { return Ok(None) };
        if matches_key(key, &content).await {
            return Ok(Some(content));
        }
        self.quarantine(key, content).await;
        let _no_put = self.sweeping.write().await;
        self.backend.remove(key).await?;
        Err(Error::Corrupt(format!("the blob {key} does not match its hash")))
    }

    /// Stores a blob from a backup. A blob that was already damaged in the backup is quarantined instead.
    pub(crate) async fn restore(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !key
            .split_once('.')
            .is_some_and(|(project, hash)| ProjectName::new(project).is_ok() && is_hex(hash))
        {
            return Err(Error::Corrupt(format!("{key:?} is not a valid blob key")));
        }
        if !matches_key(key, &content).await {
            self.quarantine(key, content).await;
            return Ok(());
        }
        let _no_sweep = self.sweeping.read().await;
        self.backend.put(key, content, expiry).await
    }

    /// Saves a damaged blob next to its damage note, because most of a damaged attachment is often still readable.
    async fn quarantine(&self, key: &str, content: Bytes) {
        let (damage, file) = (self.damage.clone(), self.location.join(key));
        blocking(move || {
            let keep = |path: PathBuf| crate::write_atomically(&path, &content).map(|()| path);
            let remains = match damage.quarantine_path(&file).and_then(keep) {
                Ok(path) => format!("Its bytes are in {}.", path.display()),
                Err(error) => format!("Its bytes could not be kept: {error}."),
            };
            damage
                .lost(&file, format!("This attachment, dump or snapshot does not match its hash. {remains}"));
        })
        .await;
    }

    pub(crate) async fn sweep(&self, now: SystemTime) -> Result<()> {
        let _no_put = self.sweeping.write().await;
        self.backend.remove_expired(now).await
    }

    /// Deletes expired blobs until shutdown. A blob is deleted only once all work that was submitted before its expiry
    /// is settled.
    pub(crate) async fn sweep_periodically(self, registry: Registry) -> Result<()> {
        let (mut last, mut backoff) = (None, Backoff::default());
        loop {
            let sweep = async {
                let settled = settled::earliest(&registry).await?;
                match settled.filter(|_| settled != last) {
                    Some(time) => self.sweep(time).await.map(|()| settled),
                    None => Ok(settled),
                }
            };
            match sweep.await {
                Ok(settled) => last = settled,
                Err(error) => tracing::warn!(%error, "expired blobs stay until the next sweep"),
            }
            match last.is_some_and(|time| time + SWEEP_INTERVAL > SystemTime::now()) {
                true => tokio::time::sleep(SWEEP_INTERVAL).await,
                false => backoff.wait().await,
            }
        }
    }
}

async fn matches_key(key: &str, content: &Bytes) -> bool {
    let (hash, content) = (if is_chunk(key) { ids::sha1_hex } else { ids::sha256_hex }, content.clone());
    key.rsplit('.').next() == Some(&blocking(move || hash(&content)).await)
}

fn digest_in(project: &ProjectName, blob: &Blob) -> Result<String> {
    let (owner, digest) = ProjectName::parse_child(&blob.name, COLLECTION)?;
    let well_formed = digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit());
    if owner == *project && well_formed { Ok(digest) } else { Err(Error::BlobMissing(blob.name.clone())) }
}

async fn digest(content: Bytes) -> String {
    blocking(move || ids::sha256_hex(&content)).await
}
