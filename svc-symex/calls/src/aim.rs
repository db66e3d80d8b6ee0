//! A report as the repository sees it, and how a run compares with it.

use std::collections::{HashMap, HashSet};

use inquest_manifest::Tree;
use inquest_source::ParsedFile;
use inquest_stacktrace::{Call, Comparison, Failure, Format, Frame, Match, PathIndex, Trace, compare};

use crate::{Dialect, message};

/// What the scrubber and Sentry's SDKs leave in the place of what they remove.
const MARKS: [&str; 7] = ["[secret]", "[personal]", "[email]", "[ip]", "[card]", "[Filtered]", "/USER"];
/// A report's line is cut at 512 bytes, with its indentation.
const MAX_WHOLE_LINE_BYTES: usize = 400;

pub struct Aim {
    pub report: Trace,
    /// The exceptions that passed through the repository, from the first of their chain to the last. There is at least one.
    exceptions: Vec<Exception>,
    /// The literals in the report's functions, the innermost function's first.
    pub(crate) constants: Vec<String>,
    /// The attributes that the innermost line names. In a message they are code, and not data.
    pub(crate) attributes: Vec<String>,
}

struct Exception {
    /// 0 for the report's own stack, and from 1 on for its related ones.
    stack: usize,
    trace: Trace,
    /// For each of its frames, the same frame with the repository's path and line, if it is in the product.
    own: Vec<Option<Frame>>,
}

/// A frame of the report.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub reported: &'a Frame,
    /// The same with the repository's path and line, if it is in the product. A line that is not there is missing.
    pub own: Option<&'a Frame>,
    /// Its stack and its depth, as the report's context counts them.
    pub position: (usize, usize),
    /// Whether it belongs to the exception that came out at the end.
    pub is_last: bool,
}

impl Aim {
    /// There is none if no frame of the report is in the repository.
    pub fn new(report: &Trace, tree: &impl Tree, dialect: &dyn Dialect) -> Option<Self> {
        let index = PathIndex::new(tree.paths().iter().filter(|path| !dialect.is_test(path)));
        let mut files = Files { read: &|path| tree.read(path), dialect, parsed: HashMap::new() };
        let mut exceptions = Vec::new();
        for (stack, trace) in report.exceptions() {
            let locate = |(depth, frame): (usize, &Frame)| {
                let source = report.context.of_frame(stack, depth).map_or("", |context| &context.source);
                index
                    .resolve(frame)
                    .candidates()
                    .into_iter()
                    .find_map(|path| files.locate(frame, source, path))
            };
            let mut own: Vec<_> = trace.frames.iter().enumerate().map(locate).collect();
            // A test may call `main` itself, so the line that does nothing else is no part of the failure.
            if let [_, .., outermost] = &mut own.iter_mut().filter(|it| it.is_some()).collect::<Vec<_>>()[..]
            {
                outermost.take_if(|frame| {
                    frame.function == dialect.top_level() && dialect.is_launch(files.code_of(frame))
                });
            }
            exceptions.extend(own.iter().any(Option::is_some).then_some(Exception { stack, trace, own }));
        }
        let mut seen = HashSet::new();
        let frames =
            exceptions.last()?.own.iter().flatten().filter(|it| seen.insert((&it.file, &it.function)));
        let constants = frames.flat_map(|frame| files.constants_of(frame)).collect();
        let attributes = files.attributes_of(exceptions.last()?.own.iter().flatten().next()?);
        Some(Self { report: report.clone(), exceptions, constants, attributes })
    }

    /// Every frame of the exceptions that passed through the repository: the last exception's first, and innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Place<'_>> {
        self.exceptions.iter().rev().enumerate().flat_map(|(age, exception)| {
            exception.trace.frames.iter().zip(&exception.own).enumerate().map(
                move |(depth, (reported, own))| Place {
                    reported,
                    own: own.as_ref(),
                    position: (exception.stack, depth),
                    is_last: age == 0,
                },
            )
        })
    }

    /// Those of the [frames](Self::frames) that are in the product.
    pub fn places(&self) -> impl Iterator<Item = (&Frame, Place<'_>)> {
        self.frames().filter_map(|place| Some((place.own?, place)))
    }

    /// The exception that came out of the repository's code.
    pub fn exception(&self) -> &Trace {
        &self.last().trace
    }

    /// The outermost frame in the repository, where the application's call came in.
    pub fn entry(&self) -> &Frame {
        self.last().own.iter().flatten().next_back().expect("an aim's exceptions have frames of the product")
    }

    fn last(&self) -> &Exception {
        self.exceptions.last().expect("an aim has an exception")
    }

    /// Compares a test's failure with the report. Also gives the message that stands for the reported one.
    pub fn compare(
        &self,
        found: &Trace,
        dialect: &dyn Dialect,
        is_type: &dyn Fn(&str) -> bool,
    ) -> (Comparison, String) {
        let is_own = |frame: &Frame| !dialect.is_test(&frame.file);
        let mut chain: Vec<Trace> = found.exceptions().map(|(_, trace)| trace).collect();
        chain.retain(|trace| trace.frames.iter().any(is_own));
        let failure = |trace: &Trace| Failure::new(trace, |_, frame| is_own(frame).then(|| Call::at(frame)));
        let Some((last, earlier)) = chain.split_last() else {
            return (Comparison::unrelated(describe(found)), String::new());
        };
        let (expected, failed) = (self.last().failure(), failure(last));
        let mut comparison = compare(&expected, &failed);
        if comparison.level == Match::Same {
            let entry = Call::at(self.entry());
            let is_entry = |call: &Call| (&call.function, &call.file) == (&entry.function, &entry.file);
            // What the application caught itself, a test need not raise. Only Python's stacks end where an exception
            // was caught, and so tell.
            let cause = self.exceptions[..self.exceptions.len() - 1]
                .iter()
                .find(|it| it.trace.format != Format::Python || it.own.last().is_some_and(Option::is_some));
            let lacks =
                |cause: &Failure| !earlier.iter().any(|it| compare(cause, &failure(it)).level == Match::Same);
            comparison = if !failed.calls.iter().any(is_entry) {
                // Almost anything can be raised by calling an inner function with a wrong value.
                Comparison::similar(format!("{failed}, without a call of {}", self.entry().function))
            } else if expected.has_fixed_place()
                && !message::may_agree(&self.exception().message, &last.message, is_type)
            {
                Comparison::similar(format!("{}, with another message", describe(last)))
            } else if let Some(cause) = cause.map(Exception::failure).filter(lacks) {
                Comparison::similar(format!("{failed}, but not after {cause}"))
            } else {
                Comparison::SAME
            };
        }
        // Where the stack runs out decides the message, so that of an overflow says nothing.
        let message = if expected.has_fixed_place() { &last.message } else { &self.exception().message };
        (comparison, message.clone())
    }
}

