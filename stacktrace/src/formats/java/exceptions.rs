//! Reads JVM exceptions, with their causes and suppressed exceptions.

use std::sync::LazyLock;

use regex::Regex;

use super::frames::frame_at;
use super::heading::{CLASS_FIRST, CLASS_WITHIN, UNCAUGHT, starts_exception};
use super::threads;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::stack::{push_exception, push_frame};
use crate::text::{field, indentation, pattern};
use crate::{Format, Frame, MAX_FRAMES, MAX_RELATED, Role, Trace};

/// Reactor truncates an exception's stack, and prints the complete stack below this line.
const REACTOR_STACK: &str = "Original Stack Trace:";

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
    /// The indentation of its first frame.
    margin: &'t str,
}

/// The exceptions read so far, outermost first.
struct Chain<'t> {
    causes: Vec<Exception<'t>>,
    /// The exceptions that do not lead to the root cause. While `in_other` is set, new frames go to the last of them.
    others: Vec<(Role, Exception<'t>)>,
    in_other: bool,
    /// The indentation of the `Suppressed:` line whose block is being read.
    suppressed_at: Option<usize>,
}

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame_at(lines)?;
    let outermost = heading_before(last_lines(before, MAX_MESSAGE_LINES));
    let mut chain =
        Chain { causes: vec![outermost], others: Vec::new(), in_other: false, suppressed_at: None };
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
            || threads::heading(text).is_some()
            || (!in_message && starts_exception(text))
            || next > end + if in_message { MAX_MESSAGE_LINES } else { MAX_GAP_LINES }
        {
            break;
        }
    }
    Some(Parsed::new(chain.into_trace(), end))
}

impl<'t> Chain<'t> {
    fn current(&mut self) -> &mut Exception<'t> {
        let other_exception =
            self.others.last_mut().filter(|_| self.in_other).map(|(_, exception)| exception);
        other_exception.or(self.causes.last_mut()).expect("a chain starts with one exception")
    }

    /// Leaves the suppressed exception and returns to the main one, whose frames are about to be printed again.
    fn resume(&mut self) {
        (self.in_other, self.suppressed_at) = (false, None);
        self.current().frames.clear();
    }

    /// Starts a new exception if the line introduces one, and returns whether it did.
    fn open(&mut self, line: &'t str) -> bool {
        let Some((prefix, rest)) = line.trim_start().split_once(": ") else { return false };
        let depth = indentation(line).len();
        // If the indentation was lost, every cause is assigned to the main exception.
        let is_indented = !self.current().margin.is_empty() && depth > 0;
        let in_suppressed = is_indented && self.suppressed_at.is_some_and(|start| depth >= start);
        let role = match prefix {
            "Caused by" if !in_suppressed => None,
            "Caused by" | "Suppressed" => Some(Role::Other),
            "Wrapped by" => Some(Role::Wrapper),
            _ => return false,
        };
        if !in_suppressed {
            self.suppressed_at = (prefix == "Suppressed").then_some(depth);
        }
        // A circular reference names an exception that was already printed.
        let role = role.or(rest.starts_with("[CIRCULAR").then_some(Role::Other));
        self.in_other = role.is_some();
        match role {
            None => self.causes.push(Exception::named(rest)),
            Some(role) => {
                self.others.truncate(MAX_RELATED);
                self.others.push((role, Exception::named(rest)));
            }
        }
        true
    }

    fn into_trace(self) -> Trace {
        let mut trace = Trace { format: Format::Java, ..Trace::default() };
        let mut causes = self.causes;
        // Drop a cause that was truncated before its frames, since it would look like every other exception of its
        // type.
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
        for (role, other) in causes.into_iter().rev().map(|cause| (Role::Wrapper, cause)).chain(self.others) {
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
        // The JVM indents all frames alike, so earlier frames with a different indentation were part of the message.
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
