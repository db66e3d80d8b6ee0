//! One thread of the search.

use std::time::Duration;

use fastrand::Rng;
use inquest_stacktrace::{Corruption, FaultKind};
use inquest_symex_runner::{BlockId, Input, Outcome, Stream};
use inquest_symex_search::FILLER;
use inquest_symex_search::Mutator;
use inquest_symex_search::clock::Instant;

use super::campaign::{Activity, lock};
use super::corpus_evaluator::CorpusEvaluator;
use super::entry::RunKind;
use super::missing_resources::ResourceProvider;
use super::{Campaign, TimedRunner, example_phase, near_miss};
use crate::coverage::Footprint;
use crate::solve::{Evaluator, Path, SearchState, Solver};
use crate::{Error, Examples, Limits, Phase};

const CHILDREN_PER_TURN: u32 = 32;
const DONORS_PER_TURN: usize = 8;
/// The maximum time for solving the branches of one input, so that other inputs get their turn.
const MAX_SOLVING_TURN: Duration = Duration::from_millis(1500);
/// The bytes added to an input so that the solver sees what the program wants next.
const PADDING_BYTES: usize = 8;
/// The minimum and maximum share of the time that solving gets.
const SOLVING_SHARE: (f64, f64) = (0.12, 0.7);
/// The maximum share while mutation is also finding coverage. The solvers find many new blocks, but most lead to an
/// error exit.
const SOLVING_SHARE_BESIDE_FINDS: f64 = 0.3;
/// The share of the time for enlarging inputs: by default, and when the report suggests an overflow.
const ENLARGING_SHARE: (f64, f64) = (0.04, 0.2);
/// A debugger reports a stack overflow as a plain bad access, with very many frames.
const DEEP_STACK_FRAMES: usize = 48;
const ENLARGEMENTS_PER_TURN: usize = 4;
/// The share of the time for crashes that are only similar to the report's.
const NEAR_MISS_SHARE: f64 = 0.1;
/// The number of a turn's donors that come from the examples instead of the corpus.
const EXAMPLE_DONORS: usize = 4;
/// The half-life of a technique's recorded time and score.
const HALF_LIFE_SECONDS: f64 = 4.0;

pub(super) struct Worker<'a> {
    evaluator: CorpusEvaluator<'a>,
    mutator: Mutator,
    solver: Solver,
    rng: Rng,
    mutating: TechniqueStats,
    solving: TechniqueStats,
    enlarging_time: Duration,
    near_miss_time: Duration,
    provider: ResourceProvider,
}

/// The time that a technique has used recently, and the score of what it found.
#[derive(Default)]
struct TechniqueStats {
    seconds: f64,
    score: f64,
}

impl<'a> Worker<'a> {
    pub(super) fn new(executor: TimedRunner<'a>, mut rng: Rng) -> Self {
        let campaign = executor.campaign;
        Self {
            evaluator: CorpusEvaluator::new(executor),
            mutator: Mutator::new(campaign.dictionary.clone(), rng.fork()),
            solver: Solver::new(campaign, rng.fork()),
            rng,
            mutating: TechniqueStats::default(),
            solving: TechniqueStats::default(),
            enlarging_time: Duration::ZERO,
            near_miss_time: Duration::ZERO,
            provider: ResourceProvider::default(),
        }
    }

