//! Reads the dumps of Python's `faulthandler`, which have a stack for each thread, innermost frame first.

use super::chain::starts_another;
use super::standard::frame_at;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, last_lines};
use crate::reader::stack::push_frame;
use crate::text::field;
use crate::{Format, MAX_THREADS, ReportKind, Thread, ThreadState, Trace};

pub(super) const THREAD_HEADING: &str = "(most recent call first)";
const FATAL_ERRORS: [(&str, &str); 5] = [
    ("Segmentation fault", "SIGSEGV"),
    ("Aborted", "SIGABRT"),
    ("Floating", "SIGFPE"),
    ("Bus error", "SIGBUS"),
    ("Illegal instruction", "SIGILL"),
];

/// Reads every thread of a dump. The current thread becomes the trace's own.
pub(super) fn read(before: &[&str], lines: &[&str]) -> Parsed {
    let mut trace = Trace { format: Format::Python, ..Trace::default() };
    let fatal = last_lines(before, MAX_GAP_LINES)
        .iter()
        .rev()
        .find_map(|line| line.split_once("Fatal Python error: "));
    if let Some((_, message)) = fatal {
        let signal = FATAL_ERRORS.iter().find(|(words, _)| message.starts_with(words));
        trace.kind = signal.map_or("fatal-error", |(_, signal)| signal).to_owned();
        trace.message = field(message);
    }
    if last_lines(before, MAX_GAP_LINES).iter().any(|line| line.trim_start().starts_with("Timeout (")) {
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
    Parsed::new(trace, end)
}
