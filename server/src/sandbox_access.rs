//! What sandboxed builds and runs may use besides the system's directories: further directories, and downloads.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inquest_runtimes::{Downloads, Host, python_installation};

/// The extra access that the user or the operator grants to the sandbox.
#[derive(Debug, Clone, Default)]
pub struct SandboxAccess {
    /// The directories of `--read-only`, as they were given.
    pub read_only: Vec<PathBuf>,
    pub downloads: Downloads,
}

impl SandboxAccess {
    /// Checks the directories and returns their absolute paths, plus the Python installation behind each virtual
    /// environment. Symlinks are not resolved, because builds and binaries may refer to a directory through one.
    pub fn readable_directories(&self) -> Result<Vec<PathBuf>> {
        let check = |directory: &PathBuf| {
            let real = directory.canonicalize();
            let real = real.with_context(|| format!("cannot use {} for --read-only", directory.display()))?;
            ensure!(
                real.parent().is_some(),
                "--read-only cannot open the whole file system; name a directory"
            );
            Ok(path::absolute(directory)?)
        };
        let mut directories = self.read_only.iter().map(check).collect::<Result<Vec<_>>>()?;
        let pythons: Vec<_> =
            directories.iter().filter_map(|directory| python_installation(directory)).collect();
        directories.extend(pythons);
        Ok(directories)
    }

    /// Fails if builds could read a server's data directory, which holds every project's reports and tokens.
    pub(crate) fn check_unreadable(&self, data: &Path) -> Result<()> {
        let data = path::absolute(data)?;
        let real = data.ancestors().find_map(|directory| directory.canonicalize().ok()).unwrap_or_default();
        let mut readable = self
            .readable_directories()?
            .into_iter()
            .chain(inquest_sandbox::SYSTEM_PATHS.iter().map(PathBuf::from));
        match readable
            .find(|directory| directory.canonicalize().is_ok_and(|directory| real.starts_with(directory)))
        {
            Some(directory) => bail!(
                "the data directory {} is inside {}, which every build may read; move it, and give its new path with --data",
                data.display(),
                directory.display()
            ),
            None => Ok(()),
        }
    }

    /// Returns what builds may use. With the developer's `clone`, that includes the toolchains of the current shell.
    pub fn host(&self, clone: Option<&Path>) -> Result<Host> {
        let listed = self.readable_directories()?;
        let mut host = match clone {
            Some(clone) => Host::shell(listed, clone),
            None => Host::server(listed),
        };
        host.downloads = self.downloads.clone();
        Ok(host)
    }

    /// Returns what builds in Kubernetes pods may use. The directories are not checked, since only the pods have them.
    pub(crate) fn pod_host(&self) -> Host {
        let mut host = Host::server(self.read_only.clone());
        host.downloads = self.downloads.clone();
        host
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_python_behind_a_virtual_environment_is_readable_too() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for file in ["base/bin/python3.12", "base/lib/python3.12/os.py", "venv/pyvenv.cfg", "venv/bin/pytest"]
        {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("base/bin/python3.12"), root.join("venv/bin/python")).unwrap();
        let opened = || {
            SandboxAccess { read_only: vec![root.join("venv")], ..SandboxAccess::default() }
                .readable_directories()
                .unwrap()
        };
        assert_eq!(opened(), [root.join("venv"), root.join("base")]);
        fs::remove_dir_all(root.join("base/lib")).unwrap();
        assert_eq!(opened(), [root.join("venv")]);
    }
}
