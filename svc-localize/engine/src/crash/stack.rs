//! A crash's stack, reduced to the frames that are in the repository.

use std::collections::HashSet;

use crate::Location;

/// Frames further out than this are ignored, because they are weak evidence.
const MAX_FRAMES: usize = 32;

/// The weights of the innermost frames that allocated or freed the memory. The innermost is often a wrapper, so its
/// nearest callers count too.
const MEMORY_FRAME_SHARES: [f64; 3] = [1.0, 0.85, 0.7];

/// The parts of a report's stacks that are in the repository.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    /// The crashing stack, innermost first.
    pub frames: Vec<Location>,
    /// Where the memory that the crash accessed was allocated, if a sanitizer reported it. Innermost first.
    pub allocated: Vec<Location>,
    pub freed: Vec<Location>,
}

impl Stack {
    /// The locations that allocated or freed the memory, each with its weight and a verb for the reason.
    pub(super) fn memory_sites(&self) -> impl Iterator<Item = (&Location, f64, &'static str)> {
        [(&self.allocated, "allocates"), (&self.freed, "frees")].into_iter().flat_map(|(frames, verb)| {
            frames.iter().zip(MEMORY_FRAME_SHARES).map(move |(frame, share)| (frame, share, verb))
        })
    }
}

/// Returns the frames that have a line. Of a frame that recursion repeats, only the innermost occurrence is kept.
pub(super) fn distinct_frames(stack: &Stack) -> Vec<Location> {
    let mut seen = HashSet::new();
    let located =
        stack.frames.iter().filter(|frame| frame.line > 0 && seen.insert((&frame.file, frame.line)));
    located.take(MAX_FRAMES).cloned().collect()
}
