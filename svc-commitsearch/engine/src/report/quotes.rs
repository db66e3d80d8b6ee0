//! Finds the lines of source code that Python, gdb and Node quote in their traces.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

static PYTHON_FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"File "([^"]+)", line ([0-9]+), in "#));
static GDB_FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r" at ([^ ]+):([0-9]+)$"));

/// Maps each path and line number in the trace to the source text that is quoted for it.
pub(super) fn find(text: &str) -> HashMap<(&str, u32), &str> {
    let lines: Vec<&str> = text.lines().collect();
    let quote_at = |at: usize| {
        let (line, next) = (lines[at], *lines.get(at + 1)?);
        let (path, number, quote) = python(line, next)
            .or_else(|| gdb(line, next))
            .or_else(|| node(line, next, lines.get(at + 2)?))?;
        // Colour codes would make a quote differ from its source.
        (!quote.contains('\u{1b}')).then_some(((path, number.parse().ok()?), quote.trim()))
    };
    (0..lines.len()).filter_map(quote_at).collect()
}

/// Python indents the quote two columns more than the frame, after any log prefix.
fn python<'a>(line: &'a str, next: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let found = PYTHON_FRAME.captures(line)?;
    let quote = next.get(found.get(0)?.start()..)?.strip_prefix("  ")?;
    let is_code = !quote.trim_start().starts_with("File \"") && quote.contains(char::is_alphanumeric);
    let [path, number] = found.extract().1;
    is_code.then_some((path, number, quote))
}

fn gdb<'a>(line: &'a str, next: &'a str) -> Option<(&'a str, &'a str, &'a str)> {
    let (number, quote) = next.split_once('\t')?;
    let [path, own_number] = GDB_FRAME.captures(line)?.extract().1;
    // If gdb lacks the source, it prints the file's name instead of the line.
    (number == own_number && !quote.contains(inquest_stacktrace::file_name(path)))
        .then_some((path, number, quote))
}

/// Node starts an uncaught error with its location, the source line, and a line of carets.
fn node<'a>(line: &'a str, next: &'a str, carets: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (path, number) = line.rsplit_once(':')?;
    let is_marked = carets.contains('^') && carets.trim().bytes().all(|byte| byte == b'^');
    is_marked.then_some((path.strip_prefix("file://").unwrap_or(path), number, next))
}

/// Whether a quote matches a line. White space and non-ASCII characters are ignored, and the quote may be truncated.
pub(super) fn agrees(quote: &str, line: &str) -> bool {
    let plain = |text: &str| text.chars().filter(char::is_ascii_graphic).collect::<String>();
    let (quote, line) = (plain(quote.trim_end_matches(['.', '…'])), plain(line));
    line.starts_with(&quote)
}
