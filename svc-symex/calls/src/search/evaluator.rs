//! Runs a script and computes its closeness: a score for how near the run came to the reported failure.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use inquest_stacktrace::{Comparison, Match, message_pattern};
use inquest_symex_search::Outcome;

use super::baseline::BaselineOutcome;
use crate::shrink::Upcoming;
use crate::{
    Dialect, Error, Observation, ProjectAnalysis, Replacements, RunOptions, Runner, Script, TargetFailure,
    message,
};

/// The timeout for an important run, such as one that confirms a reproducer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
/// The points for running the statements that lead to the report's frames, and for having those frames on the stack.
const APPROACH_POINTS: f64 = 10.0;
const DEPTH_POINTS: f64 = 5.0;
/// The points for each variable that has its reported value.
const AGREEMENT_POINTS: f64 = 0.6;
/// The factor applied to the points of a run that does not enter the report's outermost function.
const INNER_CALL_SHARE: f64 = 0.5;
/// The points for a similar failure, for the same one, and for the reported message.
const FAILURE_POINTS: [f64; 3] = [0.1, 1.5, 2.0];

pub(super) struct Evaluator<'a> {
    pub target_failure: &'a TargetFailure,
    pub dialect: &'a dyn Dialect,
    pub analysis: &'a ProjectAnalysis,
    runner: &'a mut dyn Runner,
    baseline: Option<&'a mut dyn Runner>,
    is_baseline_warm: bool,
    /// Words that must be equal in two messages of the same failure: the names of types and attributes.
    fixed_words: HashSet<&'a str>,
    /// The weight of each of the analysis's `approaches`. The weights add up to 1.
    weights: Vec<f64>,
    /// The number of the last exception's frames that are in production code.
    depth: usize,
    pub runs: u64,
    /// The distinct failures that tests have had at the baseline.
    pub baseline_failures: HashSet<String>,
}

/// One run of a script, with its scores.
pub(super) struct Trial {
    pub observation: Observation,
    pub comparison: Comparison,
    /// The message of a same or similar failure, and its similarity to the reported message.
    pub message: String,
    pub similarity: f64,
    pub closeness: f64,
    /// The part of the closeness that was awarded for failing.
    pub bonus: f64,
    /// Whether the report's innermost line ran.
    pub is_at_site: bool,
    /// Whether the report's outermost function ran.
    pub has_entered: bool,
    /// The line of the script at which the run failed, counted from 0.
    pub failing_line: Option<usize>,
    pub time: Duration,
    /// Whether the script was added to the corpus.
    pub is_kept: bool,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(
        target_failure: &'a TargetFailure,
        dialect: &'a dyn Dialect,
        analysis: &'a ProjectAnalysis,
        runner: &'a mut dyn Runner,
        baseline: Option<&'a mut dyn Runner>,
    ) -> Self {
        let depth = target_failure.production_frames().filter(|(_, frame)| frame.is_last).count();
        // Both ends of the stack count most: the frame that raises the exception, and the frame that a test has to
        // call.
        let ends = 2.0 + depth as f64 / 4.0;
        let weight = |index: usize| if index == 0 || index + 1 == depth { ends } else { 1.0 };
        let total: f64 = (0..analysis.approaches.len()).map(weight).sum();
        let weights = (0..analysis.approaches.len()).map(|index| weight(index) / total).collect();
        let fixed_words = analysis
            .class_names
            .iter()
            .chain(&target_failure.attributes)
            .map(String::as_str)
            .chain(dialect.type_names().iter().copied())
            .collect();
        Self {
            target_failure,
            dialect,
            analysis,
            runner,
            baseline,
            is_baseline_warm: false,
            fixed_words,
            weights,
            depth,
            runs: 0,
            baseline_failures: HashSet::new(),
        }
    }

    pub(super) fn test_of(&self, script: &Script) -> String {
        self.dialect.write_test(script, self.analysis, self.target_failure).0
    }

    pub(super) fn is_ready(&mut self, script: &Script) -> bool {
        !self.dialect.is_compiled() || self.runner.is_ready(&self.test_of(script))
    }

