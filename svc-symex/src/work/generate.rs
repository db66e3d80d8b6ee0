//! Generates tests for a C or C++ program, to increase coverage or to reproduce a reported crash.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use inquest_proto::time;
use inquest_proto::v1::{GenerateResult, GenerateWork, InputShape, JobProgress, Manifest, Test};
use inquest_stacktrace::Match;
use inquest_symex_engine::{
    self as engine, Control, Crash, Examples, Finding, Input, Limits, Options, Outcome, Phase, Reproduction,
    TestRun,
};
use prost::Message;

use super::ProgressCallback;
use super::findings::Findings;
use crate::inputs::{FixedArgs, with_repository_paths};
use crate::{Executable, Failure, validate};

/// The interval between checkpoints is a tenth of the elapsed time, within these bounds.
const CHECKPOINT_INTERVAL: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(300));
/// The minimum budget of a resumed job, which must rerun the tests of its checkpoint.
const MIN_RESUMED_BUDGET: Duration = Duration::from_secs(2);
const CANCEL_INTERVAL: Duration = Duration::from_millis(50);
/// The share of the budget for the plain build. Most bad accesses are null dereferences, and a plain build is faster.
const PLAIN_SHARE: f64 = 0.6;
/// The reproducer is copied into every later event of its investigation, so its size is limited.
const MAX_REPRODUCER_BYTES: usize = 128 << 10;

/// One search on an instrumented executable.
pub(crate) struct Generation<'a> {
    pub(crate) executable: &'a Executable,
    /// The same program without a sanitizer, if `executable` has a sanitizer that the reported build lacked.
    pub(crate) plain: Option<&'a Executable>,
    /// Whether a sanitizer build may take over if the report's line runs without crashing.
    pub(crate) may_hand_over: bool,
    /// Whether the executable was built from a library's tests.
    pub(crate) has_driver: bool,
    pub(crate) manifest: &'a Manifest,
    pub(crate) work: &'a GenerateWork,
    pub(crate) start: &'a InitialState,
    pub(crate) threads: usize,
    /// Asks the search to stop and return what it has found.
    pub(crate) cancel: &'a AtomicBool,
    /// Set when the result is no longer needed.
    pub(crate) abandon: &'a AtomicBool,
    pub(crate) on_progress: ProgressCallback<'a>,
    pub(crate) checkpoint: &'a (dyn Fn(Generated) + Sync),
}

/// What a search starts from.
#[derive(Clone, Default)]
pub(crate) struct InitialState {
    pub(crate) given: Vec<Input>,
    pub(crate) examples: Arc<Examples>,
    /// The tests, elapsed time and run count of the job's last checkpoint.
    pub(crate) tests: Vec<Test>,
    pub(crate) elapsed: Duration,
    pub(crate) runs: u64,
    /// Notes for the job's summary about inputs that could not be read.
    pub(crate) notes: Vec<String>,
}

/// A search's result, with the data that will be stored in its blobs.
#[derive(Default)]
pub(crate) struct Generated {
    pub(crate) result: GenerateResult,
    pub(crate) tests: Vec<Test>,
    pub(crate) other_crashes: Vec<Test>,
    pub(crate) lcov: Option<String>,
    /// The crashes that are ready to be sent to ingest.
    pub(crate) reportable: Vec<Crash>,
    /// The number of runs, if the search left the rest of its budget to a sanitizer build.
    pub(crate) handed_over: Option<u64>,
}

enum SearchResult {
    Explored(engine::Summary),
    Directed(Box<Reproduction>),
}

