//! Validates the risk model on the later commits of each repository.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use inquest_commitsearch_engine::{Knowledge, Repository, Training};

use super::args::Args;
use super::case::Case;

/// How many commits the risk model is validated on.
const RISK_HISTORY: usize = 4_000;

/// Trains and validates a model on each repository's history up to its newest bad revision. The model is not stored, so
/// it does not affect the other measurements.
pub(super) fn run(args: &Args, cases: &[Case]) -> Result<()> {
    for name in cases.iter().map(|case| &case.repo).collect::<BTreeSet<_>>() {
        let repository = Repository::open(&args.clones.join(name))?;
        let tips = cases
            .iter()
            .filter(|case| case.repo == *name)
            .map(|case| repository.commit(repository.resolve(&case.bad)?));
        let tip = tips
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .max_by_key(|commit| commit.time)
            .context("no case")?;
        let history = repository.history(tip.id, RISK_HISTORY)?;
        let Training { commits, faulty, validation } =
            repository.train_risk(&history, &Knowledge::default())?;
        let validation = validation.with_context(|| format!("{name} has too few faulty commits"))?;
        println!(
            "{name}: {faulty} of {commits} faulty; on {} later commits, the AUC is {:.3} for the model and {:.3} for lines added",
            validation.commits, validation.model, validation.lines_added
        );
    }
    Ok(())
}
