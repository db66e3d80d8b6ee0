//! What the user or the operator gives to builds besides the system: directories, and downloads.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inquest_runtimes::{Downloads, Host, python_installation};
use inquest_symex::Builder;

use crate::cache;

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct ReadOnly {
    /// A directory that the sandbox may read besides the system's, such as one with libraries; repeat it
    /// for more
    #[arg(long, env = "INQUEST_READ_ONLY", value_name = "DIR", value_delimiter = ':')]
    read_only: Vec<std::ffi::OsString>,
    /// Set by the commands that run tests, from their own flags.
    #[arg(skip)]
    pub(crate) downloads: Downloads,
    /// Whether the directories are those of Kubernetes Jobs, which this process cannot see.
    #[arg(skip)]
    pub(crate) is_for_pods: bool,
}

/// The flags of a command that runs the user's test on this machine.
#[derive(clap::Args)]
pub(crate) struct Environment {
    #[command(flatten)]
    read_only: ReadOnly,
    /// Download the dependencies of each commit that the test runs on, with your package managers. None of the
    /// project's code runs meanwhile
    #[arg(long, env = "INQUEST_DOWNLOAD", value_parser = clap::builder::BoolishValueParser::new())]
    download: bool,
}

impl From<Environment> for ReadOnly {
    fn from(Environment { read_only, download }: Environment) -> Self {
        Self { downloads: if download { Downloads::Anywhere } else { Downloads::Off }, ..read_only }
    }
}

impl ReadOnly {
    /// Their absolute paths. Links stay, since builds and binaries may name a directory through one.
    pub(crate) fn directories(&self) -> Result<Vec<PathBuf>> {
        let check = |directory: PathBuf| {
            let real = directory.canonicalize();
            let real = real.with_context(|| format!("cannot use {} for --read-only", directory.display()))?;
            ensure!(
                real.parent().is_some(),
                "--read-only cannot open the whole file system; name a directory"
            );
            Ok(path::absolute(directory)?)
        };
        let given = self.read_only.iter().filter(|directory| !directory.is_empty()).map(PathBuf::from);
        if self.is_for_pods {
            return Ok(given.collect());
        }
        let mut directories = given.map(check).collect::<Result<Vec<_>>>()?;
        let pythons: Vec<_> =
            directories.iter().filter_map(|directory| python_installation(directory)).collect();
        directories.extend(pythons);
        Ok(directories)
    }

    /// Fails if builds could read a server's data directory, which holds every project's reports and tokens.
    pub(crate) fn check_hidden(&self, data: &Path) -> Result<()> {
        let data = path::absolute(data)?;
        let real = data.ancestors().find_map(|directory| directory.canonicalize().ok()).unwrap_or_default();
        let mut readable =
            self.directories()?.into_iter().chain(inquest_sandbox::SYSTEM_PATHS.iter().map(PathBuf::from));
        match readable
            .find(|directory| directory.canonicalize().is_ok_and(|directory| real.starts_with(directory)))
        {
            Some(directory) => bail!(
                "the data directory {} lies in {}, which every build may read; move it, and name its new place with --data",
                data.display(),
                directory.display()
            ),
            None => Ok(()),
        }
    }

    /// What builds may use. A command that works on the developer's `clone` also gets what the shell has.
    pub(crate) fn host(&self, clone: Option<&Path>) -> Result<Host> {
        let listed = self.directories()?;
        let mut host = match clone {
            Some(clone) => Host::shell(listed, clone),
            None => Host::server(listed),
        };
        host.downloads = self.downloads.clone();
        Ok(host)
    }

    /// The builder of a command that needs no server.
    pub(crate) fn builder(&self, clone: &Path) -> Result<Builder> {
        let builder = cache::directory("builds").map(|cache| Builder::new(cache, None));
        Ok(builder.unwrap_or_default().on(self.host(Some(clone))?))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_virtual_environment_brings_its_python_along() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for file in ["base/bin/python3.12", "base/lib/python3.12/os.py", "venv/pyvenv.cfg", "venv/bin/pytest"]
        {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(root.join("base/bin/python3.12"), root.join("venv/bin/python")).unwrap();
        let opened = || {
            ReadOnly { read_only: vec![root.join("venv").into()], ..ReadOnly::default() }
                .directories()
                .unwrap()
        };
        assert_eq!(opened(), [root.join("venv"), root.join("base")]);
        fs::remove_dir_all(root.join("base/lib")).unwrap();
        assert_eq!(opened(), [root.join("venv")]);
    }
}
