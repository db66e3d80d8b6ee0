//! A commit that is being ranked.

use crate::risk::{FaultEvidence, Risk};
use crate::votes::Vote;
use crate::{Commit, CommitId};

/// A commit of a range, with all the evidence about it except its text matches.
pub(super) struct Candidate<'a> {
    pub(super) commit: &'a Commit,
    pub(super) source: usize,
    pub(super) votes: Vec<Vote>,
    pub(super) risk: Risk,
    /// The evidence that the commit was faulty, and the later commit that provides it.
    pub(super) evidence: Option<(FaultEvidence, CommitId)>,
    pub(super) duplicates: Vec<CommitId>,
    /// The name of the build or revision that already contained this change.
    pub(super) shipped_in: Option<&'a str>,
}
