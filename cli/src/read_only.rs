//! The folders that the operator opens to the sandbox.

use std::path::{self, PathBuf};

use anyhow::{Context, Result, ensure};

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct ReadOnly {
    /// A folder that the sandbox may read besides the system's, such as one with libraries; repeat it
    /// for more
    #[arg(long, env = "INQUEST_READ_ONLY", value_name = "DIR", value_delimiter = ':')]
    read_only: Vec<std::ffi::OsString>,
}

impl ReadOnly {
    /// Their absolute paths. Links stay, since builds and binaries may name a folder through one.
    pub(crate) fn folders(&self) -> Result<Vec<PathBuf>> {
        let check = |folder: PathBuf| {
            let real = folder.canonicalize();
            let real = real.with_context(|| format!("cannot use {} for --read-only", folder.display()))?;
            ensure!(real.parent().is_some(), "--read-only cannot open the whole file system; name a folder");
            Ok(path::absolute(folder)?)
        };
        self.read_only.iter().filter(|folder| !folder.is_empty()).map(PathBuf::from).map(check).collect()
    }
}
