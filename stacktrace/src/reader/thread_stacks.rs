//! Reads a report that has one stack for each thread, as lldb, WinDbg, coredumpctl and Apple print them.

use std::collections::HashMap;

use super::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use super::stack::push_frame;
use crate::text::field;
use crate::{Frame, MAX_THREADS, Thread, ThreadState};

/// A frame, with its number if it has one.
type NumberedFrame = (Option<u32>, Frame);

/// The line syntax of one tool.
pub(crate) struct Layout {
    pub(crate) frame: fn(&str) -> Option<NumberedFrame>,
    pub(crate) heading: fn(&str) -> Option<Heading>,
    /// Whether a line is a debugger's prompt, after which a stack may be printed again.
    pub(crate) is_prompt: fn(&str) -> bool,
    /// Whether a line belongs to the next failure.
    pub(crate) starts_report: fn(&str) -> bool,
}

/// The information in the lines above a stack.
#[derive(Clone, Default)]
pub(crate) struct Heading {
    pub(crate) state: ThreadState,
    pub(crate) mark: Mark,
}

/// How a report marks a stack. The stack with the highest mark becomes the trace's own.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    #[default]
    None,
    /// The thread is selected in the debugger.
    Current,
    Crashed,
    /// The stack at the moment when the exception was thrown.
    Thrown,
}

struct Stack {
    heading: Heading,
    frames: Vec<Frame>,
}

/// Returns the threads, starting with the one that has the highest mark, and the number of lines used.
pub(crate) fn read(layout: &Layout, before: &[&str], lines: &[&str]) -> (Vec<Thread>, usize) {
    let headings = last_lines(before, 2 * MAX_GAP_LINES).iter().filter_map(|line| (layout.heading)(line));
    let mut pending = Some(headings.fold(Heading::default(), Heading::followed_by));
    let mut stacks: Vec<Stack> = Vec::new();
    let mut by_id: HashMap<String, usize> = HashMap::new();
    // The index of the stack being read, and the number of frames seen since that stack was last started.
    let (mut current, mut depth) = (0, 0);
    let (mut end, mut previous, mut has_prompt) = (0, None, false);
    for (index, line) in lines.iter().enumerate() {
        let Some((number, frame)) = (layout.frame)(line) else {
            if index > end + MAX_MESSAGE_LINES || (layout.starts_report)(line) {
                break;
            }
            has_prompt |= (layout.is_prompt)(line);
            if let Some(heading) = (layout.heading)(line) {
                pending = Some(pending.unwrap_or_default().followed_by(heading));
            }
            continue;
        };
        let is_restart = number.zip(previous).is_some_and(|(number, previous)| number <= previous);
        if has_prompt && number > Some(0) && (is_restart || pending.is_some()) {
            // A debugger prints a single frame when it is selected.
            end = index + 1;
            continue;
        }
        if is_restart && !has_prompt && index == end + 1 && stacks[0].heading.mark >= Mark::Crashed {
            // After the crashed thread, Crashlytics uses only a thread's name as its heading.
            let state = ThreadState {
                id: stacks.len().to_string(),
                name: field(lines[end]),
                ..ThreadState::default()
            };
            pending.get_or_insert(Heading { state, mark: Mark::None });
        }
        if is_restart || pending.is_some() {
            let heading = pending.take().unwrap_or_else(|| stacks[current].heading.clone());
            let known = by_id.get(&heading.state.id).map(|position| (*position, &mut stacks[*position]));
            match known {
                Some((position, stack))
                    if stack.frames[0] == frame && (has_prompt || stack.frames.len() == 1) =>
                {
                    stack.heading.mark = stack.heading.mark.max(heading.mark);
                    current = position;
                }
                Some((_, stack)) if heading.mark <= stack.heading.mark => break,
                _ if by_id.len() == MAX_THREADS => break,
                _ => {
                    current = stacks.len();
                    by_id.insert(heading.state.id.clone(), current);
                    stacks.push(Stack { heading, frames: Vec::new() });
                }
            }
            depth = 0;
        } else if number.is_none() && index > end + MAX_GAP_LINES {
            break;
        }
        if depth == stacks[current].frames.len() {
            push_frame(&mut stacks[current].frames, frame);
        }
        (depth, previous, end) = (depth + 1, number, index + 1);
    }
    (threads_of(stacks), end)
}

impl Heading {
    /// Merges two heading lines that describe the same stack, such as a thread's name and the column names.
    fn followed_by(self, mut next: Heading) -> Heading {
        if next.state.id.is_empty() || next.state.id == self.state.id {
            next.mark = next.mark.max(self.mark);
            next.state.id = self.state.id;
            if next.state.name.is_empty() {
                next.state.name = self.state.name;
            }
        }
        next
    }
}

fn threads_of(mut stacks: Vec<Stack>) -> Vec<Thread> {
    let highest = stacks.iter().map(|stack| stack.heading.mark).max();
    let Some(own) = stacks.iter().position(|stack| Some(stack.heading.mark) == highest) else {
        return Vec::new();
    };
    let own = stacks.remove(own);
    // A stack without a thread id is a duplicate of another thread's stack.
    stacks.retain(|stack| !stack.heading.state.id.is_empty());
    [own]
        .into_iter()
        .chain(stacks)
        .map(|stack| Thread { state: stack.heading.state, frames: stack.frames })
        .collect()
}
