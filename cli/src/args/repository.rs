//! The options that name a local repository and its commit index, for `suspects` and `index`.

use std::path::PathBuf;

use anyhow::Result;
use inquest_commitsearch_engine::{Comment, Repository};
use inquest_local::{commit_index, repository::local_path, suspects::read_reviews};

use crate::output::PROGRESS;

#[derive(clap::Args)]
pub(crate) struct RepositoryArgs {
    /// The git repository, or its URL. It is only read, and may be bare
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) repo: PathBuf,
    /// The directory for the commit index [default: a directory in the user's cache]
    #[arg(long, value_name = "DIR")]
    index: Option<PathBuf>,
    /// A file of code review comments, as JSON from GitHub's or GitLab's API. May be repeated
    #[arg(long, value_name = "FILE")]
    reviews: Vec<PathBuf>,
}

impl RepositoryArgs {
    pub(crate) fn open(&self) -> Result<Repository> {
        Ok(Repository::open(&local_path(&self.repo, PROGRESS)?)?)
    }

    pub(crate) fn index(&self) -> Result<Option<PathBuf>> {
        commit_index::directory(self.index.as_deref(), PROGRESS)
    }

    pub(crate) fn review_comments(&self) -> Result<Vec<Comment>> {
        read_reviews(&self.reviews)
    }
}
