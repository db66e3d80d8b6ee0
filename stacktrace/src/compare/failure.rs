//! A trace reduced to the parts that can be compared between builds.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use crate::{FaultKind, Format, Frame, Trace, file_name, short_name};

/// The names of the frames that Python creates for comprehensions before version 3.12.
const COMPREHENSIONS: [&str; 3] = ["<listcomp>", "<dictcomp>", "<setcomp>"];

/// The parts of a trace that can be compared between two builds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub fault: FaultKind,
    /// The kind exactly as the trace names it.
    pub kind: String,
    /// The frames of the program's own code, innermost first.
    pub calls: Vec<Call>,
    /// Whether optimization may have removed the innermost calls from the trace.
    pub may_lack_top: bool,
}

/// One frame of a [`Failure`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function's [`short_name`].
    pub function: String,
    /// The name of the source file. If it is empty, any file matches.
    pub file: String,
    /// The line in the trace. It is used only in messages.
    pub line: Option<u32>,
    /// The lines that match this call. `None` matches every line.
    pub lines: Option<RangeInclusive<u32>>,
}

impl Failure {
    /// Reduces a trace. `own` receives each frame with its depth, and returns `None` for a frame outside the program's
    /// own code.
    pub fn new(trace: &Trace, mut own: impl FnMut(usize, &Frame) -> Option<Call>) -> Failure {
        let (mut calls, mut has_exact_top) = (Vec::<Call>::new(), false);
        let mut is_in_comprehension = false;
        for (depth, frame) in trace.frames.iter().enumerate() {
            let Some(call) = own(depth, frame) else { continue };
            has_exact_top |= depth == 0 && frame.line.is_some();
            match calls.last_mut() {
                Some(inner) if is_in_comprehension => inner.function = call.function,
                _ => calls.push(call),
            }
            is_in_comprehension = COMPREHENSIONS.contains(&frame.function.as_str());
        }
        // Sanitizers and Valgrind list inlined frames. gdb hides an inlined frame that is at its first instruction, and
        // other native traces may list none.
        let lists_inlined = matches!(trace.format, Format::Sanitizer | Format::Valgrind) && has_exact_top;
        let may_lack_top = trace.format.is_native() && !lists_inlined;
        Failure { fault: trace.fault(), kind: trace.kind.clone(), calls, may_lack_top }
    }

    /// Whether the line of the innermost frame identifies the bug. It does not for a hang or a stack overflow, which
    /// can stop at any line.
    pub fn has_fixed_location(&self) -> bool {
        !matches!(self.fault, FaultKind::Hang | FaultKind::StackOverflow)
    }

    /// Returns a key that distinguishes this failure from other failures of the same build.
    pub fn signature(&self) -> String {
        let (cycle, top) = (cycle(&self.calls), self.calls.first());
        let function = top.map(|call| &call.function);
        match self.fault {
            FaultKind::StackOverflow if !cycle.is_empty() => format!("{} {cycle:?}", self.kind),
            FaultKind::Hang => format!("{} {function:?}", self.kind),
            _ => {
                let caller =
                    self.calls.iter().map(|call| &call.function).find(|name| Some(*name) != function);
                format!("{} {:?} {caller:?}", self.kind, top.map(Call::to_string))
            }
        }
    }
}

impl Call {
    /// Creates a call that matches only the frame's line.
    pub fn at(frame: &Frame) -> Call {
        let line = frame.line.filter(|line| *line > 0);
        let (function, file) = (short_name(&frame.function).to_owned(), file_name(&frame.file).to_owned());
        Call { function, file, line, lines: line.map(|line| line..=line) }
    }

    /// Creates a call that matches any line of the frame's function, in any file.
    pub fn anywhere(frame: &Frame) -> Call {
        Call { file: String::new(), lines: None, ..Call::at(frame) }
    }

    pub(super) fn is_in_function_of(&self, other: &Call) -> bool {
        self.function == other.function
            && (self.file == other.file || self.file.is_empty() || other.file.is_empty())
    }

    pub(super) fn is_at(&self, other: &Call) -> bool {
        let overlaps = |(a, b): (&RangeInclusive<u32>, &RangeInclusive<u32>)| {
            a.start() <= b.end() && b.start() <= a.end()
        };
        self.is_in_function_of(other) && self.lines.as_ref().zip(other.lines.as_ref()).is_none_or(overlaps)
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.function.is_empty() { "unnamed code" } else { &self.function })?;
        match (self.file.as_str(), self.line) {
            ("", _) => Ok(()),
            (file, Some(line)) => write!(f, " ({file}:{line})"),
            (file, None) => write!(f, " ({file})"),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.kind.is_empty() { "a failure" } else { &self.kind })?;
        self.calls.first().map_or(Ok(()), |top| write!(f, " in {top}"))
    }
}

/// Returns the functions that appear at least three times in a stack.
pub(super) fn cycle(stack: &[Call]) -> BTreeSet<&str> {
    let recurs = |function: &&str| stack.iter().filter(|call| call.function == *function).nth(2).is_some();
    stack.iter().map(|call| call.function.as_str()).filter(recurs).collect()
}
