//! The state that the threads of one search share: the corpus, the findings, the counters and the time budget.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use inquest_stacktrace::{Comparison, Frame, Match, Trace, is_system_header};
use inquest_symex_runner::{BlockId, Input, Line, Program};
use inquest_symex_search::clock::{Instant, Simulation};
use inquest_symex_search::{Dictionary, Examples};

use super::corpus::Corpus;
use super::input_template::InputTemplate;
use crate::constants::dictionary_of;
use crate::direction::Direction;
use crate::hints;
use crate::report::{Report, signature};
use crate::solve::{Method, Planner, z3};
use crate::{Control, Crash, Finding, Options, Phase, Progress, Summary};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
const OVERTIME: Duration = Duration::from_secs(1);

/// Everything that the threads of one search share.
pub(crate) struct Campaign<'a> {
    pub program: Arc<Program>,
    pub options: &'a Options,
    pub target: Option<Target>,
    pub dictionary: Dictionary,
    /// The example inputs that were extracted from the report.
    pub reported: Examples,
    pub counters: Counters,
    /// The signature of a sanitizer error whose input makes the plain build crash as reported.
    pub(super) confirmed_signature: OnceLock<String>,
    pub(super) has_reached_site: AtomicBool,
    /// The templates through which the program was found to read a text.
    pub(super) templates: OnceLock<Vec<InputTemplate>>,
    pub(super) control: Control<'a>,
    /// The start in real time. The budget is real time even when the clock is simulated.
    real_start: std::time::Instant,
    started: Instant,
    total_lines: usize,
    corpus: Mutex<Corpus>,
    pub(super) planner: Mutex<Planner>,
    findings: Mutex<Findings>,
    last_progress: Mutex<std::time::Instant>,
    pub(super) has_failed: AtomicBool,
    _simulation: Option<Simulation>,
}

/// The crash that a directed search tries to reproduce.
pub(crate) struct Target {
    pub report: Report,
    pub direction: Direction,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub runs: AtomicU64,
    pub traced_runs: AtomicU64,
    pub timeouts: AtomicU64,
    pub queries: AtomicU64,
    pub solved: [AtomicU64; Method::ALL.len()],
    microseconds: [AtomicU64; Activity::NAMES.len()],
}

/// What a thread of the search spends its time on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Examples,
    Mutation,
    Solving,
    Enlarging,
}

impl Activity {
    const NAMES: [&str; 4] = ["examples", "mutation", "solving", "enlarging"];
}

impl Counters {
    pub(super) fn add_time(&self, activity: Activity, time: Duration) {
        self.microseconds[activity as usize].fetch_add(time.as_micros() as u64, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    /// The signatures of the crashes that some thread has confirmed, and is shrinking or has stored.
    pub(super) claimed: HashSet<String>,
    /// For each signature, how often the crash occurred before it was confirmed.
    pub(super) seen_counts: HashMap<String, u32>,
    /// One crash for each signature.
    pub crashes: BTreeMap<String, Crash>,
    pub best_match: Option<Candidate>,
    /// A crash in the report's function that does not match the report.
    pub nearby_crash: Option<Trace>,
    /// The stacks of the crashes that were similar to the report. `near_misses` queues their inputs for follow-up.
    pub(super) similar_stacks: HashSet<Vec<Frame>>,
    pub(super) near_misses: Vec<Input>,
}

impl Findings {
    pub(super) fn best_level(&self) -> Match {
        self.best_match.as_ref().map_or(Match::Unrelated, |best| best.level)
    }
}

/// An input that crashes as reported, or in a similar way.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub input: Input,
    pub crash: Trace,
    pub level: Match,
    pub found_after: Duration,
}

impl<'a> Campaign<'a> {
    pub(crate) fn new(
        program: Arc<Program>,
        options: &'a Options,
        control: Control<'a>,
        target: Option<Target>,
    ) -> Self {
        let (mut dictionary, mut reported) = (dictionary_of(&program), Examples::default());
        options.examples.options.iter().for_each(|option| dictionary.learn(option));
        if let Some(Target { report, direction }) = &target {
            hints::add_to_dictionary(&mut dictionary, &program, report.trace(), direction);
            reported = hints::examples_of(report.trace());
        }
        Self {
            _simulation: options.is_repeatable.then(Simulation::start),
            real_start: std::time::Instant::now(),
            options,
            target,
            control,
            dictionary,
            reported,
            confirmed_signature: OnceLock::new(),
            templates: OnceLock::new(),
            has_reached_site: AtomicBool::new(false),
            counters: Counters::default(),
            started: Instant::now(),
            total_lines: count_lines(&program, |_| true),
            corpus: Mutex::new(Corpus::new(program.blocks.len())),
            planner: Mutex::default(),
            findings: Mutex::default(),
            last_progress: Mutex::new(std::time::Instant::now()),
            has_failed: AtomicBool::new(false),
            program,
        }
    }

    pub(crate) fn rng(&self, stream: usize) -> Rng {
        Rng::with_seed(Rng::with_seed(self.options.random_seed).u64(..).wrapping_add(stream as u64))
    }

    pub(crate) fn corpus(&self) -> MutexGuard<'_, Corpus> {
        lock(&self.corpus)
    }

