//! The main loop of the search. It runs the initial scripts, and then works in turns: each turn chooses a script from
//! the corpus, and trims it, solves its comparisons and mutates it.

mod baseline;
mod compile_queue;
mod coverage;
mod evaluator;
mod finish;
mod initial;
mod solving;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;
use inquest_stacktrace::{Comparison, Match};
use inquest_symex_search::Outcome;

pub use self::baseline::BaselineOutcome;
use self::compile_queue::CompileQueue;
use self::coverage::ReportCoverage;
use self::evaluator::{Evaluator, Trial};
use crate::corpus::{Corpus, Entry};
use crate::mutate::{MutationLimits, Mutator, ProjectIndex};
use crate::shrink::{Shrinker, Upcoming};
use crate::{Dialect, Error, RunOptions, Runner, Script, TargetFailure};

/// The share of the budget for analysing the project.
const ANALYSIS_SHARE: f64 = 0.15;
/// Even a short search needs this long to load a project.
const MIN_ANALYSIS_TIME: Duration = Duration::from_secs(4);
/// Time limits that are a share of the budget stop growing at this budget.
const LONGEST_BUDGET: Duration = Duration::from_secs(240);
const CHILDREN_PER_TURN: u32 = 24;
/// The largest share of the time for trimming. Solving has a separate share of the same size.
const TRIM_OR_SOLVE_SHARE: f64 = 0.2;
/// An entry whose closeness is more than this below the best is not trimmed or solved.
const ELITE_MARGIN: f64 = 1.5;
/// The shortest timeout for a mutated script, however fast its parent was.
const MIN_TIMEOUT: Duration = Duration::from_millis(150);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct Options {
    /// Tests to start from, as whole files.
    pub tests: Vec<String>,
    pub techniques: Techniques,
    /// Whether the project's examples are run. If not, they only supply values and statements for mutation.
    pub runs_examples: bool,
    pub wants_neighbours: bool,
    pub random_seed: u64,
}

/// The parts of the search that can be switched off.
#[derive(Clone, Copy)]
pub struct Techniques {
    pub examples: bool,
    pub mutation: bool,
    pub solving: bool,
}

#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub budget: Duration,
    /// When this is set, the search stops and returns what it has found so far.
    pub cancel: &'a AtomicBool,
    pub progress: &'a dyn Fn(Progress),
}

pub struct Progress {
    pub activity: &'static str,
    pub runs: u64,
    /// The number of scripts in the corpus.
    pub kept: usize,
}

/// The result of a search.
pub struct Reproduction {
    /// The best failing test, or a message that says how close the search came and what stopped it.
    pub result: Result<Found, String>,
    /// Passing tests: first the reproducer's neighbours, then the project's tests that come closest to the failure.
    pub passing: Vec<String>,
    pub runs: u64,
    pub elapsed: Duration,
}

/// A test that fails as reported, or similarly.
pub struct Found {
    /// The shrunk test.
    pub reproducer: String,
    /// The reproducer's failing neighbours, then the reproducer, then the test before shrinking if that differs.
    pub failing: Vec<TestRun>,
    /// How the failure compares with the report: the same or similar.
    pub comparison: Comparison,
    /// Whether the test uses only the report's values, and no guessed values.
    pub is_replay: bool,
    pub baseline_outcome: BaselineOutcome,
    pub found_after: Duration,
}

pub struct TestRun {
    pub test: String,
    pub outcome: Outcome,
}

/// A script that fails as reported, or similarly.
#[derive(Clone)]
struct Candidate {
    script: Rc<Script>,
    rank: Rank,
    found_after: Duration,
}

/// The quality of a candidate. Ranks are compared field by field, so the most important field is first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    level: Match,
    /// Whether the script uses the report's values and raises exactly the reported message.
    is_replay: bool,
    baseline_outcome: BaselineOutcome,
    has_same_message: bool,
}

struct Search<'a> {
    evaluator: Evaluator<'a>,
    options: &'a Options,
    control: Control<'a>,
    started: Instant,
    last_progress: Instant,
    corpus: Corpus,
    mutator: Mutator<'a>,
    rng: Rng,
    /// The hashes of the scripts that have run.
    tried: (RandomState, HashSet<u64>),
    best: Option<Candidate>,
    coverage: ReportCoverage,
    /// The project's examples that pass, each with its closeness.
    passing_examples: Vec<(f64, Rc<Script>)>,
    compile_queue: CompileQueue,
    trimming_time: Duration,
    solving_time: Duration,
    /// The best closeness so far, when it was reached, and how many `STALL` periods to wait before running the concolic
    /// solver.
    stall: (f64, Instant, u32),
}

