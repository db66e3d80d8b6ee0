//! A Git LFS object: parsing its pointer, and reading its content from disk.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

const VERSIONS: [&str; 2] =
    ["version https://git-lfs.github.com/spec/v1", "version https://hawser.github.com/spec/v1"];

/// The content that an LFS pointer refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LfsObject {
    /// The SHA-256 of the content, in 64 lower-case hex digits.
    oid: String,
    size: u64,
}

impl LfsObject {
    pub(crate) fn of_pointer(content: &[u8]) -> Option<LfsObject> {
        let mut lines = str::from_utf8(content).ok()?.lines();
        lines.next().filter(|first| VERSIONS.contains(first))?;
        // A pointer with extensions has more lines, and its object is not the file's content.
        let oid = lines.next()?.strip_prefix("oid sha256:")?;
        let size = lines.next()?.strip_prefix("size ")?.parse().ok()?;
        let is_hash = oid.len() == 64 && oid.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        is_hash.then(|| LfsObject { oid: oid.to_owned(), size })
    }

    pub fn oid(&self) -> &str {
        &self.oid
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The object's path in a directory with the layout of `.git/lfs/objects`.
    pub fn path_in(&self, store: &Path) -> PathBuf {
        store.join(&self.oid[..2]).join(&self.oid[2..4]).join(&self.oid)
    }

    /// Reads a file. Returns `None` unless its size and hash match this object.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        fs::metadata(path).ok().filter(|file| file.is_file() && file.len() == self.size)?;
        let mut content = Vec::new();
        File::open(path).ok()?.take(self.size).read_to_end(&mut content).ok()?;
        (hex::encode(Sha256::digest(&content)) == self.oid).then_some(content)
    }
}
