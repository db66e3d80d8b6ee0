//! Adds frames and related stacks to a trace without exceeding the trace's limits.

use crate::text::field;
use crate::{Frame, MAX_FRAMES, MAX_RELATED, RelatedStack, Role};

/// Appends a caller to a stack, unless the stack is full.
pub(crate) fn push_frame(frames: &mut Vec<Frame>, frame: Frame) {
    if frames.len() < MAX_FRAMES {
        frames.push(frame);
    }
}

/// Adds a related stack that has no message.
pub(crate) fn push_related(related: &mut Vec<RelatedStack>, role: Role, title: &str, frames: Vec<Frame>) {
    push_exception(related, role, title, "", frames);
}

/// Adds a related stack, unless it is empty or the list is full.
pub(crate) fn push_exception(
    related: &mut Vec<RelatedStack>,
    role: Role,
    kind: &str,
    message: &str,
    frames: Vec<Frame>,
) {
    if related.len() < MAX_RELATED && !frames.is_empty() {
        related.push(RelatedStack { role, title: field(kind), message: field(message), frames });
    }
}
