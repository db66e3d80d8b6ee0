//! The `.err` files in which KLEE describes the errors that it finds.

use super::{Found, MAX_GAP_LINES, by_phrase, labelled, last, native, push_frame, set_place};
use crate::text::field;
use crate::{Format, Frame, Trace};

/// After a frame's number, KLEE prints its line in `assembly.ll` with this many digits.
pub(super) const ASSEMBLY_DIGITS: usize = 8;
/// The kinds are named as the sanitizers name them.
const KINDS: [(&str, &str); 10] = [
    ("out of bound pointer", "invalid-access"),
    ("null page access", "null-pointer"),
    ("use after free", "heap-use-after-free"),
    ("double free", "double-free"),
    ("free", "bad-free"),
    ("memory error", "invalid-access"),
    ("divide by zero", "division-by-zero"),
    ("overshift", "invalid-shift"),
    ("ASSERTION FAIL", "SIGABRT"),
    ("abort failure", "SIGABRT"),
];
/// KLEE renames the program's `main` when it links a C library or its POSIX model.
const RENAMED_MAINS: [&str; 2] = ["__user_main", "__klee_posix_wrapped_main"];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    if let Some(message) = labelled(last(before, MAX_GAP_LINES), "Error: ") {
        (trace.kind, trace.message) =
            (by_phrase(&KINDS, message).unwrap_or("error").to_owned(), field(message));
    }
    let (mut end, mut previous) = (0, None);
    for (index, line) in lines.iter().enumerate() {
        match frame(line) {
            Some((number, frame)) if previous < Some(number) => {
                push_frame(&mut trace.frames, frame);
                (previous, end) = (Some(number), index + 1);
            }
            None if index <= end + MAX_GAP_LINES => {}
            _ => break,
        }
    }
    Some(Found::new(trace, end))
}

/// Reads `#100000311 in function (arguments) at file:line`.
fn frame(line: &str) -> Option<(u32, Frame)> {
    let (digits, text) = line.trim_start().strip_prefix('#')?.split_once(" in ")?;
    let number = digits
        .get(..digits.len().checked_sub(ASSEMBLY_DIGITS)?)
        .filter(|_| super::is_number(digits))?
        .parse()
        .ok()?;
    let name = text.split(['(', ' ']).next()?;
    let function = if RENAMED_MAINS.contains(&name) { "main".to_owned() } else { native::symbol_name(name) };
    let mut frame = Frame { function, ..Frame::default() };
    if let Some((_, place)) = native::without_remark(text).rsplit_once(") at ") {
        set_place(&mut frame, place);
    }
    Some((number, frame))
}
