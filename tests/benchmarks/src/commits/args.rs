//! The command line of the `commits` benchmark.

use std::path::PathBuf;

use anyhow::Result;
use inquest_commitsearch_engine::{Range, Repository};

use super::case::Case;
use super::fit;

#[derive(clap::Args)]
pub(crate) struct Args {
    pub(super) measure: Measure,
    /// A file with a case on each line: `repo`, `good`, `bad`, `culprit`, `fix`, `symptom` and `symptom_kind`
    pub(super) cases: PathBuf,
    /// A directory with a clone of each repository, at OWNER/NAME
    pub(super) clones: PathBuf,
    /// The directory for the commit index
    #[arg(long, value_name = "DIR")]
    pub(super) index: PathBuf,
    /// Write each case's features to this file, as a line of JSON
    #[arg(long, value_name = "FILE")]
    pub(super) features: Option<PathBuf>,
    /// Use only every Nth case
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    pub(super) every: u16,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Measure {
    /// The culprit's rank with each repository left out of the fit, the ablations, and the number of builds to verify
    /// it
    Accuracy,
    /// The culprit's rank and the calibration of the top score from traces alone, compared with `git blame`. Each case
    /// has `id` and `trace` instead of a symptom, and its clone is at ID
    Traces,
    /// The run time with and without the index, compared with `git log -p`, and on a range ten times as long
    Speed,
    /// The risk model's accuracy on later commits of each repository, compared with ranking by lines added
    Risk,
}

impl Args {
    pub(super) fn clone_of(&self, case: &Case) -> PathBuf {
        self.clones.join(if matches!(self.measure, Measure::Traces) { &case.id } else { &case.repo })
    }

    pub(super) fn open(&self, case: &Case) -> Result<(Repository, Range)> {
        let repository = Repository::open(&self.clone_of(case))?.with_index(Some(self.index.clone()));
        let range = repository.range(Some(&case.good), &case.bad)?;
        Ok((repository, range))
    }

    pub(super) fn write_features(&self, cases: &[Case], samples: &[fit::Sample]) -> Result<()> {
        let line = |(case, it): (&Case, &fit::Sample)| {
            let json = serde_json::json!({"id": case.id, "repo": case.repo, "hasStack": it.has_stack, "culprit": it.culprit, "features": it.features});
            format!("{json}\n")
        };
        Ok(self.features.iter().try_for_each(|path| {
            std::fs::write(path, cases.iter().zip(samples).map(line).collect::<String>())
        })?)
    }
}
