//! Reads one exception in IPython's format, which Jupyter, Colab, Spyder and VS Code notebooks also use.

use std::sync::LazyLock;

use regex::Regex;

use super::chain::starts_another;
use super::exception::{Exception, HEADING, exception_line, is_exception_class};
use super::frames::{frame, is_source};
use crate::Frame;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::text::{indentation, pattern};

/// The file name used for every cell, because a cell's number and its temporary file change with each run.
const CELL: &str = "<ipython-input>";

/// Matches `File path:7, in function(arguments)`, used since version 8. The plain mode has no comma.
static FILE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^File ([^"].*?):([0-9]+)(?:,? in (.+))?$"#));
static IN_CELL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?:Cell|Input) In ?\[[0-9 ]+\]|.*\.ipynb Cell [0-9]+'?)(?:,? line ([0-9]+))?(?:,? in (.+))?$",
    )
});
/// Matches the line that was executing. VS Code turns its number into a link.
static ARROW: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[ \t]*-*> *(?:<a [^>]*>|\[)?([0-9]+)(?:</a>|\]\([^ ]*\))?(.*)$"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let first = frame_of(lines[0])?;
    let heading = last_lines(before, 2).iter().find_map(|line| {
        Some(line.split_once(HEADING)?.0.split_whitespace().next_back().unwrap_or_default())
    });
    let is_cell = first.file == CELL && first.line.is_some();
    if heading.is_none() && !is_cell && !lines.iter().take(MAX_GAP_LINES).any(|line| ARROW.is_match(line)) {
        return None;
    }
    let mut exception = Exception::default();
    exception.name((heading.unwrap_or_default(), ""));
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        let is_name = |(kind, _): &(&str, &str)| {
            *kind == exception.kind
                || is_exception_class(kind)
                || (exception.kind.is_empty() && indentation(line).is_empty() && line.contains(": "))
        };
        if let Some(frame) = frame_of(line) {
            exception.push(frame);
        } else if let Some(arrow) = ARROW.captures(line) {
            exception.set_line(&arrow[1]);
            exception.add_source(&arrow[2]);
        } else if index > end + MAX_MESSAGE_LINES || starts_another(line) {
            break;
        } else if let Some(name) = exception_line(line).filter(is_name) {
            exception.name(name);
            return Some((exception, index + 1));
        } else {
            continue;
        }
        end = index + 1;
    }
    Some((exception, end))
}

fn frame_of(line: &str) -> Option<Frame> {
    let line = line.trim_start();
    let part = |found: &regex::Captures<'_>, index| {
        found.get(index).map_or(String::new(), |it| it.as_str().to_owned())
    };
    if (line.starts_with("Cell ") || line.starts_with("Input ") || line.contains(".ipynb Cell "))
        && let Some(found) = IN_CELL.captures(line)
    {
        return Some(named_frame(&part(&found, 2), CELL, &part(&found, 1)));
    } else if line.starts_with("File ") {
        let found = FILE.captures(line)?;
        return Some(named_frame(&part(&found, 3), &found[1], &found[2]));
    }
    // Before version 8, a frame is `path in function(arguments)`. A numbered source line must not match.
    let (file, call) = line.contains(" in ").then(|| line.split_once(" in "))??;
    let is_call = call.starts_with('<') || call.split('(').next().is_some_and(|name| !name.contains(' '));
    let is_path = is_source(file)
        && !file.contains(['"', '#'])
        && !file.starts_with(|c: char| c.is_ascii_digit() || "->".contains(c));
    (is_call && is_path && (!file.ends_with('>') || file.starts_with('<')))
        .then(|| named_frame(call, file, ""))
}

/// Names a frame as the interpreter would, so that one failure looks the same from a script and from a notebook.
fn named_frame(call: &str, file: &str, line: &str) -> Frame {
    let name = call.split('(').next().unwrap_or(call);
    let function = match name {
        _ if name.is_empty() || name.starts_with("<cell line") => "<module>",
        _ if file.ends_with(".pyx") || file.ends_with(".pxi") => name,
        _ => name.rsplit('.').next().unwrap_or(name),
    };
    let is_cell = file.contains("ipython-input-") || file.contains("ipykernel_");
    frame(function, if is_cell { CELL } else { file }, line)
}