    pub(crate) fn findings(&self) -> MutexGuard<'_, Findings> {
        lock(&self.findings)
    }

    /// Passes a test to the caller. Storing it may take a while, so do not hold a lock during this call.
    pub(super) fn announce_test(&self, input: &Input) {
        (self.control.found)(Finding::Test(self.options.with_fixed_args(input)));
    }

    /// Stores the first crash with a signature, and passes it to the caller.
    pub(super) fn add_crash(&self, signature: String, crash: Crash) {
        let input = self.options.with_fixed_args(&crash.input);
        (self.control.found)(Finding::Crash(Crash { input, trace: crash.trace.clone() }));
        self.findings().crashes.insert(signature, crash);
    }

    pub(super) fn offer_match(&self, input: &Input, crash: &Trace, level: Match) {
        let mut findings = self.findings();
        if level > findings.best_level() {
            let (input, crash, found_after) = (input.clone(), crash.clone(), self.real_elapsed());
            findings.best_match = Some(Candidate { input, crash, level, found_after });
        }
    }

    pub(crate) fn direction(&self) -> Option<&Direction> {
        self.target.as_ref().map(|target| &target.direction)
    }

    pub(crate) fn seeks_hang(&self) -> bool {
        self.target.as_ref().is_some_and(|target| target.report.is_hang())
    }

    /// How a crash compares with the report, if there is one.
    pub(crate) fn compare(&self, crash: &Trace) -> Option<Comparison> {
        let is_confirmed = self
            .confirmed_signature
            .get()
            .is_some_and(|confirmed_signature| *confirmed_signature == signature(crash));
        self.target
            .as_ref()
            .map(|target| if is_confirmed { Comparison::SAME } else { target.report.compare(crash) })
    }

    pub(crate) fn level(&self, crash: &Trace) -> Match {
        self.compare(crash).map_or(Match::Unrelated, |comparison| comparison.level)
    }

    /// Whether the rest of the budget goes to another build.
    pub(crate) fn is_handed_over(&self) -> bool {
        self.options.hand_over_after.is_some_and(|time| self.real_elapsed() >= time)
            && self.real_elapsed() < self.control.budget
            && self.has_reached_site.load(Relaxed)
            && !self.is_cancelled()
            && self.findings().best_level() != Match::Same
    }

    /// Whether a crash is the reported one, or is on the same line as the best match and differs only in its callers or
    /// its kind of memory error.
    pub(crate) fn is_at_site(&self, crash: &Trace) -> bool {
        let is_on_line = |best: &Candidate| best.crash.frames.first() == crash.frames.first();
        match self.level(crash) {
            Match::Same => true,
            Match::Similar => self.findings().best_match.as_ref().is_some_and(is_on_line),
            Match::Unrelated => false,
        }
    }

    /// The elapsed time on the search's clock, which may be simulated.
    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn real_elapsed(&self) -> Duration {
        self.real_start.elapsed()
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.control.cancel.load(Relaxed)
    }

    /// Whether the budget is exceeded by so much that even shrinking a last-moment crash must stop.
    pub(super) fn is_overdue(&self) -> bool {
        self.real_elapsed() >= self.control.budget.saturating_add(OVERTIME)
    }

    pub(super) fn is_search_over(&self) -> bool {
        self.is_cancelled()
            || self.has_failed.load(Relaxed)
            || self.real_elapsed() >= self.control.budget
            || self.is_handed_over()
            || self.findings().best_level() == Match::Same
    }

    pub(super) fn report_progress_if_due(&self, phase: Phase) {
        let mut last = lock(&self.last_progress);
        if last.elapsed() >= PROGRESS_INTERVAL {
            *last = std::time::Instant::now();
            drop(last);
            self.report_progress(phase);
        }
    }

    pub(super) fn report_progress(&self, phase: Phase) {
        let tests = self.corpus().entries().filter(|entry| entry.is_test).count();
        let crashes = self.findings().crashes.len();
        (self.control.progress)(&Progress {
            phase,
            elapsed: self.real_elapsed(),
            runs: self.counters.runs.load(Relaxed),
            tests,
            crashes,
            covered_lines: self.covered_lines(),
            total_lines: self.total_lines,
        });
    }

    fn covered_lines(&self) -> usize {
        let corpus = self.corpus();
        let covered: Vec<bool> =
            (0..self.program.blocks.len() as BlockId).map(|it| corpus.covers(it)).collect();
        drop(corpus);
        count_lines(&self.program, |block| covered[block])
    }

    pub(crate) fn summary(&self) -> Summary {
        let counters = &self.counters;
        let (runs, timeouts) = (counters.runs.load(Relaxed), counters.timeouts.load(Relaxed));
        let mut notes = Vec::new();
        if self.options.techniques.solving
            && self.options.techniques.z3
            && let Err(problem) = z3::library()
        {
            notes.push(format!("Z3 is not available, so only the other solvers ran: {problem}."));
        }
        if timeouts > runs / 2 {
            notes.push(format!(
                "{timeouts} of {runs} runs timed out, so the search covered little of the program."
            ));
        }
        let solved =
            Method::ALL.map(|method| (method.name(), counters.solved[method as usize].load(Relaxed)));
        Summary {
            elapsed: self.real_elapsed(),
            runs,
            traced_runs: counters.traced_runs.load(Relaxed),
            timeouts,
            covered_lines: self.covered_lines(),
            total_lines: self.total_lines,
            cancelled: self.is_cancelled(),
            queries: counters.queries.load(Relaxed),
            solved: solved.into(),
            notes,
            times: Activity::NAMES
                .into_iter()
                .zip(&counters.microseconds)
                .map(|(name, it)| (name, Duration::from_micros(it.load(Relaxed))))
                .collect(),
        }
    }
}

fn count_lines(program: &Program, includes: impl Fn(usize) -> bool) -> usize {
    let blocks = program.blocks.iter().enumerate().filter(|(id, _)| includes(*id));
    let lines: BTreeSet<&Line> = blocks.flat_map(|(_, block)| &block.lines).collect();
    lines.iter().filter(|line| !is_system_header(program.file_path(line.file))).count()
}

/// Locks a mutex and ignores poisoning. A panic in any thread ends the whole search soon afterwards.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
