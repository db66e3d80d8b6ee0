//! Go's panics, fatal errors and dumps of all goroutines.

use std::collections::HashSet;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, by_phrase, last, native, push_frame};
use crate::text::field;
use crate::{Format, Frame, MAX_THREADS, ReportKind, Thread, ThreadState, Trace};

const DEADLOCK: &str = "deadlock";
const FATAL_KINDS: [(&str, &str); 4] = [
    ("all goroutines are asleep", DEADLOCK),
    ("stack overflow", "stack-overflow"),
    ("out of memory", "out-of-memory"),
    ("cannot allocate memory", "out-of-memory"),
];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    goroutine(lines[0])?;
    let mut trace = Trace { format: Format::Go, ..Trace::default() };
    let before = last(before, MAX_MESSAGE_LINES);
    // Of a chain of panics, the first started it.
    if let Some((kind, message)) = before.iter().find_map(|line| heading(line)) {
        (trace.kind, trace.message) =
            (field(kind), field(message.split(" [recovered").next().unwrap_or(message)));
    }
    let address = |line: &&str| {
        line.trim_start()
            .strip_prefix("[signal ")?
            .split_once("addr=")?
            .1
            .split(' ')
            .next()
            .and_then(native::hexadecimal)
    };
    trace.fault_address = before.iter().find_map(address);

    let (mut goroutines, end) = read_goroutines(lines);
    // Number 0 is the scheduler's own stack.
    goroutines.retain(|goroutine| !goroutine.frames.is_empty() && goroutine.state.id != "0");
    let is_hang = matches!(trace.kind.as_str(), DEADLOCK | "SIGQUIT")
        || trace.message.starts_with("test timed out")
        || (trace.kind.is_empty() && goroutines.len() > 1);
    if is_hang {
        trace.report_kind = ReportKind::Hang;
    }
    let subject = if is_hang { stuck(&goroutines) } else { 0 };
    trace.set_threads(goroutines, subject);
    Some(Found { trace, lines: end })
}

/// Go does not say who holds a mutex. Of the goroutines that wait for one, the same is chosen in any order.
fn stuck(goroutines: &[Thread]) -> usize {
    let calls = |goroutine: &Thread, name: fn(&str) -> bool| {
        goroutine.frames.iter().any(|frame| name(&frame.function))
    };
    let first_calling = |name| {
        let found = goroutines.iter().enumerate().filter(|(_, goroutine)| calls(goroutine, name));
        let names = |position: usize| goroutines[position].frames.iter().map(|frame| &frame.function);
        found.map(|(position, _)| position).min_by(|a, b| names(*a).cmp(names(*b)))
    };
    first_calling(|name| name.starts_with("sync.") && name.ends_with("Lock"))
        .or_else(|| {
            first_calling(|name| name.rsplit('.').next().is_some_and(|name| name.starts_with("Test")))
        })
        .or_else(|| first_calling(|name| name == "main.main"))
        .unwrap_or(0)
}

/// The kind and the message.
fn heading(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    if let Some(message) =
        line.strip_prefix("runtime: ").filter(|message| message.starts_with("out of memory"))
    {
        Some(("out-of-memory", message))
    } else if let Some(message) = line.strip_prefix("fatal error: ") {
        Some((by_phrase(&FATAL_KINDS, message).unwrap_or("fatal-error"), message))
    } else if let Some((_, rest)) = line.split_once("http: panic serving ") {
        Some(("panic", rest.split_once(": ")?.1))
    } else {
        line.split_once(": ")
            .filter(|(word, _)| *word == "panic" || (word.starts_with("SIG") && !word.contains(' ')))
    }
}

/// Reads `goroutine 7 [chan send, 2 minutes]:`.
fn goroutine(line: &str) -> Option<ThreadState> {
    let (id, rest) = line.trim_start().strip_prefix("goroutine ")?.split_once(' ')?;
    let is_heading = id.parse::<u64>().is_ok() && rest.contains('[') && rest.ends_with("]:");
    is_heading.then(|| ThreadState { id: field(id), ..ThreadState::default() })
}

fn read_goroutines(lines: &[&str]) -> (Vec<Thread>, usize) {
    let mut goroutines: Vec<Thread> = Vec::new();
    let mut ids = HashSet::new();
    let (mut end, mut is_open, mut awaits_place) = (0, false, false);
    for (index, line) in lines.iter().enumerate() {
        let line = line.trim_start();
        let frames = goroutines.last_mut().filter(|_| is_open).map(|goroutine| &mut goroutine.frames);
        if let Some(state) = goroutine(line) {
            if !ids.insert(state.id.clone()) {
                break;
            }
            is_open = goroutines.len() < MAX_THREADS;
            goroutines.extend(is_open.then(|| Thread { state, frames: Vec::new() }));
        } else if let Some((file, number)) = place(line).filter(|_| awaits_place) {
            awaits_place = false;
            if let Some(frame) =
                frames.and_then(|frames| frames.last_mut()).filter(|frame| frame.file.is_empty())
            {
                (frame.file, frame.line) = (field(file), Some(number).filter(|number| *number > 0));
            }
        } else if line.starts_with("created by ") {
            (is_open, awaits_place) = (false, true);
        } else if let Some(function) = function(line) {
            awaits_place = true;
            frames.into_iter().for_each(|frames| {
                push_frame(frames, Frame { function: field(function), ..Frame::default() })
            });
        } else if index > end + MAX_GAP_LINES || heading(line).is_some() {
            break;
        } else {
            continue;
        }
        end = index + 1;
    }
    (goroutines, end)
}

/// Reads `/src/a.go:12 +0x1d fp=…`.
fn place(line: &str) -> Option<(&str, u32)> {
    let line = [" +0x", " fp=0x"].iter().fold(line, |line, start| line.split(start).next().unwrap_or(line));
    let (file, number) = native::trailing_number(native::without_remark(line))?;
    [".go", ".s", ".c", "<autogenerated>"]
        .iter()
        .any(|ending| file.ends_with(ending))
        .then_some((file, number))
}

/// Reads `path/package.(*Type).Method(0x1, {0x2, 0x3})`.
fn function(line: &str) -> Option<&str> {
    let (name, arguments) = line.rsplit_once('(')?;
    let is_whole_or_cut = arguments.find(')').is_none_or(|close| close + 1 == arguments.len());
    let are_words =
        is_whole_or_cut && ["0x", "{", ")", "...", "_"].iter().any(|start| arguments.starts_with(start));
    (are_words && !name.contains(' ') && (name.contains('.') || name == "panic")).then_some(name)
}
