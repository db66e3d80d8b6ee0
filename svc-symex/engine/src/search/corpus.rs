//! The corpus: the inputs worth keeping, and the choice of the next input to mutate or trace.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Input, Program};
use inquest_symex_search::clock::Instant;
use inquest_symex_search::draw;

use super::entry::{Entry, RUN_KINDS, RunKind};
use super::frontier::Frontier;
use crate::coverage::{Coverage, Footprint, Gain};
use crate::direction::Direction;

/// Beyond this many entries, only inputs that enter a new block are added.
const MAX_ENTRIES: usize = 20_000;
const MAX_PATHS: usize = 600;
/// Recomputing the weights of all entries takes at most one part in this many of the time.
const WEIGHING_SHARE: u32 = 32;
/// The share of the turns that go to an untaken branch rather than to an entry.
const FRONTIER_SHARE: f64 = 0.6;
/// The share of traced runs that go to an untaken branch while entries with new blocks are waiting to be traced. In a
/// large program, some always are.
const FRONTIER_SHARE_WITH_BACKLOG: f64 = 0.25;
/// The share of a directed search's turns that go to the entries closest to the report.
const NEAREST_SHARE: f64 = 0.35;
const FAVOURED_BOOST: f64 = 3.0;
/// An input of this length has half the weight of an empty input, because an edit is less likely to hit the right byte.
const SHORT_INPUT_BYTES: f64 = 16.0;

/// One unit of work: an input to mutate or trace, and the untaken branch that it was chosen for.
pub(crate) struct Turn {
    pub entry: Arc<Entry>,
    pub branch: Option<BlockId>,
}

pub(crate) struct Corpus {
    slots: Vec<Slot>,
    coverage: [Coverage; RUN_KINDS],
    /// For each kind of run and each block, the shortest entry that enters the block.
    shortest: [Vec<Option<usize>>; RUN_KINDS],
    /// The highest hit count of each block of the report's crash line.
    peaks: Vec<u8>,
    /// The subsets of the report's lines that some run has executed.
    passed_line_sets: HashSet<u128>,
    /// The paths through the functions around the crash that some run has taken.
    paths: HashSet<u64>,
    /// The entries closest to the report: first among the entries that exit, then among those that crash in the
    /// report's function.
    nearest_entries: [Vec<usize>; 2],
    frontier: Frontier,
    next_weighing: Instant,
}

struct Slot {
    entry: Arc<Entry>,
    times_mutated: u32,
    is_traced: bool,
    weight: f64,
}

impl Corpus {
    pub(crate) fn new(blocks: usize) -> Self {
        Self {
            slots: Vec::new(),
            coverage: std::array::from_fn(|_| Coverage::new(blocks)),
            shortest: std::array::from_fn(|_| vec![None; blocks]),
            peaks: Vec::new(),
            passed_line_sets: HashSet::new(),
            paths: HashSet::new(),
            nearest_entries: Default::default(),
            frontier: Frontier::default(),
            next_weighing: Instant::now(),
        }
    }

    pub(crate) fn entries(&self) -> impl ExactSizeIterator<Item = &Arc<Entry>> {
        self.slots.iter().map(|slot| &slot.entry)
    }

    pub(crate) fn covers(&self, block: BlockId) -> bool {
        [RunKind::Exited, RunKind::CrashedNearby, RunKind::Crashed]
            .iter()
            .any(|run_kind| self.covers_in(*run_kind, block))
    }

    pub(crate) fn covers_in(&self, run_kind: RunKind, block: BlockId) -> bool {
        self.coverage[run_kind as usize].covers(block)
    }

    /// Records a run's coverage, and returns what is new about it.
    pub(crate) fn record(
        &mut self,
        footprint: &Footprint,
        run_kind: RunKind,
        direction: Option<&Direction>,
    ) -> Gain {
        let mut gain = self.coverage[run_kind as usize].add(footprint);
        gain.is_test = match run_kind {
            RunKind::Exited => !gain.blocks.is_empty(),
            RunKind::Accepted | RunKind::Reached => {
                !self.coverage[RunKind::Exited as usize].add(footprint).blocks.is_empty()
            }
            _ => false,
        };
        // A new combination of the report's lines is progress, even if each line has run before.
        gain.counts |= direction
            .is_some_and(|it| run_kind.has_exited() && self.passed_line_sets.insert(it.passed(footprint)));
        if let (RunKind::Reached, Some(direction)) = (run_kind, direction) {
            // A crash often needs a rare path through its function, even if each block on that path is common.
            for path in direction.paths(footprint) {
                gain.counts |= self.paths.len() < MAX_PATHS && self.paths.insert(path);
            }
            // A buffer overflows at one exact count, so every higher count is progress.
            self.peaks.resize(direction.site.len(), 0);
            for (peak, block) in self.peaks.iter_mut().zip(&direction.site) {
                gain.counts |= footprint.count(*block) > *peak;
                *peak = footprint.count(*block).max(*peak);
            }
        }
        gain
    }

