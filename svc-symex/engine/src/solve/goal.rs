//! Goals: the alternatives to the decisions that a traced run made.

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Event, ExprId, Program, SiteId, SiteKind};

use super::Path;
use super::bits::mask;
use super::constraint::{Allowed, Constraint, no_case};

/// Addresses below this are never mapped.
const NULL_PAGE_BYTES: u64 = 4096;
/// AddressSanitizer guards at least this many bytes on each side of an object.
const RED_ZONE_BYTES: u64 = 16;
/// An access this far from its valid address most likely hits unmapped memory.
const WILD_DISTANCE: u64 = 1 << 28;

/// An alternative for one record of a traced run, such as the other side of a branch or a zero divisor.
#[derive(Clone, Debug)]
pub(crate) struct Goal {
    /// The record's index in the execution trace.
    pub record: usize,
    pub site: SiteId,
    /// The number of this alternative among the site's alternatives.
    pub alternative: u32,
    pub constraint: Constraint,
    pub effect: Effect,
    /// Whether the goal is valuable enough for the expensive solvers.
    pub allows_expensive: bool,
}

/// The observable effect of a run that meets a goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Enters(BlockId),
    Crashes,
    /// No observable effect, as for a `select` or a decision inside a library.
    Unseen,
}

impl Goal {
    /// Returns the alternatives that a record did not take.
    pub(crate) fn alternatives(path: &Path, program: &Program, index: usize) -> Vec<Goal> {
        let record = &path.trace.records[index];
        let goal = |alternative: usize, expr: ExprId, allowed: Allowed, effect: Effect| Goal {
            record: index,
            site: record.site,
            alternative: alternative as u32,
            constraint: Constraint { expr, allowed },
            effect,
            allows_expensive: false,
        };
        let crashes = |expr: ExprId, ranges: &[(u64, u64)]| -> Vec<Goal> {
            let maximum = mask(path.trace.node(expr).width);
            let ranges = ranges.iter().map(|(low, high)| (*low, maximum.min(*high))).enumerate();
            let possible = ranges.filter(|(_, (low, high))| low <= high);
            possible
                .map(|(alternative, (low, high))| {
                    goal(alternative, expr, Allowed::Between(low, high), Effect::Crashes)
                })
                .collect()
        };
        let mut goals = match (&record.event, &program.sites[record.site as usize].kind) {
            (Event::Branch { condition, taken }, SiteKind::Branch { targets, .. }) => {
                let alternative = usize::from(!taken);
                let effect = targets.map_or(Effect::Unseen, |targets| Effect::Enters(targets[alternative]));
                vec![goal(alternative, *condition, Allowed::only(alternative as u64), effect)]
            }
            (Event::Switch { value }, SiteKind::Switch { cases, default, .. }) => {
                let choices = cases.iter().map(|(case, block)| (Allowed::only(*case), *block));
                let choices = choices.chain([(no_case(cases), *default)]).enumerate();
                choices
                    .map(|(alternative, (allowed, block))| {
                        goal(alternative, *value, allowed, Effect::Enters(block))
                    })
                    .collect()
            }
            (Event::Suggestion { condition }, _) => {
                vec![goal(1, *condition, Allowed::only(1), Effect::Unseen)]
            }
            (Event::Divisor { divisor }, _) => crashes(*divisor, &[(0, 0)]),
            (Event::Index { index, count }, _) => crashes(
                *index,
                &[
                    (*count, *count),
                    (*count, i64::MAX as u64),
                    (1 << 63, u64::MAX),
                    (WILD_DISTANCE, u64::MAX >> 1),
                ],
            ),
            (Event::Access { address, size, object, .. }, _) => {
                let concrete = path.trace.node(*address).value;
                let mut ranges =
                    vec![(0, NULL_PAGE_BYTES - 1), (concrete.saturating_add(WILD_DISTANCE), u64::MAX)];
                if let Some(object) = object {
                    let first_past = object.end.saturating_sub(u64::from(*size)).saturating_add(1);
                    ranges.push((first_past, object.end.saturating_add(RED_ZONE_BYTES - 1)));
                    ranges
                        .push((object.start.saturating_sub(RED_ZONE_BYTES), object.start.saturating_sub(1)));
                    ranges.push((first_past, u64::MAX));
                }
                crashes(*address, &ranges)
            }
            (Event::Branch { .. } | Event::Switch { .. }, _) => Vec::new(),
        };
        goals.retain(|goal| !goal.constraint.allowed.contains(path.trace.node(goal.constraint.expr).value));
        goals.retain(|goal| path.may_meet(&goal.constraint));
        goals
    }

    /// Returns the same goal in another run, if that run reaches the goal's record.
    pub(super) fn again_in(&self, own: &Path, other: &Path, program: &Program) -> Option<Goal> {
        let execution = (self.site, own.trace.records[self.record].occurrence);
        let index =
            other.trace.records.iter().position(|record| (record.site, record.occurrence) == execution)?;
        let goal = Self::alternatives(other, program, index)
            .into_iter()
            .find(|goal| goal.alternative == self.alternative)?;
        Some(Goal { allows_expensive: self.allows_expensive, ..goal })
    }

    /// Samples up to `maximum` goals that flip the run's branches in the wanted blocks. The order is random, except
    /// that no alternative appears twice before all have appeared once.
    pub(crate) fn sample_of_flips(
        path: &Path,
        program: &Program,
        is_wanted: impl Fn(BlockId) -> bool,
        maximum: usize,
        rng: &mut Rng,
    ) -> Vec<Goal> {
        let records = path.sample_of_records(rng).into_iter();
        let mut goals: Vec<Goal> =
            records.flat_map(|index| Self::alternatives(path, program, index)).collect();
        goals.retain(|goal| {
            goal.effect != Effect::Crashes
                && is_wanted(program.sites[goal.site as usize].block)
                && !matches!(path.trace.records[goal.record].event, Event::Suggestion { .. })
        });
        rng.shuffle(&mut goals);
        let mut turns = std::collections::HashMap::new();
        goals.sort_by_cached_key(|goal| {
            *turns.entry((goal.site, goal.alternative)).and_modify(|it| *it += 1).or_insert(0)
        });
        goals.truncate(maximum);
        goals.iter_mut().for_each(|goal| goal.allows_expensive = true);
        goals
    }
}
