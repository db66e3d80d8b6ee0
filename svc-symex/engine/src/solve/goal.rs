//! What a traced run decided, and what else it could have decided.

use std::sync::Arc;

use fastrand::Rng;
use inquest_symex_runner::{BlockId, Event, ExprId, Program, Record, SiteId, SiteKind, Trace};

use super::Path;
use super::bits::mask;

/// Addresses below this are never mapped.
const NULL_PAGE_BYTES: u64 = 4096;
/// AddressSanitizer guards at least this many bytes on each side of an object.
const RED_ZONE_BYTES: u64 = 16;
/// An access this far from where it should go most likely finds nothing mapped.
const WILD_DISTANCE: u64 = 1 << 28;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    pub expr: ExprId,
    pub allowed: Allowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Allowed {
    /// From the first value to the second, both included, without sign.
    Between(u64, u64),
    NoneOf(Arc<[u64]>),
}

/// Another way for one record to go.
#[derive(Clone, Debug)]
pub(crate) struct Goal {
    /// The record's place in the trace.
    pub record: usize,
    pub site: SiteId,
    /// Which of the site's ways this is.
    pub way: u32,
    pub constraint: Constraint,
    pub effect: Effect,
    /// It is worth the costly solvers.
    pub is_prized: bool,
}

/// What shows that a run met a goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Enters(BlockId),
    Crashes,
    /// A `select` leaves no mark, nor does a decision inside a library.
    Unseen,
}

impl Allowed {
    pub(crate) fn only(value: u64) -> Self {
        Self::Between(value, value)
    }

    pub(crate) fn contains(&self, value: u64) -> bool {
        match self {
            Self::Between(low, high) => (*low..=*high).contains(&value),
            Self::NoneOf(values) => !values.contains(&value),
        }
    }
}

impl Constraint {
    /// What must hold for a record to go as it did. Checks and pinned addresses ask for nothing: the
    /// replay shows whether moving them did harm.
    pub(super) fn of(record: &Record, trace: &Trace, program: &Program) -> Option<Self> {
        match (&record.event, &program.sites[record.site as usize].kind) {
            (Event::Branch { condition, taken }, _) => {
                Some(Self { expr: *condition, allowed: Allowed::only((*taken).into()) })
            }
            (Event::Switch { value }, SiteKind::Switch { cases, .. }) => {
                let witness = trace.node(*value).value;
                let is_case = cases.iter().any(|(case, _)| *case == witness);
                Some(Self {
                    expr: *value,
                    allowed: if is_case { Allowed::only(witness) } else { no_case(cases) },
                })
            }
            _ => None,
        }
    }
}

impl Goal {
    /// The ways that a record did not go.
    pub(crate) fn alternatives(path: &Path, program: &Program, index: usize) -> Vec<Goal> {
        let record = &path.trace.records[index];
        let goal = |way: usize, expr: ExprId, allowed: Allowed, effect: Effect| Goal {
            record: index,
            site: record.site,
            way: way as u32,
            constraint: Constraint { expr, allowed },
            effect,
            is_prized: false,
        };
        let crashes = |expr: ExprId, ranges: &[(u64, u64)]| -> Vec<Goal> {
            let most = mask(path.trace.node(expr).width);
            let ranges = ranges.iter().map(|(low, high)| (*low, most.min(*high))).enumerate();
            let possible = ranges.filter(|(_, (low, high))| low <= high);
            possible
                .map(|(way, (low, high))| goal(way, expr, Allowed::Between(low, high), Effect::Crashes))
                .collect()
        };
        let mut goals = match (&record.event, &program.sites[record.site as usize].kind) {
            (Event::Branch { condition, taken }, SiteKind::Branch { targets, .. }) => {
                let way = usize::from(!taken);
                let effect = targets.map_or(Effect::Unseen, |targets| Effect::Enters(targets[way]));
                vec![goal(way, *condition, Allowed::only(way as u64), effect)]
            }
            (Event::Switch { value }, SiteKind::Switch { cases, default, .. }) => {
                let ways = cases.iter().map(|(case, block)| (Allowed::only(*case), *block));
                let ways = ways.chain([(no_case(cases), *default)]).enumerate();
                ways.map(|(way, (allowed, block))| goal(way, *value, allowed, Effect::Enters(block)))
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
                let witness = path.trace.node(*address).value;
                let mut ranges =
                    vec![(0, NULL_PAGE_BYTES - 1), (witness.saturating_add(WILD_DISTANCE), u64::MAX)];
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

    /// The same goal in another run, if that gets as far.
    pub(super) fn again_in(&self, own: &Path, other: &Path, program: &Program) -> Option<Goal> {
        let place = (self.site, own.trace.records[self.record].occurrence);
        let index =
            other.trace.records.iter().position(|record| (record.site, record.occurrence) == place)?;
        let goal = Self::alternatives(other, program, index).into_iter().find(|goal| goal.way == self.way)?;
        Some(Goal { is_prized: self.is_prized, ..goal })
    }

    /// At most `most` other ways of a run's branches in the wanted blocks, in random order but each way once before any twice.
    pub(crate) fn sample_of_flips(
        path: &Path,
        program: &Program,
        is_wanted: impl Fn(BlockId) -> bool,
        most: usize,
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
            *turns.entry((goal.site, goal.way)).and_modify(|it| *it += 1).or_insert(0)
        });
        goals.truncate(most);
        goals.iter_mut().for_each(|goal| goal.is_prized = true);
        goals
    }
}

fn no_case(cases: &[(u64, BlockId)]) -> Allowed {
    Allowed::NoneOf(cases.iter().map(|(case, _)| *case).collect())
}