    /// Adds an entry, and returns whether there was room for it.
    pub(crate) fn insert(&mut self, entry: Entry) -> bool {
        if self.slots.len() >= MAX_ENTRIES && !entry.has_new_block {
            return false;
        }
        let size = entry.input.size();
        for block in entry.footprint.blocks() {
            let shortest = &mut self.shortest[entry.run_kind as usize][block as usize];
            if shortest.is_none_or(|index| size < self.slots[index].entry.input.size()) {
                *shortest = Some(self.slots.len());
            }
        }
        let is_favoured = entry.has_new_block;
        let mut slot = Slot { entry: Arc::new(entry), times_mutated: 0, is_traced: false, weight: 0.0 };
        slot.weigh(&self.coverage, is_favoured);
        self.slots.push(slot);
        true
    }

    /// Stores a run that adds no global coverage, if it is new among the runs that reach this untaken branch.
    pub(crate) fn offer_for_branch(
        &mut self,
        branch: BlockId,
        input: &Input,
        footprint: Footprint,
        run_kind: RunKind,
    ) {
        if self.frontier.is_new_at(branch, &footprint, &self.coverage[RunKind::Exited as usize]) {
            let entry = Entry {
                input: input.clone(),
                footprint,
                run_kind,
                has_new_block: false,
                is_test: false,
                closeness: 1.0,
            };
            self.frontier.add_entry(branch, entry);
        }
    }

    /// Recomputes the weights of the entries and the untaken branches, if that is due.
    pub(crate) fn refresh(&mut self, program: &Program, direction: Option<&Direction>) {
        let now = Instant::now();
        if now >= self.next_weighing {
            let favoured = self.favoured();
            self.slots.iter_mut().zip(favoured).for_each(|(slot, it)| slot.weigh(&self.coverage, it));
            self.frontier.refresh(program, &self.coverage[RunKind::Exited as usize], direction);
            if direction.is_some() {
                self.nearest_entries = [true, false].map(|has_exited| self.nearest(has_exited));
            }
            self.next_weighing = now + now.elapsed() * WEIGHING_SHARE;
        }
    }

    pub(crate) fn next_to_mutate(&mut self, rng: &mut Rng) -> Option<Turn> {
        if let Some(index) = (rng.f64() < NEAREST_SHARE).then(|| self.draw_nearest(rng)).flatten() {
            self.slots[index].times_mutated += 1;
            return Some(Turn { entry: self.slots[index].entry.clone(), branch: None });
        }
        let branch = self.frontier.choose_branch(rng).filter(|_| rng.f64() < FRONTIER_SHARE);
        branch.and_then(|branch| self.turn_at(branch, rng)).or_else(|| {
            let index = self.draw(rng)?;
            self.slots[index].times_mutated += 1;
            Some(Turn { entry: self.slots[index].entry.clone(), branch: None })
        })
    }

    /// Chooses the next input to trace. It prefers untraced entries that found a new block, especially those close to
    /// the report's frames.
    pub(crate) fn next_to_trace(&mut self, rng: &mut Rng) -> Option<Turn> {
        let urgency = |slot: &Slot| (slot.entry.has_new_block, slot.weight);
        let untraced = self.slots.iter().enumerate().filter(|(_, slot)| !slot.is_traced);
        let most_urgent = untraced.max_by(|(_, a), (_, b)| {
            let (a, b) = (urgency(a), urgency(b));
            a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
        });
        let most_urgent = most_urgent.map(|(index, _)| index);
        let can_wait = most_urgent.is_none_or(|index| !self.slots[index].entry.has_new_block);
        let share = if can_wait { FRONTIER_SHARE } else { FRONTIER_SHARE_WITH_BACKLOG };
        if let Some(branch) = self.frontier.choose_branch(rng).filter(|_| rng.f64() < share) {
            let untraced_turn =
                self.frontier.take_untraced(branch).map(|entry| Turn { entry, branch: Some(branch) });
            if let Some(turn) = untraced_turn.or_else(|| self.turn_at(branch, rng)) {
                return Some(turn);
            }
        }
        let index = most_urgent.or_else(|| self.draw(rng))?;
        self.slots[index].is_traced = true;
        Some(Turn { entry: self.slots[index].entry.clone(), branch: None })
    }

