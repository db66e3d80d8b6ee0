//! Generates and runs tests that are source files, for a report of an exception or a panic.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use inquest_proto::v1::test_result::Outcome as TestOutcome;
use inquest_proto::v1::{
    CheckResult, GenerateResult, GenerateWork, Job, JobProgress, Manifest, RegressionFile, RunWork, Spectra,
    Target, Test, TestInput, TestResult, check_result,
};
use inquest_runtimes::{RunnerOptions, TestLanguage};
use inquest_stacktrace::{FaultKind, Match, Trace};
use inquest_symex_calls::{
    self as calls, BaselineOutcome, Control, Found, Observation, Options, ProjectAnalysis, RunOptions,
    Runner, TargetFailure, Techniques,
};
use inquest_symex_engine::Outcome;

use super::concolic::Concolic;
use super::script_spectra::spectra_of;
use super::{Generated, ProgressCallback, check, output, regression};
use crate::inputs::result_of;
use crate::{Builder, Failure, validate};

/// The timeout for given tests, which may have to set up a database first. A false timeout would mislead a bisection.
const RUN_TIMEOUT: Duration = Duration::from_secs(60);
/// After this time, tests that collect spectra share one process, because some projects are slow to initialise.
const ISOLATED_SPECTRA_TIME: Duration = Duration::from_secs(4);

/// Generates and runs source-file tests at one commit.
#[derive(Clone, Copy)]
pub struct ScriptTests<'a> {
    pub builder: &'a Builder,
    pub runtime: &'static dyn TestLanguage,
    pub snapshot: &'a [u8],
    pub target: &'a Target,
    pub cancel: &'a AtomicBool,
}

/// The good revision. It is built only when the first test is run on it.
struct Baseline<'a> {
    scripts: ScriptTests<'a>,
    runner: Option<Box<dyn Runner + 'a>>,
}

