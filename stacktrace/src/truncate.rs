//! Truncates a trace to the crate's limits. Traces from SDKs and dumps need this, since they do not come from the
//! parser.

use std::collections::BTreeMap;

use crate::{
    Frame, FrameContext, MAX_CONTEXT_BYTES, MAX_FIELD_BYTES, MAX_FRAMES, MAX_MODULES, MAX_RELATED,
    MAX_THREADS, MAX_VALUES, Request, Trace,
};

/// The estimated encoded size of an entry, not counting the text of its key and value.
const OVERHEAD_BYTES: usize = 8;

impl Trace {
    /// Truncates all lists and texts to their limits. Stacks keep their innermost frames.
    pub fn bound(&mut self) {
        self.related.truncate(MAX_RELATED);
        self.threads.truncate(MAX_THREADS);
        self.modules.truncate(MAX_MODULES);
        self.values.truncate(MAX_VALUES);
        [&mut self.kind, &mut self.message, &mut self.command_line].into_iter().for_each(truncate_field);
        for value in &mut self.values {
            truncate_field(&mut value.name);
            value.content.truncate(MAX_FIELD_BYTES);
        }
        self.modules.iter_mut().for_each(|module| truncate_field(&mut module.path));
        bound_stack(&mut self.frames);
        for stack in &mut self.related {
            truncate_field(&mut stack.message);
            bound_stack(&mut stack.frames);
        }
        self.threads.iter_mut().for_each(|thread| bound_stack(&mut thread.frames));
        self.bound_context();
    }
}

fn bound_stack(frames: &mut Vec<Frame>) {
    frames.truncate(MAX_FRAMES);
    for frame in frames {
        [&mut frame.function, &mut frame.file, &mut frame.module].into_iter().for_each(truncate_field);
    }
}

fn truncate_field(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_FIELD_BYTES));
}

impl Trace {
    /// Drops parts of the context until it fits in [`MAX_CONTEXT_BYTES`]. The parts that matter most for replaying the
    /// failure are kept first.
    pub fn bound_context(&mut self) {
        let Self { context, frames, related, .. } = self;
        let mut budget = ByteBudget(MAX_CONTEXT_BYTES);
        budget.keep(&mut context.logged_message);
        if let Some(Request { method, url, query, headers, body }) = &mut context.request {
            [method, url, query, body].into_iter().for_each(|text| budget.keep(text));
            budget.keep_entries(headers);
        }
        // The program's own frames come first, and then the frames nearest to either end of their stack.
        let priority = |it: &FrameContext| {
            let stack = match it.stack.checked_sub(1) {
                Some(index) => &related.get(index as usize)?.frames,
                None => &*frames,
            };
            let (depth, frame) = (it.depth as usize, stack.get(it.depth as usize)?);
            Some((frame.in_app == Some(false), depth.min(stack.len() - 1 - depth)))
        };
        context.frames.retain(|it| priority(it).is_some());
        context.frames.sort_by_key(priority);
        context.frames.retain(|it| budget.take(it.source.len() + OVERHEAD_BYTES));
        context.frames.iter_mut().for_each(|it| budget.keep_entries(&mut it.variables));
        budget.keep_entries(&mut context.details);
        for FrameContext { before, after, .. } in &mut context.frames {
            if !budget.take(before.iter().chain(&*after).map(|line| line.len() + OVERHEAD_BYTES).sum()) {
                (*before, *after) = Default::default();
            }
        }
        budget.keep_entries(&mut context.packages);
        context.frames.sort_by_key(|it| (it.stack, it.depth));
    }
}

/// The number of bytes that may still be used.
struct ByteBudget(usize);

impl ByteBudget {
    fn take(&mut self, bytes: usize) -> bool {
        self.0.checked_sub(bytes).map(|left| self.0 = left).is_some()
    }

    fn keep(&mut self, text: &mut String) {
        if !self.take(text.len()) {
            text.clear();
        }
    }

    fn keep_entries(&mut self, entries: &mut BTreeMap<String, String>) {
        entries.retain(|key, value| self.take(key.len() + value.len() + OVERHEAD_BYTES));
    }
}
