//! Prepares a report for comparison with the crashes of one instrumented binary.
//!
//! The report often comes from another compiler and machine. Its paths differ, optimisation has moved lines and removed
//! frames, and its innermost frames may belong to libraries and sanitizers.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::RangeInclusive;

use inquest_stacktrace::{
    Call, Comparison, Corruption, Failure, FaultKind, Format, Frame, Trace, compare, file_name,
    is_system_header, short_name,
};
use inquest_symex_runner::{Callee, Program};

/// The number of lines by which compilers may disagree about a faulting instruction.
pub(crate) const LINE_TOLERANCE: u32 = 3;
/// The number of lines by which compilers may disagree about a call, whose arguments may span several lines.
const CALL_LINE_TOLERANCE: u32 = 5;

/// Which sources a binary was built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// The same sources as the report's program, so line numbers are compared.
    Reported,
    /// The sources of another commit, so only the kind of crash and the function names are compared.
    Other,
}

/// The names and lines that a binary has code for.
#[derive(Debug, Default)]
pub(crate) struct Symbols {
    functions: HashSet<String>,
    lines_by_file_name: HashMap<String, BTreeSet<u32>>,
    /// The functions that are called at each file name and line. `None` is a call through a pointer, and an empty name
    /// is a call into a library.
    calls: HashMap<(String, u32), Vec<Option<String>>>,
    /// For each function, the file's name and the first and last line of each of its definitions.
    extents: HashMap<String, Vec<(String, RangeInclusive<u32>)>>,
}

pub(crate) struct Report {
    trace: Trace,
    /// For each frame of the trace, whose code it is and the call to compare.
    frames: Vec<(Owner, Call)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Program,
    /// Possibly a function that this binary has only inlined. The frame is compared if the crash also has that
    /// function.
    Unknown,
    Library,
}

impl Symbols {
    pub(crate) fn of(program: &Program) -> Self {
        let mut symbols = Self::default();
        let name_of = |file| file_name(program.file_path(file)).to_owned();
        let mut by_file = vec![BTreeSet::new(); program.files.len()];
        let starts = program.functions.iter().filter_map(|function| function.line.as_ref());
        for line in program.blocks.iter().flat_map(|block| &block.lines).chain(starts) {
            by_file[line.file as usize].insert(line.line);
        }
        for (file, lines) in (0..).zip(by_file) {
            symbols.lines_by_file_name.entry(name_of(file)).or_default().extend(lines);
        }
        let names: Vec<&str> = program.functions.iter().map(|function| short_name(&function.name)).collect();
        for (callee, line) in program.blocks.iter().filter_map(|it| it.call.as_ref().zip(it.lines.last())) {
            let callee = match callee {
                Callee::Function(id) => Some(names[*id as usize].to_owned()),
                Callee::External(_) => Some(String::new()),
                Callee::Indirect => None,
            };
            symbols.calls.entry((name_of(line.file), line.line)).or_default().push(callee);
        }
        for (function, name) in program.functions.iter().zip(&names) {
            let Some(start) = function.line else { continue };
            let lines = program.blocks[function.blocks.start as usize..function.blocks.end as usize]
                .iter()
                .flat_map(|it| &it.lines);
            let last = lines.filter(|it| it.file == start.file).map(|it| it.line).max().unwrap_or(start.line);
            symbols
                .extents
                .entry((*name).to_owned())
                .or_default()
                .push((name_of(start.file), start.line..=last));
        }
        symbols.functions = names.into_iter().map(str::to_owned).collect();
        symbols
    }

    pub(crate) fn owns(&self, frame: &Frame) -> bool {
        self.owner(frame, Build::Reported) == Owner::Program
    }

    fn owner(&self, frame: &Frame, build: Build) -> Owner {
        let has_file = self.lines_by_file_name.contains_key(file_name(&frame.file));
        let is_elsewhere = !frame.file.is_empty() && !has_file && build == Build::Reported;
        if frame.function.is_empty() || is_system_header(&frame.file) || is_elsewhere {
            Owner::Library
        } else if self.functions.contains(short_name(&frame.function))
            || (self.has_code_near(frame, LINE_TOLERANCE) && build == Build::Reported)
        {
            Owner::Program
        } else {
            Owner::Unknown
        }
    }

