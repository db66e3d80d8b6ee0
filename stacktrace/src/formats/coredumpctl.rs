//! Reads the stacks that systemd-coredump writes to the journal and that `coredumpctl info` prints.

use std::collections::HashMap;

use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, value_after};
use crate::reader::thread_stacks::{Heading, Layout};
use crate::reader::{Parsed, native, thread_stacks};
use crate::text::field;
use crate::{Format, Frame, MAX_MODULES, ThreadState, Trace};

const LAYOUT: Layout = Layout { frame, heading, is_prompt: |_| false, starts_report };
const UNKNOWN: &str = "n/a";

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    // The thread that received the signal comes first.
    let (threads, end) = thread_stacks::read(&LAYOUT, before, lines);
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    trace.set_threads(threads, 0);
    // Between the signal and the stack, there are one or two lines for each module.
    let before = last_lines(before, MAX_MESSAGE_LINES + 2 * MAX_MODULES);
    let after = lines[end..].iter().take(MAX_GAP_LINES).take_while(|line| !starts_report(line));
    let signal = before
        .iter()
        .rev()
        .find_map(|line| signal(line))
        .or_else(|| after.filter_map(|line| exit_status(line)).next());
    trace.kind = signal.map(native::signal_name).unwrap_or_default();
    trace.command_line = field(value_after(before, "Command Line:").unwrap_or_default());
    let build_ids: HashMap<&str, &str> = before.iter().filter_map(|line| build_id(line)).collect();
    for frame in &trace.frames {
        native::record_module(&mut trace.modules, frame, build_ids.get(frame.module.as_str()).unwrap_or(&""));
    }
    Some(Parsed::new(trace, end))
}

fn starts_report(line: &str) -> bool {
    line.ends_with(" dumped core.")
        || line.trim_start().starts_with("PID: ")
        || line.contains(" terminated abnormally ")
}

fn heading(line: &str) -> Option<Heading> {
    let id = line.split_once("Stack trace of thread ")?.1.strip_suffix(':')?;
    Some(Heading { state: ThreadState { id: field(id), ..ThreadState::default() }, ..Heading::default() })
}

/// Reads `Signal: 6 (ABRT)` or `with signal 6/ABRT`, and returns the name without `SIG`.
fn signal(line: &str) -> Option<&str> {
    let shown = line.trim_start().strip_prefix("Signal: ").and_then(|rest| rest.split(['(', ')']).nth(1));
    shown
        .or_else(|| line.split_once("abnormally with signal ")?.1.split(['/', ',']).nth(1))
        .or_else(|| exit_status(line))
}

/// Reads the signal from the line that systemd logs when a service dies.
fn exit_status(line: &str) -> Option<&str> {
    line.split_once("code=dumped, status=")?.1.split(['/', ' ']).nth(1)
}

/// Reads `Module libc.so.6 with build-id 7649c26b`.
fn build_id(line: &str) -> Option<(&str, &str)> {
    let (module, id) = line.split_once("odule ")?.1.split_once(" with build-id")?;
    Some((module, id.trim_start_matches([':', ' '])))
        .filter(|(_, id)| id.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Reads `#3  0x4f2 function (module + 0x12)`. Before systemd 244 there was no offset.
fn frame(line: &str) -> Option<(Option<u32>, Frame)> {
    let (number, text) = native::split_frame_number(line)?;
    let (address, text) = text.split_once(' ')?;
    let (function, location) = text.trim_start().strip_suffix(')')?.split_once(" (")?;
    let (module, offset) =
        location.rsplit_once(" + ").map_or((location, None), |(module, at)| (module, native::parse_hex(at)));
    // Reject gdb and sanitizer frames, which have the word `in`, arguments, or no spaces around the plus sign.
    if function.contains([' ', '(']) || module.is_empty() || module.contains('=') || module.contains("+0x") {
        return None;
    }
    let mut frame = Frame { address: Some(native::parse_hex(address)?), ..Frame::default() };
    if function != UNKNOWN {
        frame.function = native::symbol_name(function);
    }
    if module != UNKNOWN {
        (frame.module, frame.offset) = (field(module), offset);
    }
    Some((Some(number), frame))
}