impl<'a> ScriptTests<'a> {
    fn start(&self) -> Result<Box<dyn Runner + 'a>, Failure> {
        static NO_MANIFEST: LazyLock<Manifest> = LazyLock::new(Manifest::default);
        let Target { manifest, report, .. } = self.target;
        let (manifest, Self { builder, cancel, .. }) = (manifest.as_ref().unwrap_or(&NO_MANIFEST), *self);
        Ok(self.runtime.start(
            builder.workspace(self.snapshot)?,
            RunnerOptions { manifest, report: report.as_ref(), cancel },
            Some(Box::new(Concolic { builder, manifest, cancel })),
        )?)
    }

    /// Runs one test in a new process.
    pub fn run_one(&self, test: &str, timeout: Duration) -> Result<Outcome, Failure> {
        Ok(self
            .start()?
            .run(test, RunOptions { timeout, is_exact: true, ..RunOptions::default() })
            .map_err(runner_failure)?
            .outcome)
    }

    /// Searches for a test that reproduces the report. `finish_early` asks the search to return what it has found.
    pub(crate) fn generate(
        &self,
        work: &GenerateWork,
        baseline: Option<&[u8]>,
        finish_early: &AtomicBool,
        on_progress: ProgressCallback,
    ) -> Result<Generated, Failure> {
        let without_tests = |summary: &str| Generated {
            result: GenerateResult { summary: summary.to_owned(), ..GenerateResult::default() },
            ..Generated::default()
        };
        let trace = work
            .reproduce
            .as_ref()
            .ok_or_else(|| Failure::Input("this language needs a report to reproduce".into()))?;
        let mut runner = self.start()?;
        let Some(target_failure) = runner.target_failure(&trace.into()) else {
            return Ok(without_tests(
                "no frame of the report is in the repository's own code, so no test was generated",
            ));
        };
        let is_on = |part: &str| !work.disabled_techniques.iter().any(|it| it == part);
        let options = Options {
            tests: work
                .seeds
                .iter()
                .filter_map(|input| self.source_of(input).ok())
                .map(str::to_owned)
                .collect(),
            techniques: Techniques {
                examples: is_on("examples"),
                mutation: is_on("mutation"),
                solving: is_on("solving"),
            },
            runs_examples: !work.stay_near_seeds,
            wants_neighbours: !work.skip_neighbours,
            random_seed: work.random_seed.unwrap_or(1),
        };
        let progress = |now: calls::Progress| {
            // The search checks only one flag, so merge cancellation into it.
            finish_early.fetch_or(self.cancel.load(Relaxed), Relaxed);
            let activity = now.activity.to_owned();
            on_progress(JobProgress {
                run_count: now.runs,
                test_count: now.kept as u32,
                activity,
                ..JobProgress::default()
            });
        };
        let budget = validate::budget(work).map_err(|it| Failure::Input(format!("the budget {it}")))?;
        let mut baseline =
            baseline.map(|snapshot| Baseline { scripts: ScriptTests { snapshot, ..*self }, runner: None });
        let (baseline, control) = (
            baseline.as_mut().map(|it| it as _),
            Control { budget, cancel: finish_early, progress: &progress },
        );
        let reproduction =
            calls::reproduce(&target_failure, self.runtime, &mut *runner, baseline, &options, control)
                .map_err(runner_failure)?;

        let passing = reproduction.passing.iter().map(|test| (test, &Outcome::Exited(0)));
        let failing =
            reproduction.result.iter().flat_map(|found| &found.failing).map(|run| (&run.test, &run.outcome));
        let mut seen = HashSet::new();
        let tests = failing.chain(passing).filter(|(test, _)| seen.insert(*test));
        let tests: Vec<Test> =
            (1..).zip(tests).map(|(number, (test, outcome))| self.test_of(number, test, outcome)).collect();
        let failing_count =
            tests.iter().filter(|it| it.result.as_ref().is_some_and(|it| it.crash.is_some())).count();
        let mut result = GenerateResult {
            failing_count: failing_count as u32,
            passing_count: (tests.len() - failing_count) as u32,
            elapsed: Some(reproduction.elapsed.into()),
            test_file: self.runtime.test_file().to_owned(),
            ..GenerateResult::default()
        };
        match &reproduction.result {
            Ok(found) => {
                let input = Some(self.input_of(&found.reproducer));
                result.reproducer = tests.iter().find(|test| test.input == input).cloned();
                describe(found, &mut result);
                if found.comparison.level == Match::Same && !work.skip_neighbours {
                    result.summary +=
                        &self.confirm(&found.reproducer, &target_failure, &mut *runner)?.unwrap_or_default();
                }
            }
            Err(miss) => result.summary.clone_from(miss),
        }
        Ok(Generated { result, tests, ..Generated::default() })
    }

    /// Runs the reproducer under its test framework, as a user would. Returns a note if that does not show the failure.
    fn confirm(
        &self,
        test: &str,
        target_failure: &TargetFailure,
        runner: &mut dyn Runner,
    ) -> Result<Option<String>, Failure> {
        let (framework, test) = self.runtime.framework_command(test);
        let CheckResult { traces, exit_code, outcome, .. } =
            check(self.builder, self.snapshot, self.target, &test, 1, self.cancel)?;
        let location = |target_failure: &TargetFailure| {
            let top = target_failure
                .production_frames()
                .next()
                .map(|(frame, _)| (frame.file.clone(), frame.function.clone()));
            // The location of a stack overflow is arbitrary, so it is not compared.
            (
                target_failure.exception().fault(),
                top.filter(|_| target_failure.exception().fault() != FaultKind::StackOverflow),
            )
        };
        let is_same = |trace| {
            runner
                .target_failure(&Trace::from(trace))
                .is_some_and(|found| location(&found) == location(target_failure))
        };
        Ok(match exit_code {
            _ if traces.iter().any(is_same) => None,
            127 => {
                Some(format!(". It ran without {framework}, which is not installed or cannot work offline"))
            }
            _ if outcome == i32::from(check_result::Outcome::Passed) => {
                Some(format!(". It passes under {framework}"))
            }
            _ => Some(format!(
                ". Under {framework}, it ends with status {exit_code} and does not show the failure"
            )),
        })
    }

    fn input_of(&self, test: &str) -> TestInput {
        TestInput {
            files: [(self.runtime.test_file().to_owned(), test.into())].into(),
            ..TestInput::default()
        }
    }

    fn source_of<'i>(&self, input: &'i TestInput) -> Result<&'i str, Failure> {
        let name = self.runtime.test_file();
        let source = input.files.get(name).and_then(|content| str::from_utf8(content).ok());
        source.ok_or_else(|| Failure::Input(format!("each test needs a file {name} in UTF-8")))
    }

    fn test_of(&self, number: usize, test: &str, outcome: &Outcome) -> Test {
        Test {
            name: format!("test-{number}"),
            input: Some(self.input_of(test)),
            result: Some(result_of(outcome)),
        }
    }

    /// Converts a test to regression test files for the repository.
    pub(crate) fn regression_test(&self, test: &Test) -> Result<Vec<RegressionFile>, Failure> {
        let source = test.input.as_ref().map_or(Ok(""), |input| self.source_of(input))?;
        let workspace = self.builder.workspace(self.snapshot)?;
        Ok(vec![self.runtime.regression_test(source, &regression::id_of(source), &workspace)])
    }

    /// Runs given tests. Each round restarts the runner, and during verification each test gets a fresh process.
    pub(crate) fn run(
        &self,
        work: &RunWork,
        tests: &[Test],
        rounds: u32,
        on_progress: ProgressCallback,
    ) -> Result<(Vec<TestResult>, Option<Spectra>), Failure> {
        let sources =
            tests.iter().map(|test| test.input.as_ref().map_or(Ok(""), |input| self.source_of(input)));
        let sources = sources.collect::<Result<Vec<&str>, _>>()?;
        let expected = work.expected.as_ref().filter(|_| !work.ignore_lines).map(Trace::from);
        let mut runner = self.start()?;
        let target_failure = expected.and_then(|expected| runner.target_failure(&expected));
        let run_options = RunOptions {
            timeout: RUN_TIMEOUT,
            is_exact: true,
            lines: work.collect_spectra,
            output: work.record_output,
            ..RunOptions::default()
        };
        runner
            .compile(&sources.iter().map(|it| (*it).to_owned()).collect::<Vec<_>>(), run_options)
            .map_err(runner_failure)?;
        let (mut results, mut rows, mut crashes) = (Vec::new(), Vec::new(), 0);
        let (started, mut first_location) = (Instant::now(), None);
        for round in 0..rounds.max(1) {
            if round > 0 {
                runner.restart().map_err(runner_failure)?;
            }
            for (test, source) in tests.iter().zip(&sources).take_while(|_| !self.cancel.load(Relaxed)) {
                let is_fresh = !work.collect_spectra || started.elapsed() < ISOLATED_SPECTRA_TIME;
                if tests.len() > 1 && is_fresh {
                    runner.warm_up(source).map_err(runner_failure)?;
                }
                let Observation { outcome, lines, output, .. } =
                    runner.run(source, RunOptions { is_fresh, ..run_options }).map_err(runner_failure)?;
                let mut result = TestResult { output: output::abridged(&output), ..result_of(&outcome) };
                if let Some((target_failure, crash)) = target_failure.as_ref().zip(outcome.failure()) {
                    let level = target_failure.compare(crash, self.runtime, &|_| false).0.level;
                    result.set_match(level.into());
                    result.set_outcome(if level == Match::Unrelated {
                        TestOutcome::OtherCrash
                    } else {
                        TestOutcome::Failed
                    });
                }
                crashes += usize::from(result.crash.is_some());
                result.crash =
                    result.crash.filter(|_| crashes <= Job::MAX_STACKS).map(|crash| crash.abridged());
                // Use only the tests that fail on the same line as the first failing test. Others would lower the
                // scores of lines that they never reach.
                let top = outcome.failure().and_then(|crash| crash.frames.first());
                let location = top.map(|frame| (frame.file.clone(), frame.line));
                let is_alike = result.outcome() == TestOutcome::Failed
                    && (target_failure.is_none()
                        || *first_location.get_or_insert(location.clone()) == location);
                if result.outcome() == TestOutcome::Passed || is_alike {
                    rows.push((test.name.as_str(), result.outcome() == TestOutcome::Failed, lines));
                }
                results.push(result);
                let (run_count, test_count) = (results.len() as u64, tests.len() as u32 * rounds.max(1));
                on_progress(JobProgress {
                    run_count,
                    test_count,
                    activity: "running tests".to_owned(),
                    ..JobProgress::default()
                });
            }
        }
        Ok((results, work.collect_spectra.then(|| spectra_of(&rows))))
    }
}

