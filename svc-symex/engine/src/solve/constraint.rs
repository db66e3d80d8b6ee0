//! Constraints: the values that an expression is allowed to have.

use std::sync::Arc;

use inquest_symex_runner::{BlockId, Event, ExecutionTrace, ExprId, Program, Record, SiteKind};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    pub expr: ExprId,
    pub allowed: Allowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Allowed {
    /// An inclusive range of unsigned values.
    Between(u64, u64),
    NoneOf(Arc<[u64]>),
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
    /// Returns the constraint under which a record repeats its decision. Checks and pinned addresses add no constraint,
    /// because the replay shows whether changing them did harm.
    pub(super) fn of(record: &Record, trace: &ExecutionTrace, program: &Program) -> Option<Self> {
        match (&record.event, &program.sites[record.site as usize].kind) {
            (Event::Branch { condition, taken }, _) => {
                Some(Self { expr: *condition, allowed: Allowed::only((*taken).into()) })
            }
            (Event::Switch { value }, SiteKind::Switch { cases, .. }) => {
                let concrete = trace.node(*value).value;
                let is_case = cases.iter().any(|(case, _)| *case == concrete);
                Some(Self {
                    expr: *value,
                    allowed: if is_case { Allowed::only(concrete) } else { no_case(cases) },
                })
            }
            _ => None,
        }
    }
}

pub(super) fn no_case(cases: &[(u64, BlockId)]) -> Allowed {
    Allowed::NoneOf(cases.iter().map(|(case, _)| *case).collect())
}
