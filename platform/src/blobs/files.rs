//! Stores blobs as files. Each blob's expiry is in a second small file, so that copying the directory preserves it.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use bytes::Bytes;
use humantime::Timestamp;

use super::backend::Backend;
use crate::{DamageLog, Error, Result, blocking, directory, value_file};

pub(crate) const FORMAT_VERSION: u32 = 2;
const EXPIRY_SUFFIX: &str = ".expiry";
/// The lifetime of a blob whose expiry file is unreadable.
const LIFETIME_AFTER_DAMAGE: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone)]
pub(super) struct Files {
    directory: PathBuf,
    damage: DamageLog,
}

impl Files {
    pub(super) fn open(path: &Path, damage: &DamageLog) -> Result<Self> {
        directory::set_format(path, FORMAT_VERSION)?;
        directory::remove_temp_files(path)?;
        Ok(Self { directory: path.to_owned(), damage: damage.clone() })
    }

    /// Runs `work` on a blocking thread, with the paths of a blob's content and of its expiry file.
    async fn with_files<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Self, &Path, &Path) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (path, expiry_path) =
            (self.directory.join(key), self.directory.join(format!("{key}{EXPIRY_SUFFIX}")));
        let files = self.clone();
        blocking(move || work(&files, &path, &expiry_path)).await
    }

    fn postpone(&self, path: &Path, expiry: SystemTime) -> Result<()> {
        match self.read_expiry(path)?.is_some_and(|current| current >= expiry) {
            true => Ok(()),
            false => value_file::write(path, Timestamp::from(expiry)),
        }
    }

    fn read_expiry(&self, path: &Path) -> Result<Option<SystemTime>> {
        match value_file::read::<Timestamp>(path, &self.damage) {
            Err(Error::Damaged { .. }) => {
                self.damage
                    .repaired(path, "The expiry of this blob could not be read, so it is kept for a year.");
                let expiry = SystemTime::now() + LIFETIME_AFTER_DAMAGE;
                value_file::write(path, Timestamp::from(expiry)).map(|()| Some(expiry))
            }
            read => Ok(read?.map(Into::into)),
        }
    }
}

#[async_trait]
impl Backend for Files {
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        self.with_files(key, move |files, path, expiry_path| {
            // Write the expiry first, so that a crash cannot leave a blob that the sweep would never find.
            files.postpone(expiry_path, expiry)?;
            if path.exists() { Ok(()) } else { directory::write_atomically(path, &content) }
        })
        .await
    }

    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool> {
        self.with_files(key, move |files, path, expiry_path| match path.exists() {
            true => files.postpone(expiry_path, expiry).map(|()| true),
            false => Ok(false),
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let path = self.directory.join(key);
        match tokio::fs::read(&path).await {
            Ok(content) => Ok(Some(content.into())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("read", &path)(error)),
        }
    }

    async fn remove(&self, key: &str) -> Result<()> {
        // Delete the expiry last, so that a crash cannot leave a blob that the sweep would never find.
        self.with_files(key, |_, path, expiry_path| {
            [path, expiry_path].into_iter().try_for_each(directory::remove_file)
        })
        .await
    }

    async fn erase(&self, key: &str) -> Result<()> {
        self.remove(key).await?;
        self.with_files(key, |files, _, _| directory::sync(&files.directory)).await
    }

    async fn remove_expired(&self, now: SystemTime) -> Result<()> {
        for (key, _) in self.list().await?.into_iter().filter(|(_, expiry)| *expiry < now) {
            self.remove(&key).await?;
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let files = self.clone();
        blocking(move || {
            let mut found = Vec::new();
            for path in directory::list(&files.directory)? {
                if let Some(key) =
                    path.file_name().and_then(|name| name.to_str()?.strip_suffix(EXPIRY_SUFFIX))
                {
                    found.extend(files.read_expiry(&path)?.map(|expiry| (key.to_owned(), expiry)));
                }
            }
            Ok(found)
        })
        .await
    }
}
