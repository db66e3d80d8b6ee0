//! Decides whether a crash is the one in a report.
//!
//! The report often comes from another compiler and machine: its paths differ, optimisation has moved
//! lines and removed frames, and frames of libraries and sanitizers lie on top.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use inquest_stacktrace::{Frame, ReportKind, Trace, file_name};
use inquest_symex_runner::Program;

/// The kind of a trace that shows where a run was when its time was up.
pub const HANG: &str = "hang";

/// Whether a report is of a program that did not end.
pub fn is_hang(report: &Trace) -> bool {
    report.report_kind == ReportKind::Hang || report.kind == HANG
}

/// How far compilers disagree about the line of a faulting instruction.
pub(crate) const LINE_TOLERANCE: u32 = 3;
/// How far they disagree about the line of a call, whose arguments may fill several lines.
const CALL_LINE_TOLERANCE: u32 = 5;
/// How many innermost frames inlining or a tail call may have hidden from the report.
const MAX_HIDDEN_FRAMES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Different,
    /// The same place, but with other callers, a neighbouring line or a related kind of fault.
    SameSite,
    Exact,
}

/// Which sources a binary was built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// Those of the report, so that lines count.
    Reported,
    /// Another commit, so that only the kind of crash and the functions count.
    Other,
}

/// The names and lines that a binary has code for.
#[derive(Debug, Default)]
pub(crate) struct Symbols {
    functions: HashSet<String>,
    lines_by_file_name: HashMap<String, BTreeSet<u32>>,
}

pub(crate) struct Report {
    fault: Fault,
    build: Build,
    frames: Vec<ReportedFrame>,
}

struct ReportedFrame {
    frame: Frame,
    owner: Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Program,
    /// Perhaps a function that this binary has only inlined. It counts if a crash shows it.
    Unknown,
    Library,
}

/// A frame reduced to what two builds can agree on.
#[derive(Clone, Copy)]
struct Call<'a> {
    function: &'a str,
    line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Fault {
    Unknown,
    Segmentation,
    Arithmetic,
    Abort,
    Trap,
    StackOverflow,
    Hang,
    /// An error that AddressSanitizer names.
    Memory(String),
}

impl fmt::Display for Likeness {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Different => "another crash",
            Self::SameSite => "the same crash site, but not the same callers, line or kind of fault",
            Self::Exact => "the same kind of crash with the same frames",
        })
    }
}

impl Symbols {
    pub(crate) fn of(program: &Program) -> Self {
        let mut by_file = vec![BTreeSet::new(); program.files.len()];
        let starts = program.functions.iter().filter_map(|function| function.line.as_ref());
        for line in program.blocks.iter().flat_map(|block| &block.lines).chain(starts) {
            by_file[line.file as usize].insert(line.line);
        }
        let mut lines_by_file_name: HashMap<String, BTreeSet<u32>> = HashMap::new();
        for (file, lines) in by_file.into_iter().enumerate() {
            let name = file_name(program.file_path(file as u32)).to_owned();
            lines_by_file_name.entry(name).or_default().extend(lines);
        }
        let functions = program.functions.iter().map(|function| base_name(&function.name).to_owned());
        Self { functions: functions.collect(), lines_by_file_name }
    }

    fn owner(&self, frame: &Frame, build: Build) -> Owner {
        let has_function = self.functions.contains(base_name(&frame.function));
        let lines = self.lines_by_file_name.get(file_name(&frame.file));
        let has_line = lines.zip(frame.line).is_some_and(|(lines, line)| {
            lines.range(line.saturating_sub(LINE_TOLERANCE)..=line.saturating_add(LINE_TOLERANCE)).count() > 0
        });
        let is_elsewhere = !frame.file.is_empty() && lines.is_none() && build == Build::Reported;
        if frame.function.is_empty() || is_system_header(&frame.file) || is_elsewhere {
            Owner::Library
        } else if has_function || (has_line && build == Build::Reported) {
            Owner::Program
        } else {
            Owner::Unknown
        }
    }

    pub(crate) fn owns(&self, frame: &Frame) -> bool {
        self.owner(frame, Build::Reported) == Owner::Program
    }
}

impl Report {
    pub(crate) fn new(trace: &Trace, symbols: &Symbols, build: Build) -> Self {
        let frame =
            |frame: &Frame| ReportedFrame { frame: frame.clone(), owner: symbols.owner(frame, build) };
        let fault = if is_hang(trace) { Fault::Hang } else { Fault::named(&trace.kind) };
        Self { fault, build, frames: trace.frames.iter().map(frame).collect() }
    }

    pub(crate) fn is_hang(&self) -> bool {
        self.fault == Fault::Hang
    }

