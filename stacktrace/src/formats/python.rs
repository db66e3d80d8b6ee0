//! Python's tracebacks, with chains and exception groups, and the dumps of `faulthandler`.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, last, push_frame};
use crate::text::{field, indentation, pattern};
use crate::{
    Format, Frame, FrameContext, MAX_FIELD_BYTES, MAX_FRAMES, MAX_RELATED, MAX_THREADS, RelatedStack,
    ReportKind, Role, Thread, ThreadState, Trace,
};

const HEADING: &str = "Traceback (most recent call last)";
const THREAD_HEADING: &str = "(most recent call first)";
const CHAIN_LINKS: [&str; 2] =
    ["The above exception was the direct cause", "During handling of the above exception"];
const USUAL_ENDINGS: [&str; 7] = ["Error", "Exception", "Exit", "Interrupt", "Warning", "Group", "Iteration"];
const FATAL_ERRORS: [(&str, &str); 5] = [
    ("Segmentation fault", "SIGSEGV"),
    ("Aborted", "SIGABRT"),
    ("Floating", "SIGFPE"),
    ("Bus error", "SIGBUS"),
    ("Illegal instruction", "SIGILL"),
];

/// The line above each member of an exception group.
static MEMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\+-{4,} (?:[0-9]+|\.\.\.) -{4,}$"));

/// One exception of a chain or a group.
#[derive(Default)]
struct Exception {
    kind: String,
    message: String,
    frames: Vec<Frame>,
    /// For each frame, the code that is printed below it.
    sources: Vec<String>,
    is_group: bool,
}

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    frame_at(lines)?;
    if before.last().is_some_and(|line| line.contains(THREAD_HEADING)) {
        return Some(read_dump(before, lines));
    }
    let (mut exceptions, end) = read_chain(lines);
    // Python prints the exception that started a chain first. A group only carries its members.
    let first = exceptions.remove(exceptions.iter().position(|exception| !exception.is_group).unwrap_or(0));
    let others = exceptions.into_iter().filter(|it| !it.frames.is_empty()).take(MAX_RELATED);
    let mut trace = Trace { format: Format::Python, ..Trace::default() };
    for (stack, Exception { kind, message, frames, sources, .. }) in
        (0..).zip([first].into_iter().chain(others))
    {
        let sources = (0..).zip(sources).filter(|(_, source)| !source.is_empty());
        let context = |(depth, source)| FrameContext { stack, depth, source, ..FrameContext::default() };
        trace.context.frames.extend(sources.map(context));
        match stack {
            0 => (trace.kind, trace.message, trace.frames) = (kind, message, frames),
            _ => trace.related.push(RelatedStack { role: Role::Wrapper, title: kind, message, frames }),
        }
    }
    trace.bound_context();
    Some(Found { trace, lines: end })
}

fn read_chain(lines: &[&str]) -> (Vec<Exception>, usize) {
    let mut exceptions: Vec<Exception> = Vec::new();
    let (mut next, mut end) = (0, 0);
    let mut is_linked = true;
    while next < lines.len() && next <= end + MAX_MESSAGE_LINES {
        let line = lines[next];
        next += 1;
        if frame_at(&lines[next - 1..]).is_some() {
            // A frame that no link announces is a line of the message.
            if std::mem::take(&mut is_linked) {
                let (exception, length) = read_exception(&lines[next - 1..]);
                exceptions.push(exception);
                next += length - 1;
            }
            end = next;
        } else if is_link(line) {
            if let Some(group) = exceptions.last_mut().filter(|_| line.contains("+-+-")) {
                group.is_group = true;
            }
            (is_linked, end) = (true, next);
        } else if line.contains(HEADING) || line.contains(THREAD_HEADING) {
            if !is_linked {
                break;
            }
        } else if exception_line(line).is_some() && frame_at(&lines[next..]).is_none() {
            // The link led to an exception that has no traceback.
            is_linked = false;
        }
    }
    (exceptions, end)
}

/// Reads from an exception's first frame to the line that names it.
fn read_exception(lines: &[&str]) -> (Exception, usize) {
    let mut exception = Exception::default();
    let mut frames = VecDeque::new();
    let depth = indentation(without_margin(lines[0])).len();
    let (mut next, mut end) = (0, 0);
    while next < lines.len() && next <= end + MAX_GAP_LINES && (next == 0 || !starts_another(lines[next])) {
        let line = without_margin(lines[next]);
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            frames.push_front((frame, String::new()));
            frames.truncate(MAX_FRAMES);
            next += length;
            end = next;
            continue;
        }
        next += 1;
        if indentation(line).len() > depth {
            frames.front_mut().into_iter().for_each(|(_, source)| add_source(source, line.trim()));
            end = next;
        } else if let Some((kind, message)) = exception_line(line)
            && (is_usual(kind) || !traceback_goes_on(&lines[next..]))
        {
            (exception.kind, exception.message) = (field(kind), field(message));
            end = next;
            break;
        }
    }
    (exception.frames, exception.sources) = frames.into_iter().unzip();
    (exception, end)
}

