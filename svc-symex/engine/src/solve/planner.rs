//! Chooses which of a run's many goals are worth a query.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Event, Op, Program, SiteId};

use super::Path;
use super::goal::{Effect, Goal};
use super::path::mix;
use crate::direction::Direction;
use crate::search::{Corpus, RunKind};

/// When the memory of goals is this large it is cleared, and they may be tried again.
const MAX_REMEMBERED: usize = 1 << 21;
/// So many attempts at a way to crash may use the costly solvers.
const MAX_EXPENSIVE_CHECKS: u32 = 4;

/// What the threads of a search remember of the goals that they tried.
#[derive(Default)]
pub(crate) struct Planner {
    tried: HashSet<u64>,
    /// For each way of a site, the attempts since the last one that added to the corpus.
    unproductive: HashMap<(SiteId, u32), u32>,
}

/// The state of the search, as far as it bears on the worth of a goal.
pub(crate) struct SearchState<'a> {
    pub program: &'a Program,
    pub corpus: &'a Corpus,
    pub direction: Option<&'a Direction>,
    /// The traced run passed the report's crash line.
    pub is_reached: bool,
    /// Blocks, in order, whose goals count as new on this input.
    pub revisited: &'a [BlockId],
}

pub(crate) struct Planned {
    pub goal: Goal,
    reason: Reason,
    keys: [u64; 2],
}

/// Why a goal is worth trying, the best reason first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Reason {
    /// It may crash the report's function.
    CrashInReportedFunction,
    /// It enters a block that no run has, from which the crash line can be reached.
    NewBlockTowardsSite,
    NewBlock,
    /// It enters a block that no run has entered together with the crash line.
    NewBlockWithSite,
    /// Its expression, such as the keyword that it compares with, is new at this site.
    NewShape,
    /// It comes after another branch or in another round of a loop than before.
    NewContext,
    /// It was tried before, but on another input.
    Again,
}

/// How generously goals of one reason are tried.
struct Quota {
    at_least: usize,
    per_run: usize,
    per_alternative: usize,
    /// After this many fruitless attempts at a way, only every other one is made.
    backoff_after: u32,
}

impl Reason {
    fn quota(self) -> Quota {
        let (per_run, per_alternative, backoff_after) = match self {
            Self::CrashInReportedFunction => (32, 2, 16),
            Self::NewBlockTowardsSite => (256, 3, 8),
            Self::NewBlock => (256, 2, 4),
            Self::NewBlockWithSite => (64, 2, 3),
            Self::NewShape => (160, 128, 32),
            Self::NewContext => (16, 1, 2),
            Self::Again => (3, 1, 2),
        };
        Quota { at_least: if self < Self::NewShape { 2 } else { 1 }, per_run, per_alternative, backoff_after }
    }
}

impl Planned {
    /// Whether another run has entered the goal's block since it was planned.
    pub(crate) fn is_met(&self, corpus: &Corpus) -> bool {
        match (self.reason, self.goal.effect) {
            (Reason::NewBlockTowardsSite | Reason::NewBlock, Effect::Enters(block)) => corpus.covers(block),
            (Reason::NewBlockWithSite, Effect::Enters(block)) => corpus.covers_in(RunKind::Reached, block),
            _ => false,
        }
    }
}

