//! Conversions between parsed traces and their messages.

use std::collections::HashSet;

use inquest_stacktrace as parsed;

use crate::v1::{
    Evidence, Frame, Module, RelatedStack, ReportKind, Thread, ThreadState, Trace, TraceContext, TraceValue,
};
use crate::v1::{evidence::Cause, frame::Unwound, related_stack::Role};

// A trace travels inside events, which must fit one NATS message.
const STACK_BYTES: usize = 48 << 10;
const OTHER_STACK_BYTES: usize = 8 << 10;
const THREADS_BYTES: usize = 64 << 10;
const MODULES_BYTES: usize = 64 << 10;
const RELATED_STACKS: usize = 4;
/// The most items in a list of fingerprint parts, evidence, values or a thread's locks.
const LIST_ITEMS: usize = 32;
/// The estimated size of the keys and numbers of one frame, thread or module.
const OVERHEAD_BYTES: usize = 100;
const NAME_BYTES: usize = 256;
const FIELD_BYTES: usize = 1024;
const MESSAGE_BYTES: usize = 4096;

const ROLES: [(parsed::Role, Role); 4] = [
    (parsed::Role::Other, Role::Unspecified),
    (parsed::Role::Allocated, Role::Allocated),
    (parsed::Role::Freed, Role::Freed),
    (parsed::Role::Wrapper, Role::Wrapper),
];
const REPORT_KINDS: [(parsed::ReportKind, ReportKind); 8] = [
    (parsed::ReportKind::Crash, ReportKind::Crash),
    (parsed::ReportKind::KernelCrash, ReportKind::KernelCrash),
    (parsed::ReportKind::Hang, ReportKind::Hang),
    (parsed::ReportKind::InstallFailure, ReportKind::InstallFailure),
    (parsed::ReportKind::Compatibility, ReportKind::Compatibility),
    (parsed::ReportKind::UiDelay, ReportKind::UiDelay),
    (parsed::ReportKind::BrokenInvariant, ReportKind::BrokenInvariant),
    (parsed::ReportKind::Custom, ReportKind::Custom),
];
const UNWINDINGS: [(parsed::Unwound, Unwound); 4] = [
    (parsed::Unwound::Context, Unwound::Context),
    (parsed::Unwound::CallFrameInfo, Unwound::CallFrameInfo),
    (parsed::Unwound::FramePointer, Unwound::FramePointer),
    (parsed::Unwound::Scan, Unwound::Scan),
];
const CAUSES: [(parsed::Cause, Cause); 5] = [
    (parsed::Cause::BitFlip, Cause::BitFlip),
    (parsed::Cause::Hardware, Cause::Hardware),
    (parsed::Cause::CorruptStack, Cause::CorruptStack),
    (parsed::Cause::StackOverflow, Cause::StackOverflow),
    (parsed::Cause::OutOfMemory, Cause::OutOfMemory),
];

impl From<&parsed::Trace> for Trace {
    /// Truncates very long texts and lists, and drops the outermost frames of very deep stacks.
    fn from(trace: &parsed::Trace) -> Self {
        // A generated Python test targets the last exception of a chain, so that exception keeps as many frames as the
        // first.
        let is_last = |stack: &parsed::RelatedStack| {
            stack.role == parsed::Role::Wrapper && trace.format == parsed::Format::Python
        };
        let last = trace.related.iter().rposition(is_last);
        let mut kept: Vec<usize> = (0..trace.related.len().min(RELATED_STACKS)).collect();
        if let Some(last) = last.filter(|last| *last >= RELATED_STACKS) {
            kept[RELATED_STACKS - 1] = last;
        }
        let related = kept.iter().map(|&position| {
            let stack = &trace.related[position];
            RelatedStack {
                role: to_message(&ROLES, stack.role).into(),
                title: truncate_text(&stack.title, FIELD_BYTES),
                message: truncate_text(&stack.message, FIELD_BYTES),
                frames: frames_within(
                    &stack.frames,
                    if Some(position) == last { STACK_BYTES } else { OTHER_STACK_BYTES },
                ),
            }
        });
        let mut context = TraceContext::from(&*trace.context);
        context.frames.retain_mut(|frame| {
            let index = kept.iter().position(|position| position + 1 == frame.stack as usize);
            frame.stack == 0 || index.map(|index| frame.stack = index as u32 + 1).is_some()
        });
        let evidence = trace.evidence.iter().take(LIST_ITEMS).map(|evidence| Evidence {
            cause: to_message(&CAUSES, evidence.cause).into(),
            detail: truncate_text(&evidence.detail, NAME_BYTES),
        });
        let values = trace.values.iter().take(LIST_ITEMS).map(|value| TraceValue {
            name: truncate_text(&value.name, NAME_BYTES),
            content: value.content.iter().copied().take(FIELD_BYTES).collect(),
        });
        Self {
            context: (context != TraceContext::default()).then_some(context),
            command_line: truncate_text(&trace.command_line, FIELD_BYTES),
            values: values.collect(),
            format: trace.format.name().to_owned(),
            report_kind: ReportKind::from(trace.report_kind).into(),
            kind: truncate_text(&trace.kind, FIELD_BYTES),
            message: truncate_text(&trace.message, MESSAGE_BYTES),
            frames: frames_within(&trace.frames, STACK_BYTES),
            related: related.collect(),
            fingerprint: truncate_list(&trace.fingerprint, FIELD_BYTES),
            modules: modules_within_limit(trace),
            thread: (trace.thread != parsed::ThreadState::default()).then(|| (&trace.thread).into()),
            threads: threads_within_limit(trace),
            fault_address: trace.fault_address,
            evidence: evidence.collect(),
        }
    }
}

