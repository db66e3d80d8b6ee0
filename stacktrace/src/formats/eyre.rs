//! Reads the reports that eyre, color-eyre and color-backtrace print for Rust errors and panics.

use super::rust;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_MESSAGE_LINES, last_lines, value_after};
use crate::reader::location::set_location;
use crate::text::field;
use crate::{Format, Frame, Trace};

const PANICKED: &str = "The application panicked";
const LOCATION: &str = "Location:";

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (site, mut end) = location(lines).map_or((None, 0), |(site, length)| (Some(site), length));
    if site.is_none() && !is_backtrace_heading(lines[0]) {
        return None;
    }
    let before = last_lines(before, MAX_MESSAGE_LINES);
    let start = before.iter().rposition(|line| line.contains(PANICKED) || is_error_heading(line));
    let report = &before[start.unwrap_or(0)..];
    let (kind, message) = match value_after(report, "Message:") {
        Some(message) => ("panic", message),
        // color-eyre numbers the error and its causes below the heading.
        None => ("error", value_after(report, "0: ").unwrap_or_else(|| rust::error_message(report))),
    };
    let mut trace =
        Trace { format: Format::Rust, kind: field(kind), message: field(message), ..Trace::default() };
    // A span trace and custom sections may come before the backtrace.
    let is_next = |line: &&str| {
        line.contains(PANICKED)
            || line.contains("panicked at")
            || is_error_heading(line)
            || line.contains("RUST_BACKTRACE")
    };
    let mut sections = lines[end..].iter().take(MAX_MESSAGE_LINES).take_while(|line| !is_next(line));
    if let Some(heading) =
        sections.position(|line| is_backtrace_heading(line) || line.ends_with("Stack backtrace:"))
    {
        let (frames, length) = rust::read_frames(&lines[end + heading + 1..]);
        (trace.frames, end) = (frames, end + heading + 1 + length);
    }
    site.into_iter().for_each(|site| rust::add_site(&mut trace.frames, site));
    Some(Parsed::new(trace, end))
}

/// Reads the location that follows `Location:` on the same line or the next, and counts the lines.
fn location(lines: &[&str]) -> Option<(Frame, usize)> {
    let rest = lines[0].trim_start().strip_prefix(LOCATION)?;
    let (location, length) = if rest.is_empty() { (*lines.get(1)?, 2) } else { (rest, 1) };
    let mut site = Frame::default();
    set_location(&mut site, location);
    (site.line.is_some() && site.file.ends_with(".rs")).then_some((site, length))
}

fn is_backtrace_heading(line: &str) -> bool {
    line.ends_with('━') && line.contains("━ BACKTRACE ━")
}

fn is_error_heading(line: &str) -> bool {
    line.trim_start().starts_with("Error:")
}
