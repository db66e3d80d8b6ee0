//! Finds hints in the stack: each frame's line, and the lines just before it in the same function.

use super::candidate::{Candidate, Hint};
use super::source::{MAX_LINES_BEFORE, Sources};
use super::stack::Stack;

/// Each frame further out multiplies the weight by this factor.
const FRAME_DECAY: f64 = 0.75;
/// Each executed line further up multiplies the weight by this factor.
const LINE_DECAY: f64 = 0.85;

fn frame_weight(depth: usize) -> f64 {
    FRAME_DECAY.powi(depth as i32)
}

pub(super) fn hints(candidates: &[Candidate<'_>], stack: &Stack, sources: &Sources) -> Vec<Option<Hint>> {
    let mut hints: Vec<Option<Hint>> = vec![None; candidates.len()];
    let calls = stack.frames.iter().enumerate().map(|(depth, frame)| {
        let reason = match depth {
            0 => "the program's innermost frame is here".to_owned(),
            _ => format!("frame {depth} of the program's stack is here"),
        };
        (frame, frame_weight(depth), reason)
    });
    let memory = (stack.memory_sites())
        .map(|(site, share, verb)| (site, share, format!("{verb} the memory that the crash touches")));
    for (frame, mut weight, reason) in calls.chain(memory) {
        if let Some(index) = candidates.iter().position(|candidate| candidate.is_at(frame)) {
            Hint::offer(&mut hints[index], weight, || reason);
        }
        let earlier = sources.function_start(frame)..frame.line;
        let mut before: Vec<usize> = (0..candidates.len())
            .filter(|&index| {
                let Candidate { location, statement } = &candidates[index];
                statement.has_logic && earlier.contains(&location.line) && location.file == frame.file
            })
            .collect();
        before.sort_by_key(|&index| frame.line - candidates[index].location.line);
        for index in before.into_iter().take(MAX_LINES_BEFORE) {
            weight *= LINE_DECAY;
            Hint::offer(&mut hints[index], weight, || {
                format!("comes shortly before the report's {}", frame.name())
            });
        }
    }
    hints
}
