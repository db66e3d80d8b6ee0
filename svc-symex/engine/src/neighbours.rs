//! Generates failing and passing runs close to a reproducer, for fault localisation.
//!
//! A failing run rules out every line that it skips, so failing runs should differ as much as possible. A passing run
//! is evidence for the lines that it shares with the failing runs, so most passing runs should be near misses. Finally,
//! the solver flips branches in the most suspicious blocks, to break ties between those blocks.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Input, Outcome};
use inquest_symex_search::Mutator;

use crate::coverage::Footprint;
use crate::search::TimedRunner;
use crate::solve::{Evaluator, Goal, Path, Solver};
use crate::{Error, Phase, TestRun};

const MAX_FAILING: usize = 80;
const MAX_PASSING: usize = 240;
/// This many passing runs are chosen for being closest to the failing runs. The rest are a random sample.
const NEAREST_PASSING: usize = 120;
const MAX_POOL: usize = 8192;

const FLIPPING_TIME: Duration = Duration::from_millis(1500);
const MAX_FLIPS: usize = 400;
/// The number of most suspicious ("leading") blocks, not counting ties. They are the blocks that the fewest passing
/// runs enter.
const LEADING_BLOCKS: usize = 10;
const SPLITTING_ROUNDS: usize = 3;
const SPLITTING_TIME: Duration = Duration::from_millis(500);
const MUTATING_TIME: Duration = Duration::from_secs(5);
const MAX_MUTANTS: usize = 30_000;
/// Mutation ends early after this many consecutive mutants that add nothing.
const MAX_IDLE_MUTANTS: usize = 1500;
/// The time for measuring the failing runs, and again for the passing runs, so that slow crashes cannot use up all the
/// time.
const MEASURING_TIME: Duration = Duration::from_secs(6);

/// Returns the failing runs, starting with `run`, and the passing runs. `unshrunk` is the input as the search found it.
pub(crate) fn neighbours(
    executor: &mut TimedRunner,
    reproducer: &Input,
    unshrunk: &Input,
    run: &TestRun,
) -> Result<(Vec<TestRun>, Vec<TestRun>), Error> {
    let mut rng = executor.campaign.rng(usize::MAX);
    let mut pools = Pools {
        executor,
        failing: Vec::new(),
        passing: Vec::new(),
        shared_blocks: Vec::new(),
        seen: HashSet::new(),
    };
    for input in [reproducer, unshrunk] {
        let outcome = pools.executor.run_with_full_timeout(input)?;
        pools.evaluate_run(input, &outcome)?;
    }
    pools.flip_branches(reproducer, |_| true, FLIPPING_TIME, &mut rng)?;
    pools.add_corpus();
    pools.mutate(reproducer, &mut rng)?;
    pools.split_ties(&mut rng)?;

    let Pools { executor, failing, passing, shared_blocks, .. } = pools;
    let passing = order_passing(passing, &shared_blocks, &mut rng);
    let mut failing_runs = vec![run.clone()];
    measure(executor, order_failing(failing), TestResult::Fails, &mut failing_runs, MAX_FAILING)?;
    let mut passing_runs = Vec::new();
    measure(executor, passing, TestResult::Passes, &mut passing_runs, MAX_PASSING)?;
    Ok((failing_runs, passing_runs))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TestResult {
    Fails,
    Passes,
}

struct Neighbour {
    input: Input,
    footprint: Footprint,
}

/// A block that every failing run enters.
struct SharedBlock {
    block: BlockId,
    /// The number of passing runs that enter the block. `passing_run` is the latest one's index in the passing pool.
    passes: usize,
    passing_run: Option<usize>,
}

struct Pools<'e, 'a> {
    executor: &'e mut TimedRunner<'a>,
    failing: Vec<Neighbour>,
    passing: Vec<Neighbour>,
    shared_blocks: Vec<SharedBlock>,
    seen: HashSet<(TestResult, Vec<BlockId>)>,
}

impl<'a> Evaluator<'a> for Pools<'_, 'a> {
    fn executor(&mut self) -> &mut TimedRunner<'a> {
        self.executor
    }

    fn evaluate_run(&mut self, input: &Input, outcome: &Outcome) -> Result<bool, Error> {
        let Some(test_result) = test_result(self.executor, outcome) else { return Ok(false) };
        Ok(self.add(input, self.executor.footprint(), test_result))
    }
}

