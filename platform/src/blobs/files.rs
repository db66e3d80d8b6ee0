//! Blobs as files. Beside each lies a small file with its expiry, which a copy of the folder keeps.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::SystemTime,
};

use async_trait::async_trait;
use bytes::Bytes;

use super::Shelf;
use crate::{Error, Result, blocking, folder};

pub(crate) const FORMAT_VERSION: u32 = 1;
const EXPIRY_SUFFIX: &str = ".expiry";

pub(super) struct Files(PathBuf);

impl Files {
    pub(super) fn open(path: &Path) -> Result<Self> {
        folder::open(path, FORMAT_VERSION)?;
        Ok(Self(path.to_owned()))
    }

    /// Of the content and of its expiry.
    fn paths(&self, key: &str) -> (PathBuf, PathBuf) {
        (self.0.join(key), self.0.join(format!("{key}{EXPIRY_SUFFIX}")))
    }
}

#[async_trait]
impl Shelf for Files {
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        let (path, expiry_path) = self.paths(key);
        blocking(move || {
            // The expiry goes first, so that a crash leaves no blob that a sweep would miss.
            postpone(&expiry_path, expiry)?;
            if path.exists() { Ok(()) } else { folder::write_atomically(&path, &content) }
        })
        .await
    }

    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool> {
        let (path, expiry_path) = self.paths(key);
        blocking(
            move || if path.exists() { postpone(&expiry_path, expiry).map(|()| true) } else { Ok(false) },
        )
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let path = self.0.join(key);
        match tokio::fs::read(&path).await {
            Ok(content) => Ok(Some(content.into())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io("read", &path)(error)),
        }
    }

    async fn remove(&self, key: &str) -> Result<()> {
        let (path, expiry_path) = self.paths(key);
        blocking(move || remove(&path, &expiry_path).map_err(Error::io("remove", &path))).await
    }

    async fn remove_expired(&self, now: SystemTime) -> Result<()> {
        for (key, _) in self.list().await?.into_iter().filter(|(_, expiry)| *expiry < now) {
            self.remove(&key).await?;
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let folder = self.0.clone();
        let list = move || {
            let mut found = Vec::new();
            for entry in fs::read_dir(&folder)? {
                let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
                let key = name.to_str().and_then(|name| name.strip_suffix(EXPIRY_SUFFIX));
                found.extend(key.and_then(|key| Some((key.to_owned(), read_expiry(&path)?))));
            }
            Ok(found)
        };
        blocking(list).await.map_err(Error::io("list", &self.0))
    }
}

/// The expiry goes last, for the same reason that it comes first.
fn remove(path: &Path, expiry_path: &Path) -> std::io::Result<()> {
    [path, expiry_path].into_iter().try_for_each(|path| match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    })
}

fn postpone(path: &Path, expiry: SystemTime) -> Result<()> {
    if read_expiry(path).is_some_and(|current| current >= expiry) {
        return Ok(());
    }
    folder::write_atomically(path, humantime::format_rfc3339(expiry).to_string().as_bytes())
}

fn read_expiry(path: &Path) -> Option<SystemTime> {
    humantime::parse_rfc3339(&fs::read_to_string(path).ok()?).ok()
}
