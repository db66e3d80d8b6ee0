//! Reads the errors of Valgrind's tools, and gives them the kinds that the sanitizers use.

use crate::reader::lines::{MAX_GAP_LINES, last_lines, lookup_phrase};
use crate::reader::location::set_location;
use crate::reader::stack::{push_frame, push_related};
use crate::reader::{Parsed, native};
use crate::text::field;
use crate::{Format, Frame, Role, Trace};

/// The kind of an access to invalid memory. If a fatal signal follows, it reports the same failure.
const INVALID_ACCESS: &str = "invalid-access";
const TERMINATING: &str = "Process terminating with default action of signal";

const KINDS: [(&str, &str); 14] = [
    ("Invalid read of", INVALID_ACCESS),
    ("Invalid write of", INVALID_ACCESS),
    ("Jump to the invalid address", INVALID_ACCESS),
    ("Invalid free()", "bad-free"),
    ("Mismatched free()", "alloc-dealloc-mismatch"),
    ("depends on uninitialised", "use-of-uninitialized-value"),
    ("Use of uninitialised", "use-of-uninitialized-value"),
    ("uninitialised byte", "use-of-uninitialized-value"),
    ("unaddressable byte", INVALID_ACCESS),
    ("Source and destination overlap", "memcpy-param-overlap"),
    ("has a fishy", "allocation-size-too-big"),
    ("in loss record", "memory-leak"),
    ("Possible data race", "data-race"),
    ("lock order", "lock-order-inversion"),
];

/// Maps the headings of an error's other stacks to their roles.
const ROLES: [(&str, Role); 6] = [
    ("Block was alloc'd", Role::Allocated),
    (" free'd", Role::Freed),
    (" alloc'd", Role::Allocated),
    ("was created by a", Role::Allocated),
    ("This conflicts with", Role::Other),
    ("acquisition of lock", Role::Other),
];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame_at(lines)?;
    let mut trace = Trace { format: Format::Valgrind, ..Trace::default() };
    let before = last_lines(before, MAX_GAP_LINES);
    if let Some((kind, line)) = before.iter().rev().find_map(|line| Some((kind_of(line)?, line))) {
        (trace.kind, trace.message) = (field(kind), field(line));
    }
    if before.iter().any(|line| line.contains("Stack overflow in thread")) {
        trace.kind = "stack-overflow".to_owned();
    }
    let (frames, mut end) = read_stack(lines);
    // Helgrind prints where a thread was created before the first error that involves it. That stack is not a failure.
    if before.last().is_some_and(|line| line.ends_with(" was created")) {
        return Some(Parsed::new(trace, end));
    }
    trace.frames = frames;
    loop {
        let rest = &lines[end..];
        let between =
            rest.iter().take(MAX_GAP_LINES).take_while(|line| !starts_stack(line) && kind_of(line).is_none());
        let between = &rest[..between.count()];
        trace.fault_address = trace.fault_address.or_else(|| before.iter().chain(between).find_map(address));
        let titled = between.iter().filter(|line| !line.contains("not stack'd"));
        let Some((role, title)) = titled.rev().find_map(|line| Some((lookup_phrase(&ROLES, line)?, line)))
        else {
            break;
        };
        let (frames, length) = read_stack(&rest[between.len()..]);
        if length == 0 {
            break;
        }
        let is_outside = title.contains(" after a block") || title.contains(" before a block");
        match (trace.kind.as_str(), role) {
            (INVALID_ACCESS, _) if is_outside => trace.kind = "heap-buffer-overflow".to_owned(),
            (INVALID_ACCESS, Role::Freed) => trace.kind = "heap-use-after-free".to_owned(),
            ("bad-free", Role::Freed) => trace.kind = "double-free".to_owned(),
            _ => {}
        }
        push_related(&mut trace.related, role, title, frames);
        end += between.len() + length;
    }
    Some(Parsed::new(trace, end))
}

/// Whether `error` is the invalid access that killed the process, as reported in `death`.
pub(crate) fn is_fatal_access(error: &Trace, death: &Trace) -> bool {
    error.kind == INVALID_ACCESS && death.message.starts_with(TERMINATING) && error.frames == death.frames
}

fn kind_of(line: &str) -> Option<&str> {
    let signal = || line.split_once(TERMINATING)?.1.split(['(', ')']).nth(1);
    lookup_phrase(&KINDS, line).or_else(signal)
}

fn address(line: &&str) -> Option<u64> {
    native::parse_hex(line.split_once("ddress ")?.1.split(' ').next()?)
}

fn starts_stack(line: &str) -> bool {
    line.trim_start().starts_with("at 0x")
}

fn read_stack(lines: &[&str]) -> (Vec<Frame>, usize) {
    let mut frames = Vec::new();
    let (mut next, mut end) = (0, 0);
    while next < lines.len() && next <= end + MAX_GAP_LINES && starts_stack(lines[next]) == (next == 0) {
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            push_frame(&mut frames, frame);
            next += length;
            end = next;
        } else {
            next += 1;
        }
    }
    (frames, end)
}

/// Reads `by 0x4F2: function (file:line)` or `… (in module)`, which may be wrapped before its location.
fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    let line = lines[0].trim_start();
    let (address, text) = line.strip_prefix("at ").or(line.strip_prefix("by "))?.split_once(": ")?;
    let mut frame = Frame { address: Some(native::parse_hex(address)?), ..Frame::default() };
    let wrapped = lines
        .get(1)
        .map(|next| next.trim_start())
        .filter(|next| next.starts_with('(') && next.ends_with(')'));
    let open = native::opening_parenthesis(text).filter(|open| text[..*open].ends_with(' '));
    let (function, location, length) = match (open, wrapped) {
        (Some(open), _) => (&text[..open], &text[open..], 1),
        (None, Some(location)) => (text, location, 2),
        (None, None) => (text, "()", 1),
    };
    frame.function = match function.trim() {
        "???" => String::new(),
        name @ "(below main)" => name.to_owned(),
        name => native::function_name(name),
    };
    let location = &location[1..location.len() - 1];
    match location.strip_prefix("in ") {
        Some(module) => frame.module = field(module),
        None => set_location(&mut frame, location),
    }
    Some((frame, length))
}
