//! A crash's stack, reduced to the frames that are in the repository.

use std::collections::HashSet;

use crate::Location;

/// Frames further out than this say little about the fault.
const MAX_FRAMES: usize = 32;

/// The innermost frame that allocates or frees is often a wrapper, so its nearest callers count too.
const MEMORY_FRAME_SHARES: [f64; 3] = [1.0, 0.85, 0.7];

/// The parts of a report's stacks that are in the repository.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Location>,
    /// Where the memory that the crash touched was allocated, if a sanitizer says so. Innermost first.
    pub allocated: Vec<Location>,
    pub freed: Vec<Location>,
}

impl Stack {
    /// The places that allocated or freed the memory, each with its share of the innermost one's weight.
    pub(super) fn memory_sites(&self) -> impl Iterator<Item = (&Location, f64, &'static str)> {
        [(&self.allocated, "allocates"), (&self.freed, "frees")].into_iter().flat_map(|(frames, verb)| {
            frames.iter().zip(MEMORY_FRAME_SHARES).map(move |(frame, share)| (frame, share, verb))
        })
    }
}

/// Recursion repeats frames, and only the innermost repeat counts.
pub(super) fn distinct_frames(stack: &Stack) -> Vec<Location> {
    let mut seen = HashSet::new();
    let located =
        stack.frames.iter().filter(|frame| frame.line > 0 && seen.insert((&frame.file, frame.line)));
    located.take(MAX_FRAMES).cloned().collect()
}
