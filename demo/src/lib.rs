//! The examples of `inquest demo`: a small C program and a Python service, each with a git history and a real report
//! of its failure. This crate is internal to Inquest.
//!
//! Each `.mbox` file is a history, stored as a patch series. To change one, apply it with `git am -k`, rewrite the
//! commits, and save the output of `git format-patch --root --stdout --zero-commit --no-signature --no-stat -k -U2`.

mod c_crash;
mod example;
mod fleet;
mod python_crash;
mod repository;
mod serve;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use example::PROGRAM;
pub use example::{BAD, GOOD, Language};
use inquest_local::investigate::InvestigationInput;
use inquest_proto::v1::report::Content;
pub use serve::serve;

/// What a maintainer would have: the repository and the report, but not the input that caused the crash.
pub struct Example {
    pub language: Language,
    pub repository: PathBuf,
    pub report: PathBuf,
}

impl Example {
    /// Returns the investigation that the demo runs.
    pub fn into_case(self, budget: Duration) -> anyhow::Result<InvestigationInput> {
        Ok(InvestigationInput {
            report: Content::Text(fs::read(&self.report)?),
            repository: self.repository,
            good: Some(GOOD.into()),
            bad: BAD.into(),
            manifest: None,
            inputs: None,
            test: None,
            budget,
            jobs: 1,
            random_seed: (self.language != Language::C).then_some(1),
            skip_fix: false,
            access: Default::default(),
            coverage: None,
        })
    }
}

/// Creates the repository and the crash report in `directory`, which must be empty.
pub fn prepare(directory: &Path, language: Language) -> anyhow::Result<Example> {
    let cannot_use = || format!("cannot use {} for the demo", directory.display());
    let directory = directory.canonicalize().with_context(cannot_use)?;
    let is_empty = fs::read_dir(&directory).with_context(cannot_use)?.next().is_none();
    ensure!(is_empty, "the demo needs an empty directory, and {} is not empty", directory.display());

    let name = if language == Language::C { PROGRAM } else { "parcels" };
    let example = Example { language, repository: directory.join(name), report: directory.join("crash.txt") };
    repository::create(&example.repository, language)?;
    let report = match language {
        Language::C => c_crash::report(&example.repository, &directory)?,
        Language::Python => python_crash::report(&example.repository)?,
    };
    fs::write(&example.report, report).with_context(cannot_use)?;
    Ok(example)
}

#[cfg(test)]
mod tests {
    use super::repository::git;
    use super::*;

    #[test]
    fn leaves_a_clean_history_and_a_report_with_source_lines() {
        let directory = tempfile::Builder::new().prefix("demo with 'odd' name").tempdir().unwrap();
        let example = prepare(directory.path(), Language::C).unwrap();
        let ask = |args: &[&str]| git(&example.repository, args).unwrap();

        assert!(ask(&["rev-list", &format!("{GOOD}..{BAD}")]).lines().count() >= 40);
        assert_eq!(ask(&["rev-parse", BAD]), ask(&["rev-parse", "HEAD"]));
        assert_eq!(ask(&["status", "--porcelain", "--ignored"]), "");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
        let report = fs::read_to_string(&example.report).unwrap();
        assert!(report.contains("ERROR: AddressSanitizer") && report.contains("src/main.c:"), "{report}");
    }

    #[test]
    fn the_history_is_the_same_every_time() {
        let directory = tempfile::tempdir().unwrap();
        let head = |name: &str| {
            let path = directory.path().join(name);
            repository::create(&path, Language::C).unwrap();
            git(&path, &["log", "-1", "--format=%H %ad|%cd"]).unwrap()
        };
        let first = head("first");
        assert_eq!(first, head("second"));
        let (authored, committed) = first.trim().split_once('|').unwrap();
        assert!(authored.ends_with(committed), "{first}");
    }

    #[test]
    fn rejects_a_directory_that_is_not_empty() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("crash.txt"), "mine").unwrap();
        let error = prepare(directory.path(), Language::C).err().unwrap();
        assert!(error.to_string().contains("is not empty"), "{error}");
        assert_eq!(fs::read_to_string(directory.path().join("crash.txt")).unwrap(), "mine");
    }

    #[test]
    fn names_a_missing_tool() {
        let error = tool::run(&mut tool::command("no-such-tool", Path::new("/"))).unwrap_err();
        assert_eq!(error.to_string(), "the demo needs `no-such-tool`, which is not on PATH: install it");
    }
}
