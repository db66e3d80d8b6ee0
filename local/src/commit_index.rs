//! The index of a repository's commits, which speeds up searches and holds the risk model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use inquest_client::Progress;
use inquest_commitsearch_engine::{Comment, Knowledge, Repository, Training};

use crate::cache;

/// How many commits are indexed between two progress updates.
const BATCH_COMMITS: usize = 256;

/// The commits to index and to train the risk model on.
pub struct History<'a> {
    /// The newest commit.
    pub revision: &'a str,
    pub max_commits: usize,
    /// Revisions that are known to have introduced a bug.
    pub culprits: &'a [String],
    pub comments: Vec<Comment>,
}

/// Returns the index directory: `given`, which is created if necessary, or else the directory in the user's cache.
pub fn directory(given: Option<&Path>, progress: &dyn Progress) -> Result<Option<PathBuf>> {
    let Some(directory) = given else { return Ok(cache::directory("index", progress)) };
    std::fs::create_dir_all(directory)
        .with_context(|| format!("cannot use {} for the index", directory.display()))?;
    Ok(Some(directory.to_owned()))
}

/// Indexes the commits and trains the risk model. Returns the number of indexed commits, and the training's results.
pub fn build(
    repository: &Repository,
    history: History,
    progress: &dyn Progress,
) -> Result<(usize, Training)> {
    let culprits =
        history.culprits.iter().map(|culprit| repository.resolve(culprit)).collect::<Result<_, _>>()?;
    let knowledge = Knowledge { comments: history.comments, culprits, ..Knowledge::default() };
    let commits = repository.history(repository.resolve(history.revision)?, history.max_commits)?;
    for (number, batch) in commits.chunks(BATCH_COMMITS).enumerate() {
        progress.activity(&format!("reading commits: {}/{}", number * BATCH_COMMITS, commits.len()));
        repository.index_commits(batch)?;
    }
    progress.activity("training the risk model");
    Ok((commits.len(), repository.train_risk(&commits, &knowledge)?))
}
