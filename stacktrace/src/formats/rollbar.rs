//! Reads the stacks in Rollbar's tickets and emails. They use Python's frame syntax for every language, but start with
//! the exception, followed by the innermost frame.

use super::javascript::browser;
use super::python;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, last_lines};
use crate::reader::stack::push_frame;
use crate::text::field;
use crate::{Format, Frame, Trace};

const LANGUAGES: [(Format, &[&str]); 6] = [
    (Format::Ruby, &["rb", "erb", "rake", "haml", "slim", "jbuilder", "ru"]),
    (Format::Node, &["js", "mjs", "cjs", "jsx", "ts", "tsx", "vue"]),
    (Format::Php, &["php"]),
    (Format::Java, &["java", "kt", "scala", "clj"]),
    (Format::Go, &["go"]),
    (Format::Erlang, &["ex", "exs", "erl"]),
];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    if before.last().is_some_and(|line| line.contains(python::HEADING)) {
        return None;
    }
    let format = language_of(lines)?;
    let mut trace = Trace { format, ..Trace::default() };
    let (kind, message) =
        last_lines(before, MAX_GAP_LINES).iter().rev().find_map(|line| heading(line)).unwrap_or_default();
    (trace.kind, trace.message) = (field(kind), field(message));
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        if let Some(frame) = frame(line) {
            push_frame(&mut trace.frames, frame);
            end = index + 1;
        } else if index > end + MAX_GAP_LINES || heading(line).is_some() || line.contains(python::HEADING) {
            break;
        }
    }
    Some(Parsed::new(trace, end))
}

/// Returns the language of the stack that `lines` starts with, or `None` for Python.
pub(super) fn language_of(lines: &[&str]) -> Option<Format> {
    // The first frames may be built-in functions, which have no file.
    let mut opening = lines.iter().take(MAX_GAP_LINES).map_while(|line| frame(line));
    opening.find_map(|frame| language(&frame.file)).filter(|format| *format != Format::Python)
}

fn frame(line: &str) -> Option<Frame> {
    let mut frame = python::standard_frame(line.trim_start())?;
    if browser::is_unnamed(&frame.function) {
        frame.function.clear();
    }
    Some(frame)
}

fn language(file: &str) -> Option<Format> {
    let extension = file.rsplit_once('.').map_or("", |(_, extension)| extension);
    let known =
        LANGUAGES.iter().find(|(_, extensions)| extensions.contains(&extension)).map(|(format, _)| *format);
    known
        .or(file.contains("://").then_some(Format::Node))
        .or(extension.starts_with("py").then_some(Format::Python))
}

/// Splits `Name: message`, where the name is a class in any of the languages.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (kind, message) = line.trim_start().split_once(": ")?;
    let is_class = kind.contains(char::is_uppercase)
        && kind.contains(char::is_lowercase)
        && kind.chars().all(|c| c.is_alphanumeric() || "_.:\\$".contains(c));
    is_class.then_some((kind, message))
}
