//! Reads Rust panics with a short backtrace, a full one or none, and the backtraces of errors.

use std::sync::LazyLock;

use regex::Regex;

use super::javascript::browser;
use crate::packages::{PackagePath, is_same_package};
use crate::paths::is_rooted;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, value_after};
use crate::reader::location::{set_location, trailing_number, without_remark};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native};
use crate::text::{field, pattern};
use crate::{Format, Frame, Trace};

const PANICKED: &str = "panicked at ";
const BACKTRACE: &str = "stack backtrace:";
const CAUSES: &str = "Caused by:";
const STANDARD_CRATES: [&str; 5] = ["std::", "core::", "alloc::", "rust_", "__rust"];

/// Matches the hashes that the compiler adds to names to distinguish crates and instances.
static HASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"::h[0-9a-f]{16}$|\[[0-9a-f]{8,16}\]"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    if is_backtrace_heading(lines[0]) {
        let heading =
            [last_lines(before, MAX_GAP_LINES), &[&lines[0][..lines[0].len() - BACKTRACE.len()]]].concat();
        let found = read_error(&heading, &lines[1..])?;
        return Some(Parsed::new(found.trace, 1 + found.lines));
    } else if starts_bare_backtrace(lines) {
        return read_error(last_lines(before, MAX_GAP_LINES), lines);
    }
    let (thread, location) = panic_heading(lines[0])?;
    let mut trace = Trace { format: Format::Rust, kind: "panic".to_owned(), ..Trace::default() };
    trace.thread.name = field(thread);
    let ends = |line: &&str| {
        is_backtrace_heading(line) || panic_heading(line).is_some() || line.contains("RUST_BACKTRACE")
    };
    let rest = &lines[1..lines.len().min(MAX_MESSAGE_LINES)];
    let body = &rest[..rest.iter().position(ends).unwrap_or(rest.len())];
    // Before Rust 1.73 the message came first, in quotes.
    let (message, location) = match location.strip_prefix('\'') {
        Some(quoted) => quoted
            .rsplit_once("', ")
            .or_else(|| Some((quoted, body.iter().find_map(|line| line.rsplit_once("', "))?.1)))?,
        None => (body.first().copied().unwrap_or_default(), location.strip_suffix(':').unwrap_or(location)),
    };
    trace.message = field(message);
    let mut site = Frame::default();
    set_location(&mut site, location);
    site.line?;

    let mut end = 1;
    // A panic's own backtrace heading is in lower case. A capitalized heading belongs either to an error that the panic
    // unwrapped, or to a later error.
    let continues_with_error =
        body.iter().skip(1).map(|line| line.trim()).find(|it| !it.is_empty()).is_none_or(|it| it == CAUSES);
    let is_its_own =
        |line: &&str| is_backtrace_heading(line) && (line.ends_with(BACKTRACE) || continues_with_error);
    if rest.get(body.len()).is_some_and(is_its_own) {
        let (frames, length) = read_frames(&lines[body.len() + 2..]);
        (trace.frames, end) = (frames, body.len() + 2 + length);
    }
    add_site(&mut trace.frames, site);
    Some(Parsed::new(trace, end))
}

/// Reads the backtrace of a failed allocation or an error, starting at its first frame.
fn read_error(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines.first()?)?;
    let (frames, length) = read_frames(lines);
    let failed =
        before.iter().map(|line| line.trim_start()).rfind(|line| line.starts_with("memory allocation of "));
    let (kind, message) =
        failed.map_or_else(|| ("error", error_message(before)), |line| ("out-of-memory", line));
    let trace = Trace {
        format: Format::Rust,
        kind: field(kind),
        message: field(message),
        frames,
        ..Trace::default()
    };
    Some(Parsed::new(trace, length))
}

/// Returns the error that `main` returned, or else the log line above the error's list of causes.
pub(super) fn error_message<'t>(before: &[&'t str]) -> &'t str {
    let above = &before[..before.iter().rposition(|line| line.trim() == CAUSES).unwrap_or(before.len())];
    let logged = || above.iter().rfind(|line| !line.trim().is_empty()).copied();
    value_after(above, "Error: ").or_else(logged).unwrap_or_default()
}

