//! One thread of the search.

use std::time::Duration;

use fastrand::Rng;
use inquest_stacktrace::{Corruption, FaultKind};
use inquest_symex_runner::{BlockId, Input, Outcome, Stream};
use inquest_symex_search::FILLER;
use inquest_symex_search::Mutator;
use inquest_symex_search::clock::Instant;

use super::corpus::Lane;
use super::intake::Intake;
use super::supply::Supplier;
use super::{Activity, Campaign, TimedRunner, lock, near_miss, priming};
use crate::coverage::Footprint;
use crate::solve::{Host, Outlook, Path, Solver};
use crate::{Error, Examples, Limits, Phase};

const CHILDREN_PER_TURN: u32 = 32;
const DONORS_PER_TURN: usize = 8;
/// One input cannot hold up the others for longer with its branches.
const MAX_SOLVING_TURN: Duration = Duration::from_millis(1500);
/// The bytes added to an input so that the solver sees what the program wants next.
const PADDING_BYTES: usize = 8;
/// The least and the most of the time that solving gets.
const SOLVING_SHARE: (f64, f64) = (0.12, 0.7);
/// The most while mutation finds things too. A solver's finds are many, but mostly lead to an error's exit.
const SOLVING_SHARE_BESIDE_FINDS: f64 = 0.3;
/// The share of the time for stretching inputs: usually, and where the report speaks of an overflow.
const STRETCHING_SHARE: (f64, f64) = (0.04, 0.2);
/// A debugger reports a stack overflow as a plain bad access, with very many frames.
const DEEP_STACK_FRAMES: usize = 48;
const STRETCHES_PER_TURN: usize = 4;
/// The share of the time for crashes that are only similar to the report's.
const NEAR_MISS_SHARE: f64 = 0.1;
/// So many of a turn's donors are examples that need not be in the corpus.
const EXAMPLE_DONORS: usize = 4;
/// Time and finds that lie this many seconds back count half.
const HALF_LIFE_SECONDS: f64 = 4.0;

pub(super) struct Worker<'a> {
    intake: Intake<'a>,
    mutator: Mutator,
    solver: Solver,
    rng: Rng,
    mutating: Account,
    solving: Account,
    stretching_time: Duration,
    near_miss_time: Duration,
    supplier: Supplier,
}

/// What a technique has cost and found lately.
#[derive(Default)]
struct Account {
    seconds: f64,
    worth: f64,
}

impl<'a> Worker<'a> {
    pub(super) fn new(executor: TimedRunner<'a>, mut rng: Rng) -> Self {
        let campaign = executor.campaign;
        Self {
            intake: Intake::new(executor),
            mutator: Mutator::new(campaign.dictionary.clone(), rng.fork()),
            solver: Solver::new(campaign, rng.fork()),
            rng,
            mutating: Account::default(),
            solving: Account::default(),
            stretching_time: Duration::ZERO,
            near_miss_time: Duration::ZERO,
            supplier: Supplier::default(),
        }
    }