    fn has_code_near(&self, frame: &Frame, distance: u32) -> bool {
        self.lines_by_file_name.get(file_name(&frame.file)).zip(frame.line).is_some_and(|(lines, line)| {
            lines.range(line.saturating_sub(distance)..=line.saturating_add(distance)).next().is_some()
        })
    }

    /// Corrects a frame in which gdb shows a function with a line from another function that was inlined into it. The
    /// real location is one of the calls to the inlined function, or a line nearby, because optimisers reorder
    /// statements.
    fn call_with_inlined_line(&self, frame: &Frame) -> Option<Call> {
        let (call, line) = (Call::at(frame), frame.line?);
        let holds =
            |(file, lines): &(String, RangeInclusive<u32>)| *file == call.file && lines.contains(&line);
        let own = self.extents.get(&call.function).filter(|own| !own.iter().any(holds))?;
        let is_inlined =
            |name: &String| self.extents.get(name).is_some_and(|extents| extents.iter().any(holds));
        own.iter().find_map(|(file, lines)| {
            let calls_it = |line: &u32| {
                self.calls.get(&(file.clone(), *line)).is_some_and(|it| it.iter().flatten().any(is_inlined))
            };
            let (first, last) = (lines.clone().find(calls_it)?, lines.clone().rfind(calls_it)?);
            let lines = Some(first.saturating_sub(LINE_TOLERANCE)..=last + LINE_TOLERANCE);
            Some(Call { file: file.clone(), line: Some(first), lines, ..call.clone() })
        })
    }

    /// Converts a frame into a call with a range of acceptable lines. A neighbouring line is accepted only if this
    /// binary does not have the frame's code on the exact line. Otherwise it would be another statement, and perhaps
    /// another bug.
    fn call_of(&self, frame: &Frame, callee: Option<&Frame>) -> Call {
        if let Some(call) = self.call_with_inlined_line(frame) {
            return call;
        }
        let call = Call::at(frame);
        let Some(line) = call.line else { return call };
        let tolerance = match callee.map(|callee| short_name(&callee.function)) {
            None if self.has_code_near(frame, 0) => 0,
            None => LINE_TOLERANCE,
            Some(name) => {
                let mut callees = self.calls.get(&(call.file.clone(), line)).into_iter().flatten();
                let is_known = self.functions.contains(name);
                let is_made_here =
                    callees.any(|it| it.as_ref().is_none_or(|it| it == if is_known { name } else { "" }));
                if is_made_here { 0 } else { CALL_LINE_TOLERANCE }
            }
        };
        Call { lines: Some(line.saturating_sub(tolerance)..=line.saturating_add(tolerance)), ..call }
    }
}

impl Report {
    pub(crate) fn new(trace: &Trace, symbols: &Symbols, build: Build) -> Self {
        let prepare = |(depth, frame): (usize, &Frame)| {
            let call = match build {
                Build::Reported => symbols.call_of(frame, trace.frames[..depth].last()),
                Build::Other => Call::anywhere(frame),
            };
            (symbols.owner(frame, build), call)
        };
        Self { trace: trace.clone(), frames: trace.frames.iter().enumerate().map(prepare).collect() }
    }

    pub(crate) fn trace(&self) -> &Trace {
        &self.trace
    }

    pub(crate) fn is_hang(&self) -> bool {
        self.trace.fault() == FaultKind::Hang
    }

    pub(crate) fn compare(&self, crash: &Trace) -> Comparison {
        let mut found = failure_of(crash);
        let mut expected = Failure::new(&self.trace, |depth, _| {
            let (owner, call) = &self.frames[depth];
            let is_own = match owner {
                Owner::Program => true,
                Owner::Unknown => found.calls.iter().any(|found| found.function == call.function),
                Owner::Library => false,
            };
            is_own.then(|| call.clone())
        });
        if matches!(found.fault, FaultKind::Checked(_))
            && !matches!(self.trace.format, Format::Sanitizer | Format::Valgrind)
        {
            allow_for_sanitizer(self.trace.corruption(), &mut expected, &mut found);
        }
        compare(&expected, &found)
    }
}

