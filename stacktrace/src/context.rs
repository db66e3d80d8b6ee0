//! What a report shows of the run beside its stacks: source lines, variables, the request and the packages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Trace;

/// A context travels inside events, which must fit one message of the bus.
pub const MAX_CONTEXT_BYTES: usize = 96 << 10;
/// What a key and its value take besides their text.
const OVERHEAD_BYTES: usize = 8;

/// Values of any shape are JSON texts. None of it is ever evaluated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// Only the frames of which more is known than their place.
    pub frames: Vec<FrameContext>,
    pub request: Option<Request>,
    /// The version of each installed package.
    pub packages: BTreeMap<String, String>,
    /// What the program added, under names such as `extra.order` and `contexts.job`.
    pub details: BTreeMap<String, String>,
    /// The message that was logged with the exception.
    pub logged_message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FrameContext {
    /// 0 for the trace's own stack, and from 1 on for its related ones.
    pub stack: u32,
    /// The frame's position in that stack, from the innermost.
    pub depth: u32,
    /// The line that was running, with the lines before and after it.
    pub source: String,
    pub before: Vec<String>,
    pub after: Vec<String>,
    pub variables: BTreeMap<String, String>,
}

/// The HTTP request that was being served.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub method: String,
    /// Without the query.
    pub url: String,
    pub query: String,
    pub headers: BTreeMap<String, String>,
    /// An object or a list if the SDK has parsed it, and otherwise a string. It is empty if there was none.
    pub body: String,
}

impl Context {
    pub fn of_frame(&self, stack: usize, depth: usize) -> Option<&FrameContext> {
        self.frames.iter().find(|it| (it.stack as usize, it.depth as usize) == (stack, depth))
    }
}

impl Trace {
    /// Drops whole parts of the context until it fits. Those that a replay needs most get their room first.
    pub fn bound_context(&mut self) {
        let Self { context, frames, related, .. } = self;
        let mut room = Room(MAX_CONTEXT_BYTES);
        room.keep(&mut context.logged_message);
        if let Some(Request { method, url, query, headers, body }) = &mut context.request {
            [method, url, query, body].into_iter().for_each(|text| room.keep(text));
            room.keep_entries(headers);
        }
        // The program's own frames matter most, and then those near either end of a stack.
        let need = |it: &FrameContext| {
            let stack = match it.stack.checked_sub(1) {
                Some(index) => &related.get(index as usize)?.frames,
                None => &*frames,
            };
            let (depth, frame) = (it.depth as usize, stack.get(it.depth as usize)?);
            Some((frame.in_app == Some(false), depth.min(stack.len() - 1 - depth)))
        };
        context.frames.retain(|it| need(it).is_some());
        context.frames.sort_by_key(need);
        context.frames.retain(|it| room.take(it.source.len() + OVERHEAD_BYTES));
        context.frames.iter_mut().for_each(|it| room.keep_entries(&mut it.variables));
        room.keep_entries(&mut context.details);
        for FrameContext { before, after, .. } in &mut context.frames {
            if !room.take(before.iter().chain(&*after).map(|line| line.len() + OVERHEAD_BYTES).sum()) {
                (*before, *after) = Default::default();
            }
        }
        room.keep_entries(&mut context.packages);
        context.frames.sort_by_key(|it| (it.stack, it.depth));
    }
}

/// The bytes that are left.
struct Room(usize);

impl Room {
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
