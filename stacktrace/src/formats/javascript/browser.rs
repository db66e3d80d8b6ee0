//! Reads JavaScript stacks that are not in V8's format: Firefox's and Safari's, and text copied from browser consoles.

use super::heading::{heading_before, parse_heading};
use crate::reader::Parsed;
use crate::reader::chain::{ChainLink, trace_of_chain};
use crate::reader::lines::{MAX_GAP_LINES, is_number, last_lines};
use crate::reader::location::{set_location, trailing_number};
use crate::reader::stack::push_frame;
use crate::text::field;
use crate::{Format, Frame};

const EXTENSIONS: [&str; 13] =
    ["js", "mjs", "cjs", "jsx", "ts", "mts", "tsx", "vue", "svelte", "html", "htm", "bundle", "jsbundle"];
const NATIVE: &str = "[native code]";
/// The names that engines use for code outside any named function.
const UNNAMED: [&str; 7] =
    ["<anonymous>", "anonymous", "global code", "module code", "eval code", "<unknown>", "[anonymous]"];

/// Splits a line into the function and the location.
type Form = fn(&str) -> Option<(&str, &str)>;

/// Each form, and whether it is distinctive enough to be accepted without an error heading above it.
const FORMS: [(Form, bool); 5] = [
    (stack_property, true),
    (chrome_console, true),
    (safari_console, false),
    (firefox_console, false),
    (colon_separated, false),
];

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let first = lines[0].trim_start();
    if !first.contains([':', '@']) || first.starts_with("at ") {
        return None;
    }
    let (form, is_distinct) = FORMS.into_iter().find(|(form, _)| form(first).is_some())?;
    // The heading may be several lines up: a message can span lines, and Firefox replaces folded frames with a line
    // that names the framework.
    let heading = match is_distinct {
        true => heading_before(last_lines(before, MAX_GAP_LINES)),
        false => Some(last_lines(before, 3).iter().rev().find_map(|line| parse_heading(line))?),
    };
    let (frames, end) = read_frames(form, lines);
    if heading.is_none() && frames.len() < 2 && !first.contains("://") {
        return None;
    }
    Some(Parsed::new(
        trace_of_chain(Format::Node, vec![ChainLink { frames, ..heading.unwrap_or_default() }]),
        end,
    ))
}

/// Counts the lines of the calls that Chrome's console lists at the start of `lines`.
pub(super) fn console_calls(lines: &[&str]) -> usize {
    lines
        .first()
        .and_then(|line| chrome_console(line.trim_start()))
        .map_or(0, |_| read_frames(chrome_console, lines).1)
}

fn read_frames(form: Form, lines: &[&str]) -> (Vec<Frame>, usize) {
    let (mut frames, mut end) = (Vec::new(), 0);
    for (index, line) in lines.iter().map(|line| line.trim_start()).enumerate() {
        // Old versions of Safari print only the location of an unnamed function.
        let bare = || {
            (index == end
                && (line == NATIVE || (line.contains("://") && !line.contains(' ') && has_line(line))))
            .then_some(("", line))
        };
        if let Some((function, location)) = form(line).or_else(bare) {
            push_frame(&mut frames, frame(function, location));
            end = index + 1;
        } else if index > end + MAX_GAP_LINES || starts_entry(line) {
            break;
        }
    }
    (frames, end)
}

/// Whether a line starts the next console entry. Chrome starts an entry with the location that logged it.
fn starts_entry(line: &str) -> bool {
    parse_heading(line).is_some() || line.split(' ').take(2).any(|word| has_line(word) && is_script(word))
}

fn frame(function: &str, location: &str) -> Frame {
    // The consoles write `(anonymous)` in the user's language.
    let is_unnamed = is_unnamed(function) || function.starts_with('(');
    let mut frame = Frame { function: field(if is_unnamed { "" } else { function }), ..Frame::default() };
    match location.split_once(" line ").filter(|(_, rest)| rest.contains(" > ")) {
        // Evaluated code gets the location of the call to `eval`.
        Some((file, rest)) => {
            set_location(&mut frame, &format!("{file}:{}", rest.split(' ').next().unwrap_or_default()))
        }
        None if location != NATIVE => set_location(&mut frame, location),
        None => {}
    }
    frame
}

