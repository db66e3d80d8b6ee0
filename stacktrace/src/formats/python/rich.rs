//! Reads one exception in the box that rich draws, as used by Typer, structlog and pip.

use super::chain::starts_another;
use super::exception::{Exception, HEADING, exception_line};
use super::frames::frame;
use crate::Frame;
use crate::reader::lines::{MAX_GAP_LINES, is_number};
use crate::text::field;

/// The box-drawing characters. Rich falls back to ASCII if the output's encoding lacks them.
const SIDES: [char; 2] = ['│', '|'];
const TOPS: [char; 3] = ['╭', '┌', '+'];
const BOTTOMS: [char; 3] = ['╰', '└', '+'];
/// The maximum number of rows of a wrapped frame heading.
const MAX_HEADING_ROWS: usize = 8;

pub(super) fn read(_: &[&str], lines: &[&str]) -> Option<(Exception, usize)> {
    let first = inside(lines[0]).unwrap_or(lines[0].trim_start());
    let has_top = first.starts_with(TOPS) && first.contains(HEADING) && !first.contains("Exception Group");
    let is_frame = lines[0].trim_start().starts_with(SIDES[0]) && frame_of(first).is_some();
    if !has_top && !is_frame {
        return None;
    }
    let mut exception = Exception::default();
    let mut heading: Vec<&str> = Vec::new();
    let (mut end, mut is_closed, mut in_locals) = (1, false, false);
    for (index, line) in lines.iter().enumerate().skip(usize::from(has_top)) {
        let row = inside(line);
        let text = row.unwrap_or(line.trim_start());
        if index > end + MAX_GAP_LINES || starts_another(line) {
            break;
        } else if text.starts_with(TOPS) && text.contains(" locals ") {
            in_locals = true;
        } else if text.starts_with(BOTTOMS) && text.contains(['─', '-']) {
            is_closed |= !std::mem::take(&mut in_locals);
        } else if let Some(name) = exception_line(text).filter(|_| is_closed) {
            exception.name(name);
            return Some((exception, index + 1));
        } else if row.is_none() {
            continue;
        } else if text.is_empty() || text.starts_with([' ', '❱', '>']) || in_locals {
            heading.clear();
            text.strip_prefix(['❱', '>']).into_iter().for_each(|code| exception.add_source(source(code)));
        } else if is_closed {
            // A syntax error's location is in a separate box.
            let site = text.rsplit_once(':').filter(|(_, number)| is_number(number));
            site.into_iter().for_each(|(file, number)| exception.push(frame("", file, number)));
        } else {
            heading.truncate(MAX_HEADING_ROWS);
            heading.push(line);
            if let Some(frame) =
                frame_of(text).filter(|_| heading.len() == 1).or_else(|| frame_of(&unwrapped(&heading)))
            {
                exception.push(frame);
                heading.clear();
            }
        }
        end = index + 1;
    }
    (!exception.frames.is_empty()).then_some((exception, end))
}

/// Returns a row without the sides of its boxes. A group's member is inside several boxes.
pub(super) fn inside(line: &str) -> Option<&str> {
    let mut row = line.trim_start().strip_prefix(SIDES)?;
    while let Some(inner) = row.strip_prefix(' ').and_then(|row| row.strip_prefix(SIDES)) {
        row = inner;
    }
    Some(row.strip_prefix(' ').unwrap_or(row).trim_end_matches([' ', SIDES[0], SIDES[1]]))
}

/// Joins the rows of a wrapped heading. Rich wraps at a space, or anywhere in a path that fills a whole row.
fn unwrapped(rows: &[&str]) -> String {
    let mut text = String::new();
    let mut is_folded = true;
    for row in rows {
        let piece = inside(row).unwrap_or_default();
        let is_word = !is_folded || text.ends_with(" in") || piece == "in" || piece.starts_with("in ");
        text.extend([if is_word && !text.is_empty() { " " } else { "" }, piece]);
        is_folded = !row.trim_end_matches(SIDES).ends_with("  ");
    }
    text
}

/// Reads `path:7 in function`, or `in function:7` for code that has no file.
fn frame_of(text: &str) -> Option<Frame> {
    let Some((location, function)) = text.rsplit_once(" in ") else {
        let (function, number) = text.strip_prefix("in ")?.rsplit_once(':')?;
        return is_number(number).then(|| Frame { file: field("<string>"), ..frame(function, "", number) });
    };
    let (file, number) = location.rsplit_once(':')?;
    (is_number(number) && !function.contains(' ')).then(|| frame(function, file, number))
}

/// Returns the code in a marked row, without the line number, the indentation guides and the box of locals.
fn source(row: &str) -> &str {
    let code =
        row.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').trim_start_matches([' ', SIDES[0]]);
    code.split(['│', '╭', '╰']).next().unwrap_or(code)
}
