//! Saves a reproducer and a patch, and words the commands that use them.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_proto::v1::{Investigation, Sanitizer, Test};

use super::Record;

const PATCH_FILE: &str = "fix.patch";

pub(crate) struct Saved {
    /// The directory. It is a test's directory if there is a reproducer.
    pub(crate) path: PathBuf,
    /// The command that replays the reproducer.
    pub(crate) replay: Option<String>,
    /// The command that checks a fix.
    pub(crate) check: Option<String>,
    pub(crate) patch: Option<PathBuf>,
}

impl Saved {
    /// Saves what there is in a new directory below `directory` or the temporary one. A `manifest` that is not the commit's
    /// own is saved beside the reproducer.
    pub(crate) fn new(
        record: &Record,
        directory: Option<&Path>,
        repository: &Path,
        manifest: Option<&str>,
    ) -> Result<Option<Self>> {
        let investigation = &record.investigation;
        if reproducer(investigation).is_none() && !investigation.can_check_fixes() {
            return Ok(None);
        }
        let repository =
            repository.canonicalize().with_context(|| format!("cannot find {}", repository.display()))?;
        let path = match directory {
            Some(directory) => new_directory_in(&path::absolute(directory)?),
            None => {
                tempfile::Builder::new().prefix("inquest-reproducer-").tempdir().map(tempfile::TempDir::keep)
            }
        };
        let path = path.context("cannot make a directory for the reproducer")?;
        let place = format!("{} --repo {}", shell_word(&path), shell_word(&repository));
        let mut saved = Self { path, replay: None, check: None, patch: None };
        if let Some(test) = reproducer(investigation) {
            saved.replay =
                Some(format!("inquest replay {place}{}", saved.write_test(investigation, test, manifest)?));
        }
        if investigation.can_check_fixes() {
            record.write(&saved.path)?;
            saved.check = Some(format!("inquest check-fix {place}"));
        }
        if let Some(proposal) = investigation.fix_proposal.as_ref().filter(|it| !it.patch.is_empty()) {
            let file = saved.patch.insert(saved.path.join(PATCH_FILE));
            fs::write(file, &proposal.patch).context("cannot save the patch")?;
        }
        Ok(Some(saved))
    }

    /// Returns the flags that a replay needs.
    fn write_test(
        &self,
        investigation: &Investigation,
        test: &Test,
        manifest: Option<&str>,
    ) -> Result<String> {
        let (path, part) = (&self.path, investigation.reproduction.as_ref());
        let target = part.and_then(|part| part.target.clone()).unwrap_or_default();
        match script(investigation) {
            Some((name, source)) => {
                fs::write(path.join(name), source).context("cannot save the reproducer")?
            }
            None => inquest_symex::write_test(path, test, &target.manifest.clone().unwrap_or_default())?,
        }
        if let Some(driver) = &target.driver {
            inquest_symex::write_driver(path, driver).context("cannot save the reproducer's driver")?;
        }

        let commit =
            investigation.build.as_ref().map_or("HEAD", |build| super::text::short_sha(&build.commit));
        let mut flags = format!(" --rev {commit}");
        if let Some(text) = manifest {
            let saved = path.join("inquest.toml");
            fs::write(&saved, text).with_context(|| format!("cannot write {}", saved.display()))?;
            flags += &format!(" --manifest {}", shell_word(&saved));
        }
        if target.sanitizer() == Sanitizer::Address {
            flags += " --sanitize address";
        }
        Ok(flags)
    }

    /// The commands need the directories that the investigation could read.
    pub(crate) fn reading(mut self, read_only: &[PathBuf]) -> Self {
        for command in self.replay.iter_mut().chain(&mut self.check) {
            command
                .extend(read_only.iter().map(|directory| format!(" --read-only {}", shell_word(directory))));
        }
        self
    }
}

pub(crate) fn reproducer(investigation: &Investigation) -> Option<&Test> {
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
fn new_directory_in(parent: &Path) -> std::io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut names = (1..).map(|number| numbered_directory(parent, number));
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

/// Each investigation that is saved in one place gets the next number, counted from 1.
pub(super) fn numbered_directory(parent: &Path, number: u32) -> PathBuf {
    parent.join(if number == 1 { "reproducer".into() } else { format!("reproducer-{number}") })
}