    pub(super) fn work<'i>(
        mut self,
        seeds: impl Iterator<Item = &'i Input>,
        is_first: bool,
    ) -> Result<TimedRunner<'a>, Error> {
        for seed in seeds {
            if !self.intake.executor.is_out_of_time() {
                self.intake.take_seed(seed)?;
            }
        }
        let campaign = self.intake.executor.campaign;
        let has_examples =
            *campaign.options.examples != Examples::default() || campaign.reported != Examples::default();
        if is_first && has_examples && campaign.options.runs_examples && campaign.options.techniques.examples
        {
            let started = Instant::now();
            self.intake.executor.turn_to(Phase::TryingExamples);
            priming::prime(&mut self.intake, &mut self.rng)?;
            self.intake.executor.turn_to(Phase::Searching);
            campaign.counters.add_time(Activity::Examples, started.elapsed());
            self.intake.worth = 0.0;
        }
        let stretching_share = stretching_share(campaign);
        while !self.intake.executor.is_out_of_time() {
            self.intake.check_hang_suspect()?;
            campaign.corpus().refresh(&campaign.program, campaign.direction());
            let has_time = self.near_miss_time <= campaign.elapsed().mul_f64(NEAR_MISS_SHARE);
            let near_miss = campaign.findings().near_misses.pop_if(|_| has_time);
            if let Some(input) = near_miss {
                let started = Instant::now();
                near_miss::follow_up(&mut self.intake, &input)?;
                self.near_miss_time += started.elapsed();
            }
            if self.stretching_time < campaign.elapsed().mul_f64(stretching_share) {
                self.stretch(stretching_share > STRETCHING_SHARE.0)?;
            }
            let (started, worth_before) = (Instant::now(), self.intake.worth);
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
            let account = if solves { &mut self.solving } else { &mut self.mutating };
            account.seconds += seconds;
            account.worth += self.intake.worth - worth_before;
        }
        Ok(self.intake.executor)
    }

    /// Each technique gets time in proportion to what it finds in a second.
    fn should_solve(&self) -> bool {
        let techniques = self.intake.executor.campaign.options.techniques;
        if !techniques.mutation || !techniques.solving {
            return techniques.solving;
        }
        let share = self.solving.rate() / (self.solving.rate() + self.mutating.rate());
        let most = if self.mutating.worth > 1.0 { SOLVING_SHARE_BESIDE_FINDS } else { SOLVING_SHARE.1 };
        let share = share.clamp(SOLVING_SHARE.0, most);
        self.solving.seconds <= share * (self.solving.seconds + self.mutating.seconds)
    }

    fn mutate(&mut self) -> Result<(), Error> {
        let campaign = self.intake.executor.campaign;
        let mut corpus = campaign.corpus();
        let (turn, donors) =
            (corpus.next_to_mutate(&mut self.rng), corpus.donors(DONORS_PER_TURN, &mut self.rng));
        self.mutator
            .dictionary
            .focus_on(&turn.as_ref().map(|turn| corpus.rare_blocks(turn)).unwrap_or_default());
        drop(corpus);
        self.intake.branch = turn.as_ref().and_then(|turn| turn.branch);
        let parent = turn.map_or_else(|| self.any_first_input(), |turn| turn.entry.input.clone());
        // A parent whose children are slow gets fewer of them.
        let (started, allowed) = (Instant::now(), self.intake.executor.usual_time() * CHILDREN_PER_TURN * 2);
        if let Some(child) = self.with_reported_value(&parent) {
            self.intake.try_input(&child)?;
        }
        let examples = self.example_donors();
        let donors: Vec<&Input> = donors.iter().map(|entry| &entry.input).chain(&examples).collect();
        for _ in 0..CHILDREN_PER_TURN {
            let donor = self.rng.choice(&donors).copied().unwrap_or(&parent);
            let child = self.mutator.mutate(&parent, donor, &campaign.options.limits);
            if self.intake.try_input(&child)? {
                self.mutator.reward();
                self.solver.record_other_find();
            }
            if self.intake.executor.is_out_of_time() || started.elapsed() > allowed {
                break;
            }
        }
        Ok(())
    }

    /// The input with one of the report's strings or numbers in place of one of its streams.
    fn with_reported_value(&mut self, parent: &Input) -> Option<Input> {
        let campaign = self.intake.executor.campaign;
        let values = campaign.target.as_ref().map(|target| &target.report.trace().values)?;
        let (value, mut child) =
            (self.rng.choice(values).filter(|_| campaign.options.techniques.examples)?, parent.clone());
        child.bytes_mut(self.rng.choice(parent.streams())?)?.clone_from(&value.content);
        campaign.options.limits.admitting(parent).fit(&mut child);
        Some(child)
    }

    /// Trimming has taken from the corpus much of what the examples say. Those that name something near the crash
    /// are preferred.
    fn example_donors(&mut self) -> Vec<Input> {
        const CONTESTANTS: usize = 3;
        let campaign = self.intake.executor.campaign;
        let mut donor = |turn: usize| {
            let reported = &campaign.reported.documents;
            let is_reported = turn == 0 && !reported.is_empty();
            let documents = if is_reported { reported } else { &campaign.options.examples.documents };
            let contestants: Vec<_> = (0..CONTESTANTS).filter_map(|_| self.rng.choice(documents)).collect();
            let best = contestants
                .iter()
                .find(|it| campaign.dictionary.is_near_in(&it.content))
                .or(contestants.first());
            best.map(|document| Input { stdin: document.content.clone(), ..Input::default() })
        };
        (0..EXAMPLE_DONORS).filter(|_| campaign.options.techniques.examples).filter_map(&mut donor).collect()
    }

    fn stretch(&mut self, may_be_slow: bool) -> Result<(), Error> {
        let started = Instant::now();
        let turn = self.intake.executor.campaign.corpus().next_to_mutate(&mut self.rng);
        let parent = turn.map_or_else(|| self.any_first_input(), |turn| turn.entry.input.clone());
        for _ in 0..STRETCHES_PER_TURN {
            if !self.intake.executor.is_out_of_time() {
                self.intake.try_stretched(&self.mutator.stretch(&parent), may_be_slow)?;
            }
        }
        let time = started.elapsed();
        self.stretching_time += time;
        self.intake.executor.campaign.counters.add_time(Activity::Stretching, time);
        Ok(())
    }

    /// The corpus is empty while every input crashes or hangs.
    fn any_first_input(&mut self) -> Input {
        self.rng.choice(self.intake.executor.campaign.options.limits.first_inputs()).unwrap_or_default()
    }

    fn solve(&mut self) -> Result<(), Error> {
        let campaign = self.intake.executor.campaign;
        let turn = campaign.corpus().next_to_trace(&mut self.rng);
        self.intake.branch = turn.as_ref().and_then(|turn| turn.branch);
        let Some(turn) = turn else {
            let input = self.any_first_input();
            return self.solve_branches(&input, Lane::Exited, &[]);
        };
        let (input, lane) = (&turn.entry.input, turn.entry.lane);
        if turn.branch.is_some() {
            let rare_blocks = campaign.corpus().rare_blocks(&turn);
            return self.solve_branches(input, lane, &rare_blocks);
        }
        self.solve_branches(input, lane, &[])?;
        match padded(input, &campaign.options.limits, &mut self.rng) {
            Some(longer) if !self.intake.executor.is_out_of_time() => self.solve_branches(&longer, lane, &[]),
            _ => Ok(()),
        }
    }

    /// Goals in the `revisited` blocks are tried as if no other input had had them.
    fn solve_branches(&mut self, input: &Input, lane: Lane, revisited: &[BlockId]) -> Result<(), Error> {
        let campaign = self.intake.executor.campaign;
        let started = Instant::now();
        let trace = self.intake.executor.trace(input)?;
        let footprint: Footprint = self.intake.executor.footprint();
        if campaign.options.limits.are_open
            && campaign.options.invents_invocations
            && !campaign.program.is_fuzz_target()
        {
            let (surroundings, documents) =
                (self.intake.executor.runner.surroundings(), &campaign.options.examples.documents);
            for variant in self.supplier.variants(input, surroundings, documents, &mut self.rng) {
                self.intake.try_input(&variant)?;
            }
        }
        if matches!(trace.outcome, Outcome::Failed(_)) && lane != Lane::CrashedNearby {
            self.intake.try_input(input)?;
        }
        let mut path = Path::new(trace, input.clone(), &campaign.program);
        path.compared_strings().for_each(|token| self.mutator.dictionary.learn(&token));
        let goals = {
            let corpus = campaign.corpus();
            let direction = campaign.direction();
            let is_reached = direction.is_some_and(|direction| direction.is_reached(&footprint));
            let outlook =
                Outlook { program: &campaign.program, corpus: &corpus, direction, is_reached, revisited };
            lock(&campaign.planner).choose(&path, &outlook, campaign.options.techniques.checks, &mut self.rng)
        };
        for goal in goals {
            if self.intake.executor.is_out_of_time() || started.elapsed() > MAX_SOLVING_TURN {
                break;
            }
            if goal.is_met(&campaign.corpus()) {
                continue;
            }
            let is_fruitful = self.solver.pursue(&mut path, &goal.goal, &mut self.intake)?;
            lock(&campaign.planner).record(&goal, is_fruitful);
        }
        Ok(())
    }
}

/// Inputs stay within bounds that somebody has given.
fn stretching_share(campaign: &Campaign) -> f64 {
    let speaks_of_overflow = |report: &inquest_stacktrace::Trace| {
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
        Some(target) if speaks_of_overflow(target.report.trace()) => STRETCHING_SHARE.1,
        _ => STRETCHING_SHARE.0,
    }
}

/// The input with more bytes, mostly at the end, in standard input, one file and one argument.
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
    limits.admitting(input).fit(&mut longer);
    (longer != *input).then_some(longer)
}

impl Account {
    fn age(&mut self, seconds: f64) {
        let kept = 0.5_f64.powf(seconds / HALF_LIFE_SECONDS);
        self.seconds *= kept;
        self.worth *= kept;
    }

    /// When neither technique finds anything, the one with the lesser share would seem better if the
    /// prior were a fixed amount, so it grows with the time spent.
    fn rate(&self) -> f64 {
        const PRIOR_RATE: f64 = 0.2;
        self.worth / (self.seconds + 0.1) + PRIOR_RATE
    }
}
