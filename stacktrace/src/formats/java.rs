//! Exceptions of the JVM, with their causes and suppressed exceptions.

use std::sync::LazyLock;

use regex::Regex;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, last, push_exception, push_frame};
use crate::paths::JVM_EXTENSIONS;
use crate::text::{field, indentation, pattern};
use crate::{Format, Frame, MAX_FRAMES, MAX_RELATED, Role, Trace};

/// How many further lines one frame may be wrapped over.
const MAX_WRAPPED_LINES: usize = 2;
const UNCAUGHT: &str = "Exception in thread \"";
/// Reactor cuts an exception's stack short, and prints the whole of it below this line.
const REACTOR_STACK: &str = "Original Stack Trace:";

/// A class at the start of a line, or one anywhere whose name says that it is an exception.
static CLASS_FIRST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((?:[a-z_][\w$]*\.)+[A-Z][\w$]*|[\w$]*(?:Exception|Error))(?:\([\w$.]+\))?(?::|$)")
});
static CLASS_WITHIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"((?:[a-z_][\w$]*\.)+[\w$]*(?:Exception|Error|Throwable))(?:\([\w$.]+\))?(?::|$)")
});
static OMITTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\.\.\.|…) ?([0-9]+) (?:more|common frames omitted)"));

/// One exception of a chain, with the frames printed for it.
#[derive(Default)]
struct Exception<'t> {
    kind: &'t str,
    message: &'t str,
    frames: Vec<Frame>,
    /// How many outer frames it shares with the exception that wraps it.
    omitted: usize,
    /// The blanks before its first frame.
    margin: &'t str,
}

/// The exceptions read so far, outermost first.
struct Chain<'t> {
    causes: Vec<Exception<'t>>,
    /// The exceptions that are not on the way to the first cause. The last takes the frames while `in_side`.
    sides: Vec<(Role, Exception<'t>)>,
    in_side: bool,
    /// The depth of the `Suppressed:` line whose block is being read.
    suppressed_at: Option<usize>,
}

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    frame_at(lines)?;
    let outermost = heading_before(last(before, MAX_MESSAGE_LINES));
    let mut chain = Chain { causes: vec![outermost], sides: Vec::new(), in_side: false, suppressed_at: None };
    let (mut next, mut end) = (0, 0);
    while let Some(&line) = lines.get(next) {
        let text = line.trim_start();
        let in_message = chain.current().frames.is_empty() && chain.current().omitted == 0;
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            chain.current().add(frame, indentation(line), next > end);
            next += length;
            end = next;
            continue;
        }
        next += 1;
        if let Some(omitted) = OMITTED.captures(text) {
            chain.current().omitted = omitted[1].parse().unwrap_or(0);
            end = next;
        } else if text.trim_end() == REACTOR_STACK {
            chain.resume();
            end = next;
        } else if chain.open(line) {
            end = next;
        } else if text.contains(UNCAUGHT)
            || super::java_threads::heading(text).is_some()
            || (!in_message && starts_exception(text))
            || next > end + if in_message { MAX_MESSAGE_LINES } else { MAX_GAP_LINES }
        {
            break;
        }
    }
    Some(Found::new(chain.into_trace(), end))
}

/// Whether the line is the heading of a new trace rather than a stray line between frames.
pub(super) fn starts_exception(text: &str) -> bool {
    text.contains(UNCAUGHT) || CLASS_FIRST.is_match(text) || CLASS_WITHIN.is_match(text)
}

impl<'t> Chain<'t> {
    fn current(&mut self) -> &mut Exception<'t> {
        let side = self.sides.last_mut().filter(|_| self.in_side).map(|(_, exception)| exception);
        side.or(self.causes.last_mut()).expect("a chain starts with one exception")
    }

    /// Goes back to the exception that the last one was suppressed in, whose frames are given anew.
    fn resume(&mut self) {
        (self.in_side, self.suppressed_at) = (false, None);
        self.current().frames.clear();
    }

    /// Starts the exception that the line introduces, if it introduces one.
    fn open(&mut self, line: &'t str) -> bool {
        let Some((label, rest)) = line.trim_start().split_once(": ") else { return false };
        let depth = indentation(line).len();
        // Where the blanks were lost, a cause counts as the main exception's.
        let is_indented = !self.current().margin.is_empty() && depth > 0;
        let in_suppressed = is_indented && self.suppressed_at.is_some_and(|start| depth >= start);
        let role = match label {
            "Caused by" if !in_suppressed => None,
            "Caused by" | "Suppressed" => Some(Role::Other),
            "Wrapped by" => Some(Role::Wrapper),
            _ => return false,
        };
        if !in_suppressed {
            self.suppressed_at = (label == "Suppressed").then_some(depth);
        }
        // A circular reference names an exception that was already printed.
        let role = role.or(rest.starts_with("[CIRCULAR").then_some(Role::Other));
        self.in_side = role.is_some();
        match role {
            None => self.causes.push(Exception::named(rest)),
            Some(role) => {
                self.sides.truncate(MAX_RELATED);
                self.sides.push((role, Exception::named(rest)));
            }
        }
        true
    }

    fn into_trace(self) -> Trace {
        let mut trace = Trace { format: Format::Java, ..Trace::default() };
        let mut causes = self.causes;
        // A cause that was cut off before its frames cannot be told from others of its type.
        while causes.pop_if(|cause| cause.frames.is_empty() && cause.omitted == 0).is_some() {}
        let mut outermost_first: Vec<&Frame> = Vec::new();
        for cause in &causes {
            outermost_first.truncate(cause.omitted);
            outermost_first.extend(cause.frames.iter().rev());
        }
        trace.frames = outermost_first.into_iter().rev().take(MAX_FRAMES).cloned().collect();
        if let Some(first) = causes.pop() {
            (trace.kind, trace.message) = (field(first.kind), field(first.message));
        }
        for (role, other) in causes.into_iter().rev().map(|cause| (Role::Wrapper, cause)).chain(self.sides) {
            push_exception(&mut trace.related, role, other.kind, other.message, other.frames);
        }
        trace
    }
}

