//! The result of a ranking.

use super::features::Clues;
use super::hunk::Hunk;
use crate::change::Exclusion;
use crate::{Commit, CommitId, SyntaxChange};

/// The answer to a [`Query`].
#[derive(Clone, Debug)]
pub struct Ranking {
    /// Every commit that is not set aside, the most suspect first. Of equals, the newest is first.
    pub suspects: Vec<Suspect>,
    pub excluded: Vec<(CommitId, Exclusion)>,
    /// Whether the symptom has a stack, whose clues have weights of their own.
    pub has_stack: bool,
    /// Why the order is only a guess, if it is.
    pub guess: Option<String>,
    /// What else the user should know about it.
    pub notes: Vec<String>,
}

/// A commit that may have brought in the bug.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub commit: Commit,
    /// The place of its repository among those that were searched.
    pub source: usize,
    /// The chance that it is the culprit, if one of the suspects is.
    pub score: f64,
    /// What the score is made of.
    pub clues: Clues,
    /// Whether anything ties it to the symptom.
    pub is_supported: bool,
    /// The chance that such a commit is faulty, whatever the symptom.
    pub risk: f64,
    /// Phrases in plain words, the strongest first. There is at least one.
    pub reasons: Vec<String>,
    /// The change that fits the failure best. A commit that changes no text has none.
    pub hunk: Option<Hunk>,
    /// The first of the things that it changed in the hunk's file.
    pub changes: Vec<SyntaxChange>,
    /// Other commits that make the same change.
    pub same_changes: Vec<CommitId>,
}
