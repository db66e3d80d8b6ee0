//! Conversions between parsed traces and their messages.

use inquest_stacktrace as parsed;

use crate::v1::{Frame, RelatedStack, Trace, related_stack::Role};

// A trace travels inside events, which must fit one NATS message.
const STACK_BYTES: usize = 48 << 10;
const RELATED_STACK_BYTES: usize = 8 << 10;
const RELATED_STACKS: usize = 4;
const FRAME_OVERHEAD_BYTES: usize = 100;
const FIELD_BYTES: usize = 1024;
const MESSAGE_BYTES: usize = 4096;

impl From<&parsed::Trace> for Trace {
    /// Cuts very long texts, and very deep stacks at their outer end.
    fn from(trace: &parsed::Trace) -> Self {
        let related = trace.related.iter().take(RELATED_STACKS).map(|stack| RelatedStack {
            role: match stack.role {
                parsed::Role::Allocated => Role::Allocated,
                parsed::Role::Freed => Role::Freed,
                parsed::Role::Wrapper => Role::Wrapper,
                parsed::Role::Other => Role::Unspecified,
            }
            .into(),
            title: cut(&stack.title, FIELD_BYTES),
            frames: frames_within(&stack.frames, RELATED_STACK_BYTES),
        });
        Self {
            format: trace.format.name().to_owned(),
            kind: cut(&trace.kind, FIELD_BYTES),
            message: cut(&trace.message, MESSAGE_BYTES),
            frames: frames_within(&trace.frames, STACK_BYTES),
            related: related.collect(),
        }
    }
}

impl From<&Trace> for parsed::Trace {
    fn from(trace: &Trace) -> Self {
        let related = trace.related.iter().map(|stack| parsed::RelatedStack {
            role: match stack.role() {
                Role::Allocated => parsed::Role::Allocated,
                Role::Freed => parsed::Role::Freed,
                Role::Wrapper => parsed::Role::Wrapper,
                Role::Unspecified => parsed::Role::Other,
            },
            title: stack.title.clone(),
            frames: stack.frames.iter().map(Into::into).collect(),
        });
        Self {
            format: parsed::Format::from_name(&trace.format).unwrap_or_default(),
            kind: trace.kind.clone(),
            message: trace.message.clone(),
            frames: trace.frames.iter().map(Into::into).collect(),
            related: related.collect(),
        }
    }
}

impl From<&parsed::Frame> for Frame {
    fn from(frame: &parsed::Frame) -> Self {
        Self {
            function: cut(&frame.function, FIELD_BYTES),
            file: cut(&frame.file, FIELD_BYTES),
            line: frame.line.unwrap_or(0),
            module: cut(&frame.module, FIELD_BYTES),
            column: frame.column.unwrap_or(0),
            address: frame.address,
            offset: frame.offset,
        }
    }
}

impl From<&Frame> for parsed::Frame {
    fn from(frame: &Frame) -> Self {
        Self {
            function: frame.function.clone(),
            file: frame.file.clone(),
            line: (frame.line > 0).then_some(frame.line),
            column: (frame.column > 0).then_some(frame.column),
            module: frame.module.clone(),
            address: frame.address,
            offset: frame.offset,
        }
    }
}

fn frames_within(frames: &[parsed::Frame], max_bytes: usize) -> Vec<Frame> {
    let mut bytes = 0;
    let fits = |frame: &Frame| {
        bytes += FRAME_OVERHEAD_BYTES + frame.function.len() + frame.file.len() + frame.module.len();
        bytes <= max_bytes
    };
    frames.iter().map(Frame::from).take_while(fits).collect()
}

fn cut(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_keeps_its_inner_end() {
        let frame =
            |depth| parsed::Frame { function: "é".repeat(900), line: Some(depth), ..Default::default() };
        let deep = parsed::Trace { frames: (1..=5000).map(frame).collect(), ..Default::default() };
        let message = Trace::from(&deep);
        assert!(prost::Message::encoded_len(&message) < STACK_BYTES);
        assert_eq!(parsed::Trace::from(&message).frames[9].line, Some(10));
    }
}