impl<'t> Exception<'t> {
    /// Reads `package.Class: message`.
    fn named(text: &'t str) -> Exception<'t> {
        let text = text.trim_start();
        let kind = text.split([':', '(', ' ']).next().unwrap_or_default();
        let message = text.split_once(':').map_or("", |(_, message)| message);
        Exception { kind, message, ..Exception::default() }
    }

    fn add(&mut self, frame: Frame, margin: &'t str, after_text: bool) {
        // The JVM indents all frames alike, so earlier ones with another margin were lines of the message.
        let gains_tab = margin.contains('\t') && !self.margin.contains('\t');
        if margin != self.margin && (gains_tab || (after_text && !self.margin.contains('\t'))) {
            self.frames.clear();
        }
        if self.frames.is_empty() {
            self.margin = margin;
        }
        push_frame(&mut self.frames, frame);
    }
}

/// Finds the line that names the exception, above a message of any number of lines.
fn heading_before<'t>(before: &[&'t str]) -> Exception<'t> {
    let lines = || before.iter().rev().map(|line| line.trim_start());
    let uncaught = |line: &'t str| Some(line.split_once(UNCAUGHT)?.1.split_once("\" ")?.1);
    let within = |line: &'t str| Some(&line[CLASS_WITHIN.find(line)?.start()..]);
    let heading = (lines().find_map(uncaught))
        .or_else(|| lines().find(|line| CLASS_FIRST.is_match(line)))
        .or_else(|| lines().find_map(within));
    heading.map(Exception::named).unwrap_or_default()
}

/// Reads the frame that `lines` starts with, and counts its lines.
pub(super) fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    let text = lines[0]
        .trim_start()
        .strip_prefix("at")
        .filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))?;
    if let Some(frame) = frame(text) {
        return Some((frame, 1));
    }
    let mut joined = text.to_owned();
    let rest = lines[1..].iter().map(|line| line.trim_start()).take_while(|line| !line.starts_with("at "));
    for (index, line) in rest.take(MAX_WRAPPED_LINES).enumerate() {
        joined.push_str(line);
        if let Some(frame) = frame(&joined) {
            return Some((frame, index + 2));
        }
    }
    // The name is whole if the frame was cut off after its parenthesis.
    let (name, _) = text
        .trim_start()
        .split_once('(')
        .filter(|(name, place)| !name.contains(' ') && !place.contains(')'))?;
    Some((named_frame(name)?, 1))
}

/// Reads `module/package.Class.method(File.java:3)`, and the jar that logging libraries add.
fn frame(text: &str) -> Option<Frame> {
    let (name, rest) = text.split_once('(')?;
    let (place, rest) = rest.split_once(')')?;
    let mut frame = named_frame(name.trim())?;
    // A thread dump puts the module before the file.
    let in_module =
        place.split_once('/').filter(|(module, place)| !module.is_empty() && !place.contains('/'));
    if let Some((module, _)) = in_module {
        frame.module = field(module.split('@').next().unwrap_or(module));
    }
    let place = in_module.map_or(place, |(_, place)| place);
    let (file, line) = place.split_once(':').unwrap_or((place, ""));
    frame.line = line.parse().ok().filter(|line| *line > 0);
    let is_unknown = is_unknown_place(file);
    let is_file = !file.contains([' ', '/', '\\']) && (file.contains('.') || frame.line.is_some());
    // Other runtimes' frames also begin with `at`; theirs have a column, a path or parameters.
    if !(is_unknown || is_file) || line.contains(':') || (name.trim().contains(' ') && frame.line.is_none()) {
        return None;
    }
    if !is_unknown {
        frame.file = field(file);
    }
    let jar = rest.trim_start_matches([' ', '~']).strip_prefix('[').and_then(|jar| jar.split(':').next());
    if let Some(jar) = jar.filter(|jar| jar.ends_with(".jar")) {
        frame.module = field(jar);
    }
    Some(frame)
}

/// Whether this is what the JVM prints in a frame's parentheses when it knows no line.
pub(super) fn is_place(text: &str) -> bool {
    is_unknown_place(text.rsplit('/').next().unwrap_or(text))
        || JVM_EXTENSIONS.iter().any(|ending| text.ends_with(ending))
}

/// A wrapped line may have lost its blank.
fn is_unknown_place(file: &str) -> bool {
    let is = |words: &str| {
        file.bytes().filter(|byte| *byte != b' ').map(|byte| byte.to_ascii_lowercase()).eq(words.bytes())
    };
    is("nativemethod") || is("unknownsource") || is("<generated>")
}

fn named_frame(name: &str) -> Option<Frame> {
    // A slash before a digit is part of a hidden class's name.
    let slash =
        name.rmatch_indices('/').find(|(at, _)| !name[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    let (modules, function) = slash.map_or(("", name), |(at, _)| (&name[..at], &name[at + 1..]));
    let (class, _) = function.rsplit_once('.').filter(|(class, _)| !class.contains(' '))?;
    let module = modules.rsplit('/').next().and_then(|module| module.split('@').next()).unwrap_or_default();
    (!class.is_empty()).then(|| Frame {
        function: field(function),
        module: field(module),
        ..Frame::default()
    })
}
