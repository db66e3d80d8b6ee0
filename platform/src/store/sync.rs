//! Makes sled's writes survive a power loss. Its own `flush` hands them to the kernel and no further.

use std::{
    fs,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{Error, Result, folder};

pub(super) struct Syncer {
    folder: PathBuf,
    /// sled names the file of a large page by its place in the log, so new files have higher names.
    newest_synced_page: Option<u64>,
    pub(super) synced_commit: u64,
}

impl Syncer {
    pub(super) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), newest_synced_page: None, synced_commit: 0 }
    }

    pub(super) fn sync(&mut self, db: &sled::Db) -> Result<()> {
        db.flush()?;
        self.sync_large_pages()?;
        folder::sync(&self.folder.join("db"))
    }

    fn sync_large_pages(&mut self) -> Result<()> {
        let pages = self.folder.join("blobs");
        let mut newest = self.newest_synced_page;
        for entry in fs::read_dir(&pages).map_err(Error::io("list", &pages))? {
            let entry = entry.map_err(Error::io("list", &pages))?;
            let place = entry.file_name().to_str().and_then(|name| name.parse().ok());
            if place > self.newest_synced_page {
                match folder::sync(&entry.path()) {
                    // sled has replaced that page since.
                    Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {}
                    result => result?,
                }
                newest = newest.max(place);
            }
        }
        if newest != self.newest_synced_page {
            folder::sync(&pages)?;
            self.newest_synced_page = newest;
        }
        Ok(())
    }
}