    pub(crate) fn likeness(&self, crash: &Trace) -> Likeness {
        let fault = Fault::named(&crash.kind);
        let found: Vec<Call> =
            crash.frames.iter().filter(|frame| !is_system_header(&frame.file)).map(Call::of).collect();
        let is_own = |reported: &&ReportedFrame| match reported.owner {
            Owner::Unknown => position(&found, base_name(&reported.frame.function)).is_some(),
            owner => owner == Owner::Program,
        };
        let mut reported: Vec<Call> =
            self.frames.iter().filter(is_own).map(|it| Call::of(&it.frame)).collect();
        let may_hide = self.frames.first().is_some_and(|top| !is_own(&top) || top.frame.line.is_none());
        if self.build == Build::Other {
            reported.iter_mut().for_each(|call| call.line = None);
        }
        if fault == Fault::Hang && self.is_hang() {
            return compare_hangs(&reported, &found);
        }
        if fault == Fault::StackOverflow && matches!(self.fault, Fault::Segmentation | Fault::StackOverflow) {
            return compare_recursions(&reported, &found);
        }
        self.fault.likeness(&fault).min(compare_stacks(&reported, &found, may_hide))
    }
}

fn compare_stacks(reported: &[Call], found: &[Call], may_hide: bool) -> Likeness {
    let Some(top) = reported.first() else { return Likeness::Different };
    let Some(hidden) = position(found, top.function) else { return Likeness::Different };
    let shift = top.shift(&found[hidden]);
    if hidden > 0 {
        let is_unreported = |call: &Call| position(reported, call.function).is_none();
        let fits = hidden <= MAX_HIDDEN_FRAMES && shift == 0 && found[..hidden].iter().all(is_unreported);
        return if may_hide && fits { Likeness::SameSite } else { Likeness::Different };
    }
    let (reported, found) = (callers(reported), callers(found));
    match shift {
        0 if is_subsequence(reported, found) || is_subsequence(found, reported) => Likeness::Exact,
        0..=LINE_TOLERANCE => Likeness::SameSite,
        _ => Likeness::Different,
    }
}

/// A report shows any moment of the loop, so what it has above the function that holds the loop does not count.
fn compare_hangs(reported: &[Call], found: &[Call]) -> Likeness {
    let Some(depth) = found.first().and_then(|top| position(reported, top.function)) else {
        return Likeness::Different;
    };
    let (reported, found) = (callers(&reported[depth..]), callers(found));
    if is_subsequence(reported, found) || is_subsequence(found, reported) {
        Likeness::Exact
    } else {
        Likeness::SameSite
    }
}

/// The stack runs out at an arbitrary place in the cycle, so only the cycle counts.
fn compare_recursions(reported: &[Call], found: &[Call]) -> Likeness {
    let (reported_cycle, found_cycle) = (cycle(reported), cycle(found));
    if reported_cycle.is_empty() {
        // Either one frame is too large for the stack, or the report shows only the innermost frames.
        let in_cycle = reported.iter().take(2).any(|call| found_cycle.contains(call.function));
        let least = if in_cycle { Likeness::SameSite } else { Likeness::Different };
        compare_stacks(reported, found, true).max(least)
    } else if reported_cycle.is_disjoint(&found_cycle) {
        Likeness::Different
    } else if reported_cycle.is_subset(&found_cycle) {
        Likeness::Exact
    } else {
        Likeness::SameSite
    }
}

/// A trace as gdb or a sanitizer prints it, so that it can be sent in as a report.
pub fn report_text(trace: &Trace) -> String {
    let is_signal = trace.kind.starts_with("SIG");
    let mut text = match trace.kind.as_str() {
        kind if is_signal => format!("Program terminated with signal {kind}, under Inquest.\n"),
        HANG => format!("==1==ERROR: Inquest: {HANG}\n"),
        kind => format!("==1==ERROR: AddressSanitizer: {kind}\n"),
    };
    for (index, frame) in trace.frames.iter().enumerate() {
        let line = frame.line.map(|line| format!(":{line}")).unwrap_or_default();
        text += &if is_signal {
            format!("#{index}  {} () at {}{line}\n", frame.function, frame.file)
        } else {
            format!("    #{index} 0x0 in {} {}{line}\n", frame.function, frame.file)
        };
    }
    text
}

/// Whether a program can make this kind of error and run on, unless AddressSanitizer watches.
pub fn needs_sanitizer(kind: &str) -> bool {
    ["buffer", "use-after", "container-overflow"].iter().any(|word| kind.contains(word))
}

