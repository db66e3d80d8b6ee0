//! What the user or the operator gives to builds besides the system: directories, and downloads.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use inquest_runtimes::{Downloads, Host, python_installation};
use inquest_symex::Builder;

use crate::cache;

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct ReadOnly {
    /// A folder that the sandbox may read besides the system's, such as one with libraries; repeat it
    /// for more
    #[arg(long, env = "INQUEST_READ_ONLY", value_name = "DIR", value_delimiter = ':')]
    read_only: Vec<std::ffi::OsString>,
    /// Set by the commands that run tests, from their own flags.
    #[arg(skip)]
    pub(crate) downloads: Downloads,
    /// Whether the folders are those of Kubernetes Jobs, which this process cannot see.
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
    /// Their absolute paths. Links stay, since builds and binaries may name a folder through one.
    pub(crate) fn folders(&self) -> Result<Vec<PathBuf>> {
        let check = |folder: PathBuf| {
            let real = folder.canonicalize();
            let real = real.with_context(|| format!("cannot use {} for --read-only", folder.display()))?;
            ensure!(real.parent().is_some(), "--read-only cannot open the whole file system; name a folder");
            Ok(path::absolute(folder)?)
        };
        let given = self.read_only.iter().filter(|folder| !folder.is_empty()).map(PathBuf::from);
        if self.is_for_pods {
            return Ok(given.collect());
        }
        let mut folders = given.map(check).collect::<Result<Vec<_>>>()?;
        let pythons: Vec<_> = folders.iter().filter_map(|folder| python_installation(folder)).collect();
        folders.extend(pythons);
        Ok(folders)
    }

    /// Fails if builds could read a server's data folder, which holds every project's reports and tokens.
    pub(crate) fn check_hidden(&self, data: &Path) -> Result<()> {
        let data = path::absolute(data)?;
        let real = data.ancestors().find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        let mut readable =
            self.folders()?.into_iter().chain(inquest_sandbox::SYSTEM_PATHS.iter().map(PathBuf::from));
        match readable.find(|folder| folder.canonicalize().is_ok_and(|folder| real.starts_with(folder))) {
            Some(folder) => bail!(
                "the data folder {} lies in {}, which every build may read; move it, and name its new place with --data",
                data.display(),
                folder.display()
            ),
            None => Ok(()),
        }
    }

    /// What builds may use. A command that works on the developer's `clone` also gets what the shell has.
    pub(crate) fn host(&self, clone: Option<&Path>) -> Result<Host> {
        let listed = self.folders()?;
        let mut host = match clone {
            Some(clone) => Host::shell(listed, clone),
            None => Host::server(listed),
        };
        host.downloads = self.downloads.clone();
        Ok(host)
    }

    /// The builder of a command that needs no server.
    pub(crate) fn builder(&self, clone: &Path) -> Result<Builder> {
        let builder = cache::folder("builds").map(|cache| Builder::new(cache, None));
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
            ReadOnly { read_only: vec![root.join("venv").into()], ..ReadOnly::default() }.folders().unwrap()
        };
        assert_eq!(opened(), [root.join("venv"), root.join("base")]);
        fs::remove_dir_all(root.join("base/lib")).unwrap();
        assert_eq!(opened(), [root.join("venv")]);
    }
}
