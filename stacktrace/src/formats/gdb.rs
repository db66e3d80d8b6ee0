//! Reads the output of gdb's `bt`, `bt full` and `thread apply all bt`.

use std::sync::LazyLock;

use regex::Regex;

use super::gdb_locks;
use crate::reader::lines::{MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::{trailing_number, without_remark};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native, values};
use crate::text::{field, pattern};
use crate::{Format, Frame, MAX_THREADS, ReportKind, Thread, ThreadState, Trace};

/// The maximum number of continuation lines of a wrapped frame.
const MAX_WRAPPED_LINES: usize = 32;
/// Functions that appear only on the stack of a failing thread.
const FAILURE_MARKS: [&str; 4] = ["<signal handler called>", "abort", "raise", "__assert_fail"];

/// Signals that a person or a watchdog uses to stop an unresponsive program.
const INTERRUPTS: [&str; 3] = ["SIGINT", "SIGQUIT", "SIGSTOP"];

static ARGUMENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" \( ?(?:[A-Za-z_0-9$@.#]+=|(?:\.\.\.)?\)(?:$| +at | +from )|$)"));
static SIGNAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:Thread ([0-9]+) .*)?(?:received|terminated with) signal (SIG[A-Z0-9]+|[0-9]+), ([^.]*)")
});
static CURRENT_THREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[Current thread is ([0-9]+) "));
static THREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[ \t]*Thread ([0-9]+)(?:\.[0-9]+)? \(.*:$"));

struct Stack {
    /// gdb's number for the thread.
    thread: Option<u32>,
    state: ThreadState,
    frames: Vec<Frame>,
}

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (_, start) = native::split_frame_number(lines[0])?;
    // Reject a sentence that starts with `#` and a number. Otherwise any later line could be taken for its arguments.
    if !start.starts_with("0x") && !start.contains(['(', '<', ':']) && start.contains(' ') {
        return None;
    }
    let first = unwrap_frame(lines).0;
    if !ARGUMENTS.is_match(&first) && !first.starts_with("<signal handler") {
        return None;
    }
    let before = last_lines(before, MAX_MESSAGE_LINES);
    let mut trace = Trace { format: Format::Gdb, ..Trace::default() };
    let mut current = None;
    if let Some(signal) = before.iter().rev().find_map(|line| SIGNAL.captures(line)) {
        trace.kind = native::signal_name(&signal[2]);
        trace.message = field(&signal[3]);
        current = signal.get(1).and_then(|number| number.as_str().parse().ok());
    }
    let (stacks, end) = read_stacks(before.last().copied().filter(|line| THREAD.is_match(line)), lines);
    let announced = |line: &&str| CURRENT_THREAD.captures(line)?[1].parse().ok();
    let seen = before.iter().chain(&lines[..end]);
    let current = current.or_else(|| seen.filter(|_| stacks.len() > 1).find_map(announced));
    let (mut threads, mut selected) = (threads_of(stacks, current), 0);
    // When a debugger attaches to a hung process, there is no signal.
    let all_wait = || {
        let is_waiting =
            gdb_locks::is_locking(&threads[selected]) || gdb_locks::is_idling(&threads[selected]);
        trace.kind.is_empty() && threads.len() > 1 && is_waiting && threads.iter().any(gdb_locks::is_locking)
    };
    if INTERRUPTS.contains(&trace.kind.as_str()) || all_wait() {
        trace.report_kind = ReportKind::Hang;
        let after = lines[end..]
            .iter()
            .take(MAX_MESSAGE_LINES)
            .take_while(|line| native::split_frame_number(line).is_none());
        gdb_locks::link(&mut threads, &lines[..end + after.count()]);
        let is_stuck =
            |thread: &Thread| gdb_locks::is_locking(thread) && gdb_locks::is_idling(&threads[selected]);
        selected = Thread::most_blocked(&threads, threads.iter().position(is_stuck).unwrap_or(selected));
    }
    trace.set_threads(threads, selected);
    trace.command_line = values::command_line(before);
    let last_locals = lines[end..].iter().take(MAX_MESSAGE_LINES).take_while(|line| is_local(line)).count();
    trace.values = values::of_backtrace(&lines[..end + last_locals]);
    Some(Parsed::new(trace, end))
}

impl Stack {
    /// Creates an empty stack for an optional heading such as `Thread 2 (Thread 0x7f (LWP 9) "name"):`.
    fn under(heading: Option<&str>) -> Stack {
        let thread = heading.and_then(thread_number);
        let heading = heading.unwrap_or_default();
        let kernel_id = heading.split_once("LWP ").and_then(|(_, rest)| rest.split([')', ' ']).next());
        let id = kernel_id.map(field).or(thread.map(|number| number.to_string())).unwrap_or_default();
        let name = field(heading.split('"').nth(1).unwrap_or_default());
        Stack { thread, state: ThreadState { id, name, ..ThreadState::default() }, frames: Vec::new() }
    }
}

/// Returns each thread once, starting with the one that failed.
fn threads_of(mut stacks: Vec<Stack>, current: Option<u32>) -> Vec<Thread> {
    let chosen = stacks.remove(faulting(&stacks, current));
    let repeat = stacks.iter().position(|stack| stack.thread.is_some() && stack.frames == chosen.frames);
    let chosen = repeat.filter(|_| chosen.thread.is_none()).map_or(chosen, |repeat| stacks.remove(repeat));
    let others = stacks.into_iter().filter(|stack| stack.thread.is_some());
    [chosen].into_iter().chain(others).map(|Stack { state, frames, .. }| Thread { state, frames }).collect()
}

/// Reads all backtraces from one stop of the program, and counts their lines.
fn read_stacks(heading: Option<&str>, lines: &[&str]) -> (Vec<Stack>, usize) {
    let mut stacks = vec![Stack::under(heading)];
    let (mut next, mut end, mut unknown_lines) = (0, 0, 0);
    let (mut heading, mut previous) = (None, None);
    while let Some(line) = lines.get(next) {
        let Some((number, _)) = native::split_frame_number(line) else {
            unknown_lines += usize::from(!is_local(line));
            let is_next_stop =
                (line.contains(" signal ") && SIGNAL.is_match(line)) || line.contains("Sanitizer: ");
            if unknown_lines > MAX_MESSAGE_LINES || is_next_stop {
                break;
            }
            heading = Some(*line).filter(|line| line.ends_with(':') && THREAD.is_match(line)).or(heading);
            next += 1;
            continue;
        };
        let (text, length) = unwrap_frame(&lines[next..]);
        let frame = frame(&text);
        if heading.is_some() || previous.is_some_and(|previous| number <= previous) {
            // The same stop may be printed twice: by `bt` after the frame shown on loading a core file, or by `bt full`
            // after `bt`. Both start at the same frame.
            let repeats = stacks.iter().any(|stack| stack.frames.first() == Some(&frame));
            let is_same_stop =
                heading.is_some() || number > 0 || (repeats && follows_prompt(&lines[end..next], previous));
            if !is_same_stop || stacks.len() == MAX_THREADS {
                break;
            }
            stacks.push(Stack::under(heading.take()));
        }
        if let Some(stack) = stacks.last_mut() {
            if stack.thread.is_some()
                && let Some(mutex) = gdb_locks::mutex_in(&frame, &text)
            {
                stack.state.waits_for = mutex;
            }
            push_frame(&mut stack.frames, frame);
        }
        (previous, unknown_lines) = (Some(number), 0);
        next += length;
        end = next;
    }
    (stacks, end)
}

/// Whether a line is one of the indented locals of `bt full`. There may be any number of them.
fn is_local(line: &str) -> bool {
    line.starts_with(['\t', ' ']) && line.contains(['=', '}'])
}

/// Whether the lines between two backtraces show that one session printed both.
fn follows_prompt(between: &[&str], last_number: Option<u32>) -> bool {
    last_number == Some(0) || between.iter().any(|line| line.contains("(gdb)"))
}

fn faulting(stacks: &[Stack], current: Option<u32>) -> usize {
    let has_failed = |stack: &Stack| {
        let marked = |name: &str| FAILURE_MARKS.contains(&name.trim_start_matches("__GI_"));
        stack.frames.iter().any(|frame| marked(&frame.function))
    };
    // A plain `bt` shows the thread that stopped. On loading a core file, gdb shows only that thread's first frame.
    let opening =
        stacks.first().filter(|stack| stack.thread.is_none()).and_then(|stack| stack.frames.first());
    let chosen = (stacks.iter().position(|stack| stack.thread.is_none() && stack.frames.len() > 1))
        .or_else(|| stacks.iter().position(|stack| stack.thread.is_some() && stack.thread == current))
        .or_else(|| {
            stacks.iter().rposition(|stack| stack.thread.is_some() && stack.frames.first() == opening)
        })
        .or_else(|| stacks.iter().position(has_failed))
        .or_else(|| stacks.iter().position(|stack| stack.thread == Some(1)));
    chosen.unwrap_or(0)
}

fn thread_number(line: &str) -> Option<u32> {
    THREAD.captures(line)?[1].parse().ok()
}

/// Joins the lines of the frame that `lines` starts with, and counts them.
fn unwrap_frame(lines: &[&str]) -> (String, usize) {
    let mut text = native::split_frame_number(lines[0]).map_or("", |(_, text)| text).to_owned();
    let mut piece = without_remark(lines[0]);
    let mut length = 1;
    for line in lines[1..].iter().take(MAX_WRAPPED_LINES) {
        let line = without_remark(line.trim_start());
        let names_location =
            ["at ", "from "].iter().any(|word| line.starts_with(word)) && !line.contains(" = ");
        let is_whole = trailing_number(piece).is_some()
            || piece.ends_with("called>")
            || (piece.ends_with(')') && !names_location && !line.starts_with('('))
            || piece.trim_start().starts_with("from ")
            || piece.contains(") from ")
            || (text.ends_with(piece) && text[..text.len() - piece.len()].ends_with(") from "));
        if is_whole || native::split_frame_number(line).is_some() || THREAD.is_match(line) {
            break;
        }
        text.push(' ');
        text.push_str(line);
        piece = line;
        length += 1;
    }
    (text, length)
}

/// Reads `0x4f2 in function (arguments) at file:line` or `… from library`.
fn frame(text: &str) -> Frame {
    let (address, text) = native::split_address(text);
    let mut frame = Frame { address, ..Frame::default() };
    let Some(arguments) = ARGUMENTS.find(text) else {
        // The frame is truncated, or is a note such as `<signal handler called>`.
        let name = if text.starts_with('<') { text } else { text.split(' ').next().unwrap_or_default() };
        frame.function = native::function_name(name);
        return frame;
    };
    let (function, rest) = text.split_at(arguments.start());
    frame.function = native::function_name(function);
    if let Some((file, line)) = rest.rsplit_once(") at ").and_then(|(_, location)| trailing_number(location))
    {
        frame.file = field(file);
        frame.line = Some(line).filter(|line| *line > 0);
    } else if let Some((_, library)) = rest.rsplit_once(") from ").filter(|(_, path)| !path.contains('"')) {
        frame.module = field(library);
    }
    frame
}
