//! Commit search on real regressions: its accuracy, the builds that it saves, its speed and its risk model.

mod accuracy;
mod builds;
mod fit;
mod speed;
mod traces;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use inquest_commitsearch_engine::{Knowledge, Range, Repository, Training};
use serde::Deserialize;
use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct Args {
    measure: Measure,
    /// A file with a case on each line: `repo`, `good`, `bad`, `culprit`, `fix`, `symptom` and `symptom_kind`
    cases: PathBuf,
    /// A directory with a clone of each repository, at OWNER/NAME
    clones: PathBuf,
    /// Where to keep the index
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// Write each case's clues to this file, as a line of JSON
    #[arg(long, value_name = "FILE")]
    clues: Option<PathBuf>,
    /// Take only every Nth case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    every: u16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Measure {
    /// The culprit's rank with each repository left out of the fit, the ablations, and the builds that verify it
    Accuracy,
    /// The culprit's rank and the first score's honesty from traces alone, beside `git blame`. Each case has `id` and `trace`
    /// in place of a symptom, and its clone is at ID
    Traces,
    /// Whole processes with and without the index, beside `git log -p`; and ten times the range
    Speed,
    /// The risk model on later commits of each repository, beside lines added alone
    Risk,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    repo: String,
    good: String,
    bad: String,
    culprit: String,
    fix: String,
    #[serde(alias = "trace")]
    symptom: String,
    #[serde(default)]
    symptom_kind: String,
}

/// How many commits the risk model is validated on.
const RISK_HISTORY: usize = 4_000;

pub(crate) fn run(args: &Args) -> Result<()> {
    let text = std::fs::read_to_string(&args.cases)
        .with_context(|| format!("cannot read {}", args.cases.display()))?;
    let all: Vec<Value> =
        text.lines().step_by(args.every.into()).map(serde_json::from_str).collect::<Result<_, _>>()?;
    // A feature that never worked has no culprit.
    let cases: Vec<Case> = all
        .into_iter()
        .filter(|case| !case["culprit"].is_null())
        .map(serde_json::from_value)
        .collect::<Result<_, _>>()?;
    match args.measure {
        Measure::Accuracy => accuracy::run(args, &cases),
        Measure::Traces => traces::run(args, &cases),
        Measure::Speed => speed::run(args, &cases),
        Measure::Risk => risk(args, &cases),
    }
}

impl Args {
    fn clone_of(&self, case: &Case) -> PathBuf {
        self.clones.join(if matches!(self.measure, Measure::Traces) { &case.id } else { &case.repo })
    }

    fn open(&self, case: &Case) -> Result<(Repository, Range)> {
        let repository = Repository::open(&self.clone_of(case))?.with_index(Some(self.index.clone()));
        let range = repository.range(Some(&case.good), &case.bad)?;
        Ok((repository, range))
    }

    fn write_clues(&self, cases: &[Case], samples: &[fit::Sample]) -> Result<()> {
        let line = |(case, it): (&Case, &fit::Sample)| {
            let json = serde_json::json!({"id": case.id, "repo": case.repo, "hasStack": it.has_stack, "culprit": it.culprit, "clues": it.clues});
            format!("{json}\n")
        };
        Ok(self.clues.iter().try_for_each(|path| {
            std::fs::write(path, cases.iter().zip(samples).map(line).collect::<String>())
        })?)
    }
}

/// Each history ends at the repository's newest bad revision. Its model is not kept, so it changes no other measure.
fn risk(args: &Args, cases: &[Case]) -> Result<()> {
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
            "{name}: {faulty} of {commits} faulty; on {} later commits, the model's area is {:.3}, and that of lines added {:.3}",
            validation.commits, validation.model, validation.lines_added
        );
    }
    Ok(())
}
