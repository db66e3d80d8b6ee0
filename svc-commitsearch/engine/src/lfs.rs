//! Git LFS commits a small pointer in place of a large file, and keeps the content as an object elsewhere.

use std::path::PathBuf;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::error::Result;
use crate::repository::Entry;
use crate::{LfsObject, Repository};

/// The specification keeps every pointer below this size.
const MAX_POINTER_BYTES: u64 = 1024;
const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;

impl Repository {
    /// Whether the `.gitattributes` among a directory's entries hands any file to LFS.
    pub(crate) fn enables_lfs(&self, entries: &[Entry]) -> Result<bool> {
        match entries.iter().find(|entry| entry.name == b".gitattributes" && entry.is_file()) {
            Some(file) if self.size(file.id)? <= MAX_ATTRIBUTES_BYTES => {
                Ok(self.blob(file.id)?.contains_str("filter=lfs"))
            }
            _ => Ok(false),
        }
    }

    /// The object that a blob points to, if it is a pointer.
    pub(crate) fn lfs_object(&self, blob: ObjectId) -> Result<Option<LfsObject>> {
        if self.size(blob)? >= MAX_POINTER_BYTES {
            return Ok(None);
        }
        Ok(LfsObject::of_pointer(&self.blob(blob)?))
    }

    /// Where git-lfs keeps the objects of this clone.
    pub(crate) fn lfs_store(&self) -> PathBuf {
        self.git.common_dir().join("lfs/objects")
    }

    /// The LFS server that the `.lfsconfig` of a commit's tree names.
    pub(crate) fn lfs_url(&self, tree: ObjectId) -> Option<String> {
        let settings = self.settings(tree, ".lfsconfig")?;
        settings
            .string("lfs.url")
            .or_else(|| settings.string("remote.origin.lfsurl"))
            .map(|url| url.to_string())
    }
}