impl Pools<'_, '_> {
    fn add(&mut self, input: &Input, footprint: Footprint, test_result: TestResult) -> bool {
        let pool = if test_result == TestResult::Fails { &mut self.failing } else { &mut self.passing };
        if pool.len() == MAX_POOL || !self.seen.insert((test_result, footprint.blocks().collect())) {
            return false;
        }
        match test_result {
            TestResult::Fails if pool.is_empty() => {
                self.shared_blocks.extend(footprint.blocks().map(|block| SharedBlock {
                    block,
                    passes: 0,
                    passing_run: None,
                }));
            }
            TestResult::Fails => {
                self.shared_blocks.retain(|shared_block| footprint.enters(shared_block.block))
            }
            TestResult::Passes => {
                for shared_block in
                    self.shared_blocks.iter_mut().filter(|shared_block| footprint.enters(shared_block.block))
                {
                    shared_block.passes += 1;
                    shared_block.passing_run = Some(pool.len());
                }
            }
        }
        pool.push(Neighbour { input: input.clone(), footprint });
        true
    }

    /// Looks for runs that enter only some of the leading blocks. Each round starts from a different run, because a
    /// branch that cannot be flipped in one run may be free in another.
    fn split_ties(&mut self, rng: &mut Rng) -> Result<(), Error> {
        for round in 0..SPLITTING_ROUNDS {
            self.shared_blocks.sort_by_key(|shared_block| shared_block.passes);
            let Some(last) = self.shared_blocks.iter().take(LEADING_BLOCKS).next_back() else { break };
            let leading =
                self.shared_blocks.iter().take_while(|shared_block| shared_block.passes <= last.passes);
            let passing_run =
                leading.clone().find_map(|shared_block| shared_block.passing_run).filter(|_| round % 2 == 1);
            let blocks: HashSet<BlockId> = leading.map(|shared_block| shared_block.block).collect();
            let Some(start) = passing_run.map(|at| &self.passing[at]).or_else(|| rng.choice(&self.failing))
            else {
                break;
            };
            self.flip_branches(&start.input.clone(), |block| blocks.contains(&block), SPLITTING_TIME, rng)?;
        }
        Ok(())
    }

    /// Takes the other side of a run's branches in the wanted blocks, one at a time.
    fn flip_branches(
        &mut self,
        input: &Input,
        is_wanted: impl Fn(BlockId) -> bool,
        time: Duration,
        rng: &mut Rng,
    ) -> Result<(), Error> {
        let campaign = self.executor.campaign;
        self.executor.enter(Phase::Varying, time);
        if !campaign.options.techniques.solving {
            return Ok(());
        }
        let mut path = Path::new(self.executor.trace(input)?, input.clone(), &campaign.program);
        let mut solver = Solver::new(campaign, rng.fork());
        for goal in Goal::sample_of_flips(&path, &campaign.program, is_wanted, MAX_FLIPS, rng) {
            if !self.executor.is_out_of_time() {
                solver.solve_goal(&mut path, &goal, self)?;
            }
        }
        Ok(())
    }

    fn mutate(&mut self, reproducer: &Input, rng: &mut Rng) -> Result<(), Error> {
        const DONORS: usize = 256;
        let campaign = self.executor.campaign;
        self.executor.enter(Phase::Varying, MUTATING_TIME);
        let mut mutator = Mutator::new(campaign.dictionary.clone(), rng.fork());
        let donors = campaign.corpus().donors(DONORS, rng);
        let mut idle = 0;
        for _ in 0..MAX_MUTANTS {
            if idle == MAX_IDLE_MUTANTS || self.executor.is_out_of_time() {
                break;
            }
            let parent = self.choose_parent(rng).unwrap_or(reproducer);
            let donor = rng.choice(&donors).map_or(reproducer, |entry| &entry.input);
            let child = mutator.mutate(parent, donor, &campaign.options.limits);
            idle += 1;
            if self.try_input(&child)? {
                idle = 0;
                mutator.reward();
            }
        }
        Ok(())
    }

    /// Chooses the input to mutate. `None` means the reproducer.
    fn choose_parent(&self, rng: &mut Rng) -> Option<&Input> {
        match rng.u8(..4) {
            0 => None,
            1 => self.near_miss(rng),
            _ => {
                let sampled = (0..3).filter_map(|_| rng.choice(&self.failing));
                sampled.map(|neighbour| &neighbour.input).min_by_key(|input| input.size())
            }
        }
    }

