//! Reads one exception as the interpreter prints it.

use super::chain::starts_another;
use super::exception::{Exception, exception_line, is_exception_class, without_margin};
use super::frames::standard_frame;
use super::{django, pytest};
use crate::Frame;
use crate::reader::lines::MAX_GAP_LINES;
use crate::text::indentation;

/// Reads from an exception's first frame to the line that names it.
pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    frame_at(lines)?;
    let mut exception = Exception::default();
    let depth = indentation(without_margin(lines[0])).len();
    let (mut next, mut end) = (0, 0);
    let continues = |line: &str| !starts_another(line) && !pytest::is_heading(line);
    while next < lines.len() && next <= end + MAX_GAP_LINES && (next == 0 || continues(lines[next])) {
        let line = without_margin(lines[next]);
        if let Some((frame, length)) = frame_at(&lines[next..]) {
            exception.push(frame);
            next += length;
            end = next;
            continue;
        } else if let Some(length) = django::read_name(&mut exception, &lines[next..]) {
            return Some((exception, next + length));
        }
        next += 1;
        if indentation(line).len() > depth {
            exception.add_source(line);
            end = next;
        } else if let Some(name) = exception_line(line)
            && (is_exception_class(name.0) || !traceback_continues(&lines[next..]))
        {
            exception.name(name);
            return Some((exception, next));
        }
    }
    name_above(before).into_iter().for_each(|name| exception.name(name));
    Some((exception, end))
}

/// Finds an exception's name above the traceback's heading, where AWS Lambda prints it.
fn name_above<'t>(before: &[&'t str]) -> Option<(&'t str, &'t str)> {
    let [.., line, _heading] = before else { return None };
    exception_line(line.split_once("[ERROR] ")?.1).filter(|(kind, _)| is_exception_class(kind))
}

/// Whether `lines` starts with a frame or a typical exception name, which means that the previous line was stray
/// output.
fn traceback_continues(lines: &[&str]) -> bool {
    let names_exception =
        |line: &&str| exception_line(line).is_some_and(|(kind, _)| is_exception_class(kind));
    frame_at(lines).is_some() || lines.first().is_some_and(names_exception)
}

/// Reads the frame that `lines` starts with, which may be wrapped once, and counts its lines.
pub(super) fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    // Loguru marks the frame that caught the exception.
    let line = without_margin(lines.first()?).trim_start_matches([' ', '\t', '>']);
    if !line.starts_with("File") {
        return None;
    }
    let alone = standard_frame(line);
    let is_whole = alone.as_ref().is_some_and(|frame| !frame.function.is_empty());
    let joined = || {
        standard_frame(&format!("{line} {}", lines.get(1)?.trim_start())).filter(|f| !f.function.is_empty())
    };
    match (!is_whole).then(joined).flatten() {
        Some(frame) => Some((frame, 2)),
        None => Some((alone?, 1)),
    }
}
