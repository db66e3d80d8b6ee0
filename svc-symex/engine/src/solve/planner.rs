//! Chooses which of a run's many goals are worth a query.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Event, Op, Program, SiteId};

use super::Path;
use super::goal::{Effect, Goal};
use super::path::mix;
use crate::direction::Direction;
use crate::search::{Corpus, RunKind};

/// The set of tried goals is cleared at this size, after which the goals may be tried again.
const MAX_REMEMBERED: usize = 1 << 21;
/// The number of unproductive attempts at a crash goal that may use the expensive solvers.
const MAX_EXPENSIVE_CHECKS: u32 = 4;

/// Remembers the goals that the threads of a search have tried.
#[derive(Default)]
pub(crate) struct Planner {
    tried: HashSet<u64>,
    /// For each alternative of a site, roughly the number of attempts since one added to the corpus.
    unproductive: HashMap<(SiteId, u32), u32>,
}

/// The parts of the search's state that determine a goal's priority.
pub(crate) struct SearchState<'a> {
    pub program: &'a Program,
    pub corpus: &'a Corpus,
    pub direction: Option<&'a Direction>,
    /// Whether the traced run executed the report's crash line.
    pub is_reached: bool,
    /// Sorted blocks whose goals count as new for this input.
    pub revisited: &'a [BlockId],
}

pub(crate) struct Planned {
    pub goal: Goal,
    reason: Reason,
    keys: [u64; 2],
}

/// Why a goal is worth trying. Earlier variants have higher priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Reason {
    /// The goal may cause a crash in the report's function.
    CrashInReportedFunction,
    /// The goal enters an uncovered block from which the crash line is reachable.
    NewBlockTowardsSite,
    NewBlock,
    /// The goal enters a block that no run has entered together with the crash line.
    NewBlockWithSite,
    /// The goal's expression is new at this site, for example because it compares with another keyword.
    NewShape,
    /// The goal follows a different branch, or is in a different loop iteration, than before.
    NewContext,
    /// The goal was tried before, but on another input.
    Again,
}

/// How many goals with one reason are tried.
struct Quota {
    at_least: usize,
    per_run: usize,
    per_alternative: usize,
    /// After this many unproductive attempts at an alternative, only half of further attempts are made.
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
                // A traced run costs more than a few queries, so each run gets a minimum number of them.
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
            // Address expressions hardly ever repeat, so a new shape is no reason to try a crash goal.
            Effect::Enters(_) | Effect::Unseen if is_new_shape => Reason::NewShape,
            _ if is_new_context => Reason::NewContext,
            _ => Reason::Again,
        }
    }
}

/// Whether a goal is likely to cause a crash. An offset into an object of unknown size can hardly ever produce a null
/// or wild address.
fn may_crash(path: &Path, goal: &Goal) -> bool {
    match path.trace.records[goal.record].event {
        Event::Access { address, object: None, .. } => {
            goal.alternative == 0 && path.trace.node(address).op != Op::Add
        }
        _ => goal.effect == Effect::Crashes,
    }
}

/// Hashes a record's context: the previous decision, and roughly how often the record's site has run.
fn context(path: &Path, index: usize) -> u64 {
    let records = &path.trace.records;
    let before = index.checked_sub(1).map_or(0, |before| match records[before].event {
        Event::Branch { taken, .. } => mix(records[before].site.into(), taken.into()),
        _ => records[before].site.into(),
    });
    mix(before, records[index].occurrence.checked_ilog2().map_or(0, |bits| u64::from(bits) + 1))
}