/// Searches for a test that raises the reported exception. `baseline` runs tests at a revision without the bug.
pub fn reproduce(
    target_failure: &TargetFailure,
    dialect: &dyn Dialect,
    runner: &mut dyn Runner,
    baseline: Option<&mut dyn Runner>,
    options: &Options,
    control: Control,
) -> Result<Reproduction, Error> {
    let started = Instant::now();
    (control.progress)(Progress { activity: "reading the project's tests", runs: 0, kept: 0 });
    let time = control.budget.min(LONGEST_BUDGET).mul_f64(ANALYSIS_SHARE).max(MIN_ANALYSIS_TIME);
    let mut analysis = runner.analyse(target_failure, &options.tests, time)?;
    let started = started + analysis.building_time;
    analysis.examples.retain(|_| options.techniques.examples);
    let mut rng = Rng::with_seed(options.random_seed);
    let mut search = Search {
        evaluator: Evaluator::new(
            target_failure,
            dialect,
            &analysis,
            &mut *runner,
            baseline.map(|it| it as _),
        ),
        options,
        control,
        started,
        last_progress: started,
        corpus: Corpus::default(),
        mutator: Mutator::new(ProjectIndex::new(&analysis, target_failure, dialect), dialect, rng.fork()),
        rng,
        tried: Default::default(),
        best: None,
        coverage: ReportCoverage::default(),
        passing_examples: Vec::new(),
        compile_queue: CompileQueue::default(),
        trimming_time: Duration::ZERO,
        solving_time: Duration::ZERO,
        stall: (0.0, started, 1),
    };
    search.run_initial_scripts()?;
    // If the code cannot be loaded, no other script will reach it either.
    let cannot_load =
        analysis.load_error.is_some() && search.best.is_none() && !search.coverage.has_entered();
    while !cannot_load && !search.is_over() && search.take_turn()? {}
    search.finish()
}

