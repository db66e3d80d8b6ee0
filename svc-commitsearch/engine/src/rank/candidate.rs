//! A commit that is being ranked.

use crate::risk::{FaultEvidence, Risk};
use crate::votes::Vote;
use crate::{Commit, CommitId};

/// A commit of a range, and all that speaks for or against it but its words.
pub(super) struct Candidate<'a> {
    pub(super) commit: &'a Commit,
    pub(super) source: usize,
    pub(super) votes: Vec<Vote>,
    pub(super) risk: Risk,
    /// How a later commit shows that it was faulty, and which.
    pub(super) evidence: Option<(FaultEvidence, CommitId)>,
    pub(super) duplicates: Vec<CommitId>,
    /// The build or revision that had this change already.
    pub(super) shipped_in: Option<&'a str>,
}
