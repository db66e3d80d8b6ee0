//! Reads the stacks that glog, Abseil and Folly print for a failed check or a signal.

use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, is_number, last_lines};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native, signals};
use crate::text::field;
use crate::{Format, Frame, Trace};

const CHECK: &str = "Check failure stack trace";
const PC_PREFIX: &str = "PC: ";
/// The maximum number of frames of the signal handler, including the signal trampoline.
const MAX_HANDLER_FRAMES: usize = 6;
const HANDLERS: [&str; 5] =
    ["SignalHandler", "signalHandler", "__restore_rt", "_sigtramp", "__kernel_rt_sigreturn"];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    let program_counter = frame(lines[0]).filter(|_| is_pc_line(lines[0]));
    // glog prints the program counter above the signal, and Abseil below it.
    let is_signal_next = program_counter.is_some() && lines.get(1).is_some_and(|line| signal(line).is_some());
    let start = usize::from(program_counter.is_some()) + usize::from(is_signal_next);
    let (frames, length) = read_stack(&lines[start..]);
    let mut end = start + length;
    let mut headings = lines[..start].iter().chain(last_lines(before, MAX_GAP_LINES).iter().rev());
    match headings
        .find(|line| line.contains(CHECK) || signal(line).is_some())
        .map(|line| (signal(line), line))
    {
        Some((Some(kind), line)) => {
            (trace.kind, trace.message) = (kind, field(line.trim_matches(['*', ' ', '\t'])));
            trace.fault_address =
                line.split_once("(@").and_then(|(_, rest)| native::parse_hex(rest.split(')').next()?));
            trace.frames = interrupted(program_counter, frames);
        }
        check => {
            if check.is_some() {
                trace.kind = "SIGABRT".to_owned();
                trace.message = field(
                    last_lines(before, MAX_MESSAGE_LINES)
                        .iter()
                        .rev()
                        .find_map(|line| fatal_message(line))
                        .unwrap_or_default(),
                );
                end += abort_report(&lines[end..]);
            }
            trace.frames =
                if program_counter.is_some() { interrupted(program_counter, frames) } else { frames };
        }
    }
    Some(Parsed::new(trace, end))
}

fn read_stack(lines: &[&str]) -> (Vec<Frame>, usize) {
    let (mut frames, mut end) = (Vec::new(), 0);
    for (index, line) in lines.iter().enumerate() {
        if index > end + MAX_GAP_LINES || is_pc_line(line) || line.contains("*** ") {
            break;
        }
        if let Some(frame) = frame(line) {
            push_frame(&mut frames, frame);
            end = index + 1;
        }
    }
    (frames, end)
}

/// Counts the lines of the duplicate stack that the signal handler prints when a failed check aborts.
fn abort_report(lines: &[&str]) -> usize {
    let heading =
        lines.iter().take_while(|line| is_pc_line(line) || line.contains("*** ")).take(MAX_GAP_LINES).count();
    let is_abort = lines[..heading].iter().any(|line| signal(line).is_some_and(|signal| signal == "SIGABRT"));
    if is_abort { heading + read_stack(&lines[heading..]).1 } else { 0 }
}

/// Returns the stack of the code that the signal interrupted, without the handler's frames.
fn interrupted(program_counter: Option<Frame>, mut frames: Vec<Frame>) -> Vec<Frame> {
    let program_counter = program_counter.filter(|frame| frame.address != Some(0));
    let top = &frames[..frames.len().min(MAX_HANDLER_FRAMES)];
    let pc_position = program_counter
        .as_ref()
        .and_then(|program_counter| top.iter().position(|frame| frame.address == program_counter.address));
    // The signal trampoline has no name, but its address is aligned, unlike a normal return address.
    let is_return =
        |frame: &Frame| frame.function.is_empty() && frame.address.is_some_and(|address| address % 16 == 0);
    let named = top
        .iter()
        .rposition(|frame| HANDLERS.iter().any(|name| frame.function.contains(name)))
        .map_or(0, |at| at + 1);
    let unnamed =
        top[named..].iter().take(2).take_while(|frame| frame.function.is_empty()).position(is_return);
    frames.drain(..pc_position.unwrap_or(named + unnamed.map_or(0, |at| at + 1)));
    program_counter
        .filter(|_| pc_position.is_none())
        .into_iter()
        .chain(frames)
        .take(crate::MAX_FRAMES)
        .collect()
}

fn is_pc_line(line: &str) -> bool {
    line.trim_start().starts_with(PC_PREFIX)
}

/// Reads `*** SIGSEGV (@0x0) received by PID 7` or `*** SIGSEGV received at time=7`.
fn signal(line: &str) -> Option<String> {
    (line.contains("SIG") && line.contains(" received ")).then(|| signals::named_in(line))?
}

/// Reads `F0204 09:12:44.120331  7781 till.cc:63] message`.
fn fatal_message(line: &str) -> Option<&str> {
    let is_fatal = |word: &str| word.strip_prefix('F').is_some_and(|date| date.len() >= 4 && is_number(date));
    let logged =
        line.split_once("] ").filter(|(stamp, _)| stamp.split(' ').any(is_fatal)).map(|(_, text)| text);
    line.find("Check failed").map(|start| &line[start..]).or(logged)
}

/// Reads `@ 0x4f2 function()`. Abseil puts the frame's size before the name.
fn frame(line: &str) -> Option<Frame> {
    let line = line.trim_start();
    let text = line.strip_prefix(PC_PREFIX).unwrap_or(line).strip_prefix("@ ")?.trim_start();
    let (address, text) = text.split_once(' ').unwrap_or((text, ""));
    let is_padded = address.len() == 16;
    let address =
        native::parse_hex(address).or_else(|| u64::from_str_radix(address, 16).ok().filter(|_| is_padded))?;
    let is_size = |word: &str| word == "(unknown)" || is_number(word);
    let text = text.trim_start();
    let name =
        text.split_once(' ').filter(|(size, _)| is_size(size)).map_or(text, |(_, name)| name.trim_start());
    let function = if name == "(unknown)" { String::new() } else { native::symbol_name(name) };
    Some(Frame { function, address: Some(address), ..Frame::default() })
}