    /// Chooses an input that reaches a branch, preferring short inputs.
    fn turn_at(&self, branch: BlockId, rng: &mut Rng) -> Option<Turn> {
        let branch_entries = self.frontier.branch_entries(branch);
        let candidates: Vec<_> = match branch_entries.is_empty() || rng.u8(..3) == 0 {
            true => self.entries().filter(|entry| entry.footprint.enters(branch)).collect(),
            false => branch_entries.iter().collect(),
        };
        let entry = (0..2).filter_map(|_| rng.choice(&candidates)).min_by_key(|entry| entry.input.size())?;
        Some(Turn { entry: Arc::clone(entry), branch: Some(branch) })
    }

    /// Returns the sorted blocks that distinguish a turn's input from most other inputs.
    pub(crate) fn rare_blocks(&self, turn: &Turn) -> Vec<BlockId> {
        let (coverage, footprint) = (&self.coverage[RunKind::Exited as usize], &turn.entry.footprint);
        let rarest = turn.branch.or_else(|| footprint.blocks().min_by_key(|block| coverage.runs(*block)));
        let is_rare =
            |block: &BlockId| rarest.is_some_and(|rarest| coverage.is_about_as_rare(*block, rarest));
        footprint.blocks().filter(is_rare).collect()
    }

    /// Chooses entries for mutation to copy pieces from. Half are chosen uniformly, and half by weight.
    pub(crate) fn donors(&self, count: usize, rng: &mut Rng) -> Vec<Arc<Entry>> {
        let mut choose = |turn: usize| {
            let nearest = turn.is_multiple_of(4).then(|| self.draw_nearest(rng)).flatten();
            let index = nearest.or_else(|| {
                if turn.is_multiple_of(2) { self.draw(rng) } else { rng.choice(0..self.slots.len()) }
            });
            index.map(|index| self.slots[index].entry.clone())
        };
        (0..count).filter_map(&mut choose).collect()
    }

    fn draw(&self, rng: &mut Rng) -> Option<usize> {
        draw(self.slots.iter().map(|slot| slot.weight), rng)
    }

    fn draw_nearest(&self, rng: &mut Rng) -> Option<usize> {
        let [exited, crashed] = &self.nearest_entries;
        let nearest = if !crashed.is_empty() && rng.u8(..3) == 0 { crashed } else { exited };
        draw(nearest.iter().map(|index| self.slots[*index].weight), rng).map(|position| nearest[position])
    }

    fn nearest(&self, has_exited: bool) -> Vec<usize> {
        let entries =
            self.entries().enumerate().filter(|(_, entry)| entry.run_kind.has_exited() == has_exited);
        let entries: Vec<_> = entries.collect();
        let best = entries.iter().map(|(_, entry)| entry.closeness).fold(0.0, f64::max);
        entries.into_iter().filter(|(_, entry)| entry.closeness >= best).map(|(index, _)| index).collect()
    }

    /// Marks a small set of short entries that together cover everything.
    fn favoured(&self) -> Vec<bool> {
        let mut favoured = vec![false; self.slots.len()];
        for shortest in &self.shortest {
            let mut covered = vec![false; shortest.len()];
            for (block, index) in shortest.iter().enumerate() {
                if let Some(index) = index.filter(|_| !covered[block]) {
                    favoured[index] = true;
                    self.slots[index].entry.footprint.blocks().for_each(|it| covered[it as usize] = true);
                }
            }
        }
        favoured
    }
}

impl Slot {
    fn weigh(&mut self, coverage: &[Coverage; RUN_KINDS], is_favoured: bool) {
        let rarity = coverage[self.entry.run_kind as usize].rarity(&self.entry.footprint);
        let boost = if is_favoured { FAVOURED_BOOST } else { 1.0 };
        let brevity = (SHORT_INPUT_BYTES + self.entry.input.size() as f64).recip();
        self.weight =
            rarity * boost * brevity * self.entry.closeness / f64::from(self.times_mutated + 1).sqrt();
    }
}
