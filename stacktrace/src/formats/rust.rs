//! Rust's panics, with a short backtrace, a full one or none, and the backtraces of errors.

use std::sync::LazyLock;

use regex::Regex;

use super::{Found, MAX_GAP_LINES, MAX_MESSAGE_LINES, last, native, push_frame, set_place};
use crate::packages::{PackagePath, is_same_package};
use crate::text::{field, pattern};
use crate::{Format, Frame, Trace};

const PANICKED: &str = " panicked at ";
const STANDARD_CRATES: [&str; 5] = ["std::", "core::", "alloc::", "rust_", "__rust"];

/// What the compiler adds to a name to tell crates and instances apart.
static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Found> {
    if is_backtrace_heading(lines[0]) {
        return read_error(before, lines);
    }
    let (thread, place) = panic_heading(lines[0])?;
    let mut trace = Trace { format: Format::Rust, kind: "panic".to_owned(), ..Trace::default() };
    trace.thread.name = field(thread);
    let ends = |line: &&str| {
        is_backtrace_heading(line) || panic_heading(line).is_some() || line.contains("RUST_BACKTRACE")
    };
    let rest = &lines[1..lines.len().min(MAX_MESSAGE_LINES)];
    let body = &rest[..rest.iter().position(ends).unwrap_or(rest.len())];
    // Before Rust 1.73 the message came first, in quotes.
    let (message, place) = match place.strip_prefix('\'') {
        Some(quoted) => quoted
            .rsplit_once("', ")
            .or_else(|| Some((quoted, body.iter().find_map(|line| line.rsplit_once("', "))?.1)))?,
        None => (body.first().copied().unwrap_or_default(), place.strip_suffix(':').unwrap_or(place)),
    };
    trace.message = field(message);
    let mut site = Frame::default();
    set_place(&mut site, place);
    site.line?;

    let mut end = 1;
    if rest.get(body.len()).is_some_and(|line| is_backtrace_heading(line)) {
        let (frames, length) = read_frames(&lines[body.len() + 2..]);
        (trace.frames, end) = (frames, body.len() + 2 + length);
    }
    add_site(&mut trace.frames, site);
    Some(Found { trace, lines: end })
}

/// A failed allocation, or an error that `main` returned with a backtrace.
fn read_error(before: &[&str], lines: &[&str]) -> Option<Found> {
    frame(lines.get(1)?)?;
    let (frames, length) = read_frames(&lines[1..]);
    let heading = last(before, MAX_GAP_LINES).iter().rev().find_map(|line| match line.trim_start() {
        line if line.starts_with("memory allocation of ") => Some(("out-of-memory", line)),
        line => Some(("error", line.strip_prefix("Error: ")?)),
    });
    let (kind, message) = heading.unwrap_or_default();
    let trace = Trace {
        format: Format::Rust,
        kind: field(kind),
        message: field(message),
        frames,
        ..Trace::default()
    };
    Some(Found { trace, lines: 1 + length })
}

/// The thread's name, and what follows `panicked at`.
fn panic_heading(line: &str) -> Option<(&str, &str)> {
    let (thread, rest) = line.contains(PANICKED).then(|| line.split_once(PANICKED))??;
    Some((thread.split_once("thread '")?.1.rsplit_once('\'')?.0, rest))
}

fn is_backtrace_heading(line: &str) -> bool {
    line.trim_start().eq_ignore_ascii_case("stack backtrace:")
}

/// Without debug information, the place of the panic is the only line that is known.
fn add_site(frames: &mut Vec<Frame>, site: Frame) {
    let is_standard =
        |name: &str| STANDARD_CRATES.iter().any(|start| name.trim_start_matches('<').starts_with(start));
    match frames.iter_mut().find(|frame| !frame.function.is_empty() && !is_standard(&frame.function)) {
        Some(own)
            if own.file.is_empty()
                && (!native::is_rooted(&site.file) || is_in_crate_of(&site.file, &own.function)) =>
        {
            (own.file, own.line, own.column) = (site.file, site.line, site.column);
        }
        Some(_) => {}
        None => *frames = vec![site],
    }
}

/// Whether a file is in the installed package that a function belongs to.
fn is_in_crate_of(file: &str, function: &str) -> bool {
    let own = function.trim_start_matches('<').split("::").next().unwrap_or_default();
    PackagePath::of(file).is_some_and(|package| is_same_package(&package.name, own))
}

fn read_frames(lines: &[&str]) -> (Vec<Frame>, usize) {
    let mut frames: Vec<Frame> = Vec::new();
    let (mut end, mut previous) = (0, None);
    for (index, line) in lines.iter().enumerate() {
        let place = line.trim_start().strip_prefix("at ").map(native::without_remark);
        if let Some((number, frame)) = frame(line) {
            if previous.replace(number).is_some_and(|previous| number <= previous) {
                break;
            }
            push_frame(&mut frames, frame);
        } else if let Some(place) = place.filter(|place| native::trailing_number(place).is_some()) {
            let Some(frame) = frames.last_mut().filter(|frame| frame.file.is_empty()) else { continue };
            set_place(frame, place);
        } else if index > end + MAX_GAP_LINES
            || line.contains("RUST_BACKTRACE")
            || panic_heading(line).is_some()
        {
            break;
        } else {
            continue;
        }
        end = index + 1;
    }
    (frames, end)
}

/// Reads `3: name` or `3: 0x4f2 - name`.
fn frame(line: &str) -> Option<(u32, Frame)> {
    let (number, text) = line.trim_start().split_once(": ")?;
    let number = number.parse().ok()?;
    let (address, name) = native::addressed(text.trim_start());
    let name = name.strip_prefix("- ").unwrap_or(name);
    let function = if name == "<unknown>" { String::new() } else { field(&HASH.replace_all(name, "")) };
    Some((number, Frame { function, address, ..Frame::default() }))
}
