//! Tracks which of the report's lines have run, to explain how close a failed search came and what stopped it.

use std::collections::{BTreeMap, BTreeSet};

use inquest_symex_search::Outcome;

use super::evaluator::Trial;
use crate::{ProjectAnalysis, TargetFailure};

/// The limit on distinct failures of initial scripts that are counted.
const MAX_FAILURES: usize = 256;

/// The parts of the report that any run has reached.
#[derive(Default)]
pub(super) struct ReportCoverage {
    /// The indexes of the production frames whose lines have run, and of the frames whose functions have run.
    lines: BTreeSet<usize>,
    functions: BTreeSet<usize>,
    initial_count: usize,
    /// How many initial scripts ended with each exception.
    failures: BTreeMap<String, usize>,
}

impl ReportCoverage {
    pub(super) fn record(&mut self, trial: &Trial, analysis: &ProjectAnalysis, is_initial: bool) {
        let has_run = |feature: &u64| trial.observation.features.binary_search(feature).is_ok();
        for (index, approach) in analysis.approaches.iter().enumerate() {
            self.lines.extend(approach.last().is_some_and(has_run).then_some(index));
            self.functions.extend(approach.first().is_some_and(has_run).then_some(index));
        }
        self.initial_count += usize::from(is_initial);
        if let Outcome::Failed(trace) = &trial.observation.outcome
            && let Some((_, last)) =
                trace.exceptions().last().filter(|_| is_initial && self.failures.len() < MAX_FAILURES)
        {
            let failure = format!("{}: {}", last.kind, last.message.lines().next().unwrap_or_default());
            *self.failures.entry(failure).or_default() += 1;
        }
    }

    pub(super) fn has_entered(&self) -> bool {
        !self.functions.is_empty()
    }

    pub(super) fn explain(
        &self,
        target_failure: &TargetFailure,
        analysis: &ProjectAnalysis,
        runs: u64,
    ) -> String {
        let frames: Vec<_> = target_failure
            .production_frames()
            .filter(|(_, frame)| frame.is_last)
            .map(|(frame, _)| frame)
            .collect();
        let reached = self.lines.range(..frames.len()).count();
        let progress = match (0..frames.len()).rev().find(|index| !self.lines.contains(index)) {
            None => {
                format!("tests ran {}, but none raised {} there", frames[0], target_failure.exception().kind)
            }
            Some(index) if self.functions.contains(&index) || frames[index].function.is_empty() => {
                format!(
                    "tests ran {reached} of the report's {} lines, but not {}",
                    frames.len(),
                    frames[index]
                )
            }
            Some(index) => {
                let function = &frames[index].function;
                format!(
                    "tests ran {reached} of the report's {} lines, and none called {function}",
                    frames.len()
                )
            }
        };
        let most_common = self.failures.iter().max_by_key(|(_, count)| **count);
        let advice = match (&analysis.load_error, most_common) {
            (Some(load_error), _) => format!("The project cannot be loaded: {load_error}"),
            (None, Some((failure, count))) if count * 2 > self.initial_count && reached < frames.len() => {
                format!("{count} of the {} initial tests failed with {failure}", self.initial_count)
            }
            _ if target_failure.report.context.frames.iter().all(|frame| frame.variables.is_empty()) => {
                "Try a larger budget, an SDK's event with its variables, or --test".to_owned()
            }
            _ => "Try a larger budget, or --test".to_owned(),
        };
        format!("not reproduced in {runs} runs: {progress}. {advice}")
    }
}
