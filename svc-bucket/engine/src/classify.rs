//! Moves from where a program stopped toward the code to blame.

use std::collections::{BTreeSet, HashMap};

use inquest_stacktrace::{Format, Frame, Trace, file_name};

use crate::pattern::{Pattern, hash};
use crate::rules::{Family, Rules};

/// How many frames are looked at. A trace that was cut on its way to a server still has this many.
const MAX_FRAMES: usize = 200;
/// A native stack in which one function fills this many of them has overflowed, whatever its signal.
const OVERFLOW_REPEATS: usize = MAX_FRAMES / 5;
/// How often a function of an overflowed stack's cycle appears at least. Python prints three repeats.
const CYCLE_REPEATS: usize = 3;
/// How many frames an explanation names.
const NAMED_FRAMES: usize = 4;
/// The size of the smallest page, within which address randomisation changes nothing.
const PAGE_BYTES: u64 = 4096;

/// What the rules make of one trace.
#[derive(Clone, Debug)]
pub struct Classification {
    /// A short title: the kind of failure, the blamed function and its caller.
    pub signature: String,
    /// Why the reports of a bucket that starts with this one are together.
    pub explanation: String,
    /// The position of the blamed frame in the trace.
    pub blamed_frame: usize,
    pub(crate) pattern: Pattern,
}

/// How unlikely a frame's code is to hold the bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    Own,
    Library,
    Trusted,
    /// Nothing is known but an address.
    Unknown,
}

/// A frame in the terms in which stacks are compared.
#[derive(Clone, Debug)]
struct Call {
    name: String,
    /// The name tells one function from all others, which a library's name does not.
    is_exact: bool,
    trust: Trust,
    position: usize,
}

impl Rules {
    pub fn classify(&self, trace: &Trace) -> Classification {
        let family = self.family(trace.format);
        let calls = calls(family, trace);
        let suspect = calls.iter().map(|call| call.trust).min().unwrap_or(Trust::Unknown);
        let cycle = self.overflowing_cycle(trace, &calls, suspect);
        let is_overflow = !cycle.is_empty();
        let stack = if is_overflow { cycle } else { fold(&calls, suspect) };

        let blamed_frame = stack.first().map_or(0, |call| call.position);
        let caller = stack.iter().skip(1).find(|call| call.trust == suspect).filter(|call| call.is_exact);
        let kind = family.rewrite(trace.kind.clone());
        // A native message only repeats the kind, and an overflow strikes at any line of its cycle.
        let has_site = !trace.format.is_native() && !is_overflow;
        let pattern = Pattern {
            family: hash([family.name]),
            kind: (!kind.is_empty()).then(|| hash([kind.as_str()])),
            calls: stack.iter().take(self.similarity.depth).map(|call| hash([call.name.as_str()])).collect(),
            caller: caller.map(|call| hash([call.name.as_str()])),
            line: trace.frames.get(blamed_frame).and_then(|frame| frame.line).filter(|_| has_site),
            wording: wording(&trace.message).filter(|_| has_site),
        };

        let kind = if kind.is_empty() { "crash" } else { &kind };
        let blamed = stack.first().map_or("unknown code", |call| &call.name);
        let from =
            caller.filter(|_| !is_overflow).map_or(String::new(), |call| format!(" from {}", call.name));
        let explanation = if is_overflow {
            format!("These reports overflow the stack in the recursion of {}.", list(stack.iter()))
        } else {
            explain(kind, &stack, &calls[..blamed_frame])
        };
        Classification { signature: format!("{kind} in {blamed}{from}"), explanation, blamed_frame, pattern }
    }

    /// The functions whose recursion used up the stack, by name, since any of them may be on top.
    fn overflowing_cycle<'c>(&self, trace: &Trace, calls: &'c [Call], suspect: Trust) -> Vec<&'c Call> {
        let mut repeats: HashMap<&str, usize> = HashMap::new();
        let suspects = || calls.iter().filter(|call| call.trust == suspect && call.is_exact);
        suspects().for_each(|call| *repeats.entry(&call.name).or_default() += 1);
        let may_hide_overflow = trace.format == Format::Gdb && matches!(trace.kind.as_str(), "" | "SIGSEGV");
        let has_overflowed = self.overflow_kinds.contains(&trace.kind)
            || (may_hide_overflow
                && calls.len() == MAX_FRAMES
                && repeats.values().any(|n| *n >= OVERFLOW_REPEATS));
        if !has_overflowed {
            return Vec::new();
        }
        let names: BTreeSet<&str> =
            repeats.into_iter().filter(|(_, n)| *n >= CYCLE_REPEATS).map(|(name, _)| name).collect();
        names.into_iter().filter_map(|name| suspects().find(|call| call.name == name)).collect()
    }
}