/// Reads `function@url:3:5`. For an asynchronous call, Firefox puts the scheduler's name and a `*` before the function.
fn stack_property(line: &str) -> Option<(&str, &str)> {
    // A bundler may name a function after its module, and the path of a scoped package contains an `@` too.
    let (at, _) = line.match_indices('@').find(|(at, _)| !line[..*at].ends_with(['/', '\\']))?;
    let (function, location) = (&line[..at], &line[at + 1..]);
    let function = function.rsplit('*').next()?;
    let is_name = (!function.contains(' ')
        || is_unnamed(function)
        || function.starts_with("get ")
        || function.starts_with("set "))
        && !function.contains(':')
        && !function.starts_with('/');
    // A package version or an email domain can also follow an `@`.
    let has_column = trailing_number(location).is_some_and(|(rest, _)| has_line(rest));
    let is_location = has_line(location)
        && (has_column || is_script(location))
        && !location.starts_with([' ', '\t'])
        && !is_version(location);
    (is_name && (is_location || location == NATIVE || (location.is_empty() && is_unnamed(function))))
        .then_some((function, location))
}

fn is_version(text: &str) -> bool {
    text.trim_start_matches('v')
        .split_once('.')
        .is_some_and(|(major, rest)| is_number(major) && rest.contains('/'))
}

/// Reads `function @ file:3`. In a ticket, the line may have become a table row.
fn chrome_console(line: &str) -> Option<(&str, &str)> {
    let (function, location) =
        line.split_once('@').filter(|(_, location)| location.starts_with([' ', '\t']))?;
    let (function, location) =
        (function.trim_matches([' ', '\t', '|']), location.trim_matches([' ', '\t', '|']));
    let is_name = !function.is_empty() && !function.contains(": ") && function.split(' ').count() <= 3;
    (is_name
        && has_line(location)
        && !location.starts_with("0x")
        && (is_script(location) || !location.contains('.')))
    .then_some((function, location))
}

/// Reads `function (file:3:5)` or `function — file:3`. Ink puts a dash before each frame.
fn safari_console(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix("- ").unwrap_or(line);
    let (function, location) =
        line.strip_suffix(')').and_then(|line| line.rsplit_once(" (")).or_else(|| line.split_once(" — "))?;
    let is_name = !function.contains(' ') || function.starts_with('(') || is_unnamed(function);
    (is_name && has_line(location) && is_script(location)).then_some((function, location))
}

/// Reads `function url:3`.
fn firefox_console(line: &str) -> Option<(&str, &str)> {
    let (function, location) = line.split_once(' ')?;
    let is_name = function.starts_with(|first: char| first.is_alphanumeric() || "_$<".contains(first))
        && !function.ends_with(':')
        && function != "at";
    (is_name && has_line(location) && is_script(location) && !location.contains(' '))
        .then_some((function, location))
}

/// Reads `function:file:3:5`, as some error pages print a stack after they have applied source maps.
fn colon_separated(line: &str) -> Option<(&str, &str)> {
    let (function, location) = line.split_once(':')?;
    let is_name = function.len() > 1 && !function.contains([' ', '/']) && !location.starts_with("//");
    let is_short_name = function.len() == 1 && !location.starts_with(['/', '\\']);
    ((is_name || is_short_name) && has_line(location) && is_script(location) && !location.contains(' '))
        .then_some((function, location))
}

pub(in crate::formats) fn is_unnamed(function: &str) -> bool {
    UNNAMED.iter().any(|name| name.eq_ignore_ascii_case(function))
}

fn has_line(location: &str) -> bool {
    trailing_number(location).is_some()
}

/// Whether a location, with or without line and column, is a URL or a JavaScript file.
pub(in crate::formats) fn is_script(location: &str) -> bool {
    let file = location.trim_end_matches(|last: char| last.is_ascii_digit() || last == ':');
    let extension =
        file.split('?').next().and_then(|file| file.rsplit_once('.')).map_or("", |(_, extension)| extension);
    // Chrome has its own names for a page's inline scripts and for code without a file.
    EXTENSIONS.contains(&extension)
        || matches!(file, "(index)" | "VM")
        || location
            .split_once("://")
            .is_some_and(|(scheme, rest)| !scheme.contains(' ') && rest.contains('/'))
}
