//! The work that waits until a unit of work is committed, so that it is done once and sees the final counts.

use super::crash_keys::Advice;
use super::history::History;
use super::membership::MembershipChanges;
use crate::investigations::policy::BucketsToInvestigate;

/// The queues that [`commit()`](super::commit()) drains. A function that fills only one or two takes just those.
#[derive(Default)]
pub(crate) struct Followups {
    pub(crate) history: History,
    pub(crate) advice: Advice,
    pub(crate) candidates: BucketsToInvestigate,
    pub(super) membership: MembershipChanges,
}
