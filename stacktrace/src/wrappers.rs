//! Completes the stack of a cause from the stacks of the exceptions that wrap it.

use crate::{Frame, FrameContext, MAX_FRAMES, Role, Trace};

impl Trace {
    /// Appends the wrappers' frames to a cause that has no application frames.
    ///
    /// Such a cause was raised in a runtime callback or inside a library, so its stack is the same for every caller.
    /// Only the wrapping exceptions show the caller. They must be in `related`, innermost first.
    ///
    /// `own_frames` receives the frames of the cause and its wrappers as one stack, and returns the indexes of the
    /// application's frames in order. The trace changes only if the first of these frames is in a wrapper.
    ///
    /// This is meant for grouping. Readers leave the stacks as they were raised, because a reproducer must raise the
    /// same ones.
    pub fn complete_from_wrappers(&mut self, own_frames: impl FnOnce(&[Frame]) -> Vec<usize>) {
        let Trace { frames, related, context, .. } = self;
        let wrappers = || (1..).zip(&*related).filter(|(_, stack)| stack.role == Role::Wrapper);
        let outer = wrappers().flat_map(|(_, stack)| &stack.frames);
        let all: Vec<Frame> = frames.iter().chain(outer).cloned().collect();
        let Some(mut foreign_left) = own_frames(&all).first().and_then(|at| at.checked_sub(frames.len()))
        else {
            return;
        };
        for (number, wrapper) in wrappers() {
            // In Python and .NET, a cause's stack ends in the function that caught it. That function is also on the
            // wrapper's stack, so it must not be added twice.
            let foreign = &wrapper.frames[..foreign_left.min(wrapper.frames.len())];
            let is_catcher = |frame: &Frame| {
                frames.last().is_some_and(|it| it.function == frame.function && it.file == frame.file)
            };
            let from = foreign.iter().position(is_catcher).map_or(0, |catcher| catcher + 1);
            let moved = |known: &FrameContext| {
                let depth = (known.depth as usize).checked_sub(from).filter(|_| known.stack == number)?;
                Some(FrameContext { stack: 0, depth: (frames.len() + depth) as u32, ..known.clone() })
            };
            let copies: Vec<FrameContext> = context.frames.iter().filter_map(moved).collect();
            context.frames.extend(copies);
            frames.extend_from_slice(&wrapper.frames[from..]);
            frames.truncate(MAX_FRAMES);
            match foreign_left.checked_sub(wrapper.frames.len()) {
                Some(left) => foreign_left = left,
                None => break,
            }
        }
        self.bound_context();
    }
}
