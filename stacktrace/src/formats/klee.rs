//! Reads the `.err` files in which KLEE describes the errors that it finds.

use crate::reader::lines::{MAX_GAP_LINES, is_number, last_lines, lookup_phrase, value_after};
use crate::reader::location::{set_location, without_remark};
use crate::reader::native::KLEE_ASSEMBLY_DIGITS;
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native};
use crate::text::field;
use crate::{Format, Frame, Trace};

/// Maps phrases in KLEE's messages to the kinds that the sanitizers use.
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

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    if let Some(message) = value_after(last_lines(before, MAX_GAP_LINES), "Error: ") {
        (trace.kind, trace.message) =
            (lookup_phrase(&KINDS, message).unwrap_or("error").to_owned(), field(message));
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
    Some(Parsed::new(trace, end))
}

/// Reads `#100000311 in function (arguments) at file:line`.
fn frame(line: &str) -> Option<(u32, Frame)> {
    let (digits, text) = line.trim_start().strip_prefix('#')?.split_once(" in ")?;
    let number = digits
        .get(..digits.len().checked_sub(KLEE_ASSEMBLY_DIGITS)?)
        .filter(|_| is_number(digits))?
        .parse()
        .ok()?;
    let name = text.split(['(', ' ']).next()?;
    let function = if RENAMED_MAINS.contains(&name) { "main".to_owned() } else { native::symbol_name(name) };
    let mut frame = Frame { function, ..Frame::default() };
    if let Some((_, location)) = without_remark(text).rsplit_once(") at ") {
        set_location(&mut frame, location);
    }
    Some((number, frame))
}