impl From<&Trace> for parsed::Trace {
    fn from(trace: &Trace) -> Self {
        let frames = |frames: &[Frame]| frames.iter().map(Into::into).collect();
        let state = |state: &Option<ThreadState>| state.as_ref().map(Into::into).unwrap_or_default();
        let related = trace.related.iter().map(|stack| parsed::RelatedStack {
            role: from_message(&ROLES, stack.role()).unwrap_or(parsed::Role::Other),
            title: stack.title.clone(),
            message: stack.message.clone(),
            frames: frames(&stack.frames),
        });
        let threads = (trace.threads.iter())
            .map(|thread| parsed::Thread { state: state(&thread.state), frames: frames(&thread.frames) });
        let evidence = trace.evidence.iter().filter_map(|evidence| {
            let cause = from_message(&CAUSES, evidence.cause())?;
            Some(parsed::Evidence { cause, detail: evidence.detail.clone() })
        });
        let values = trace
            .values
            .iter()
            .map(|it| parsed::Value { name: it.name.clone(), content: it.content.clone() });
        Self {
            context: Box::new(trace.context.as_ref().map(Into::into).unwrap_or_default()),
            command_line: trace.command_line.clone(),
            values: values.collect(),
            format: parsed::Format::from_name(&trace.format).unwrap_or(parsed::Format::Other),
            report_kind: trace.report_kind().into(),
            kind: trace.kind.clone(),
            message: trace.message.clone(),
            frames: frames(&trace.frames),
            related: related.collect(),
            fingerprint: trace.fingerprint.clone(),
            modules: trace.modules.iter().map(Into::into).collect(),
            thread: state(&trace.thread),
            threads: threads.collect(),
            fault_address: trace.fault_address,
            evidence: evidence.collect(),
        }
    }
}

impl From<parsed::ReportKind> for ReportKind {
    fn from(kind: parsed::ReportKind) -> Self {
        to_message(&REPORT_KINDS, kind)
    }
}

impl From<ReportKind> for parsed::ReportKind {
    fn from(kind: ReportKind) -> Self {
        from_message(&REPORT_KINDS, kind).unwrap_or_default()
    }
}

impl From<&parsed::Frame> for Frame {
    fn from(frame: &parsed::Frame) -> Self {
        Self {
            function: truncate_text(&frame.function, FIELD_BYTES),
            file: truncate_text(&frame.file, FIELD_BYTES),
            line: frame.line.unwrap_or(0),
            module: truncate_text(&frame.module, FIELD_BYTES),
            column: frame.column.unwrap_or(0),
            address: frame.address,
            offset: frame.offset,
            in_app: frame.in_app,
            inlined: frame.inlined,
            unwound: to_message(&UNWINDINGS, frame.unwound).into(),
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
            in_app: frame.in_app,
            inlined: frame.inlined,
            unwound: from_message(&UNWINDINGS, frame.unwound()).unwrap_or_default(),
        }
    }
}

impl From<&parsed::Module> for Module {
    fn from(module: &parsed::Module) -> Self {
        Self {
            path: truncate_text(&module.path, FIELD_BYTES),
            build_id: truncate_text(&module.build_id, NAME_BYTES),
            debug_id: truncate_text(&module.debug_id, NAME_BYTES),
            version: truncate_text(&module.version, NAME_BYTES),
            base: module.base,
            size: module.size,
        }
    }
}

impl From<&Module> for parsed::Module {
    fn from(module: &Module) -> Self {
        let Module { path, build_id, debug_id, version, base, size } = module.clone();
        Self { path, build_id, debug_id, version, base, size }
    }
}

impl From<&parsed::ThreadState> for ThreadState {
    fn from(state: &parsed::ThreadState) -> Self {
        Self {
            id: truncate_text(&state.id, NAME_BYTES),
            name: truncate_text(&state.name, NAME_BYTES),
            holds: truncate_list(&state.holds, NAME_BYTES),
            waits_for: truncate_text(&state.waits_for, NAME_BYTES),
            blocked_by: truncate_text(&state.blocked_by, NAME_BYTES),
        }
    }
}

impl From<&ThreadState> for parsed::ThreadState {
    fn from(state: &ThreadState) -> Self {
        let ThreadState { id, name, holds, waits_for, blocked_by } = state.clone();
        Self { id, name, holds, waits_for, blocked_by }
    }
}

fn to_message<P: PartialEq, M: Copy + Default>(pairs: &[(P, M)], value: P) -> M {
    pairs.iter().find(|pair| pair.0 == value).map(|pair| pair.1).unwrap_or_default()
}