impl Generation<'_> {
    pub(crate) fn run(&self) -> Result<Generated, Failure> {
        let (options, budget) = (self.options()?, self.budget()?);
        let mut collected = Findings::new(self.executable, self.manifest, options.run_timeout)?;
        let (started, stop) = (Instant::now(), AtomicBool::new(false));
        let search_result = thread::scope(|scope| {
            let (sender, findings) = mpsc::channel();
            let (options, stop) = (&options, &stop);
            let search = scope.spawn(move || {
                let progress = |now: &engine::Progress| (self.on_progress)(progress_of(now, self.start.runs));
                let found = |finding| drop(sender.send(finding));
                self.search(options, &Control { budget, cancel: stop, progress: &progress, found: &found })
            });
            let collection = self.collect_findings(&findings, &mut collected, stop, started);
            stop.store(true, Relaxed);
            let search_result = search.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            collection.map(|()| search_result)
        })?;
        let (generated, summary) = match search_result {
            SearchResult::Explored(summary) => (self.explored_result(&collected, &summary), summary),
            SearchResult::Directed(it) => (self.directed_result(&collected, &it), it.summary),
        };
        Ok(self.complete(generated, summary.elapsed, &summary.notes))
    }

    fn options(&self) -> Result<Options, Failure> {
        let fixed_args = FixedArgs::of(self.manifest);
        let mut options = Options {
            limits: self
                .manifest
                .input
                .as_ref()
                .filter(|shape| !shape.learn && !self.has_driver)
                .map_or(Limits::OPEN, limits_of),
            examples: self.start.examples.clone(),
            runs_examples: !self.work.stay_near_seeds,
            invents_invocations: !self.has_driver,
            plain_binary: self.plain.map(|plain| plain.path().to_owned()),
            hand_over_after: self.may_hand_over.then_some(self.budget()?.mul_f64(PLAIN_SHARE)),
            fixed_args: fixed_args.0.clone(),
            jobs: if self.work.random_seed.is_some() { 1 } else { self.threads },
            is_repeatable: self.work.random_seed.is_some(),
            wants_neighbours: !self.work.skip_neighbours,
            env: self.manifest.env.clone(),
            readable: self.executable.readable().to_vec(),
            ..Options::default()
        };
        self.executable.add_drivers_to(&mut options);
        options.run_timeout = self.work.run_timeout.and_then(time::duration).unwrap_or(options.run_timeout);
        // Change the seed when resuming, or the search would repeat the runs before the checkpoint.
        options.random_seed =
            self.work.random_seed.unwrap_or(options.random_seed).wrapping_add(self.start.runs);
        self.work.disabled_techniques.iter().try_for_each(|name| options.techniques.disable(name))?;
        options.add_given(self.start.given.iter().cloned());
        let resumed = self.start.tests.iter().filter_map(|test| test.input.as_ref());
        options.seeds.extend(resumed.map(|input| fixed_args.add_to(input)));
        Ok(options)
    }

    fn budget(&self) -> Result<Duration, Failure> {
        let whole = validate::budget(self.work).map_err(|it| Failure::Input(format!("the budget {it}")))?;
        Ok(whole.saturating_sub(self.start.elapsed).max(whole.min(MIN_RESUMED_BUDGET)))
    }

    fn search(&self, options: &Options, control: &Control) -> Result<SearchResult, engine::Error> {
        let binary = self.executable.path();
        Ok(match &self.work.reproduce {
            Some(trace) => {
                SearchResult::Directed(Box::new(engine::reproduce(binary, &trace.into(), options, control)?))
            }
            None => SearchResult::Explored(engine::explore(binary, options, control)?.summary),
        })
    }

    /// Collects the last checkpoint's tests and then the search's findings, and stores checkpoints until the search
    /// ends.
    fn collect_findings(
        &self,
        findings: &Receiver<Finding>,
        collected: &mut Findings,
        stop: &AtomicBool,
        started: Instant,
    ) -> Result<(), Failure> {
        let fixed_args = FixedArgs::of(self.manifest);
        let mut resumed = self.start.tests.iter().map(|test| fixed_args.finding_of(test));
        let mut checkpoint_at = CHECKPOINT_INTERVAL.0;
        while !self.abandon.load(Relaxed) {
            stop.fetch_or(self.cancel.load(Relaxed), Relaxed);
            match resumed.next().map_or_else(|| findings.recv_timeout(CANCEL_INTERVAL), Ok) {
                Ok(finding) => collected.add(finding)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            let elapsed = started.elapsed();
            if elapsed >= checkpoint_at && resumed.len() == 0 {
                let summary = format!("{} so far", collected.describe());
                (self.checkpoint)(self.complete(self.collected_result(collected, summary), elapsed, &[]));
                let interval = (self.start.elapsed + elapsed) / 10;
                checkpoint_at = elapsed + interval.clamp(CHECKPOINT_INTERVAL.0, CHECKPOINT_INTERVAL.1);
            }
        }
        Ok(())
    }

    fn collected_result(&self, collected: &Findings, summary: String) -> Generated {
        // Report no crashes during a directed search: they are not shrunk yet, and may be the reported crash itself.
        let is_undirected = self.work.reproduce.is_none();
        Generated {
            result: GenerateResult { summary, ..GenerateResult::default() },
            tests: collected.crashing_tests().chain(collected.passing_tests()).collect(),
            lcov: is_undirected.then(|| collected.lcov()),
            reportable: collected.crashes().filter(|_| is_undirected).cloned().collect(),
            ..Generated::default()
        }
    }

    fn explored_result(&self, collected: &Findings, summary: &engine::Summary) -> Generated {
        let engine::Summary { total_lines, runs, .. } = summary;
        let (covered_lines, runs) = (collected.covered_line_count(), self.start.runs + runs);
        let mut text = format!(
            "covered {covered_lines} of {total_lines} lines in {runs} runs; {}",
            collected.describe()
        );
        if !collected.has_address_sanitizer() {
            text += ". Most memory errors show only in a build with AddressSanitizer, which this is not";
        }
        self.collected_result(collected, text)
    }

    fn directed_result(&self, collected: &Findings, reproduction: &Reproduction) -> Generated {
        let fixed_args = FixedArgs::of(self.manifest);
        let mut result = GenerateResult::default();
        let tests: Vec<Test> = match &reproduction.result {
            Ok(found) => {
                let seconds = (self.start.elapsed + found.found_after).as_secs_f64();
                result.set_match(found.comparison.level.into());
                result.difference.clone_from(&found.comparison.difference);
                result.summary = match found.comparison.level {
                    Match::Same => format!("reproduced in {seconds:.1} s"),
                    _ => format!("not reproduced; found only a similar crash: {}", result.difference),
                };
                result.summary +=
                    &format!("; {} failing and {} passing tests", found.failing.len(), found.passing.len());
                result.driver = self.executable.driver_for(&found.run.input, &found.run.outcome);
                if let Some(driver) = &result.driver {
                    result.summary += &format!(", from {}", driver.origin);
                }
                let reproducer = fixed_args.test_of(&found.run.input, &found.run.outcome);
                if reproducer.input.as_ref().map_or(0, Message::encoded_len) <= MAX_REPRODUCER_BYTES {
                    result.reproducer = Some(reproducer);
                } else {
                    result.summary +=
                        ". The input stays above 128 KiB when shrunk, so only the job's tests hold it";
                }
                // Verification also needs the unshrunk input, since the shrunk one may work only on recent code.
                let is_listed = |run: &&TestRun| found.failing.iter().any(|it| it.input == run.input);
                found
                    .failing
                    .iter()
                    .chain(Some(&found.unshrunk).filter(|run| !is_listed(run)))
                    .chain(&found.passing)
                    .map(|run| fixed_args.test_of(&run.input, &run.outcome))
                    .collect()
            }
            Err(miss) => {
                result.summary = miss.to_string();
                collected.passing_tests().collect()
            }
        };
        let others = &reproduction.other_crashes;
        if !others.is_empty() {
            result.summary += &format!("; other crashes found: {}", others.len());
        }
        let test = |it: &Crash| fixed_args.test_of(&it.input, &Outcome::Failed(Box::new(it.trace.clone())));
        let reportable =
            |it: &Crash| Crash { input: it.input.clone(), trace: with_repository_paths(&it.trace) };
        Generated {
            result,
            tests,
            other_crashes: others.iter().map(test).collect(),
            lcov: None,
            // Do not report a driver's crashes: a test with changed literals may simply misuse the library.
            reportable: others.iter().filter(|_| !self.has_driver).map(reportable).collect(),
            handed_over: reproduction.is_handed_over.then_some(reproduction.summary.runs),
        }
    }

    /// Fills in the counts, elapsed time and notes that every result has.
    fn complete(&self, mut generated: Generated, elapsed: Duration, notes: &[String]) -> Generated {
        let Generated { result, tests, .. } = &mut generated;
        let failing =
            tests.iter().filter(|test| test.result.as_ref().is_some_and(|it| it.crash.is_some())).count();
        (result.failing_count, result.passing_count) = (failing as u32, (tests.len() - failing) as u32);
        result.elapsed = Some((self.start.elapsed + elapsed).into());
        for note in self.start.notes.iter().chain(notes) {
            result.summary += &format!(". {}", note.trim_end_matches('.'));
        }
        generated
    }
}

fn limits_of(shape: &InputShape) -> Limits {
    Limits {
        args: shape.args as usize,
        arg_bytes: shape.arg_bytes as usize,
        stdin_bytes: shape.stdin_bytes as usize,
        file_bytes: shape.file_bytes as usize,
        are_open: false,
    }
}

fn progress_of(progress: &engine::Progress, earlier_runs: u64) -> JobProgress {
    let activity = match progress.phase {
        Phase::TryingExamples => "trying the project's examples",
        Phase::Searching => "searching",
        Phase::Shrinking => "shrinking",
        Phase::Varying => "varying the reproducer",
    };
    JobProgress {
        run_count: earlier_runs + progress.runs,
        test_count: progress.tests as u32,
        crash_count: progress.crashes as u32,
        covered_line_count: progress.covered_lines as u32,
        line_count: progress.total_lines as u32,
        activity: activity.to_owned(),
    }
}
