//! Finds the lines of source code that Python, gdb and Node quote in their traces.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

static PYTHON_FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r#"File "([^"]+)", line ([0-9]+), in "#));
static GDB_FRAME: LazyLock<Regex> = LazyLock::new(|| pattern(r" at ([^ ]+):([0-9]+)$"));

/// The quoted text, by the path and the line number that the trace prints.
pub(super) fn find(text: &str) -> HashMap<(&str, u32), &str> {
    let lines: Vec<&str> = text.lines().collect();
    let quote_at = |at: usize| {
        let (line, next) = (lines[at], *lines.get(at + 1)?);
        let (path, number, quote) = python(line, next)
            .or_else(|| gdb(line, next))
            .or_else(|| node(line, next, lines.get(at + 2)?))?;
        // Colours make a quote differ from its source.
        (!quote.contains('\u{1b}')).then_some(((path, number.parse().ok()?), quote.trim()))
    };
    (0..lines.len()).filter_map(quote_at).collect()
}

/// The quote is indented by two more columns than the frame, after any prefix of the log.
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
    // Without the source, gdb prints the file's name in place of the line.
    (number == own_number && !quote.contains(inquest_stacktrace::file_name(path)))
        .then_some((path, number, quote))
}

/// An uncaught error starts with its place, its line, and carets below that.
fn node<'a>(line: &'a str, next: &'a str, carets: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (path, number) = line.rsplit_once(':')?;
    let is_marked = carets.contains('^') && carets.trim().bytes().all(|byte| byte == b'^');
    is_marked.then_some((path.strip_prefix("file://").unwrap_or(path), number, next))
}

/// Whether a quote can be this line. Layout and encoding are ignored, and a log may have cut the quote short.
pub(super) fn agrees(quote: &str, line: &str) -> bool {
    let plain = |text: &str| text.chars().filter(char::is_ascii_graphic).collect::<String>();
    let (quote, line) = (plain(quote.trim_end_matches(['.', '…'])), plain(line));
    line.starts_with(&quote)
}
