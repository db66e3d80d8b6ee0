//! The state of an embedded log, which its writer shares with its readers.

use super::segment::Segment;

/// The synced part of the log, which readers may see. There is always at least one segment.
pub(super) struct State {
    pub(super) segments: Vec<Segment>,
    pub(super) last: u64,
}

impl State {
    pub(super) fn newest(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    /// The segment that contains `sequence`, or the oldest segment if that sequence has been dropped.
    pub(super) fn holding(&self, sequence: u64) -> &Segment {
        &self.segments[self.segments.partition_point(|segment| segment.first <= sequence).saturating_sub(1)]
    }

    pub(super) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }
}
