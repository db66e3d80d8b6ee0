//! Locates the user's git repository, and chooses the revision that failed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use inquest_client::Progress;
use inquest_commitsearch_engine::{Remote, Report, Repository};

use crate::cache;

/// Returns a repository's path on this machine. A URL is first fetched into a mirror in the user's cache.
pub fn local_path(repository: &Path, progress: &dyn Progress) -> Result<PathBuf> {
    let text = repository.to_string_lossy();
    if let Some(path) = text.strip_prefix("file://") {
        return Ok(path.into());
    }
    let Some(remote) = (if repository.exists() { None } else { Remote::parse(&text)? }) else {
        return Ok(repository.to_owned());
    };
    let directory = cache::directory("mirrors", progress)
        .context("there is no directory for a mirror; name one in INQUEST_CACHE")?;
    progress.activity(&format!("fetching {remote}"));
    Ok(remote.mirror(&directory, true)?)
}

/// Returns the root of the repository that contains `directory`. The paths in a server's manifest are relative to it.
pub fn root_of(directory: &Path) -> PathBuf {
    let depth = Repository::open(directory).map_or(0, |it| Path::new(it.subdirectory()).components().count());
    (0..depth).fold(directory.to_owned(), |path, _| path.join(".."))
}

/// Derives a program's name from the name of its repository's directory.
pub(crate) fn default_program_name(repository: &Path) -> String {
    let path = fs::canonicalize(repository).unwrap_or_default();
    let name = path.file_name().and_then(|name| name.to_str()).map(str::trim);
    let name = name.and_then(|name| inquest_proto::names::checked_id("", name).ok());
    name.unwrap_or_else(|| "program".into())
}

/// Returns the revision that the user gave, or else the revision that the report names, or else HEAD. It explains its
/// choice in a note, and warns if the report's lines do not match the revision.
///
/// An unknown revision or an unreadable repository is not an error here. The command reports that later.
pub fn choose_bad_revision(
    repository: &Repository,
    report: Report,
    given: Option<&str>,
    good: Option<&str>,
    progress: &dyn Progress,
) -> String {
    let reported =
        given.is_none().then(|| repository.reported_revision(report, good).ok()).flatten().flatten();
    if let Some(reported) = &reported {
        progress.note(&format!("{reported} Use --bad to name another."));
    }
    let bad = given.or(reported.as_ref().and_then(|it| it.revision())).unwrap_or("HEAD");
    if let Ok(Some(line_mismatch)) =
        repository.resolve(bad).and_then(|commit| repository.line_mismatch(report, commit))
    {
        progress.note(&format!(
            "warning: {} Name the revision that failed with --bad.",
            line_mismatch.describe(bad)
        ));
    }
    bad.to_owned()
}
