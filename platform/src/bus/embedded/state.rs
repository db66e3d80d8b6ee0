//! The state of an embedded log, which its writer shares with its readers.

use super::segment::Segment;

/// What is on the disk and may be read. There is always a segment.
pub(super) struct State {
    pub(super) segments: Vec<Segment>,
    pub(super) last: u64,
}

impl State {
    pub(super) fn newest(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    /// The segment that has this sequence, or the oldest if that is gone.
    pub(super) fn holding(&self, sequence: u64) -> &Segment {
        &self.segments[self.segments.partition_point(|segment| segment.first <= sequence).saturating_sub(1)]
    }

    pub(super) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }
}
