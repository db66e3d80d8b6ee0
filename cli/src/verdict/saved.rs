//! Saves a reproducer, and words the command that replays it.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_proto::v1::{Investigation, Sanitizer, Test};

pub(crate) struct Replay {
    /// A test's folder.
    pub(crate) path: PathBuf,
    pub(crate) command: String,
}

impl Replay {
    /// Saves the reproducer, if there is one, in a new folder below `folder` or the temporary one.
    /// A `manifest` that is not the commit's own is saved beside it.
    pub(crate) fn save(
        investigation: &Investigation,
        folder: Option<&Path>,
        repository: &Path,
        manifest: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(test) = reproducer(investigation) else { return Ok(None) };
        let repository =
            repository.canonicalize().with_context(|| format!("cannot find {}", repository.display()))?;
        let path = match folder {
            Some(folder) => new_folder_in(&path::absolute(folder)?),
            None => {
                tempfile::Builder::new().prefix("inquest-reproducer-").tempdir().map(tempfile::TempDir::keep)
            }
        };
        let path = path.context("cannot make a folder for the reproducer")?;
        let target =
            investigation.reproduction.as_ref().and_then(|part| part.target.clone()).unwrap_or_default();
        match script(investigation) {
            Some((name, source)) => {
                fs::write(path.join(name), source).context("cannot save the reproducer")?
            }
            None => inquest_symex::write_test(&path, test, &target.manifest.clone().unwrap_or_default())?,
        }
        if let Some(driver) = &target.driver {
            inquest_symex::write_driver(&path, driver).context("cannot save the reproducer's driver")?;
        }

        let commit =
            investigation.build.as_ref().map_or("HEAD", |build| super::text::short_sha(&build.commit));
        let repository = shell_word(&repository);
        let mut command = format!("inquest replay {} --repo {repository} --rev {commit}", shell_word(&path));
        if let Some(text) = manifest {
            let saved = path.join("inquest.toml");
            fs::write(&saved, text).with_context(|| format!("cannot write {}", saved.display()))?;
            command += &format!(" --manifest {}", shell_word(&saved));
        }
        if target.sanitizer() == Sanitizer::Address {
            command += " --sanitize address";
        }
        Ok(Some(Self { path, command }))
    }

    /// The command needs the folders that the investigation could read.
    pub(crate) fn reading(mut self, read_only: &[PathBuf]) -> Self {
        self.command.extend(read_only.iter().map(|folder| format!(" --read-only {}", shell_word(folder))));
        self
    }
}

pub(super) fn reproducer(investigation: &Investigation) -> Option<&Test> {
    investigation.reproduction.as_ref()?.tests.as_ref()?.reproducer.as_ref()
}

/// The name and the text of a reproducer that is a file of code. Only a name that Inquest gives is taken from a server.
pub(super) fn script(investigation: &Investigation) -> Option<(&'static str, &[u8])> {
    let tests = investigation.reproduction.as_ref()?.tests.as_ref()?;
    let name = inquest_symex::SCRIPTING
        .into_iter()
        .map(|it| it.test_file())
        .find(|name| *name == tests.test_file)?;
    Some((name, reproducer(investigation)?.input.as_ref()?.files.get(name)?))
}

/// `reproducer`, or `reproducer-2` and so on, so that nothing of the user's is overwritten.
fn new_folder_in(parent: &Path) -> std::io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut names =
        (1..).map(|n| parent.join(if n == 1 { "reproducer".into() } else { format!("reproducer-{n}") }));
    let path = names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    fs::create_dir(&path)?;
    Ok(path)
}

/// A path as one word of a shell command.
pub(crate) fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