    /// Chooses a passing run that enters a block which few other passing runs enter. Its mutants show whether it passed
    /// by chance.
    fn near_miss(&self, rng: &mut Rng) -> Option<&Input> {
        const TOURNAMENT_SIZE: usize = 32;
        let sampled = (0..TOURNAMENT_SIZE).filter_map(|_| rng.choice(&self.shared_blocks));
        let (_, passing_run) = sampled
            .filter_map(|shared_block| Some((shared_block.passes, shared_block.passing_run?)))
            .min()?;
        Some(&self.passing[passing_run].input)
    }

    fn add_corpus(&mut self) {
        let entries: Vec<_> = self.executor.campaign.corpus().entries().cloned().collect();
        for entry in entries.iter().filter(|entry| entry.run_kind.has_exited()) {
            self.add(&entry.input, entry.footprint.clone(), TestResult::Passes);
        }
    }
}

/// Classifies a run as passing or failing. Returns `None` for a different failure, which is no evidence about this
/// fault.
fn test_result(executor: &TimedRunner, outcome: &Outcome) -> Option<TestResult> {
    match outcome {
        Outcome::Exited(_) => Some(TestResult::Passes),
        // `measure` later checks whether this is the reported hang.
        Outcome::TimedOut => executor.campaign.seeks_hang().then_some(TestResult::Fails),
        _ => outcome.failure().filter(|crash| executor.campaign.is_at_site(crash)).map(|_| TestResult::Fails),
    }
}

/// Orders the failing runs. The runs that rule out the most remaining blocks come first, then the runs with the fewest
/// blocks.
fn order_failing(mut pool: Vec<Neighbour>) -> Vec<Neighbour> {
    let mut shared: Vec<BlockId> = pool.first().iter().flat_map(|it| it.footprint.blocks()).collect();
    pool.sort_by_key(|neighbour| neighbour.footprint.blocks().len());
    let mut ordered = Vec::new();
    while ordered.len() < MAX_FAILING {
        let kept =
            |neighbour: &Neighbour| shared.iter().filter(|it| neighbour.footprint.enters(**it)).count();
        let best = pool.iter().map(kept).enumerate().min_by_key(|(_, kept)| *kept);
        let Some((index, _)) = best.filter(|(_, kept)| *kept < shared.len()) else { break };
        let neighbour = pool.remove(index);
        shared.retain(|block| neighbour.footprint.enters(*block));
        ordered.push(neighbour);
    }
    ordered.extend(pool);
    ordered
}

/// Orders the passing runs. The runs that skip the fewest shared blocks come first, then the rest in random order.
fn order_passing(mut pool: Vec<Neighbour>, shared_blocks: &[SharedBlock], rng: &mut Rng) -> Vec<Neighbour> {
    let missed = |neighbour: &Neighbour| -> Vec<BlockId> {
        shared_blocks
            .iter()
            .map(|shared_block| shared_block.block)
            .filter(|block| !neighbour.footprint.enters(*block))
            .collect()
    };
    pool.sort_by_cached_key(|neighbour| (missed(neighbour).len(), neighbour.footprint.blocks().len()));
    // Runs that skip exactly the same blocks give the same evidence, so one of them is enough.
    let mut seen = HashSet::new();
    let (mut ordered, mut rest): (Vec<_>, Vec<_>) = pool
        .into_iter()
        .partition(|neighbour| seen.len() < NEAREST_PASSING && seen.insert(missed(neighbour)));
    rng.shuffle(&mut rest);
    ordered.extend(rest);
    ordered
}

/// Measures the line coverage of candidates, until `runs` has `maximum` runs with distinct coverage.
fn measure(
    executor: &mut TimedRunner,
    candidates: Vec<Neighbour>,
    expected: TestResult,
    runs: &mut Vec<TestRun>,
    maximum: usize,
) -> Result<(), Error> {
    const ATTEMPTS_PER_RUN: usize = 3;
    executor.enter(Phase::Varying, MEASURING_TIME);
    let mut seen: BTreeSet<_> = runs.iter().map(|run| run.lines.clone()).collect();
    for Neighbour { input, .. } in candidates.into_iter().take(maximum * ATTEMPTS_PER_RUN) {
        if runs.len() >= maximum || executor.is_out_of_time() {
            break;
        }
        let run = executor.test(&input)?;
        let is_expected = match expected {
            TestResult::Fails => {
                run.outcome.failure().is_some_and(|crash| executor.campaign.is_at_site(crash))
            }
            TestResult::Passes => matches!(run.outcome, Outcome::Exited(_)),
        };
        if is_expected && seen.insert(run.lines.clone()) {
            runs.push(run);
        }
    }
    Ok(())
}
