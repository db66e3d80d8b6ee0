//! Reads Go's panics, fatal errors and goroutine dumps.

pub(super) mod errors;
pub(super) mod gin;

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, lookup_phrase};
use crate::reader::location::{trailing_number, without_remark};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native};
use crate::text::{field, pattern};
use crate::{Format, Frame, MAX_THREADS, ReportKind, Thread, ThreadState, Trace};

const DEADLOCK: &str = "deadlock";
const FATAL_KINDS: [(&str, &str); 4] = [
    ("all goroutines are asleep", DEADLOCK),
    ("stack overflow", "stack-overflow"),
    ("out of memory", "out-of-memory"),
    ("cannot allocate memory", "out-of-memory"),
];

static LOGGED_PANIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i-u)(?:^|[ \t\["=])(?:panic(?:ked)?|recovered)(?: (?:recover(?:ed|y)?|from|occurred|panic))*[:\]=][ :]*"?"#,
    )
});

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (head, _) = goroutine(lines[0])?;
    let before = last_lines(before, MAX_MESSAGE_LINES);
    let mut trace = trace_from_heading(&[before, &[head]].concat());
    let address = |line: &&str| {
        line.trim_start()
            .strip_prefix("[signal ")?
            .split_once("addr=")?
            .1
            .split(' ')
            .next()
            .and_then(native::parse_hex)
    };
    trace.fault_address = before.iter().find_map(address);

    let (mut goroutines, end) = read_goroutines(lines);
    // Goroutine 0 is the scheduler's stack.
    goroutines.retain(|goroutine| !goroutine.frames.is_empty() && goroutine.state.id != "0");
    let is_hang = matches!(trace.kind.as_str(), DEADLOCK | "SIGQUIT")
        || trace.message.starts_with("test timed out")
        || (trace.kind.is_empty() && goroutines.len() > 1);
    if is_hang {
        trace.report_kind = ReportKind::Hang;
    }
    let selected = if is_hang { blocked_goroutine(&goroutines) } else { 0 };
    trace.set_threads(goroutines, selected);
    mark_recovered_panic(
        &mut trace,
        Some(head).filter(|head| !head.trim().is_empty()).or(before.last().copied()),
    );
    Some(Parsed::new(trace, end))
}

/// Creates a trace with the kind and message from the lines above its stack.
fn trace_from_heading(before: &[&str]) -> Trace {
    // In a chain of panics, the first one is the cause.
    let logged = || last_lines(before, MAX_GAP_LINES).iter().rev().find_map(|line| logged_heading(line));
    let (kind, message) = before.iter().find_map(|line| heading(line)).or_else(logged).unwrap_or_default();
    let message = field(message.split(" [recovered").next().unwrap_or(message));
    Trace { format: Format::Go, kind: field(kind), message, ..Trace::default() }
}

/// Sets the kind to `panic` if the stack shows a panic. A program that recovers may log the panic with any wording.
fn mark_recovered_panic(trace: &mut Trace, words: Option<&str>) {
    let is_panic = |frame: &Frame| matches!(frame.function.as_str(), "panic" | "runtime.gopanic");
    if trace.kind.is_empty() && trace.frames.iter().any(is_panic) {
        (trace.kind, trace.message) = (field("panic"), field(words.unwrap_or_default()));
    }
}

/// Returns the kind and message from a line in which a program or a framework logs a recovered panic.
fn logged_heading(line: &str) -> Option<(&str, &str)> {
    let start = line.find("runtime error: ").or_else(|| Some(LOGGED_PANIC.find(line)?.end()))?;
    let message = line[start..].split(['"', '\t']).next()?.trim_end_matches([' ', ':', ',', ')']);
    Some(("panic", message))
}

/// Chooses the goroutine that represents a hang. Go does not report who holds a mutex, so this prefers a goroutine that
/// waits for one, then a test, then `main`. The choice does not depend on the order of the dump.
fn blocked_goroutine(goroutines: &[Thread]) -> usize {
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

/// Returns the kind and message from a heading that the runtime or `net/http` prints.
fn heading(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start();
    if let Some(message) =
        line.strip_prefix("runtime: ").filter(|message| message.starts_with("out of memory"))
    {
        Some(("out-of-memory", message))
    } else if let Some(message) = line.strip_prefix("fatal error: ") {
        Some((lookup_phrase(&FATAL_KINDS, message).unwrap_or("fatal-error"), message))
    } else if let Some((_, rest)) = line.split_once(": panic serving ") {
        Some(("panic", rest.split_once(": ")?.1))
    } else {
        line.split_once(": ")
            .filter(|(word, _)| *word == "panic" || (word.starts_with("SIG") && !word.contains(' ')))
    }
}

/// Reads `goroutine 7 [chan send, 2 minutes]:`. Also returns any log text that precedes it on the line.
fn goroutine(line: &str) -> Option<(&str, ThreadState)> {
    let (head, rest) = line.strip_suffix("]:")?.rsplit_once("goroutine ")?;
    let (id, rest) = rest.split_once(' ')?;
    let is_heading = id.parse::<u64>().is_ok() && rest.contains('[');
    is_heading.then(|| (head, ThreadState { id: field(id), ..ThreadState::default() }))
}

fn read_goroutines(lines: &[&str]) -> (Vec<Thread>, usize) {
    let mut goroutines: Vec<Thread> = Vec::new();
    let (mut ids, mut has_running) = (HashSet::new(), false);
    let (mut end, mut is_open, mut awaits_location) = (0, false, false);
    for (index, line) in lines.iter().enumerate() {
        let line = line.trim_start();
        let frames = goroutines.last_mut().filter(|_| is_open).map(|goroutine| &mut goroutine.frames);
        if let Some((_, state)) = goroutine(line) {
            // A dump has the stack of at most one running goroutine, so a second one belongs to the next failure.
            let is_running = line.contains("[running")
                && !lines.get(index + 1).is_some_and(|next| next.contains("unavailable"));
            let is_next = is_running && std::mem::replace(&mut has_running, true);
            if is_next || !ids.insert(state.id.clone()) {
                break;
            }
            is_open = goroutines.len() < MAX_THREADS;
            goroutines.extend(is_open.then(|| Thread { state, frames: Vec::new() }));
        } else if let Some((file, number)) = location(line).filter(|_| awaits_location) {
            awaits_location = false;
            if let Some(frame) =
                frames.and_then(|frames| frames.last_mut()).filter(|frame| frame.file.is_empty())
            {
                (frame.file, frame.line) = (field(file), Some(number).filter(|number| *number > 0));
            }
        } else if line.starts_with("created by ") {
            (is_open, awaits_location) = (false, true);
        } else if let Some(function) = function(line) {
            awaits_location = true;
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

/// Reads `/src/a.go:12 +0x1d fp=…`. In a quoted log field, the last location is followed by the closing quote.
fn location(line: &str) -> Option<(&str, u32)> {
    if !line.contains(':') {
        return None;
    }
    let line = [" +0x", " fp=0x"].iter().fold(line, |line, start| line.split(start).next().unwrap_or(line));
    let (file, number) = trailing_number(without_remark(line.trim_end_matches('"')))?;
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