/// Since version 3.13, Python prints all lines of a statement. The marks below them are no code.
fn add_source(source: &mut String, line: &str) {
    let is_code = !line.chars().all(|it| "^~ ".contains(it)) && !line.starts_with("[Previous line");
    if is_code && source.len() + line.len() < MAX_FIELD_BYTES {
        source.push_str(if source.is_empty() { "" } else { "\n" });
        source.push_str(line);
    }
}

/// Whether a frame or a well-known exception follows at once, so that the line before was a stray one.
fn traceback_goes_on(lines: &[&str]) -> bool {
    let names_exception = |line: &&str| exception_line(line).is_some_and(|(kind, _)| is_usual(kind));
    frame_at(lines).is_some() || lines.first().is_some_and(names_exception)
}

/// Reads every thread of a `faulthandler` dump. The trace is that of the current one.
fn read_dump(before: &[&str], lines: &[&str]) -> Found {
    let mut trace = Trace { format: Format::Python, ..Trace::default() };
    let fatal =
        last(before, MAX_GAP_LINES).iter().rev().find_map(|line| line.split_once("Fatal Python error: "));
    if let Some((_, message)) = fatal {
        let signal = FATAL_ERRORS.iter().find(|(words, _)| message.starts_with(words));
        trace.kind = signal.map_or("fatal-error", |(_, signal)| signal).to_owned();
        trace.message = field(message);
    }
    if last(before, MAX_GAP_LINES).iter().any(|line| line.trim_start().starts_with("Timeout (")) {
        trace.report_kind = ReportKind::Hang;
    }
    let start_thread = |heading: &str| {
        let id = heading.split(' ').find(|word| word.starts_with("0x")).map(field).unwrap_or_default();
        Thread { state: ThreadState { id, ..ThreadState::default() }, frames: Vec::new() }
    };
    let mut threads = vec![start_thread(before.last().unwrap_or(&""))];
    let (mut own, mut end) = (0, 0);
    for (index, line) in lines.iter().enumerate() {
        let latest = threads.len() - 1;
        if let Some((frame, _)) = frame_at(&lines[index..]) {
            push_frame(&mut threads[latest].frames, frame);
            end = index + 1;
        } else if line.contains(THREAD_HEADING) {
            // After a timeout no thread is the current one, and the main thread comes last.
            if line.contains("Current thread") || trace.report_kind == ReportKind::Hang {
                own = latest + 1;
            }
            threads.push(start_thread(line));
        } else if index > end + MAX_GAP_LINES || starts_another(line) || line.contains("Fatal Python error") {
            break;
        }
    }
    trace.set_threads(threads, own);
    trace.threads.truncate(MAX_THREADS);
    Found { trace, lines: end }
}

fn is_link(line: &str) -> bool {
    CHAIN_LINKS.iter().any(|link| line.contains(link)) || MEMBER.is_match(line)
}

fn starts_another(line: &str) -> bool {
    line.contains(HEADING) || is_link(line)
}

/// Removes the bar that an exception group draws before its lines.
fn without_margin(line: &str) -> &str {
    line.trim_start().strip_prefix('|').unwrap_or(line)
}

/// Reads the frame that `lines` starts with, which may be wrapped once, and counts its lines.
fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    let line = without_margin(lines.first()?).trim_start();
    if !line.starts_with("File") {
        return None;
    }
    let alone = frame(line);
    let is_whole = alone.as_ref().is_some_and(|frame| !frame.function.is_empty());
    let joined =
        || frame(&format!("{line} {}", lines.get(1)?.trim_start())).filter(|f| !f.function.is_empty());
    match (!is_whole).then(joined).flatten() {
        Some(frame) => Some((frame, 2)),
        None => Some((alone?, 1)),
    }
}

/// Reads `File "path", line 3, in function`. A syntax error's frame has no function.
fn frame(line: &str) -> Option<Frame> {
    let (file, rest) = line.strip_prefix("File \"")?.rsplit_once("\", line ")?;
    let (number, rest) = rest.split_once([',', ' ']).unwrap_or((rest, ""));
    let function = rest.trim_start().strip_prefix("in ").unwrap_or_default();
    Some(Frame {
        function: field(function),
        file: field(file),
        line: number.parse().ok(),
        ..Frame::default()
    })
}

/// Splits `package.Name: message`.
fn exception_line(line: &str) -> Option<(&str, &str)> {
    let line = without_margin(line).trim_start();
    let (kind, message) = line.split_once(": ").unwrap_or((line.trim_end_matches(':'), ""));
    let is_name = kind.chars().all(|c| c.is_alphanumeric() || "_.<>".contains(c))
        && kind.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let is_log_level = matches!(kind, "DEBUG" | "INFO" | "WARN" | "WARNING" | "ERROR");
    (is_name && !is_log_level).then(|| (kind.strip_prefix("__main__.").unwrap_or(kind), message))
}

fn is_usual(kind: &str) -> bool {
    let is_qualified_class =
        kind.rsplit_once('.').is_some_and(|(_, class)| class.starts_with(char::is_uppercase));
    is_qualified_class || USUAL_ENDINGS.iter().any(|ending| kind.ends_with(ending))
}