/// What tells one crash from another.
pub(crate) fn signature(crash: &Trace) -> String {
    let calls: Vec<Call> = crash.frames.iter().map(Call::of).collect();
    let cycle = cycle(&calls);
    if Fault::named(&crash.kind) == Fault::StackOverflow && !cycle.is_empty() {
        return format!("{} {cycle:?}", crash.kind);
    }
    if crash.kind == HANG {
        return format!("{HANG} {:?}", calls.first().map(|call| call.function));
    }
    let caller = calls.iter().map(|call| call.function).find(|function| *function != calls[0].function);
    format!("{} {:?} {caller:?}", crash.kind, crash.frames.first().map(Frame::to_string))
}

/// The functions that a stack holds again and again.
fn cycle<'a>(stack: &[Call<'a>]) -> BTreeSet<&'a str> {
    let recurs = |function: &&str| stack.iter().filter(|call| call.function == *function).nth(2).is_some();
    stack.iter().map(|call| call.function).filter(recurs).collect()
}

/// The callers, up to where recursion starts. The frames beyond depend on the input's nesting.
fn callers<'s, 'a>(stack: &'s [Call<'a>]) -> &'s [Call<'a>] {
    let recurs = |index: &usize| position(&stack[index + 1..], stack[*index].function).is_some();
    &stack[1..=(0..stack.len()).find(recurs).unwrap_or(stack.len() - 1)]
}

fn is_subsequence(short: &[Call], long: &[Call]) -> bool {
    let mut rest = long.iter();
    short
        .iter()
        .all(|call| rest.any(|it| it.function == call.function && it.shift(call) <= CALL_LINE_TOLERANCE))
}

fn position(stack: &[Call], function: &str) -> Option<usize> {
    stack.iter().position(|call| call.function == function)
}

impl<'a> Call<'a> {
    fn of(frame: &'a Frame) -> Self {
        Self { function: base_name(&frame.function), line: frame.line.filter(|line| *line > 0) }
    }

    /// How many lines apart two calls are. An unknown line agrees with every other.
    fn shift(&self, other: &Call) -> u32 {
        self.line.zip(other.line).map_or(0, |(line, other)| line.abs_diff(other))
    }
}

impl Fault {
    fn named(kind: &str) -> Self {
        let kind = kind.trim().to_ascii_lowercase();
        match kind.strip_prefix("sig").unwrap_or(&kind) {
            "segv" | "bus" | "null-deref" | "null-dereference" => Self::Segmentation,
            "fpe" => Self::Arithmetic,
            "abrt" | "abort" => Self::Abort,
            "ill" | "trap" => Self::Trap,
            "stack-overflow" => Self::StackOverflow,
            HANG => Self::Hang,
            name if name.contains("by-zero") || name.contains("by zero") => Self::Arithmetic,
            name if name.contains("assert") => Self::Abort,
            name if name.contains("null") => Self::Segmentation,
            name if name.contains("double-free") => Self::Memory("double-free".to_owned()),
            // libFuzzer does not say which signal it was.
            "" | "unknown" | "undefined-behavior" | "deadly-signal" => Self::Unknown,
            _ => Self::Memory(kind),
        }
    }

    /// How much a crash of the kind `found` resembles a report of this kind.
    fn likeness(&self, found: &Fault) -> Likeness {
        use Fault::*;
        match (self, found) {
            // A run that does not end cannot stand in for a crash.
            (Hang, _) | (_, Hang) => Likeness::Different,
            _ if self == found => Likeness::Exact,
            (Unknown, _) => Likeness::Exact,
            // Where a stray access lands depends on the build, and on whether a sanitizer watches.
            (Segmentation | Memory(_), Segmentation | Memory(_)) => Likeness::SameSite,
            // The C library aborts on some of the damage that a sanitizer names.
            (Abort, Memory(_)) | (Memory(_), Abort) => Likeness::SameSite,
            _ => Likeness::Different,
        }
    }
}

/// A function's name without its scope, parameters, template arguments and the optimiser's suffixes.
pub(crate) fn base_name(function: &str) -> &str {
    let (mut start, mut end, mut depth) = (0, function.len(), 0_usize);
    for (index, character) in function.char_indices() {
        match character {
            '(' if depth == 0 && index > start => {
                end = end.min(index);
                break;
            }
            '<' | '(' | '[' | '{' => {
                end = if index > start { end.min(index) } else { end };
                depth += 1;
            }
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            '.' | '@' if depth == 0 && index > start => {
                end = end.min(index);
                break;
            }
            ':' | ' ' if depth == 0 && !function[index + 1..].starts_with(['<', '[']) => {
                (start, end) = (index + 1, function.len());
            }
            _ => {}
        }
    }
    function[start..end].trim_end()
}

/// Code that the system's headers inline into a program differs between compilers and their options.
pub(crate) fn is_system_header(file: &str) -> bool {
    file.starts_with("/usr/include/") || file.starts_with("/usr/lib/") || file.contains("/include/c++/")
}

