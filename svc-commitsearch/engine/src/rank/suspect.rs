//! The result of a ranking.

use super::features::Features;
use super::hunk::Hunk;
use crate::change::Exclusion;
use crate::{Commit, CommitId, SyntaxChange};

/// The result of ranking the commits of a range.
#[derive(Clone, Debug)]
pub struct Ranking {
    /// Every commit that is not excluded, most suspicious first. Commits with equal scores are ordered newest first.
    pub suspects: Vec<Suspect>,
    pub excluded: Vec<(CommitId, Exclusion)>,
    /// Whether the symptom has a stack, in which case the features have different weights.
    pub has_stack: bool,
    /// The reason why the order is only a guess, or `None` if it is not a guess.
    pub guess: Option<String>,
    /// Other messages for the user about the ranking.
    pub notes: Vec<String>,
}

/// A commit that may have introduced the bug.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub commit: Commit,
    /// The index of the commit's repository among the searched repositories.
    pub source: usize,
    /// The probability that this commit is the culprit, assuming that one of the suspects is.
    pub score: f64,
    /// The feature values that the score was computed from.
    pub features: Features,
    /// Whether any vote or shared word connects the commit to the symptom.
    pub is_supported: bool,
    /// The probability that a commit like this one is faulty, regardless of the symptom.
    pub risk: f64,
    /// The reasons for the score in plain words, strongest first. There is at least one.
    pub reasons: Vec<String>,
    /// The hunk that matches the failure best, or `None` if the commit changes no text.
    pub hunk: Option<Hunk>,
    /// The most relevant syntax changes in the hunk's file.
    pub changes: Vec<SyntaxChange>,
    /// Other commits that make the same change.
    pub same_changes: Vec<CommitId>,
}
