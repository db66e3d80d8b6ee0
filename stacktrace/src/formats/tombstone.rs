//! Reads Android tombstones, and their copies in logcat.

use std::sync::LazyLock;

use regex::Regex;

use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native, signals};
use crate::text::{field, pattern};
use crate::{Cause, Evidence, Format, Frame, MAX_THREADS, Thread, ThreadState, Trace};

const HEADING: &str = "*** *** ***";
/// The directories of Android's own libraries and of device drivers.
const SYSTEM_PARTITIONS: [&str; 3] = ["/system/", "/apex/", "/vendor/"];
const NEXT_THREAD: &str = "--- --- ---";

static SIGNAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"signal [0-9]+ \((SIG[A-Z]+)\)(?:, code -?[0-9]+ \(([A-Z_]+)[^)]*\))?(?:, fault addr (0x[0-9a-f]+))?",
    )
});
static THREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"tid: ([0-9]+), name: (.*?)(?: +>>>|$)"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    let before = last_lines(before, MAX_MESSAGE_LINES);
    before.iter().for_each(|line| read_heading(&mut trace, line));
    if trace.kind.is_empty() {
        trace.kind = last_lines(before, MAX_GAP_LINES)
            .iter()
            .rev()
            .find_map(|line| signals::named_in(line))
            .unwrap_or_default();
    }
    // A complete tombstone has long memory dumps between its threads.
    let is_whole = before.iter().any(|line| line.contains(HEADING));
    let (mut end, mut previous, mut is_open) = (0, None, true);
    for (index, line) in lines.iter().enumerate() {
        if let Some((number, frame)) = frame(line) {
            // A new stack without a thread heading shows where memory was allocated or freed, or belongs to another
            // report.
            is_open &= previous.replace(number).is_none_or(|previous| number > previous);
            if is_open {
                native::record_module(&mut trace.modules, &frame, native::build_id(line));
                push_frame(
                    trace.threads.last_mut().map_or(&mut trace.frames, |thread| &mut thread.frames),
                    frame,
                );
            } else if !is_whole {
                break;
            }
            end = index + 1;
        } else if line.contains(NEXT_THREAD) && trace.threads.len() < MAX_THREADS {
            trace.threads.push(Thread::default());
            (previous, is_open) = (None, true);
        } else if line.contains(HEADING)
            || SIGNAL.is_match(line)
            || (!is_whole && signals::named_in(line).is_some())
            || (!is_whole && index > end + MAX_GAP_LINES)
        {
            break;
        } else if let Some(thread) = trace.threads.last_mut().filter(|thread| thread.state.id.is_empty()) {
            thread.state = thread_state(line).unwrap_or_default();
        }
    }
    trace.threads.retain(|thread| !thread.frames.is_empty());
    Some(Parsed::new(trace, end))
}

fn read_heading(trace: &mut Trace, line: &str) {
    if let Some(signal) = SIGNAL.captures(line) {
        trace.kind = field(&signal[1]);
        trace.fault_address = signal.get(3).and_then(|address| native::parse_hex(address.as_str()));
        if signal.get(2).is_some_and(|code| code.as_str().starts_with("BUS_MCEERR")) {
            let detail = "the kernel reported an error of the memory".to_owned();
            trace.evidence = vec![Evidence { cause: Cause::Hardware, detail }];
        }
    } else if let Some(state) = thread_state(line) {
        trace.thread = state;
    } else if let Some((_, message)) = line.split_once("Abort message: ") {
        trace.message = field(message.trim_matches('\''));
    } else if line.contains("Cause: ") && line.contains("stack overflow") {
        trace.kind = "stack-overflow".to_owned();
    }
}

fn thread_state(line: &str) -> Option<ThreadState> {
    let thread = THREAD.captures(line)?;
    Some(ThreadState { id: field(&thread[1]), name: field(&thread[2]), ..ThreadState::default() })
}

/// Reads `#00 pc 00000660  module (offset 0x1000) (function+12) (BuildId: …)`.
fn frame(line: &str) -> Option<(u32, Frame)> {
    let (number, rest) = line.trim_start().strip_prefix('#')?.split_once([' ', '\t'])?;
    let rest = rest.trim_start().strip_prefix("pc ")?;
    let (offset, rest) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
    let offset = u64::from_str_radix(offset.trim_start_matches("0x"), 16).ok()?;
    // Crash reporting services add the processor's name, as in `[arm64-v8a]`, and then a version.
    let rest =
        [" [arm", " [x86", " [mips"].iter().fold(rest, |rest, note| rest.split(note).next().unwrap_or(rest));
    let mut rest = rest.rsplit_once("(BuildId:").map_or(rest, |(rest, _)| rest).trim();
    let mut frame = Frame::default();
    while let Some(open) = native::opening_parenthesis(rest) {
        let note = &rest[open + 1..rest.len() - 1];
        if !note.starts_with("offset 0x") && note != "deleted" {
            let name = note.rsplit_once('+').filter(|(_, offset)| offset.parse::<u64>().is_ok());
            frame.function = native::symbol_name(name.map_or(note, |(name, _)| name));
        }
        rest = rest[..open].trim_end();
    }
    if rest.is_empty() || rest.starts_with('<') {
        frame.address = Some(offset);
    } else {
        (frame.module, frame.offset) = (field(rest), Some(offset));
        frame.in_app = SYSTEM_PARTITIONS.iter().any(|it| rest.starts_with(it)).then_some(false);
    }
    Some((number.parse().ok()?, frame))
}
