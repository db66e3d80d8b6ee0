//! Recognizes fatal messages after which a runtime prints no stack.

use crate::reader::lines::MAX_GAP_LINES;
use crate::text::field;
use crate::{Format, ReportKind, Trace};

/// The maximum number of lines that a debugger or the kernel prints between a fatal message and its stack.
const MAX_PREAMBLE_LINES: usize = 60;

/// Each entry has two phrases that the line must contain, and the resulting format and kind.
const FATAL_MESSAGES: [([&str; 2], Format, &str); 7] = [
    (["thread '", "has overflowed its stack"], Format::Rust, "stack-overflow"),
    (["memory allocation of ", " bytes failed"], Format::Rust, "out-of-memory"),
    (["FATAL ERROR: ", "JavaScript heap out of memory"], Format::Node, "out-of-memory"),
    (["terminate called after throwing", "'std::bad_alloc'"], Format::Native, "std::bad_alloc"),
    (["There is insufficient memory", "for the Java Runtime"], Format::Native, "out-of-memory"),
    (["Kernel panic - not syncing: ", "achine check"], Format::Kernel, "machine-check"),
    (["Kernel panic - not syncing: ", ""], Format::Kernel, "panic"),
];

/// Returns a trace without frames if the line is a fatal message. It is called for lines that no reader consumed.
pub(crate) fn read(line: &str) -> Option<Trace> {
    let ([start, _], format, kind) = FATAL_MESSAGES
        .into_iter()
        .find(|(phrases, ..)| phrases.iter().all(|phrase| line.contains(phrase)))?;
    let report_kind = if format == Format::Kernel { ReportKind::KernelCrash } else { ReportKind::Crash };
    let message = field(&line[line.find(start)?..]);
    Some(Trace { format, report_kind, kind: kind.to_owned(), message, ..Trace::default() })
}

/// Whether a fatal message is the end of the report whose stack is `distance` lines above it. In Rust it never is.
pub(crate) fn ends_report(stackless: &Trace, stack: Format, distance: usize) -> bool {
    match stackless.format {
        Format::Kernel => stack == Format::Kernel,
        Format::Rust => false,
        format => distance <= MAX_GAP_LINES && (stack == format || stack.is_native()),
    }
}

/// Whether a fatal message is the start of the report whose stack is `distance` lines below it.
pub(crate) fn begins_report(stackless: &Trace, stack: &Trace, distance: usize) -> bool {
    let is_same =
        stack.format == stackless.format && (stack.kind == stackless.kind || stack.format == Format::Kernel);
    distance <= MAX_PREAMBLE_LINES && (is_same || stack.format.is_native())
}
