//! Reads one exception in a pytest failure report.
//!
//! A short entry is `path:7: in function` followed by its code. A long entry is the function's source, with `>` before
//! the executing line, followed by `path:7:`. The lines that name the exception start with `E`.

use super::chain::Link;
use super::exception::{Exception, exception_line, is_exception_class};
use super::frames::{frame, is_source, standard_frame};
use crate::reader::lines::{MAX_MESSAGE_LINES, is_number, last_lines};
use crate::text::indentation;

/// The maximum length of a long entry, which shows a function from its definition to the executing line.
pub(super) const MAX_SOURCE_LINES: usize = 1000;
const SEPARATOR: &str = "_ _ _ _";

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let (.., rest) = location(lines[0])?;
    let is_short = short_function(rest).is_some();
    // Other tools also print `path:7:`, but not below a line marked `>` or `E`.
    if !is_short
        && !last_lines(before, MAX_MESSAGE_LINES)
            .iter()
            .any(|line| executing_line(line).is_some() || error_text(line).is_some())
    {
        return None;
    }
    let mut exception = Exception::default();
    let (mut end, mut is_long) = (0, !is_short);
    for (index, line) in lines.iter().enumerate() {
        if let Some((file, number, rest)) = location(line) {
            let above = if index == 0 { last_lines(before, MAX_SOURCE_LINES) } else { &lines[end..index] };
            let start = above.iter().rposition(|line| is_heading(line) || line.contains(SEPARATOR));
            let entry = &above[start.map_or(0, |at| at + 1)..];
            end = index + 1;
            if let Some(function) = short_function(rest) {
                exception.push(frame(function, file, number));
                lines
                    .get(end)
                    .filter(|line| is_code(line))
                    .into_iter()
                    .for_each(|line| exception.add_source(line));
                is_long = false;
                continue;
            }
            exception.push(frame(long_function(entry), file, number));
            entry
                .iter()
                .filter_map(|line| executing_line(line))
                .take(1)
                .for_each(|source| exception.add_source(source));
            // The last entry's location is followed by the exception's class.
            if !rest.is_empty() || entry.iter().any(|line| error_text(line).is_some()) {
                read_error(&mut exception, entry, rest);
                break;
            }
            is_long = true;
        } else if !is_long && error_text(line).is_some() {
            end = index + lines[index..].iter().take_while(|line| error_text(line).is_some()).count();
            read_error(&mut exception, &lines[index..end], "");
            break;
        } else if line.contains("!!! Recursion detected") {
            exception.name(("RecursionError", ""));
        } else if is_heading(line) || Link::of(line).is_some() || index > end + MAX_SOURCE_LINES {
            break;
        } else {
            is_long |= line.contains(SEPARATOR) || executing_line(line).is_some();
        }
    }
    if exception.kind.is_empty() {
        // The text was truncated before the last entry's location.
        let rest = lines[end..]
            .iter()
            .take(MAX_SOURCE_LINES)
            .take_while(|line| !is_heading(line) && Link::of(line).is_none());
        read_error(&mut exception, &lines[end..end + rest.count()], "");
    }
    Some((exception, end))
}

/// Whether the line begins the report of another test, or another section.
pub(super) fn is_heading(line: &str) -> bool {
    let line = line.trim_start();
    (line.starts_with('_')
        && line.ends_with('_')
        && line.contains("_ ")
        && line.contains(" _")
        && !line.contains(SEPARATOR))
        || (line.starts_with("===") && line.ends_with("===") && line.contains(' '))
        || (line.starts_with("---") && line.contains(" Captured "))
}

/// Whether `prefix` is pytest's own `E` marker rather than a log prefix, judging by the lines above.
pub(crate) fn is_margin(prefix: &str, above: &[&str]) -> bool {
    prefix == "E"
        && last_lines(above, MAX_MESSAGE_LINES)
            .iter()
            .any(|line| executing_line(line).is_some() || location(line).is_some())
}

/// Splits `path:7: rest`, where the rest is a short entry's function, a class or nothing.
fn location(line: &str) -> Option<(&str, &str, &str)> {
    let (head, rest) = line.trim_start().rsplit_once(':')?;
    let (file, number) = head.rsplit_once(':').filter(|(_, number)| is_number(number))?;
    let is_short = short_function(rest).is_some();
    let is_class =
        rest.strip_prefix(' ').is_some_and(|class| class.chars().all(|c| c.is_alphanumeric() || c == '_'));
    let is_path = error_text(file).is_none()
        && !file.contains(": ")
        && (is_source(file) || (is_short && !file.contains(' ')));
    (is_path && (is_short || is_class || rest.is_empty())).then_some((file, number, rest))
}

fn short_function(rest: &str) -> Option<&str> {
    rest.strip_prefix(" in ")
        .filter(|function| !function.contains(' ') || *function == "top-level template code")
}

/// Returns the function of a long entry. The entry starts with the function's definition, unless it is module-level
/// code.
fn long_function<'t>(entry: &[&'t str]) -> &'t str {
    let marked =
        entry.iter().position(|line| executing_line(line).is_some()).map_or(entry.len(), |at| at + 1);
    let code = |line: &'t str| executing_line(line).unwrap_or(line);
    let definition = entry[..marked].iter().enumerate().find_map(|(index, line)| {
        let name = code(line).trim_start().trim_start_matches("async ").strip_prefix("def ")?;
        let column = |code: &str| entry[marked - 1].len() - code.trim_start().len();
        let is_inside =
            executing_line(entry[marked - 1]).is_none_or(|code| column(code) > indentation(line).len());
        Some((index + 1 == marked || is_inside, name.split(['(', '[']).next()?))
    });
    match definition {
        Some((true, name)) => name,
        Some((false, _)) => "<module>",
        None if entry[..marked].last().is_some_and(|line| line.contains("lambda")) => "<lambda>",
        None => "",
    }
}

/// Sets the exception's kind and message from the `E` lines. `class` is the class after the last location, if any.
fn read_error(exception: &mut Exception, lines: &[&str], class: &str) {
    let class = class.trim();
    let texts = || lines.iter().filter_map(|line| error_text(line));
    let Some(first) = texts().next() else {
        exception.kind.push_str(&crate::text::field(class));
        return;
    };
    // A syntax error's location is printed above its name.
    let site = standard_frame(first);
    let is_name = |(kind, _): &(&str, &str)| {
        if class.is_empty() { site.is_none() || is_exception_class(kind) } else { kind.ends_with(class) }
    };
    let named = texts()
        .take(if site.is_some() { MAX_MESSAGE_LINES } else { 1 })
        .filter_map(exception_line)
        .find(is_name);
    // A rewritten `assert` is printed without its class.
    exception.name(named.unwrap_or((if class.is_empty() { "AssertionError" } else { class }, first)));
    site.into_iter().for_each(|site| exception.push(site));
}

fn is_code(line: &str) -> bool {
    !indentation(line).is_empty() && error_text(line).is_none() && location(line).is_none()
}

fn executing_line(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix('>').filter(|code| code.starts_with(' '))
}

fn error_text(line: &str) -> Option<&str> {
    let text = line.trim_start().strip_prefix('E')?;
    (text.is_empty() || (text.starts_with(' ') && !text.starts_with(" ="))).then_some(text.trim_start())
}
