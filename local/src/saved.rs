//! Saves an investigation's reproducer and patch, and builds the commands that use them.

use std::{
    fs,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_client::investigations::reproducer;
use inquest_proto::v1::{Investigation, Sanitizer, Test};
use inquest_runtimes::quote;

use crate::record::{Record, numbered_directory};

const PATCH_FILE: &str = "fix.patch";
/// How many digits of a commit's id go into a command.
const COMMIT_DIGITS: usize = 10;

/// The files that were saved for an investigation.
pub struct Saved {
    /// The directory with the files. If there is a reproducer, it has the layout of a test directory.
    pub path: PathBuf,
    /// The command that replays the reproducer.
    pub replay: Option<String>,
    /// The command that checks a fix.
    pub check: Option<String>,
    pub patch: Option<PathBuf>,
}

impl Saved {
    /// Saves the investigation in a new subdirectory of `directory`, or in a new temporary directory. `manifest` is
    /// saved too, if the commit's own manifest was not used. Returns `None` if there is nothing to save.
    pub fn new(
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
        let path = path.context("cannot create a directory for the reproducer")?;
        let arguments = format!("{} --repo {}", quote(&path), quote(&repository));
        let mut saved = Self { path, replay: None, check: None, patch: None };
        if let Some(test) = reproducer(investigation) {
            saved.replay = Some(format!(
                "inquest replay {arguments}{}",
                saved.write_test(investigation, test, manifest)?
            ));
        }
        if investigation.can_check_fixes() {
            record.write(&saved.path)?;
            saved.check = Some(format!("inquest check-fix {arguments}"));
        }
        if let Some(proposal) = investigation.fix_proposal.as_ref().filter(|it| !it.patch.is_empty()) {
            let file = saved.patch.insert(saved.path.join(PATCH_FILE));
            fs::write(file, &proposal.patch).context("cannot save the patch")?;
        }
        Ok(Some(saved))
    }

    /// Writes the reproducer, and returns the flags that `inquest replay` needs for it.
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

        let commit = investigation.build.as_ref().map_or("HEAD", |build| &build.commit);
        let mut flags = format!(" --rev {commit:.COMMIT_DIGITS$}");
        if let Some(text) = manifest {
            let saved = path.join("inquest.toml");
            fs::write(&saved, text).with_context(|| format!("cannot write {}", saved.display()))?;
            flags += &format!(" --manifest {}", quote(&saved));
        }
        if target.sanitizer() == Sanitizer::Address {
            flags += " --sanitize address";
        }
        Ok(flags)
    }

    /// Adds `--read-only` flags to the commands, which need the same directories as the investigation did.
    pub fn with_read_only(mut self, read_only: &[PathBuf]) -> Self {
        for command in self.replay.iter_mut().chain(&mut self.check) {
            command.extend(read_only.iter().map(|directory| format!(" --read-only {}", quote(directory))));
        }
        self
    }
}

/// Returns the file name and the source of a reproducer that is a test in the program's language. Only Inquest's own
/// file names are accepted, so that a server cannot choose the path.
pub fn script(investigation: &Investigation) -> Option<(&'static str, &[u8])> {
    let tests = investigation.reproduction.as_ref()?.tests.as_ref()?;
    let name = inquest_symex::TEST_LANGUAGES
        .into_iter()
        .map(|it| it.test_file())
        .find(|name| *name == tests.test_file)?;
    Some((name, reproducer(investigation)?.input.as_ref()?.files.get(name)?))
}

/// Creates the first free directory of `reproducer`, `reproducer-2` and so on, so that nothing is overwritten.
fn new_directory_in(parent: &Path) -> std::io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let mut names = (1..).map(|number| numbered_directory(parent, number));
    let path = names.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    fs::create_dir(&path)?;
    Ok(path)
}