#[cfg(test)]
mod tests {
    use super::*;
    use Likeness::*;

    /// Reads `KIND function@file:line ...`, in which the file and the line are optional.
    fn trace(text: &str) -> Trace {
        let mut words = text.split(' ');
        let kind = words.next().unwrap().to_owned();
        let frame = |word: &str| {
            let (function, place) = word.split_once('@').unwrap_or((word, ""));
            let (file, line) = place.split_once(':').unwrap_or((place, ""));
            Frame {
                function: function.into(),
                file: file.into(),
                line: line.parse().ok(),
                ..Frame::default()
            }
        };
        Trace { kind, frames: words.map(frame).collect(), ..Trace::default() }
    }

    fn likeness(build: Build, report: &str, crash: &str) -> Likeness {
        let symbols = Symbols {
            functions: ["main", "value", "array", "text", "copy"].map(String::from).into(),
            lines_by_file_name: [("p.c".to_owned(), (1..100).collect())].into(),
        };
        Report::new(&trace(report), &symbols, build).likeness(&trace(crash))
    }

    #[test]
    fn what_another_compiler_changes_is_tolerated() {
        let crash = "SIGSEGV copy@/b/p.c:10 text@/b/p.c:20 value@/b/p.c:40 main@/b/p.c:90";
        for (expected, report) in [
            (
                Exact,
                "SEGV memcpy@asan.cpp:7 copy@/ci/p.c:10 text@/ci/p.c:21 value@/ci/p.c:40 main@/ci/p.c:90",
            ),
            (Exact, "SIGSEGV memcpy@/usr/include/p.c:29 copy@p.c:10 value@p.c:40 main@p.c:90 _start"),
            (Exact, "deadly-signal copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
            (Exact, "SIGSEGV copy.isra.0 text.part.3 value main"),
            (Exact, "SIGSEGV copy@p.c:10 text@p.c:20 value@p.c:40 array@p.c:30 value@p.c:50 main@p.c:90"),
            (SameSite, "SIGSEGV copy@p.c:12 text@p.c:20 value@p.c:40 main@p.c:90"),
            (SameSite, "SIGSEGV copy@p.c:10 array@p.c:31 value@p.c:50 main@p.c:90"),
            (SameSite, "heap-buffer-overflow copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
            (SameSite, "SIGSEGV memcpy text@p.c:20 value@p.c:40 main@p.c:90"),
            (Different, "SIGSEGV text@p.c:20 value@p.c:40 main@p.c:90"),
            (Different, "SIGSEGV copy@p.c:17 text@p.c:20 value@p.c:40 main@p.c:90"),
            (Different, "SIGFPE copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
            (Different, "SIGSEGV memcpy _start"),
        ] {
            assert_eq!(likeness(Build::Reported, report, crash), expected, "{report}");
        }
    }

    #[test]
    fn another_commit_may_move_lines_and_files() {
        let report = "SIGFPE copy@new.c:10 main@p.c:90";
        assert_eq!(likeness(Build::Other, report, "SIGFPE copy@p.c:55 main@p.c:70"), Exact);
        assert_eq!(likeness(Build::Other, report, "SIGFPE text@p.c:10 main@p.c:90"), Different);
        assert_eq!(likeness(Build::Other, report, "SIGABRT copy@p.c:10 main@p.c:90"), Different);
    }

    #[test]
    fn a_stack_overflow_is_known_by_its_cycle() {
        let report = "stack-overflow text value array value array value array";
        let check = |crash| likeness(Build::Reported, report, crash);
        assert_eq!(check("stack-overflow array value array value array value"), Exact);
        assert_eq!(check("stack-overflow text copy copy copy copy"), Different);
    }

    #[test]
    fn a_hang_is_known_by_its_function_and_is_no_reported_crash() {
        assert_eq!(likeness(Build::Reported, "SIGSEGV text@p.c:20", "hang text@p.c:20"), Different);
        assert_eq!(likeness(Build::Reported, "hang text@p.c:20", "SIGSEGV text@p.c:20"), Different);
        assert_eq!(likeness(Build::Reported, "hang text@p.c:20", "hang text@p.c:29"), Exact);
        assert_eq!(signature(&trace("hang text@p.c:20")), signature(&trace("hang text@p.c:29")));
    }

    #[test]
    fn names_lose_what_compilers_print_differently() {
        for name in [
            "parse",
            "parse.constprop.0",
            "json::Reader::parse(char const*, std::pair<int, int>) const",
            "int json::Reader<std::string>::parse<int>(int)",
            "(anonymous namespace)::parse(int)",
            "parse[abi:cxx11](int)",
            "parse@plt",
        ] {
            assert_eq!(base_name(name), "parse", "{name}");
        }
    }
}
