//! What `inquest demo` investigates: a small C program or a Python service, its history, and a real report of its failure.
//!
//! Each `.mbox` file is a history as a patch series. To change one, apply it with `git am -k`, rewrite the
//! commits, and save `git format-patch --root --stdout --zero-commit --no-signature --no-stat -k -U2`.

pub(crate) mod fleet;
mod release;
mod repository;
mod service;
mod tool;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

pub(crate) const PROGRAM: &str = "ledger";
/// The tag of the last release that worked.
pub(crate) const GOOD: &str = "v1.0";
/// The tag of the release that crashed, which is the head.
pub(crate) const BAD: &str = "v1.1";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Language {
    /// A program that keeps accounts
    C,
    /// A web service that quotes the prices of parcels
    Python,
}

/// All that a maintainer would have. The input that caused the crash is not among it.
pub(crate) struct Subject {
    pub(crate) repository: PathBuf,
    pub(crate) report: PathBuf,
}

/// Makes the repository and the crash report in `directory`, which must be empty.
pub(crate) fn prepare(directory: &Path, language: Language) -> anyhow::Result<Subject> {
    let cannot_use = || format!("cannot use {} for the demo", directory.display());
    let directory = directory.canonicalize().with_context(cannot_use)?;
    let is_empty = fs::read_dir(&directory).with_context(cannot_use)?.next().is_none();
    ensure!(is_empty, "the demo needs an empty directory, and {} is not empty", directory.display());

    let name = if language == Language::C { PROGRAM } else { "parcels" };
    let subject = Subject { repository: directory.join(name), report: directory.join("crash.txt") };
    repository::create(&subject.repository, language)?;
    let report = match language {
        Language::C => release::crash(&subject.repository, &directory)?,
        Language::Python => service::fail(&subject.repository)?,
    };
    fs::write(&subject.report, report).with_context(cannot_use)?;
    Ok(subject)
}

#[cfg(test)]
mod tests {
    use super::repository::git;
    use super::*;

    #[test]
    fn leaves_a_clean_history_and_a_report_with_source_lines() {
        let directory = tempfile::Builder::new().prefix("demo with 'odd' name").tempdir().unwrap();
        let subject = prepare(directory.path(), Language::C).unwrap();
        let ask = |args: &[&str]| git(&subject.repository, args).unwrap();

        assert!(ask(&["rev-list", &format!("{GOOD}..{BAD}")]).lines().count() >= 40);
        assert_eq!(ask(&["rev-parse", BAD]), ask(&["rev-parse", "HEAD"]));
        assert_eq!(ask(&["status", "--porcelain", "--ignored"]), "");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 2);
        let report = fs::read_to_string(&subject.report).unwrap();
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
    fn refuses_a_directory_that_holds_something() {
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
