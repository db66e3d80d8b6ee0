//! `inquest index`: indexes a repository's history ahead of a search, and trains the risk model on it.

use anyhow::{Context, Result};
use inquest_commitsearch::DEFAULT_HISTORY;
use inquest_commitsearch_engine::{Training, Validation};
use inquest_local::commit_index::{self, History};
use serde_json::json;

use crate::{
    args::RepositoryArgs,
    output::{Output, PROGRESS},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    repository: RepositoryArgs,
    /// The newest commit to learn from. The model is used by searches whose bad revision contains this commit
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    rev: String,
    /// How many commits to index
    #[arg(long, value_name = "N", default_value_t = DEFAULT_HISTORY as u16, value_parser = clap::value_parser!(u16).range(1..))]
    commits: u16,
    /// A commit that is known to have introduced a bug. May be repeated
    #[arg(long = "culprit", value_name = "REV")]
    culprits: Vec<String>,
}

pub(crate) fn run(args: Args, out: Output) -> Result<()> {
    let directory =
        args.repository.index()?.context("there is no directory for the index; name one with --index")?;
    let repository = args.repository.open()?.with_index(Some(directory.clone()));
    let history = History {
        revision: &args.rev,
        max_commits: args.commits.into(),
        culprits: &args.culprits,
        comments: args.repository.review_comments()?,
    };
    let (indexed, Training { commits, faulty, validation }) =
        commit_index::build(&repository, history, PROGRESS)?;
    let figures =
        validation.map(|it| json!({"commits": it.commits, "model": it.model, "linesAdded": it.lines_added}));
    let value = json!({"index": directory.to_string_lossy(), "indexed": indexed, "commits": commits, "faulty": faulty, "validation": figures});
    out.show(&value, || {
        let validation = match validation {
            Some(Validation { commits, model, lines_added }) => format!(
                "Trained on the older commits and tested on {commits} later ones, it ranks a faulty commit above a \
                 correct one in {:.0}% of pairs. The number of added lines alone does so in {:.0}%.",
                100.0 * model,
                100.0 * lines_added
            ),
            None => "That is too few to tell how good it is.".to_owned(),
        };
        format!(
            "Indexed {} commits in {}.\nThe risk model learnt from {commits} of them, of which {faulty} were faulty.\n{validation}",
            indexed,
            directory.display()
        )
    })
}
