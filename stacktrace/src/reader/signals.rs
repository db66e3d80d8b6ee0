//! Finds the signal or the Windows exception that a line of text names.

use std::sync::LazyLock;

use regex::Regex;

use super::lines::{MAX_GAP_LINES, last_lines, lookup_phrase};
use super::native;
use crate::Trace;
use crate::text::{field, pattern};

const DESCRIPTIONS: [(&str, &str); 4] = [
    ("Segmentation fault", "SIGSEGV"),
    ("Floating point exception", "SIGFPE"),
    ("Bus error", "SIGBUS"),
    ("Illegal instruction", "SIGILL"),
];
/// Maps each Mach exception to the signal that it becomes.
const MACH_EXCEPTIONS: [(&str, &str); 5] = [
    ("EXC_BAD_ACCESS", "SIGSEGV"),
    ("EXC_BAD_INSTRUCTION", "SIGILL"),
    ("EXC_ARITHMETIC", "SIGFPE"),
    ("EXC_BREAKPOINT", "SIGTRAP"),
    ("EXC_CRASH", "SIGABRT"),
];
/// Maps Windows exception codes to the names that a minidump's trace uses.
const WINDOWS_EXCEPTIONS: [(&str, &str); 12] = [
    ("c0000005", "EXCEPTION_ACCESS_VIOLATION"),
    ("c0000006", "EXCEPTION_IN_PAGE_ERROR"),
    ("c0000008", "EXCEPTION_INVALID_HANDLE"),
    ("c0000017", "STATUS_NO_MEMORY"),
    ("c000001d", "EXCEPTION_ILLEGAL_INSTRUCTION"),
    ("c0000094", "EXCEPTION_INT_DIVIDE_BY_ZERO"),
    ("c0000096", "EXCEPTION_PRIV_INSTRUCTION"),
    ("c00000fd", "EXCEPTION_STACK_OVERFLOW"),
    ("c0000374", "STATUS_HEAP_CORRUPTION"),
    ("c0000409", "STATUS_STACK_BUFFER_OVERRUN"),
    ("80000003", "EXCEPTION_BREAKPOINT"),
    ("e06d7363", "unhandled-cpp-exception"),
];

static SIGNAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?-u:\b)(SIG[A-Z]{3,4})(?-u:\b)|[Ss]ignal:? ([0-9]+)",
        r"|(?-u:\b)0x([cC]0000[0-9a-fA-F]{3})(?-u:\b)|\((EXCEPTION_[A-Z_]+)\)",
    ))
});

/// Sets the kind and the message from the nearest line above a stack that names a signal.
pub(crate) fn read_heading(trace: &mut Trace, before: &[&str]) {
    // Windows crash handlers print the registers between the exception and the stack, so search further for those.
    let further =
        last_lines(before, 4 * MAX_GAP_LINES).iter().rev().filter(|line| line.contains("EXCEPTION_"));
    let mut lines = last_lines(before, MAX_GAP_LINES).iter().rev().chain(further);
    if let Some((kind, line)) = lines.find_map(|line| Some((named_in(line)?, line))) {
        (trace.kind, trace.message) = (kind, field(line));
    }
}

/// Returns the signal or the Windows exception that a line names.
pub(crate) fn named_in(line: &str) -> Option<String> {
    let Some(found) = SIGNAL.captures(line) else {
        return lookup_phrase(&DESCRIPTIONS, line).map(str::to_owned);
    };
    let signal = found.get(1).or(found.get(2)).map(|signal| native::signal_name(signal.as_str()));
    signal
        .or_else(|| found.get(3).map(|code| of_windows_code(code.as_str())))
        .or_else(|| Some(field(&found[4])))
}

/// Reads the line that a shell prints when a signal has killed a program.
pub(crate) fn of_shell(line: &str) -> Option<&'static str> {
    let line = line.trim().trim_end_matches(" (core dumped)");
    DESCRIPTIONS
        .into_iter()
        .chain([("Aborted", "SIGABRT")])
        .find(|(words, _)| line == *words)
        .map(|(_, signal)| signal)
}

/// Reads `EXC_BAD_ACCESS (SIGBUS)`, or either name alone.
pub(crate) fn of_apple(text: &str) -> Option<String> {
    let other = || text.split(' ').find(|word| word.starts_with("EXC_")).map(field);
    named_in(text).or_else(|| lookup_phrase(&MACH_EXCEPTIONS, text).map(str::to_owned)).or_else(other)
}

/// Returns the name of a Windows exception, given its eight hex digits.
pub(crate) fn of_windows_code(code: &str) -> String {
    let code = code.to_ascii_lowercase();
    lookup_phrase(&WINDOWS_EXCEPTIONS, &code).map_or_else(|| format!("0x{code}"), str::to_owned)
}