impl Search<'_> {
    fn is_cancelled(&self) -> bool {
        self.control.cancel.load(Relaxed)
    }

    /// Whether even the initial scripts must stop. They get extra time, because loading a project may use up a short
    /// budget.
    fn is_out_of_time(&self) -> bool {
        self.is_cancelled() || self.started.elapsed() > self.control.budget + MIN_ANALYSIS_TIME * 2
    }

    /// Whether the search should end. After an imperfect reproducer, it continues for a while to look for a better one.
    fn is_over(&self) -> bool {
        let (budget, patience) = (self.control.budget, self.control.budget.min(LONGEST_BUDGET));
        let end = self.best.as_ref().filter(|best| best.rank.level == Match::Same).map(|best| {
            best.found_after
                + match best.rank {
                    Rank { is_replay: true, .. } => Duration::ZERO,
                    Rank { baseline_outcome: BaselineOutcome::Passes, has_same_message: true, .. } => {
                        Duration::ZERO
                    }
                    Rank { baseline_outcome: BaselineOutcome::Passes, .. } => patience / 20,
                    Rank { baseline_outcome: BaselineOutcome::FailsDifferently, .. } => patience / 2,
                    Rank { baseline_outcome: BaselineOutcome::FailsSameWay, .. } => budget,
                }
        });
        self.is_cancelled() || self.started.elapsed() >= end.unwrap_or(budget).min(budget)
    }

    fn report_progress(&mut self, activity: &'static str) {
        if self.last_progress.elapsed() >= PROGRESS_INTERVAL {
            self.last_progress = Instant::now();
            (self.control.progress)(Progress {
                activity,
                runs: self.evaluator.runs,
                kept: self.corpus.entries.len(),
            });
        }
    }

    /// Runs a script unless it has run before, and adds it to the corpus if it does something new. `parent` is the
    /// index of its parent in the corpus. A child that needs compiling is queued instead.
    fn try_script(
        &mut self,
        script: Rc<Script>,
        parent: Option<usize>,
        is_replay: bool,
    ) -> Result<Option<Trial>, Error> {
        const FIRST_TIMEOUT: Duration = Duration::from_secs(1);
        let hash = self.tried.0.hash_one(&script.text);
        if self.tried.1.contains(&hash) {
            return Ok(None);
        }
        if let Some(parent) = parent.filter(|_| !self.evaluator.is_ready(&script)) {
            self.compile_queue.add(script, parent, &mut self.rng);
            return Ok(None);
        }
        self.tried.1.insert(hash);
        let parent = parent.map(|index| &self.corpus.entries[index]);
        let timeout = match parent {
            Some(parent) => (parent.time * 4).max(MIN_TIMEOUT),
            None if is_replay => evaluator::TIMEOUT,
            None => FIRST_TIMEOUT,
        };
        // In compiled languages, trimming would need one compilation per statement, so a shorter child is kept instead.
        let is_shorter = |it: &&Entry| {
            self.evaluator.dialect.is_compiled() && script.steps().count() < it.script.steps().count()
        };
        let to_match = parent
            .filter(is_shorter)
            .map_or(f64::INFINITY, |it| it.closeness.max(self.corpus.best - ELITE_MARGIN));
        let inherited = parent.map(|parent| parent.types.clone()).unwrap_or_default();
        let mut trial =
            self.evaluator.run(&script, RunOptions { timeout, types: true, ..RunOptions::default() })?;
        self.coverage.record(&trial, self.evaluator.analysis, parent.is_none());
        let known_failures = self.evaluator.baseline_failures.len();
        if trial.comparison.level > Match::Unrelated {
            self.consider(&script, &mut trial, is_replay)?;
        }
        let has_ended = matches!(trial.observation.outcome, Outcome::Exited(_) | Outcome::Failed(_));
        // A test that fails in a new way at the baseline may be a step closer to passing there.
        trial.is_kept = has_ended
            && (self.corpus.record_run(&trial.observation.features, trial.is_at_site, trial.closeness)
                | (self.evaluator.baseline_failures.len() > known_failures)
                | (trial.closeness >= to_match));
        if trial.is_kept {
            let types = trial.observation.types.clone();
            let types = match types.is_empty() {
                false => types.into(),
                true if inherited.is_empty() => self.mutator.project.types_in(&script).into(),
                true => inherited,
            };
            self.corpus.add(Entry {
                script,
                closeness: trial.closeness,
                time: trial.time,
                types,
                turns: 0,
                next_solving: 0,
            });
        }
        Ok(Some(trial))
    }

    /// Makes a failing script the best candidate, if it ranks higher and also fails in a new process.
    fn consider(&mut self, script: &Rc<Script>, trial: &mut Trial, is_replay: bool) -> Result<(), Error> {
        let (level, has_same_message) = (trial.comparison.level, trial.similarity == 1.0);
        let mut script = script.clone();
        let mut baseline_outcome = if level == Match::Same {
            self.evaluator.baseline_outcome(&script)?
        } else {
            BaselineOutcome::FailsSameWay
        };
        if level == Match::Same
            && baseline_outcome == BaselineOutcome::FailsDifferently
            && self.has_trimming_time()
        {
            // The baseline may fail only on a statement that is irrelevant to the reported failure.
            script = self
                .trimmed(&script, |other| {
                    other.comparison.level == level && other.similarity >= trial.similarity
                })?
                .into();
            baseline_outcome = self.evaluator.baseline_outcome(&script)?;
        }
        if level == Match::Same && baseline_outcome == BaselineOutcome::FailsSameWay {
            // The script probably misuses the project, and such scripts must not get all the turns.
            trial.closeness -= trial.bonus;
        }
        let rank = Rank {
            level,
            is_replay: is_replay && has_same_message && level == Match::Same,
            baseline_outcome,
            has_same_message,
        };
        if self.best.as_ref().is_none_or(|best| rank > best.rank) {
            let fresh = self.evaluator.run_exactly(&script)?;
            if fresh.comparison.level >= level {
                self.best = Some(Candidate { script, rank, found_after: self.started.elapsed() });
            }
        }
        Ok(())
    }

    fn has_trimming_time(&self) -> bool {
        self.trimming_time <= self.started.elapsed().mul_f64(TRIM_OR_SOLVE_SHARE)
    }

    /// Removes every statement that the script does not need to satisfy `is_good`.
    fn trimmed(&mut self, script: &Script, is_good: impl Fn(&Trial) -> bool) -> Result<Script, Error> {
        const MAX_TIME: Duration = Duration::from_secs(1);
        let (started, dialect) = (Instant::now(), self.evaluator.dialect);
        let run_options = RunOptions { timeout: MAX_TIME, ..RunOptions::default() };
        let check = &mut |smaller: &Script, upcoming: Upcoming| {
            Ok(started.elapsed() < MAX_TIME
                && is_good(&self.evaluator.run_in_series(smaller, upcoming, run_options)?))
        };
        let mut shrinker = Shrinker { best: script.clone(), dialect, check };
        shrinker.remove_statements()?;
        let trimmed = shrinker.best;
        self.trimming_time += started.elapsed();
        Ok(trimmed)
    }

    /// Compiles and runs the queued scripts, if a batch is due.
    fn run_queued_scripts(&mut self) -> Result<(), Error> {
        let Some(scripts) = self.compile_queue.take_due_batch(self.started.elapsed()) else { return Ok(()) };
        let started = Instant::now();
        self.evaluator.compile(scripts.iter().map(|(script, _)| &**script))?;
        self.compile_queue.compiling_time += started.elapsed();
        for (script, parent) in scripts {
            if !self.is_over() {
                self.try_script(script, Some(parent), false)?;
            }
        }
        Ok(())
    }

    /// Works on one corpus entry. Returns false if there is nothing to work on.
    fn take_turn(&mut self) -> Result<bool, Error> {
        self.report_progress("searching");
        self.run_queued_scripts()?;
        self.solve_if_stalled()?;
        let (Some(index), Some(donor)) =
            (self.corpus.choose(&mut self.rng), self.corpus.choose(&mut self.rng))
        else {
            return Ok(false);
        };
        let (donor, best) = (self.corpus.entries[donor].script.clone(), self.corpus.best);
        let entry = &mut self.corpus.entries[index];
        entry.turns += 1;
        let (mut script, types, closeness, time) =
            (entry.script.clone(), entry.types.clone(), entry.closeness, entry.time);
        let is_elite = closeness >= best - ELITE_MARGIN;
        let (is_first, is_due) = (entry.turns == 1, entry.turns > entry.next_solving);
        let is_long = is_elite && is_first && script.snippet.statements.len() > 2;
        if is_long && self.evaluator.dialect.is_compiled() {
            self.compile_queue.add_trimmed(&script, index, &mut self.rng);
        } else if is_long && self.has_trimming_time() {
            let trimmed = self.trimmed(&script, |trial| trial.closeness >= closeness)?;
            // The longer script stays in the corpus too, because the fault may need the state that it sets up.
            if trimmed.text != script.text {
                script = trimmed.into();
                let (script, types) = (script.clone(), types.clone());
                self.corpus.add(Entry { script, closeness, time, types, turns: 1, next_solving: 2 });
            }
        }
        let has_solving_time = self.solving_time <= self.started.elapsed().mul_f64(TRIM_OR_SOLVE_SHARE)
            || !self.options.techniques.mutation;
        if is_elite && is_due && self.options.techniques.solving && has_solving_time {
            // One turn tries only some of the solutions, so a later turn solves the script again.
            self.corpus.entries[index].next_solving = 4 * self.corpus.entries[index].turns;
            self.solve(&script, index)?;
        }
        if !self.options.techniques.mutation {
            return Ok(self
                .corpus
                .entries
                .iter()
                .any(|it| it.turns == 0 && it.closeness >= best - ELITE_MARGIN));
        }
        // A parent whose children are slow gets fewer of them.
        let (started, allowed) = (Instant::now(), Duration::from_millis(8) * CHILDREN_PER_TURN);
        for _ in 0..CHILDREN_PER_TURN {
            let limits = MutationLimits { is_single: false, keeps_shape: self.compile_queue.is_full() };
            let Some(child) = self.mutator.mutate(&script, &donor, &types, limits) else { continue };
            if self.try_script(child.into(), Some(index), false)?.is_some_and(|trial| trial.is_kept) {
                self.mutator.reward();
            }
            if self.is_over() || started.elapsed() > allowed {
                break;
            }
        }
        Ok(true)
    }
}
