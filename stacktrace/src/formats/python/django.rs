//! Reads Django's error page: the old copy-and-paste view, the page as copied from a browser, and the lines that name
//! the exception. Since Django 3.0, the copy-and-paste view has the interpreter's frames, which `standard` reads.

use super::chain::starts_another;
use super::exception::Exception;
use super::frames::{frame, is_source};
use crate::Frame;
use crate::paths::is_rooted;
use crate::reader::lines::{is_number, value_after};

const TYPE: &str = "Exception Type:";
const VALUE: &str = "Exception Value:";
/// The maximum number of lines for one frame. A frame on the page may be expanded to show its source and variables.
const MAX_FRAME_LINES: usize = 100;

pub(super) fn read(_: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let mut exception = Exception::default();
    exception.push(page_frame(lines[0])?);
    let mut end = 1;
    for (index, line) in lines.iter().enumerate().skip(1) {
        if let Some(frame) = page_frame(line) {
            exception.push(frame);
        } else if let Some(length) = read_name(&mut exception, &lines[index..]) {
            return Some((exception, index + length));
        } else if index > end + MAX_FRAME_LINES || starts_another(line) || line.starts_with("Traceback") {
            break;
        } else if let Some((number, source)) =
            line.trim_start().split_once(". ").filter(|(it, _)| index == end && is_number(it))
        {
            exception.set_line(number);
            exception.add_source(source);
        } else {
            continue;
        }
        end = index + 1;
    }
    Some((exception, end))
}

/// If `lines` starts with `Exception Type:`, sets the exception's kind and message, and returns the number of lines
/// used.
pub(super) fn read_name(exception: &mut Exception, lines: &[&str]) -> Option<usize> {
    lines[0].trim_start().strip_prefix(TYPE)?;
    let length = 1 + usize::from(lines.get(1).is_some_and(|line| line.trim_start().starts_with(VALUE)));
    exception.name(summary(&lines[..length])?);
    Some(length)
}

/// Returns the exception's type and message. A browser copies the message onto a separate line.
pub(super) fn summary<'t>(lines: &[&'t str]) -> Option<(&'t str, &'t str)> {
    let kind = value_after(lines, TYPE)?.split(' ').next()?;
    let below = || lines.get(lines.iter().rposition(|line| line.trim_start() == VALUE)? + 1).copied();
    Some((
        kind,
        value_after(lines, VALUE).filter(|value| !value.is_empty()).or_else(below).unwrap_or_default(),
    ))
}

/// Reads the old view's `File "path" in function`, or the page's `path, line 3, in function`.
fn page_frame(line: &str) -> Option<Frame> {
    let line = line.trim_start();
    if let Some(text) = line.strip_prefix("File \"") {
        return text.split_once("\" in ").map(|(file, function)| frame(function, file, ""));
    }
    let (file, rest) = line.contains(", line ").then(|| line.split_once(", line "))??;
    let (number, function) = rest.split_once(", in ")?;
    let is_frame = is_source(file) && is_rooted(file) && is_number(number);
    is_frame.then(|| frame(function, file, number))
}
