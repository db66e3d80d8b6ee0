//! `inquest index`: reads a repository's history ahead of a search, and trains the risk model on it.

use anyhow::{Context, Result};
use inquest_commitsearch::DEFAULT_HISTORY;
use inquest_commitsearch_engine::{Knowledge, Training, Validation};
use serde_json::json;

use super::suspects::{RepositoryArgs, read_reviews};
use crate::output::Output;
use crate::progress::Progress;

const BATCH_COMMITS: usize = 256;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    repository: RepositoryArgs,
    /// The newest commit to learn from. The model serves searches whose bad revision has it
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    rev: String,
    /// How many commits to read
    #[arg(long, value_name = "N", default_value_t = DEFAULT_HISTORY as u16, value_parser = clap::value_parser!(u16).range(1..))]
    commits: u16,
    /// A commit that is known to have brought a bug in; may be repeated
    #[arg(long = "culprit", value_name = "REV")]
    culprits: Vec<String>,
}

pub(crate) async fn run(args: Args, out: Output) -> Result<()> {
    let directory =
        args.repository.index()?.context("there is no directory for the index; name one with --index")?;
    let repository = args.repository.open()?.with_index(Some(directory.clone()));
    let culprits =
        args.culprits.iter().map(|culprit| repository.resolve(culprit)).collect::<Result<_, _>>()?;
    let knowledge =
        Knowledge { comments: read_reviews(&args.repository.reviews)?, culprits, ..Knowledge::default() };
    let history = repository.history(repository.resolve(&args.rev)?, args.commits.into())?;
    let progress = Progress::start();
    for (number, batch) in history.chunks(BATCH_COMMITS).enumerate() {
        progress.doing(&format!("reading commits: {}/{}", number * BATCH_COMMITS, history.len()));
        repository.index_commits(batch)?;
    }
    progress.doing("training the risk model");
    let Training { commits, faulty, validation } = repository.train_risk(&history, &knowledge)?;
    progress.clear();
    let figures =
        validation.map(|it| json!({"commits": it.commits, "model": it.model, "linesAdded": it.lines_added}));
    let value = json!({"index": directory.to_string_lossy(), "indexed": history.len(), "commits": commits, "faulty": faulty, "validation": figures});
    out.show(&value, || {
        let validation = match validation {
            Some(Validation { commits, model, lines_added }) => format!(
                "Trained on the older ones and tried on {commits} later ones, it puts a faulty commit above a sound one \
                 in {:.0}% of pairs. Lines added alone do in {:.0}%.",
                100.0 * model,
                100.0 * lines_added
            ),
            None => "That is too few to tell how good it is.".to_owned(),
        };
        format!(
            "Indexed {} commits in {}.\nThe risk model learnt from {commits} of them, of which {faulty} were faulty.\n{validation}",
            history.len(),
            directory.display()
        )
    })
}