    /// Compiles the scripts in one batch, if the language is compiled.
    pub(super) fn compile<'s>(&mut self, scripts: impl Iterator<Item = &'s Script>) -> Result<(), Error> {
        let tests: Vec<String> =
            scripts.filter(|_| self.dialect.is_compiled()).map(|it| self.test_of(it)).collect();
        self.runner.compile(&tests, RunOptions::default())
    }

    /// Runs the runtime's concolic solver on a script, and returns one changed script for each solution.
    pub(super) fn solve(&mut self, script: &Script, time: Duration) -> Result<Vec<Script>, Error> {
        let changed = |replacements: Replacements| {
            let mut values = script.snippet.values.iter().map(|value| &value.bytes);
            let changes = replacements.into_iter().filter_map(|(old, new)| {
                let position = values.clone().position(|bytes| script.at(bytes) == old)?;
                Some((values.nth(position)?.clone(), new))
            });
            script.changed(changes.collect::<Vec<_>>())
        };
        Ok(self.runner.solve(&self.test_of(script), time)?.into_iter().filter_map(changed).collect())
    }

    /// Runs one script of a series. If the script needs compiling, the upcoming scripts are compiled with it.
    pub(super) fn run_in_series(
        &mut self,
        script: &Script,
        upcoming: Upcoming,
        run_options: RunOptions,
    ) -> Result<Trial, Error> {
        if !self.is_ready(script) {
            self.compile([script].into_iter().chain(&upcoming()))?;
        }
        self.run(script, run_options)
    }

    /// Runs a script as the user would: in a new process, and compiled exactly as it is written.
    pub(super) fn run_exactly(&mut self, script: &Script) -> Result<Trial, Error> {
        self.run(
            script,
            RunOptions { timeout: TIMEOUT, is_fresh: true, is_exact: true, ..RunOptions::default() },
        )
    }

    pub(super) fn run_fresh(&mut self, script: &Script) -> Result<Trial, Error> {
        self.run(script, RunOptions { timeout: TIMEOUT, is_fresh: true, ..RunOptions::default() })
    }

    pub(super) fn run(&mut self, script: &Script, run_options: RunOptions) -> Result<Trial, Error> {
        let (started, (test, first_line)) =
            (Instant::now(), self.dialect.write_test(script, self.analysis, self.target_failure));
        let mut observation = self.runner.run(&test, run_options)?;
        self.runs += 1;
        observation.features.sort_unstable();
        let has_run = |feature: &u64| observation.features.binary_search(feature).is_ok();
        let progress = |approach: &Vec<u64>| match approach.iter().rposition(has_run) {
            Some(last) if last + 1 == approach.len() => 1.0,
            Some(last) => 0.6 * (last + 1) as f64 / approach.len() as f64,
            None => 0.0,
        };
        let approach: f64 = self
            .analysis
            .approaches
            .iter()
            .zip(&self.weights)
            .map(|(it, weight)| weight * progress(it))
            .sum();
        let is_at_site = self.analysis.approaches.first().and_then(|it| it.last()).is_some_and(has_run);
        let (comparison, mut message) = match &observation.outcome {
            Outcome::Failed(trace) => {
                self.target_failure.compare(trace, self.dialect, &|word| self.fixed_words.contains(word))
            }
            _ => (Comparison::unrelated(""), String::new()),
        };
        let (mut similarity, mut bonus) = (0.0, 0.0);
        match comparison.level {
            Match::Unrelated => message.clear(),
            level => {
                similarity = message::similarity(&self.target_failure.exception().message, &message);
                // A failure with a different message usually has a different cause, and must not distract the search.
                bonus = FAILURE_POINTS[usize::from(level == Match::Same)]
                    + FAILURE_POINTS[2] * similarity.powi(3);
            }
        }
        let closeness = APPROACH_POINTS * approach
            + DEPTH_POINTS * (f64::from(observation.depth) / self.depth as f64).min(1.0)
            + AGREEMENT_POINTS * f64::from(observation.agreement)
            + bonus;
        // Calling an inner function directly earns points easily, but can never give the reported failure.
        let entry = self.analysis.approaches.get(self.depth - 1).and_then(|approach| approach.first());
        let has_entered = entry.is_none_or(has_run);
        let closeness = if has_entered { closeness } else { closeness * INNER_CALL_SHARE };
        let failing_line =
            observation.failing_line.and_then(|line| line.checked_sub(first_line)).map(|it| it as usize);
        let time = started.elapsed().saturating_sub(observation.waiting);
        Ok(Trial {
            observation,
            comparison,
            message,
            similarity,
            closeness,
            bonus,
            is_at_site,
            has_entered,
            failing_line,
            time,
            is_kept: false,
        })
    }

    /// Runs a script that fails as reported at the baseline.
    pub(super) fn baseline_outcome(&mut self, script: &Script) -> Result<BaselineOutcome, Error> {
        // Most such scripts only misuse the code, and a reused process is enough to show that.
        match self.run_at_baseline(script, false)? {
            BaselineOutcome::FailsSameWay => Ok(BaselineOutcome::FailsSameWay),
            _ => self.run_at_baseline(script, true),
        }
    }

    pub(super) fn run_at_baseline(
        &mut self,
        script: &Script,
        is_fresh: bool,
    ) -> Result<BaselineOutcome, Error> {
        let test = self.test_of(script);
        let Some(baseline) = &mut self.baseline else { return Ok(BaselineOutcome::Passes) };
        let warmed = if std::mem::replace(&mut self.is_baseline_warm, true) {
            Ok(())
        } else {
            baseline.warm_up(&test)
        };
        let run_options = RunOptions { timeout: TIMEOUT, is_fresh, ..RunOptions::default() };
        // A baseline that cannot run gives no information. Verification will report the reason.
        let Ok(observation) = warmed.and_then(|()| baseline.run(&test, run_options)) else {
            self.baseline = None;
            return Ok(BaselineOutcome::Passes);
        };
        let failure_key = |it: &inquest_stacktrace::Trace| format!("{} {:?}", it.kind, it.frames.first());
        self.baseline_failures.extend(observation.outcome.failure().map(failure_key));
        let (reported, site) = (
            self.target_failure.exception(),
            self.target_failure.production_frames().next().map(|(frame, _)| &frame.function),
        );
        let is_alike = |(_, found): (usize, inquest_stacktrace::Trace)| {
            let function =
                found.frames.iter().find(|it| !self.dialect.is_test(&it.file)).map(|it| &it.function);
            found.fault() == reported.fault()
                && (function == site || message_pattern(&found.message) == message_pattern(&reported.message))
        };
        Ok(match &observation.outcome {
            Outcome::Exited(_) => BaselineOutcome::Passes,
            Outcome::Failed(trace) if trace.exceptions().last().is_some_and(is_alike) => {
                BaselineOutcome::FailsSameWay
            }
            _ => BaselineOutcome::FailsDifferently,
        })
    }
}