fn from_message<P: Copy, M: PartialEq>(pairs: &[(P, M)], value: M) -> Option<P> {
    pairs.iter().find(|pair| pair.1 == value).map(|pair| pair.0)
}

fn threads_within_limit(trace: &parsed::Trace) -> Vec<Thread> {
    let holders = trace.wait_chain().holders;
    let threads = trace.threads.iter().enumerate().map(|(position, thread)| {
        let frames = frames_within(&thread.frames, OTHER_STACK_BYTES);
        (holders.contains(&position), Thread { state: Some((&thread.state).into()), frames })
    });
    kept(threads.collect(), THREADS_BYTES, |thread| OVERHEAD_BYTES * (1 + thread.frames.len()))
}

fn modules_within_limit(trace: &parsed::Trace) -> Vec<Module> {
    if trace.modules.is_empty() {
        return Vec::new();
    }
    let of_holders = trace.wait_chain().holders.into_iter().flat_map(|holder| &trace.threads[holder].frames);
    let named: HashSet<&str> =
        trace.frames.iter().chain(of_holders).map(|frame| frame.module.as_str()).collect();
    let modules = trace.modules.iter().map(|module| (named.contains(module.path.as_str()), module.into()));
    kept(modules.collect(), MODULES_BYTES, |_| OVERHEAD_BYTES)
}

/// Keeps the items that fit into `max_bytes`, in their original order. Items marked `true` have priority.
fn kept<M: prost::Message>(items: Vec<(bool, M)>, max_bytes: usize, overhead: fn(&M) -> usize) -> Vec<M> {
    let mut by_need: Vec<usize> = (0..items.len()).collect();
    by_need.sort_by_key(|position| !items[*position].0);
    let mut fits = vec![false; items.len()];
    let mut bytes = 0;
    for position in by_need {
        bytes += overhead(&items[position].1) + items[position].1.encoded_len();
        fits[position] = bytes <= max_bytes;
    }
    items.into_iter().zip(fits).filter_map(|((_, item), fits)| fits.then_some(item)).collect()
}

fn frames_within(frames: &[parsed::Frame], max_bytes: usize) -> Vec<Frame> {
    let mut bytes = 0;
    let fits = |frame: &Frame| {
        bytes += OVERHEAD_BYTES + frame.function.len() + frame.file.len() + frame.module.len();
        bytes <= max_bytes
    };
    frames.iter().map(Frame::from).take_while(fits).collect()
}

fn truncate_list(texts: &[String], max_bytes: usize) -> Vec<String> {
    texts.iter().take(LIST_ITEMS).map(|text| truncate_text(text, max_bytes)).collect()
}

fn truncate_text(text: &str, max_bytes: usize) -> String {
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

    #[test]
    fn the_last_exception_of_a_long_chain_keeps_its_frames_and_their_context() {
        let wrapper = |number: u32| parsed::RelatedStack {
            role: parsed::Role::Wrapper,
            title: format!("Error{number}"),
            frames: vec![parsed::Frame::default(); 200],
            message: String::new(),
        };
        let known =
            |stack| parsed::FrameContext { stack, source: format!("line {stack}"), ..Default::default() };
        let chain = parsed::Trace {
            format: parsed::Format::Python,
            related: (1..=9).map(wrapper).collect(),
            context: Box::new(parsed::Context { frames: (0..=9).map(known).collect(), ..Default::default() }),
            ..Default::default()
        };
        let back = parsed::Trace::from(&Trace::from(&chain));
        assert_eq!(back.related.last(), Some(&wrapper(9)));
        assert_eq!(back.context.of_frame(back.related.len(), 0).unwrap().source, "line 9");
    }

    #[test]
    fn truncation_keeps_the_lock_holder_and_the_modules_on_the_stack() {
        let frame = parsed::Frame {
            module: "lib4999.so".into(),
            in_app: Some(false),
            inlined: true,
            unwound: parsed::Unwound::Scan,
            ..Default::default()
        };
        let thread = |id: u32| parsed::Thread {
            state: parsed::ThreadState { id: id.to_string(), ..Default::default() },
            frames: vec![frame.clone(); 20],
        };
        let module = |number| parsed::Module { path: format!("lib{number}.so"), ..Default::default() };
        let hang = parsed::Trace {
            report_kind: parsed::ReportKind::Hang,
            frames: vec![frame.clone()],
            thread: parsed::ThreadState { blocked_by: "999".into(), ..Default::default() },
            threads: (0..1000).map(thread).collect(),
            modules: (0..5000).map(module).collect(),
            evidence: vec![parsed::Evidence { cause: parsed::Cause::BitFlip, detail: "bit 3".into() }],
            ..Default::default()
        };
        let back = parsed::Trace::from(&Trace::from(&hang));
        assert!(back.threads.len() < 1000 && back.threads.contains(&thread(999)));
        assert!(back.modules.len() < 5000 && back.modules.contains(&module(4999)));
        assert_eq!(
            parsed::Trace { threads: hang.threads.clone(), modules: hang.modules.clone(), ..back },
            hang
        );
    }
}
