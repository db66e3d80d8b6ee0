//! Which commits are candidates, given a program's builds. Every list of builds here is newest first.

use inquest_commitsearch_engine::{CommitId, Error, Range, Repository};
use inquest_proto::v1::Build;

/// The nearest build that the commit descends from.
pub(crate) fn previous_build<'a>(
    repository: &Repository,
    builds: &'a [Build],
    commit: CommitId,
) -> Result<Option<&'a Build>, Error> {
    let marks = builds.iter().rev().filter_map(|build| Some((CommitId::from_hex(&build.commit)?, build)));
    Ok(repository.nearest_ancestor(commit, marks.collect())?.map(|(_, build)| build))
}

/// The commit of a registered version. Any other name is left to be read as a revision.
pub(crate) fn revision<'a>(builds: &'a [Build], name: &'a str) -> &'a str {
    builds.iter().find(|build| build.version == name.trim()).map_or(name, |build| &build.commit)
}

/// The commits after `good`, a version or a revision. If it is empty, they are those after the
/// previous build, or else after the previous tag.
pub(crate) fn candidates(
    repository: &Repository,
    builds: &[Build],
    good: &str,
    bad: &str,
) -> Result<Range, Error> {
    let since = |build: &Build| {
        let mut range = repository.range(Some(&build.commit), bad)?;
        if range.good.to_string() == build.commit {
            range.good_name = format!("build {}", build.version);
        }
        Ok(range)
    };
    if !good.trim().is_empty() {
        let build = builds.iter().find(|build| build.version == good.trim());
        return build.map_or_else(|| repository.range(Some(good), bad), since);
    }
    let commit = repository.resolve(bad)?;
    if let Some(build) = previous_build(repository, builds, commit)? {
        return since(build);
    }
    // After a squash, or with a branch for each release, the build before is no ancestor.
    let is_bad = |build: &&Build| build.commit == commit.to_string();
    let before = builds.iter().skip_while(|build| !is_bad(build)).find(|build| !is_bad(build));
    match before.map(since) {
        Some(Ok(range)) => Ok(range),
        Some(Err(_)) | None => repository.range(None, bad),
    }
}
