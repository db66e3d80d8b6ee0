//! The folders that the operator opens to the sandbox.

use std::path::{self, Path, PathBuf};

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
        let given = self.read_only.iter().filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let mut folders = given.map(check).collect::<Result<Vec<_>>>()?;
        let pythons: Vec<_> = folders.iter().filter_map(|folder| base_python(folder)).collect();
        folders.extend(pythons);
        Ok(folders)
    }
}

/// The installation that a virtual environment was made from, which holds its interpreter and standard library.
fn base_python(environment: &Path) -> Option<PathBuf> {
    if !environment.join("pyvenv.cfg").is_file() {
        return None;
    }
    let interpreter = environment.join("bin/python").canonicalize().ok()?;
    let base = interpreter.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    let is_library = |name: &str| base.join("lib").join(name).join("os.py").is_file();
    let is_installation = interpreter.file_name().and_then(|name| name.to_str()).is_some_and(is_library);
    (is_installation && base.parent().is_some() && !base.starts_with("/usr")).then(|| base.to_owned())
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
        let opened = || ReadOnly { read_only: vec![root.join("venv").into()] }.folders().unwrap();
        assert_eq!(opened(), [root.join("venv"), root.join("base")]);
        fs::remove_dir_all(root.join("base/lib")).unwrap();
        assert_eq!(opened(), [root.join("venv")]);
    }
}
