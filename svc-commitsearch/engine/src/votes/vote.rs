//! A vote for a commit, and the kinds of evidence that can vote.

use crate::history::{Location, Scope};

/// Only this many of a trace's frames, and of its stacks, vote.
pub(super) const MAX_VOTING_FRAMES: usize = 30;

/// What remains of a vote after each later change to the same place.
pub(super) const DECAY: f64 = 0.9;

/// Who voted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VoteKind {
    /// Lines that a person has labelled faulty.
    Labels,
    Lines,
    /// The line of the innermost frame in the repository.
    TopLine,
    /// The other frames' lines, and all frames' functions, callees and packages.
    Frames,
    /// Lines above a frame's in its function that use the same names.
    PrecedingLines,
    /// Names that the failure's message has, and those of the innermost frame's line.
    MessageNames,
    LineNames,
    /// The files of the frames.
    Files,
    /// Functions that the symptom names, that its tests call, or that print its words.
    Functions,
}

impl VoteKind {
    pub(crate) fn is_frame(self) -> bool {
        matches!(self, Self::TopLine | Self::Frames)
    }
}

/// One voter's support for one commit.
pub(crate) struct Vote {
    pub(crate) kind: VoteKind,
    pub(crate) weight: f64,
    pub(crate) reason: String,
    /// What the commit touched, as it was numbered in that commit.
    pub(crate) location: Option<(Scope, Location)>,
}
