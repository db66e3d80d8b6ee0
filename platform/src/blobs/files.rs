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

const FORMAT_VERSION: u32 = 1;
const EXPIRY_SUFFIX: &str = ".expiry";

pub(super) struct Files(PathBuf);

impl Files {
    pub(super) fn open(path: &Path) -> Result<Self> {
        folder::open(path, FORMAT_VERSION)?;
        Ok(Self(path.to_owned()))
    }
}

#[async_trait]
impl Shelf for Files {
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        let (path, expiry_path) = (self.0.join(key), self.0.join(format!("{key}{EXPIRY_SUFFIX}")));
        blocking(move || {
            // The expiry goes first, so that a crash leaves no blob that a sweep would miss.
            if read_expiry(&expiry_path).is_none_or(|current| current < expiry) {
                folder::write_atomically(
                    &expiry_path,
                    humantime::format_rfc3339(expiry).to_string().as_bytes(),
                )?;
            }
            if path.exists() { Ok(()) } else { folder::write_atomically(&path, &content) }
        })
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

    async fn remove_expired(&self, now: SystemTime) -> Result<()> {
        let folder = self.0.clone();
        let sweep = move || {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let name = entry.file_name();
                let Some(key) = name.to_str().and_then(|name| name.strip_suffix(EXPIRY_SUFFIX)) else {
                    continue;
                };
                if read_expiry(&entry.path()).is_some_and(|expiry| expiry < now) {
                    match fs::remove_file(folder.join(key)) {
                        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                        _ => fs::remove_file(entry.path())?,
                    }
                }
            }
            Ok(())
        };
        blocking(sweep).await.map_err(Error::io("sweep", &self.0))
    }
}

fn read_expiry(path: &Path) -> Option<SystemTime> {
    humantime::parse_rfc3339(&fs::read_to_string(path).ok()?).ok()
}
