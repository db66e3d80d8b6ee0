//! A vote for a commit, and the kinds of evidence that can vote.

use crate::history::{Location, Scope};

/// The most frames of a stack that vote, and the most stacks of a trace.
pub(super) const MAX_VOTING_FRAMES: usize = 30;

/// The factor by which each later change to the same location weakens a vote.
pub(super) const DECAY: f64 = 0.9;

/// The kind of evidence that a vote comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VoteKind {
    /// Lines that a person has labelled faulty.
    Labels,
    Lines,
    /// The line of the innermost frame in the repository.
    TopLine,
    /// The lines of the other frames, and the functions, callees and packages of all frames.
    Frames,
    /// Lines that precede a frame's line in its function and use one of the same names.
    PrecedingLines,
    /// Names in the failure's message. `LineNames` are the names on the innermost frame's line.
    MessageNames,
    LineNames,
    /// The files of the frames.
    Files,
    /// Functions that the symptom names, that its tests call, or that print part of it.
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
    /// The location that the commit touched, with its line number in that commit.
    pub(crate) location: Option<(Scope, Location)>,
}