    pub(super) fn work<'i>(
        mut self,
        seeds: impl Iterator<Item = &'i Input>,
        is_first: bool,
    ) -> Result<TimedRunner<'a>, Error> {
        for seed in seeds {
            if !self.evaluator.executor.is_out_of_time() {
                self.evaluator.take_seed(seed)?;
            }
        }
        let campaign = self.evaluator.executor.campaign;
        let has_examples =
            *campaign.options.examples != Examples::default() || campaign.reported != Examples::default();
        if is_first && has_examples && campaign.options.runs_examples && campaign.options.techniques.examples
        {
            let started = Instant::now();
            self.evaluator.executor.set_search_phase(Phase::TryingExamples);
            example_phase::run_examples(&mut self.evaluator, &mut self.rng)?;
            self.evaluator.executor.set_search_phase(Phase::Searching);
            campaign.counters.add_time(Activity::Examples, started.elapsed());
            self.evaluator.score = 0.0;
        }
        let enlarging_share = enlarging_share(campaign);
        while !self.evaluator.executor.is_out_of_time() {
            self.evaluator.check_hang_candidate()?;
            campaign.corpus().refresh(&campaign.program, campaign.direction());
            let has_time = self.near_miss_time <= campaign.elapsed().mul_f64(NEAR_MISS_SHARE);
            let near_miss = campaign.findings().near_misses.pop_if(|_| has_time);
            if let Some(input) = near_miss {
                let started = Instant::now();
                near_miss::follow_up(&mut self.evaluator, &input)?;
                self.near_miss_time += started.elapsed();
            }
            if self.enlarging_time < campaign.elapsed().mul_f64(enlarging_share) {
                self.enlarge(enlarging_share > ENLARGING_SHARE.0)?;
            }
            let (started, score_before) = (Instant::now(), self.evaluator.score);
            let solves = self.should_solve();
            if solves {
                self.solve()?
            } else {
                self.mutate()?
            }
            let time = started.elapsed();
            campaign.counters.add_time(if solves { Activity::Solving } else { Activity::Mutation }, time);
            let seconds = time.as_secs_f64();
            self.mutating.age(seconds);
            self.solving.age(seconds);
            let stats = if solves { &mut self.solving } else { &mut self.mutating };
            stats.seconds += seconds;
            stats.score += self.evaluator.score - score_before;
        }
        Ok(self.evaluator.executor)
    }

    /// Whether to solve next rather than mutate. Each technique gets time in proportion to its score per second.
    fn should_solve(&self) -> bool {
        let techniques = self.evaluator.executor.campaign.options.techniques;
        if !techniques.mutation || !techniques.solving {
            return techniques.solving;
        }
        let share = self.solving.rate() / (self.solving.rate() + self.mutating.rate());
        let maximum = if self.mutating.score > 1.0 { SOLVING_SHARE_BESIDE_FINDS } else { SOLVING_SHARE.1 };
        let share = share.clamp(SOLVING_SHARE.0, maximum);
        self.solving.seconds <= share * (self.solving.seconds + self.mutating.seconds)
    }

    fn mutate(&mut self) -> Result<(), Error> {
        let campaign = self.evaluator.executor.campaign;
        let mut corpus = campaign.corpus();
        let (turn, donors) =
            (corpus.next_to_mutate(&mut self.rng), corpus.donors(DONORS_PER_TURN, &mut self.rng));
        self.mutator
            .dictionary
            .focus_on(&turn.as_ref().map(|turn| corpus.rare_blocks(turn)).unwrap_or_default());
        drop(corpus);
        self.evaluator.branch = turn.as_ref().and_then(|turn| turn.branch);
        let parent = turn.map_or_else(|| self.any_first_input(), |turn| turn.entry.input.clone());
        // A parent whose children are slow gets fewer of them.
        let (started, allowed) =
            (Instant::now(), self.evaluator.executor.typical_time() * CHILDREN_PER_TURN * 2);
        if let Some(child) = self.with_reported_value(&parent) {
            self.evaluator.try_input(&child)?;
        }
        let examples = self.example_donors();
        let donors: Vec<&Input> = donors.iter().map(|entry| &entry.input).chain(&examples).collect();
        for _ in 0..CHILDREN_PER_TURN {
            let donor = self.rng.choice(&donors).copied().unwrap_or(&parent);
            let child = self.mutator.mutate(&parent, donor, &campaign.options.limits);
            if self.evaluator.try_input(&child)? {
                self.mutator.reward();
                self.solver.record_other_find();
            }
            if self.evaluator.executor.is_out_of_time() || started.elapsed() > allowed {
                break;
            }
        }
        Ok(())
    }

    /// Replaces one of the input's streams with one of the report's strings or numbers.
    fn with_reported_value(&mut self, parent: &Input) -> Option<Input> {
        let campaign = self.evaluator.executor.campaign;
        let values = campaign.target.as_ref().map(|target| &target.report.trace().values)?;
        let (value, mut child) =
            (self.rng.choice(values).filter(|_| campaign.options.techniques.examples)?, parent.clone());
        child.bytes_mut(self.rng.choice(parent.streams())?)?.clone_from(&value.content);
        campaign.options.limits.widened_for(parent).fit(&mut child);
        Some(child)
    }

    /// Chooses examples as donors, because trimming has removed much of their content from the corpus. Examples with a
    /// word related to the crash are preferred.
    fn example_donors(&mut self) -> Vec<Input> {
        const TOURNAMENT_SIZE: usize = 3;
        let campaign = self.evaluator.executor.campaign;
        let mut donor = |turn: usize| {
            let reported = &campaign.reported.documents;
            let is_reported = turn == 0 && !reported.is_empty();
            let documents = if is_reported { reported } else { &campaign.options.examples.documents };
            let sampled: Vec<_> = (0..TOURNAMENT_SIZE).filter_map(|_| self.rng.choice(documents)).collect();
            let best = sampled
                .iter()
                .find(|it| campaign.dictionary.has_preferred_word(&it.content))
                .or(sampled.first());
            best.map(|document| Input { stdin: document.content.clone(), ..Input::default() })
        };
        (0..EXAMPLE_DONORS).filter(|_| campaign.options.techniques.examples).filter_map(&mut donor).collect()
    }

    fn enlarge(&mut self, may_be_slow: bool) -> Result<(), Error> {
        let started = Instant::now();
        let turn = self.evaluator.executor.campaign.corpus().next_to_mutate(&mut self.rng);
        let parent = turn.map_or_else(|| self.any_first_input(), |turn| turn.entry.input.clone());
        for _ in 0..ENLARGEMENTS_PER_TURN {
            if !self.evaluator.executor.is_out_of_time() {
                self.evaluator.try_enlarged(&self.mutator.enlarge(&parent), may_be_slow)?;
            }
        }
        let time = started.elapsed();
        self.enlarging_time += time;
        self.evaluator.executor.campaign.counters.add_time(Activity::Enlarging, time);
        Ok(())
    }

    /// Chooses an initial input, for when the corpus is empty because every input so far crashed or hung.
    fn any_first_input(&mut self) -> Input {
        self.rng.choice(self.evaluator.executor.campaign.options.limits.first_inputs()).unwrap_or_default()
    }

    fn solve(&mut self) -> Result<(), Error> {
        let campaign = self.evaluator.executor.campaign;
        let turn = campaign.corpus().next_to_trace(&mut self.rng);
        self.evaluator.branch = turn.as_ref().and_then(|turn| turn.branch);
        let Some(turn) = turn else {
            let input = self.any_first_input();
            return self.solve_branches(&input, RunKind::Exited, &[]);
        };
        let (input, run_kind) = (&turn.entry.input, turn.entry.run_kind);
        if turn.branch.is_some() {
            let rare_blocks = campaign.corpus().rare_blocks(&turn);
            return self.solve_branches(input, run_kind, &rare_blocks);
        }
        self.solve_branches(input, run_kind, &[])?;
        match padded(input, &campaign.options.limits, &mut self.rng) {
            Some(longer) if !self.evaluator.executor.is_out_of_time() => {
                self.solve_branches(&longer, run_kind, &[])
            }
            _ => Ok(()),
        }
    }

    /// Traces an input and solves its goals. Goals in the `revisited` blocks count as new even if they were tried on
    /// another input.
    fn solve_branches(
        &mut self,
        input: &Input,
        run_kind: RunKind,
        revisited: &[BlockId],
    ) -> Result<(), Error> {
        let campaign = self.evaluator.executor.campaign;
        let started = Instant::now();
        let trace = self.evaluator.executor.trace(input)?;
        let footprint: Footprint = self.evaluator.executor.footprint();
        if campaign.options.limits.are_open
            && campaign.options.invents_invocations
            && !campaign.program.is_fuzz_target()
        {
            let (external_accesses, documents) =
                (self.evaluator.executor.runner.external_accesses(), &campaign.options.examples.documents);
            for candidate in self.provider.candidates(input, external_accesses, documents, &mut self.rng) {
                self.evaluator.try_input(&candidate)?;
            }
        }
        if matches!(trace.outcome, Outcome::Failed(_)) && run_kind != RunKind::CrashedNearby {
            self.evaluator.try_input(input)?;
        }
        let mut path = Path::new(trace, input.clone(), &campaign.program);
        path.compared_strings().for_each(|token| self.mutator.dictionary.learn(&token));
        let goals = {
            let corpus = campaign.corpus();
            let direction = campaign.direction();
            let is_reached = direction.is_some_and(|direction| direction.is_reached(&footprint));
            let state =
                SearchState { program: &campaign.program, corpus: &corpus, direction, is_reached, revisited };
            lock(&campaign.planner).choose(&path, &state, campaign.options.techniques.checks, &mut self.rng)
        };
        for goal in goals {
            if self.evaluator.executor.is_out_of_time() || started.elapsed() > MAX_SOLVING_TURN {
                break;
            }
            if goal.is_met(&campaign.corpus()) {
                continue;
            }
            let is_productive = self.solver.solve_goal(&mut path, &goal.goal, &mut self.evaluator)?;
            lock(&campaign.planner).record(&goal, is_productive);
        }
        Ok(())
    }
}

