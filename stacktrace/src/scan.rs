//! Offers each line of a text to all readers, and chooses among their results.

use crate::formats::{READERS, php, sanitizer, stackless, valgrind};
use crate::reader::Parsed;
use crate::{Format, Frame, MAX_TRACES, ParseError, Trace, file_name};

/// Limits the lines that discarded results may cover in total, as a multiple of the text's length. Past the limit the
/// first reader that succeeds wins, which keeps the time linear.
const MAX_DISCARDED_PASSES: usize = 8;
/// A trace between the lines of another trace is accepted only if it has a kind and at least this many frames.
const MIN_INTERLEAVED_FRAMES: usize = 2;

struct Scan {
    traces: Vec<Trace>,
    /// The [`Parsed::form_order`] of the last trace.
    form_order: u8,
    /// How many more lines discarded results may cover.
    discard_budget: usize,
}

/// Returns every trace in the lines, in order.
pub(crate) fn traces(lines: &[&str]) -> Result<Vec<Trace>, ParseError> {
    let mut scan =
        Scan { traces: Vec::new(), form_order: 0, discard_budget: MAX_DISCARDED_PASSES * lines.len() };
    let (mut unread, mut next, mut previous) = (0, 0, None);
    while next < lines.len() {
        let (before, rest) = (&lines[unread..next], &lines[next..]);
        let best = scan.best_parse(before, rest, |_| true);
        let Some(parsed) = best.or_else(|| sanitizer::read_without_heading(before, rest)) else {
            next += 1;
            continue;
        };
        let end = next + parsed.lines.max(1);
        let interleaved = scan.interleaved(&parsed.trace, &lines[next..end]);
        let following = Some(&parsed.trace).filter(|trace| !trace.frames.is_empty());
        let previous = std::mem::replace(&mut previous, following.map(|trace| trace.format));
        scan.add_stackless(before, previous, following)?;
        [parsed].into_iter().chain(interleaved).try_for_each(|parsed| scan.add(parsed))?;
        (unread, next) = (end, end);
    }
    scan.add_stackless(&lines[unread..], previous, None)?;
    if scan.traces.is_empty() {
        scan.traces.push(lines.iter().find_map(|line| php::read_warning(line)).ok_or(ParseError::NoTrace)?);
    }
    Ok(scan.traces)
}

/// Whether a trace is only a warning: a UBSan location without a stack, calls that a browser logged, or a PHP warning.
pub(crate) fn is_warning(trace: &Trace) -> bool {
    is_location_only(trace)
        || matches!(
            (trace.format, trace.kind.as_str()),
            (Format::Node, "" | "Warning") | (Format::Php, php::WARNING)
        )
}

impl Scan {
    /// Runs the wanted readers on the first line, and returns the result with the highest score.
    fn best_parse(
        &mut self,
        before: &[&str],
        lines: &[&str],
        is_wanted: impl Fn(Format) -> bool,
    ) -> Option<Parsed> {
        let mut best: Option<Parsed> = None;
        for (_, read) in READERS.iter().filter(|(format, _)| is_wanted(*format)) {
            let Some(parsed) = read(before, lines) else { continue };
            let is_better = best.as_ref().is_none_or(|best| score(&parsed.trace) > score(&best.trace));
            let discarded = if is_better { best.replace(parsed) } else { Some(parsed) };
            self.discard_budget =
                self.discard_budget.saturating_sub(discarded.map_or(0, |discarded| discarded.lines));
            if self.discard_budget == 0 {
                break;
            }
        }
        best
    }

    /// Finds traces of other runtimes among the lines of `outer`, whose reader skipped the lines that it did not
    /// recognize.
    fn interleaved(&mut self, outer: &Trace, lines: &[&str]) -> Vec<Parsed> {
        let mut all = Vec::new();
        if lines.len() <= score(outer).0 + MIN_INTERLEAVED_FRAMES {
            return all;
        }
        let (mut unread, mut next) = (1, 1);
        while next < lines.len() {
            let is_other = |format| !are_confusable(format, outer.format);
            let rest = Some(&lines[next..]).filter(|rest| !is_gdb_line(rest[0]));
            let Some(parsed) = rest.and_then(|rest| self.best_parse(&lines[unread..next], rest, is_other))
            else {
                next += 1;
                continue;
            };
            next += parsed.lines.max(1);
            unread = next;
            let Trace { kind, frames, .. } = &parsed.trace;
            let is_read = || outer.frames.iter().any(|frame| is_same_call(frame, &frames[0]));
            if !kind.is_empty() && frames.len() >= MIN_INTERLEAVED_FRAMES && !is_read() {
                all.push(parsed);
            }
        }
        all
    }

