//! A cache of compiled objects, in the directory that `INQUEST_CC_CACHE` names.
//!
//! Clang always reads the source and its headers, and the resulting bitcode is the cache key. So no change to a file
//! can go unnoticed, and the cache still saves the slow steps: instrumentation and code generation.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sha2::{Digest, Sha256};

/// With these options, clang writes or reads other files while it generates code.
const UNCACHED_OPTIONS: &[&str] = &[
    "--coverage",
    "-fpass-plugin",
    "-fprofile",
    "-fsanitize-ignorelist",
    "-fstack-usage",
    "-ftest-coverage",
];

pub(crate) struct CachedObject(PathBuf);

impl CachedObject {
    /// Returns the cache entry for this bitcode, or `None` if caching is off. `options` are the code generation
    /// options.
    pub(crate) fn of(clang: &Path, bitcode: &[u8], options: &[OsString]) -> Option<Self> {
        let directory = env::var_os("INQUEST_CC_CACHE").filter(|directory| !directory.is_empty())?;
        let has =
            |prefix: &&str| options.iter().any(|it| it.as_encoded_bytes().starts_with(prefix.as_bytes()));
        if UNCACHED_OPTIONS.iter().any(has) {
            return None;
        }
        let mut digest = Sha256::new().chain_update(bitcode).chain_update(format!("{options:?}"));
        for tool in [clang, &env::current_exe().ok()?] {
            let file = tool.metadata().ok()?;
            digest.update(format!("{:?}", (tool, file.len(), file.ctime(), file.ctime_nsec())));
        }
        Some(Self(Path::new(&directory).join(hex::encode(digest.finalize()))))
    }

    /// Copies the cached object to `object`. Returns whether it was in the cache.
    pub(crate) fn restore(&self, object: &Path) -> bool {
        object != Path::new("-") && fs::read(&self.0).and_then(|content| fs::write(object, content)).is_ok()
    }

    /// Adds an object to the cache. Errors are ignored, because they only cost time in the next build.
    pub(crate) fn store(&self, object: &Path) {
        let store = || {
            let mut draft = tempfile::NamedTempFile::new_in(self.0.with_file_name(""))?;
            io::copy(&mut fs::File::open(object)?, draft.as_file_mut())?;
            draft.as_file().sync_data()?;
            io::Result::Ok(draft.persist(&self.0)?)
        };
        if object.is_file() {
            let _ = store();
        }
    }
}