/// Relaxes the comparison for a report from a build without a sanitizer, which cannot name a memory error. If the
/// report suggests memory corruption, any sanitizer error matches.
fn allow_for_sanitizer(corruption: Corruption, expected: &mut Failure, found: &mut Failure) {
    if corruption != Corruption::None {
        expected.fault = found.fault.clone();
    }
    // A smashed stack is detected when the function returns, but the bad write may be anywhere in the function or its
    // callees.
    let is_on_stack = found.fault == FaultKind::Checked("stack-buffer-overflow".to_owned());
    if let Some(owner) =
        expected.calls.first_mut().filter(|_| corruption == Corruption::SmashedStack && is_on_stack)
    {
        owner.lines = None;
        let inner = found.calls.iter().position(|call| call.function == owner.function);
        found.calls.drain(..inner.unwrap_or(0));
    }
}

/// Converts a crash for comparison. All its frames are used, because the runner returns only the program's own frames.
fn failure_of(crash: &Trace) -> Failure {
    Failure::new(crash, |_, frame| Some(Call::at(frame)))
}

/// Returns the text by which crashes are deduplicated.
pub(crate) fn signature(crash: &Trace) -> String {
    failure_of(crash).signature()
}

#[cfg(test)]
mod tests {
    use inquest_stacktrace::Match::{self, Same, Similar, Unrelated};

    use super::*;

    /// Reads `KIND function@file:line ...`.
    fn trace(text: &str) -> Trace {
        let mut words = text.split(' ');
        let kind = words.next().unwrap().to_owned();
        let frame = |word: &str| {
            let [function, file, line] = word.split(['@', ':']).collect::<Vec<_>>()[..] else { panic!() };
            Frame {
                function: function.into(),
                file: file.into(),
                line: line.parse().ok(),
                ..Frame::default()
            }
        };
        Trace { kind, frames: words.map(frame).collect(), ..Trace::default() }
    }

    /// The binary has no code on line 11, and calls `copy` on lines 20 and 22.
    fn level(build: Build, report: &str, crash: &str) -> Match {
        let symbols = Symbols {
            functions: ["main", "text", "copy"].map(String::from).into(),
            lines_by_file_name: [("p.c".to_owned(), (1..100).filter(|line| *line != 11).collect())].into(),
            calls: [20, 22].map(|line| (("p.c".to_owned(), line), vec![Some("copy".to_owned())])).into(),
            extents: [("copy", 5..=15), ("text", 18..=40), ("main", 80..=99)]
                .map(|(name, lines)| (name.to_owned(), vec![("p.c".to_owned(), lines)]))
                .into(),
        };
        Report::new(&trace(report), &symbols, build).compare(&trace(crash)).level
    }

    #[test]
    fn a_line_may_differ_only_where_the_binary_has_no_such_code() {
        for (expected, report) in [
            (Same, "SEGV memcpy@asan.cpp:7 copy@/ci/p.c:10 text@/ci/p.c:21 main@/ci/p.c:90"),
            (Same, "SIGSEGV memcpy@/usr/include/p.c:29 copy@p.c:10 main@p.c:90"),
            (Same, "SIGSEGV copy@p.c:11 text@p.c:20 main@p.c:90"),
            (Similar, "SIGSEGV copy@p.c:12 text@p.c:20 main@p.c:90"),
            (Similar, "SIGSEGV copy@p.c:10 text@p.c:22 main@p.c:90"),
        ] {
            let crash = "SIGSEGV copy@/b/p.c:10 text@/b/p.c:20 main@/b/p.c:90";
            assert_eq!(level(Build::Reported, report, crash), expected, "{report}");
        }
    }

    #[test]
    fn a_line_of_an_inlined_function_matches_its_call_site() {
        let report = "SIGSEGV text@p.c:7 main@p.c:90";
        assert_eq!(level(Build::Reported, report, "SIGSEGV text@p.c:23 main@p.c:90"), Same);
        assert_eq!(level(Build::Reported, report, "SIGSEGV text@p.c:35 main@p.c:90"), Similar);
    }

    #[test]
    fn another_commit_may_move_lines_and_files() {
        let report = "SIGFPE copy@new.c:10 main@p.c:90";
        assert_eq!(level(Build::Other, report, "SIGFPE copy@p.c:55 main@p.c:70"), Same);
        assert_eq!(level(Build::Other, report, "SIGFPE text@p.c:10 main@p.c:90"), Unrelated);
        assert_eq!(level(Build::Other, report, "SIGABRT copy@p.c:10 main@p.c:90"), Unrelated);
    }
}
