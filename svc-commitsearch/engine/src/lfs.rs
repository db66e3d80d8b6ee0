//! Finds Git LFS pointers and settings in a repository.
//!
//! Git LFS commits a small pointer instead of a large file, and stores the file's content as a separate object.

use std::path::PathBuf;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::error::Result;
use crate::repository::Entry;
use crate::{LfsObject, Repository};

/// The LFS specification requires every pointer to be smaller than this.
const MAX_POINTER_BYTES: u64 = 1024;
const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;

impl Repository {
    /// Whether a directory with these entries has a `.gitattributes` that enables LFS for any file.
    pub(crate) fn enables_lfs(&self, entries: &[Entry]) -> Result<bool> {
        match entries.iter().find(|entry| entry.name == b".gitattributes" && entry.is_file()) {
            Some(file) if self.size(file.id)? <= MAX_ATTRIBUTES_BYTES => {
                Ok(self.blob(file.id)?.contains_str("filter=lfs"))
            }
            _ => Ok(false),
        }
    }

    /// The LFS object that a blob points to, or `None` if the blob is not a pointer.
    pub(crate) fn lfs_object(&self, blob: ObjectId) -> Result<Option<LfsObject>> {
        if self.size(blob)? >= MAX_POINTER_BYTES {
            return Ok(None);
        }
        Ok(LfsObject::of_pointer(&self.blob(blob)?))
    }

    /// The directory in which git-lfs stores this clone's objects.
    pub(crate) fn lfs_store(&self) -> PathBuf {
        self.git.common_dir().join("lfs/objects")
    }

    /// The URL of the LFS server in a tree's `.lfsconfig`.
    pub(crate) fn lfs_url(&self, tree: ObjectId) -> Option<String> {
        let settings = self.settings(tree, ".lfsconfig")?;
        settings
            .string("lfs.url")
            .or_else(|| settings.string("remote.origin.lfsurl"))
            .map(|url| url.to_string())
    }
}