impl Exception {
    fn failure(&self) -> Failure {
        Failure::new(&self.trace, |depth, _| self.own[depth].as_ref().map(Call::at))
    }
}

/// Whether a part of a text from a report was removed before it was stored.
pub fn is_scrubbed(text: &str) -> bool {
    MARKS.iter().any(|mark| text.contains(mark))
}

/// An exception with its message and its innermost place.
pub(crate) fn describe(trace: &Trace) -> String {
    let place = trace.frames.first().map(|frame| format!(" in {frame}")).unwrap_or_default();
    let message = trace.message.lines().next().map(|line| format!(": {line}")).unwrap_or_default();
    format!("{}{place}{message}", trace.kind)
}

struct Files<'t> {
    read: &'t dyn Fn(&str) -> Option<String>,
    dialect: &'t dyn Dialect,
    parsed: HashMap<String, (String, ParsedFile)>,
}

impl Files<'_> {
    fn get(&mut self, path: &str) -> &(String, ParsedFile) {
        self.parsed.entry(path.to_owned()).or_insert_with(|| {
            let text = (self.read)(path).unwrap_or_default();
            let parsed = ParsedFile::new(path, &text);
            (text, parsed)
        })
    }

    /// The frame in this file, if the file has its function. An application's `app.py` is often not the repository's.
    fn locate(&mut self, frame: &Frame, source: &str, path: &str) -> Option<Frame> {
        let dialect = self.dialect;
        let (text, parsed) = self.get(path);
        let is_named = |name: &str| name == frame.function;
        // The code of a module, a class body, a lambda or a comprehension is in no function of that name.
        let is_defined = parsed.functions().iter().any(|function| is_named(&function.name));
        let is_nameless = dialect.is_nameless(&frame.function, text);
        let is_inside = |line: usize| match frame.function == dialect.top_level() {
            true => parsed.functions_at(line).all(|function| function.lines.start == line),
            false => (is_nameless && !is_defined) || parsed.functions_at(line).any(|it| is_named(&it.name)),
        };
        let (source, reported) =
            (source.lines().next().unwrap_or_default().trim(), frame.line.unwrap_or(0) as usize);
        // Of a line that was scrubbed or cut, only the number is known.
        let is_changed = source.len() >= MAX_WHOLE_LINE_BYTES || is_scrubbed(source);
        let has_source = !source.is_empty() && !is_changed;
        let fits = |(index, code): &(usize, &str)| {
            let is_same = if has_source {
                code.trim() == source
            } else {
                index + 1 == reported && !code.trim().is_empty()
            };
            is_same && is_inside(*index)
        };
        let line = text
            .lines()
            .enumerate()
            .filter(fits)
            .map(|(index, _)| index + 1)
            .min_by_key(|it| it.abs_diff(reported));
        let shares_directory =
            path.rsplit('/').zip(frame.file.rsplit(['/', '\\'])).take_while(|(a, b)| a == b).count() > 1;
        (line.is_some() || (is_defined && (shares_directory || frame.line.is_none()))).then(|| Frame {
            file: path.to_owned(),
            line: line.map(|it| it as u32),
            ..frame.clone()
        })
    }

    fn code_of(&mut self, frame: &Frame) -> &str {
        let (text, _) = self.get(&frame.file);
        frame.line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default()
    }

    fn attributes_of(&mut self, frame: &Frame) -> Vec<String> {
        let names =
            self.code_of(frame).split('.').skip(1).filter_map(|rest| message::words(rest).first().copied());
        names.filter(|name| !name.starts_with(char::is_numeric)).map(str::to_owned).collect()
    }

    fn constants_of(&mut self, frame: &Frame) -> Vec<String> {
        const MAX_BYTES: usize = 60;
        let (_, parsed) = self.get(&frame.file);
        let function = frame.line.and_then(|line| parsed.functions_at(line as usize - 1).last());
        let literals = function.into_iter().flat_map(|function| parsed.literals(function.lines.clone()));
        literals
            .filter(|it| it.text.len() <= MAX_BYTES && !it.text.contains('\n'))
            .map(|it| it.text.to_owned())
            .collect()
    }
}