    /// Adds a trace, or merges it with the previous one if both show the same failure.
    fn add(&mut self, Parsed { trace, form_order, .. }: Parsed) -> Result<(), ParseError> {
        if trace.frames.is_empty() {
            return Ok(());
        }
        let is_later_form = form_order > std::mem::replace(&mut self.form_order, form_order);
        if let Some(last) = self.traces.last_mut().filter(|last| is_later_form && last.format == trace.format)
            && !last.frames.is_empty()
            && last.frames.iter().zip(&trace.frames).all(|(one, other)| is_same_call(one, other))
        {
            let is_more_complete =
                last.kind.is_empty() || (trace.frames.len() > last.frames.len() && last.related.is_empty());
            if is_more_complete && !trace.kind.is_empty() {
                *last = trace;
            }
            return Ok(());
        }
        self.traces.pop_if(|last| is_warning_about(last, &trace) || valgrind::is_fatal_access(last, &trace));
        self.push(trace)
    }

    /// Adds the failures without a stack that appear in lines no reader consumed, except for those that belong to an
    /// adjacent trace.
    fn add_stackless(
        &mut self,
        lines: &[&str],
        previous: Option<Format>,
        following: Option<&Trace>,
    ) -> Result<(), ParseError> {
        for (at, line) in lines.iter().enumerate() {
            let Some(stackless_trace) = stackless::read(line) else { continue };
            let is_shown = previous
                .is_some_and(|format| stackless::ends_report(&stackless_trace, format, at))
                || following
                    .is_some_and(|trace| stackless::begins_report(&stackless_trace, trace, lines.len() - at));
            let is_repeat = |last: &Trace| {
                last.frames.is_empty()
                    && (last.format, &last.kind) == (stackless_trace.format, &stackless_trace.kind)
            };
            if !is_shown && !self.traces.last().is_some_and(is_repeat) {
                self.push(stackless_trace)?;
            }
        }
        Ok(())
    }

    fn push(&mut self, trace: Trace) -> Result<(), ParseError> {
        if self.traces.len() == MAX_TRACES {
            return Err(ParseError::TooManyTraces);
        }
        self.traces.push(trace);
        Ok(())
    }
}

/// Scores a reader's result by its number of frames, and then by whether it has a kind.
fn score(trace: &Trace) -> (usize, bool) {
    let related = trace.related.iter().map(|stack| stack.frames.len());
    let threads = trace.threads.iter().map(|thread| thread.frames.len());
    (trace.frames.len() + related.chain(threads).sum::<usize>(), !trace.kind.is_empty())
}

/// Whether a line looks like a gdb frame or variable. The longest reports consist mostly of such lines, and offering
/// them to every reader again would double the time.
fn is_gdb_line(line: &str) -> bool {
    line.contains(" = ") || (line.starts_with('#') && (line.contains(" 0x") || line.contains("=0x")))
}

/// Whether the readers of two formats may accept each other's frames, as all native formats do.
fn are_confusable(one: Format, other: Format) -> bool {
    one == other || (one.is_native() && other.is_native())
}

fn is_same_call(one: &Frame, other: &Frame) -> bool {
    let agree = |a: Option<u64>, b: Option<u64>| a.zip(b).is_none_or(|(a, b)| a == b);
    one.function == other.function
        && agree(one.line.map(u64::from), other.line.map(u64::from))
        && agree(one.offset, other.offset)
}

fn is_location_only(trace: &Trace) -> bool {
    trace.format == Format::Sanitizer
        && matches!(&trace.frames[..], [frame] if frame.function.is_empty() && frame.address.is_none())
}

/// Whether `warning` is a UBSan warning about a line that is on the stack of `crash`.
fn is_warning_about(warning: &Trace, crash: &Trace) -> bool {
    let is_there = |frame: &Frame| {
        let location = &warning.frames[0];
        frame.line == location.line && file_name(&frame.file) == file_name(&location.file)
    };
    is_location_only(warning) && !is_location_only(crash) && crash.frames.iter().any(is_there)
}
