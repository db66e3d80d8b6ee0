//! Creates the example's git repository from a patch series that is embedded in the executable.

use std::{fs, path::Path};

use anyhow::Context;

use crate::{
    example::{BAD, GOOD, Language},
    tool,
};

/// Each tag with the subject of its commit, because a patch series cannot carry tags.
const TAGS: [(&str, &str); 2] = [(GOOD, "Release 1.0"), (BAD, "Release 1.1")];

pub(super) fn create(repository: &Path, language: Language) -> anyhow::Result<()> {
    let cannot_write = || format!("cannot write in {}", repository.display());
    fs::create_dir(repository).with_context(cannot_write)?;
    // An empty template keeps this machine's git hooks out of the repository.
    git(repository, &["init", "--quiet", "--template=", "--initial-branch=main"])?;

    let series = ".git/history.mbox";
    let history = match language {
        Language::C => include_str!("ledger.mbox"),
        Language::Python => include_str!("parcels.mbox"),
    };
    fs::write(repository.join(series), history).with_context(cannot_write)?;
    git(repository, &["am", "--quiet", "--keep", "--committer-date-is-author-date", series])?;
    fs::remove_file(repository.join(series)).with_context(cannot_write)?;

    for (tag, subject) in TAGS {
        git(repository, &["tag", tag, &format!("HEAD^{{/^{subject}}}")])?;
    }
    Ok(())
}

/// Runs git with no configuration but the repository's own.
pub(super) fn git(repository: &Path, args: &[&str]) -> anyhow::Result<String> {
    tool::run(tool::command("git", repository).args(["-c", "maintenance.auto=false"]).args(args).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_ATTR_NOSYSTEM", "1"),
        ("GIT_COMMITTER_NAME", "Release team"),
        ("GIT_COMMITTER_EMAIL", "release@ledger.example"),
    ]))
}