/// The share of the time for enlarging inputs. It is zero if the user has set size limits.
fn enlarging_share(campaign: &Campaign) -> f64 {
    let suggests_overflow = |report: &inquest_stacktrace::Trace| {
        let was_moved =
            report.related.iter().flat_map(|it| it.frames.first()).any(|it| it.function.contains("realloc"));
        let is_deep = report.frames.len() >= DEEP_STACK_FRAMES;
        was_moved
            || is_deep
            || matches!(report.corruption(), Corruption::Evident | Corruption::SmashedStack)
            || matches!(report.fault(), FaultKind::StackOverflow)
            || report.kind.contains("overflow")
    };
    match &campaign.target {
        _ if !campaign.options.limits.are_open || !campaign.options.techniques.mutation => 0.0,
        Some(target) if suggests_overflow(target.report.trace()) => ENLARGING_SHARE.1,
        _ => ENLARGING_SHARE.0,
    }
}

/// Adds padding, usually at the end, to standard input, one file and one argument.
fn padded(input: &Input, limits: &Limits, rng: &mut Rng) -> Option<Input> {
    let mut longer = input.clone();
    longer.args.resize(input.args.len().max(1), vec![FILLER]);
    let arg = rng.choice(0..input.args.len() as u32).map(Stream::Arg);
    let file = rng.choice(0..input.named_files.len() as u32).map_or(Stream::File, Stream::NamedFile);
    for stream in [Stream::Stdin, file].into_iter().chain(arg) {
        if let Some(bytes) = longer.bytes_mut(stream) {
            // A field in the middle may be empty too.
            let at = if rng.u8(..3) == 0 { rng.usize(..=bytes.len()) } else { bytes.len() };
            // Zeros keep the path of a program that reads into a cleared buffer.
            bytes.splice(at..at, [if rng.u8(..4) == 0 { 0 } else { FILLER }; PADDING_BYTES]);
        }
    }
    limits.widened_for(input).fit(&mut longer);
    (longer != *input).then_some(longer)
}

impl TechniqueStats {
    fn age(&mut self, seconds: f64) {
        let kept = 0.5_f64.powf(seconds / HALF_LIFE_SECONDS);
        self.seconds *= kept;
        self.score *= kept;
    }

    /// The score per second, plus a prior. The prior is a rate rather than a fixed score. Otherwise, when neither
    /// technique finds anything, the technique that has used less time would seem better.
    fn rate(&self) -> f64 {
        const PRIOR_RATE: f64 = 0.2;
        self.score / (self.seconds + 0.1) + PRIOR_RATE
    }
}