fn describe(found: &Found, result: &mut GenerateResult) {
    result.set_match(found.comparison.level.into());
    result.difference.clone_from(&found.comparison.difference);
    result.is_replay = found.is_replay;
    let start = match (found.comparison.level, found.is_replay) {
        (Match::Same, is_replay) => {
            let origin = if is_replay { " with the report's own values" } else { "" };
            format!("reproduced in {:.1} s{origin}", found.found_after.as_secs_f64())
        }
        _ => format!("not reproduced; found only a similar failure: {}", result.difference),
    };
    result.summary =
        format!("{start}; {} failing and {} passing tests", result.failing_count, result.passing_count);
    if found.comparison.level == Match::Same
        && found.baseline_outcome == BaselineOutcome::FailsSameWay
        && !found.is_replay
    {
        result.summary +=
            ". The test fails in the same way at the good revision, so it may only misuse the code";
    }
}

fn runner_failure(error: calls::Error) -> Failure {
    Failure::Input(error.to_string())
}

impl<'a> Baseline<'a> {
    fn runner(&mut self) -> Result<&mut Box<dyn Runner + 'a>, calls::Error> {
        Ok(match &mut self.runner {
            Some(runner) => runner,
            location => location.insert(self.scripts.start()?),
        })
    }
}

impl Runner for Baseline<'_> {
    fn target_failure(&mut self, report: &Trace) -> Option<TargetFailure> {
        self.runner().ok()?.target_failure(report)
    }

    fn analyse(
        &mut self,
        target_failure: &TargetFailure,
        tests: &[String],
        time: Duration,
    ) -> Result<ProjectAnalysis, calls::Error> {
        self.runner()?.analyse(target_failure, tests, time)
    }

    fn warm_up(&mut self, test: &str) -> Result<(), calls::Error> {
        self.runner()?.warm_up(test)
    }

    fn restart(&mut self) -> Result<(), calls::Error> {
        self.runner()?.restart()
    }

    fn run(&mut self, test: &str, run_options: RunOptions) -> Result<Observation, calls::Error> {
        self.runner()?.run(test, run_options)
    }
}