impl Planner {
    /// The goals to try, the most promising first.
    pub(crate) fn choose(
        &mut self,
        path: &Path,
        state: &SearchState,
        with_checks: bool,
        rng: &mut Rng,
    ) -> Vec<Planned> {
        if self.tried.len() > MAX_REMEMBERED {
            self.tried.clear();
        }
        let mut planned = Vec::new();
        let (mut per_reason, mut per_alternative, mut keys_planned) =
            (HashMap::new(), HashMap::new(), HashSet::new());
        for index in path.sample_of_records(rng) {
            let context = context(path, index);
            for mut goal in Goal::alternatives(path, state.program, index) {
                let shape =
                    mix(mix(goal.site.into(), goal.alternative.into()), path.shape(goal.constraint.expr));
                let keys = [shape, mix(shape, context)];
                let block = state.program.sites[goal.site as usize].block;
                let is_revisited = state.revisited.binary_search(&block).is_ok();
                let is_new = keys
                    .map(|key| (is_revisited || !self.tried.contains(&key)) && !keys_planned.contains(&key));
                let reason = state.reason(&goal, is_new);
                let (quota, alternative) = (reason.quota(), (goal.site, goal.alternative));
                let unproductive = self.unproductive.get(&alternative).copied().unwrap_or(0);
                let (of_reason, of_alternative) =
                    (per_reason.entry(reason).or_insert(0), per_alternative.entry(alternative).or_insert(0));
                if *of_reason >= quota.per_run || *of_alternative >= quota.per_alternative {
                    continue;
                }
                *of_alternative += 1;
                let is_wanted = with_checks || goal.effect != Effect::Crashes;
                // A traced run costs more than a few queries, so it is never left without any.
                let is_due = *of_reason < quota.at_least;
                if is_wanted
                    && (is_due
                        || rng.u32(..quota.backoff_after.saturating_add(unproductive)) < quota.backoff_after)
                {
                    *of_reason += 1;
                    keys_planned.extend(keys);
                    goal.allows_expensive = reason < Reason::NewShape
                        || (unproductive < MAX_EXPENSIVE_CHECKS && may_crash(path, &goal));
                    planned.push(Planned { goal, reason, keys });
                }
            }
        }
        planned.sort_by_key(|planned| planned.reason);
        planned
    }

    pub(crate) fn record(&mut self, planned: &Planned, is_productive: bool) {
        self.tried.extend(planned.keys);
        let unproductive =
            self.unproductive.entry((planned.goal.site, planned.goal.alternative)).or_default();
        *unproductive = if is_productive { *unproductive / 4 } else { unproductive.saturating_add(1) };
    }
}

impl SearchState<'_> {
    fn reason(&self, goal: &Goal, [is_new_shape, is_new_context]: [bool; 2]) -> Reason {
        let directed =
            |holds: fn(&Direction, BlockId) -> bool, block| self.direction.is_some_and(|it| holds(it, block));
        let own_block = self.program.sites[goal.site as usize].block;
        match goal.effect {
            Effect::Crashes if directed(Direction::is_in_crashing_function, own_block) => {
                Reason::CrashInReportedFunction
            }
            Effect::Enters(block) if !self.corpus.covers(block) => {
                match directed(Direction::leads_to_site, block) {
                    true => Reason::NewBlockTowardsSite,
                    false => Reason::NewBlock,
                }
            }
            Effect::Enters(block) if self.is_reached && !self.corpus.covers_in(RunKind::Reached, block) => {
                Reason::NewBlockWithSite
            }
            // Expressions of addresses hardly ever repeat, so a new one says little.
            Effect::Enters(_) | Effect::Unseen if is_new_shape => Reason::NewShape,
            _ if is_new_context => Reason::NewContext,
            _ => Reason::Again,
        }
    }
}

/// An address that is an offset into an object of unknown size can hardly ever be made null or wild.
fn may_crash(path: &Path, goal: &Goal) -> bool {
    match path.trace.records[goal.record].event {
        Event::Access { address, object: None, .. } => {
            goal.alternative == 0 && path.trace.node(address).op != Op::Add
        }
        _ => goal.effect == Effect::Crashes,
    }
}

/// The decision before a record, and roughly how often its site has run.
fn context(path: &Path, index: usize) -> u64 {
    let records = &path.trace.records;
    let before = index.checked_sub(1).map_or(0, |before| match records[before].event {
        Event::Branch { taken, .. } => mix(records[before].site.into(), taken.into()),
        _ => records[before].site.into(),
    });
    mix(before, records[index].occurrence.checked_ilog2().map_or(0, |bits| u64::from(bits) + 1))
}