/// Returns the thread's name and the text after `panicked at`.
fn panic_heading(line: &str) -> Option<(&str, &str)> {
    let (thread, rest) = line.contains(PANICKED).then(|| line.split_once(PANICKED))??;
    // WebAssembly's hook and some loggers name no thread.
    let name =
        thread.split_once("thread '").and_then(|(_, name)| name.rsplit_once('\'')).map(|(name, _)| name);
    Some((name.or(rest.contains(".rs:").then_some(""))?, rest))
}

fn is_backtrace_heading(line: &str) -> bool {
    let start = line.len().saturating_sub(BACKTRACE.len());
    line.get(start..).is_some_and(|end| end.eq_ignore_ascii_case(BACKTRACE))
}

/// Whether `lines` starts with a `Backtrace` that the program printed itself. It has no heading, so its frames must
/// clearly look like Rust's.
fn starts_bare_backtrace(lines: &[&str]) -> bool {
    let is_first = lines[0].trim_start().starts_with("0: ") && lines[0].contains("::");
    let is_name = |(_, frame): (u32, Frame)| native::outer_spaces(&frame.function).next().is_none();
    let continues = |next: &&str| frame(next).is_some_and(is_name) || location(next).is_some();
    is_first && frame(lines[0]).is_some_and(is_name) && lines.get(1).is_some_and(continues)
}

/// Adds the panic's location to the stack. Without debug information, it is the only known line.
pub(super) fn add_site(frames: &mut Vec<Frame>, site: Frame) {
    let is_standard =
        |name: &str| STANDARD_CRATES.iter().any(|start| name.trim_start_matches('<').starts_with(start));
    match frames.iter_mut().find(|frame| !frame.function.is_empty() && !is_standard(&frame.function)) {
        Some(own)
            if own.file.is_empty()
                && (!is_rooted(&site.file) || is_in_crate_of(&site.file, &own.function)) =>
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

pub(super) fn read_frames(lines: &[&str]) -> (Vec<Frame>, usize) {
    let mut frames: Vec<Frame> = Vec::new();
    let (mut end, mut previous) = (0, None);
    for (index, line) in lines.iter().enumerate() {
        if let Some((number, frame)) = frame(line) {
            if previous.replace(number).is_some_and(|previous| number <= previous) {
                break;
            }
            push_frame(&mut frames, frame);
        } else if let Some(location) = location(line) {
            let Some(frame) = frames.last_mut().filter(|frame| frame.file.is_empty()) else { continue };
            set_location(frame, location);
        } else if index > end + MAX_GAP_LINES
            || line.contains("RUST_BACKTRACE")
            || panic_heading(line).is_some()
            || is_backtrace_heading(line)
        {
            break;
        } else if let Some(caller) = unnumbered_frame(&lines[index..]).filter(|_| index == end)
            && let Some(inlined) = frames.last_mut().filter(|frame| !frame.file.is_empty())
        {
            inlined.inlined = true;
            push_frame(&mut frames, caller);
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
    let (address, name) = native::split_address(text.trim_start());
    let name = name.strip_prefix("- ").unwrap_or(name);
    Some((number, Frame { address, ..named(name) }))
}

/// Reads a caller of an inlined function. It shares that function's number, so it is printed without one, above its
/// location.
fn unnumbered_frame(lines: &[&str]) -> Option<Frame> {
    location(lines.get(1)?)?;
    let name = lines[0].trim_start_matches([' ', '\t', '-']);
    native::outer_spaces(name).next().is_none().then(|| named(name))
}

fn named(name: &str) -> Frame {
    let (name, inlined) = name.strip_suffix(" (inlined)").map_or((name, false), |name| (name, true));
    let function = if name == "<unknown>" { String::new() } else { field(&HASH.replace_all(name, "")) };
    Frame { function, inlined, ..Frame::default() }
}

/// Reads `at file:3:5`. Node's unnamed frames look the same.
fn location(line: &str) -> Option<&str> {
    let location = without_remark(line.trim_start().strip_prefix("at ")?);
    trailing_number(location).filter(|_| !browser::is_script(location)).map(|_| location)
}
