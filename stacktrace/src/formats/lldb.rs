//! Reads the output of lldb's `bt` and `bt all`, including Xcode's variant.

use std::sync::LazyLock;

use regex::Regex;

use super::apple;
use crate::reader::lines::{MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::{set_location, trailing_number, without_remark};
use crate::reader::thread_stacks::{Heading, Layout, Mark};
use crate::reader::{Parsed, native, signals, thread_stacks};
use crate::text::{field, pattern};
use crate::{Format, Frame, ReportKind, ThreadState, Trace};

const LAYOUT: Layout = Layout { frame, heading, is_prompt: |line| line.contains("(lldb)"), starts_report };
const REASON: &str = "stop reason = ";
const NOTES: [&str; 4] = [" [opt]", " [inlined]", " [artificial]", " [synthetic]"];

/// Matches the start of a list of `name=value` arguments.
static ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\((?:[A-Za-z_0-9$.#]*|\(null\))=[^=]"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let (threads, end) = thread_stacks::read(&LAYOUT, before, lines);
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    trace.set_threads(threads, 0);
    let seen = last_lines(before, MAX_MESSAGE_LINES).iter().rev().chain(&lines[..end]);
    let mut own =
        seen.filter(|line| heading(line).is_some_and(|heading| heading.state.id == trace.thread.id));
    if let Some((_, reason)) = own.find_map(|line| line.split_once(REASON)) {
        let address = reason.split_once("address=").or(reason.split_once("fault address: "));
        trace.fault_address = address.and_then(|(_, rest)| native::parse_hex(rest.split(')').next()?));
        trace.kind = match reason.split_once("Exception 0x").and_then(|(_, rest)| rest.get(..8)) {
            Some(code) => signals::of_windows_code(code),
            None if reason.starts_with("Fatal error") => "SIGTRAP".to_owned(),
            None if reason.starts_with("hit program assert") => "SIGABRT".to_owned(),
            None => signals::of_apple(reason).unwrap_or_default(),
        };
        trace.message = field(reason);
    }
    if matches!(trace.kind.as_str(), "SIGSTOP" | "SIGINT") {
        trace.report_kind = ReportKind::Hang;
    }
    Some(Parsed::new(trace, end))
}

fn starts_report(line: &str) -> bool {
    line.trim_start().starts_with("Process ") && (line.ends_with(" stopped") || line.contains(" launched"))
}

/// Returns whether a line has lldb's `*` marker, and the rest of the line. Markdown may turn the marker into another
/// bullet.
fn marked(line: &str) -> (bool, &str) {
    let line = line.trim_start();
    line.strip_prefix(['*', '-', '+', '•']).map_or((false, line), |rest| (true, rest.trim_start()))
}

/// Reads `* thread #1, name = 'shop', stop reason = signal SIGSEGV`.
fn heading(line: &str) -> Option<Heading> {
    let (is_current, line) = marked(line);
    let id = line.strip_prefix("thread #")?.split([',', ':']).next()?;
    let name = line.split_once("name = '").and_then(|(_, rest)| rest.split('\'').next()).unwrap_or_default();
    // In a core file, every thread is shown as stopped.
    let has_failed = line.contains(REASON) && !line.contains("SIGSTOP") && !line.ends_with("signal 0");
    let mark = match (is_current, has_failed) {
        (true, true) => Mark::Crashed,
        (false, false) => Mark::None,
        _ => Mark::Current,
    };
    Some(Heading { state: ThreadState { id: field(id), name: field(name), ..ThreadState::default() }, mark })
}

/// Reads ``frame #1: 0x4f2 module`function(arguments) + 12 at file:3:5 [opt]``.
fn frame(line: &str) -> Option<(Option<u32>, Frame)> {
    let (number, text) = marked(line).1.strip_prefix("frame #")?.split_once(':')?;
    let (address, mut text) = native::split_address(without_remark(text.trim_start()));
    let mut frame = Frame { address, ..Frame::default() };
    while let Some(rest) = NOTES.iter().find_map(|note| text.strip_suffix(note)) {
        frame.inlined |= text.ends_with("[inlined]");
        text = rest;
    }
    let is_location = |location: &str| {
        !location.contains(['"', '=']) && (trailing_number(location).is_some() || !location.contains(' '))
    };
    if let Some((call, location)) = text.rsplit_once(" at ").filter(|(_, location)| is_location(location)) {
        set_location(&mut frame, location);
        text = call;
    }
    let (module, mut call) = text.split_once('`').unwrap_or((text, ""));
    // Before version 20, an inlined function is preceded by the function that contains it.
    if let Some((_, inner)) = call.split_once(" [inlined] ") {
        (call, frame.inlined) = (inner, true);
    }
    let name = ARGUMENTS.find(call).map_or(call, |arguments| &call[..arguments.start()]);
    if !name.starts_with("___lldb_unnamed") {
        // Add parentheses, because the return type is removed only from a name that has them.
        let parentheses = if name.len() < call.len() && name.contains("::") { "()" } else { "" };
        frame.function = apple::symbol_name(&format!("{}{parentheses}", apple::without_offset(name).0));
    }
    frame.module = field(module);
    frame.in_app = apple::is_system_name(module).then_some(false);
    Some((Some(number.parse().ok()?), frame))
}