fn calls(family: &Family, trace: &Trace) -> Vec<Call> {
    let frames = trace.frames.iter().take(MAX_FRAMES).enumerate();
    let mut calls: Vec<Call> =
        frames.map(|(position, frame)| call(family, trace.format, position, frame)).collect();
    if let Some(handler) = calls.iter().rposition(|call| family.handlers.contains(&call.name)) {
        calls[..=handler].iter_mut().for_each(|call| call.trust = call.trust.max(Trust::Trusted));
    }
    calls
}

fn call(family: &Family, format: Format, position: usize, frame: &Frame) -> Call {
    let module = module_name(&frame.module);
    let file = frame.file.replace('\\', "/");
    let function = family.rewrite(match format {
        Format::Python => python_name(frame, &file),
        Format::Java => frame.function.clone(),
        _ => without_template_arguments(&frame.function),
    });
    let is_trusted = family.trusted_functions.contains(&function)
        || family.trusted_modules.contains(module)
        || family.trusted_files.contains(&file);
    let trust = match (is_trusted, family.library_files.contains(&file)) {
        (true, _) => Trust::Trusted,
        (false, true) => Trust::Library,
        (false, false) => Trust::Own,
    };
    let (name, is_exact, trust) = match (frame.line, frame.offset) {
        _ if !function.is_empty() => (function, true, trust),
        (Some(line), _) => (format!("{}:{line}", file_name(&file)), true, trust),
        (None, Some(offset)) => (format!("{module}+{offset:#x}"), true, trust),
        _ if !module.is_empty() => (module.to_owned(), false, trust),
        _ => (format!("??+{:#x}", frame.address.unwrap_or(0) % PAGE_BYTES), false, Trust::Unknown),
    };
    Call { name, is_exact, trust, position }
}

/// The calls from the blamed one outwards, each once, with every turn of a recursion left out.
fn fold(calls: &[Call], suspect: Trust) -> Vec<&Call> {
    let mut stack: Vec<&Call> = Vec::new();
    for call in calls.iter().skip_while(|call| call.trust != suspect) {
        match stack.iter().position(|earlier| earlier.name == call.name) {
            Some(turn) if call.is_exact && call.trust == suspect => stack.truncate(turn + 1),
            None if call.is_exact || call.trust == suspect => stack.push(call),
            _ => {}
        }
    }
    stack
}

fn explain(kind: &str, stack: &[&Call], passed_over: &[Call]) -> String {
    let mut text = match stack {
        [] => format!("These reports show {kind} and no frames."),
        [blamed] => format!("These reports show {kind} in {}.", blamed.name),
        [blamed, callers @ ..] => format!(
            "These reports show {kind} in {}, called through {} or nearly so.",
            blamed.name,
            list(callers.iter())
        ),
    };
    let trusted: Vec<&Call> = passed_over.iter().filter(|call| call.is_exact).collect();
    if !trusted.is_empty() {
        text += &format!(" Passed over as trusted: {}.", list(trusted.iter().rev()));
    }
    text
}

fn list<'c>(calls: impl ExactSizeIterator<Item = &'c &'c Call>) -> String {
    let more = if calls.len() > NAMED_FRAMES { " and more" } else { "" };
    calls.take(NAMED_FRAMES).map(|call| call.name.as_str()).collect::<Vec<_>>().join(", ") + more
}

/// A library's name without its folder and version.
fn module_name(path: &str) -> &str {
    let name = file_name(path);
    let Some((stem, _)) = name.split_once(".so") else { return name };
    let is_version = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    stem.rsplit_once('-').filter(|(_, version)| is_version(version)).map_or(stem, |(stem, _)| stem)
}

/// Python prints a bare name, which many modules may share. Only its line tells one lambda from the next.
fn python_name(frame: &Frame, file: &str) -> String {
    let module = file_name(file.trim_end_matches("/__init__.py")).trim_end_matches(".py");
    match (frame.function.as_str(), frame.line) {
        ("", _) => String::new(),
        ("<lambda>", Some(line)) => format!("{module}.<lambda>:{line}"),
        (function, _) => format!("{module}.{function}"),
    }
}

/// The instances of a template share their source, and so their bugs.
fn without_template_arguments(function: &str) -> String {
    if function.starts_with('<') {
        return function.to_owned();
    }
    let (name, operator) = function.split_at(function.rfind("operator").unwrap_or(function.len()));
    let mut depth = 0usize;
    let outside = |character: &char| {
        depth += usize::from(*character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*character == '>'));
        is_outside
    };
    let name: String = name.chars().filter(outside).collect();
    if depth == 0 { name + operator } else { name }
}

/// A message's fixed words: those outside quotes that are plain letters. Numbers, ids and paths are not.
fn wording(message: &str) -> Option<u64> {
    let unquoted = message.split(['"', '\'']).step_by(2).flat_map(|part| part.split([' ', ',', ':', '=']));
    let words: Vec<&str> =
        unquoted.filter(|word| !word.is_empty() && word.chars().all(char::is_alphabetic)).collect();
    (!words.is_empty()).then(|| hash(words))
}
