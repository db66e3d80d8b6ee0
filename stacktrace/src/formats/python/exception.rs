//! One Python exception, and the line that names it.

use std::collections::VecDeque;

use crate::text::field;
use crate::{Frame, MAX_FIELD_BYTES, MAX_FRAMES};

/// The start of a traceback's heading. The end is omitted because rich truncates it in a narrow terminal.
pub(in crate::formats) const HEADING: &str = "Traceback (most rec";
const EXCEPTION_SUFFIXES: [&str; 7] =
    ["Error", "Exception", "Exit", "Interrupt", "Warning", "Group", "Iteration"];

/// One exception of a chain or a group.
#[derive(Default)]
pub(super) struct Exception {
    pub(super) kind: String,
    pub(super) message: String,
    /// The frames, innermost first, each with the source code printed for it.
    pub(super) frames: VecDeque<(Frame, String)>,
}

impl Exception {
    /// Adds a frame. Python prints the outermost frame first, and the innermost frames are kept if there are too many.
    pub(super) fn push(&mut self, frame: Frame) {
        self.frames.push_front((frame, String::new()));
        self.frames.truncate(MAX_FRAMES);
    }

    /// Adds a line to the last frame's code. Since version 3.13, Python prints all lines of a statement.
    pub(super) fn add_source(&mut self, line: &str) {
        let Some((_, source)) = self.frames.front_mut() else { return };
        let line = line.trim();
        let is_code = !line.chars().all(|it| "^~? ".contains(it)) && !line.starts_with("[Previous line");
        if is_code && source.len() + line.len() < MAX_FIELD_BYTES {
            source.push_str(if source.is_empty() { "" } else { "\n" });
            source.push_str(line);
        }
    }

    /// Sets the last frame's line, for formats that print the number below the frame.
    pub(super) fn set_line(&mut self, number: &str) {
        if let Some((frame, _)) = self.frames.front_mut() {
            frame.line = frame.line.or(number.parse().ok());
        }
    }

    pub(super) fn name(&mut self, (kind, message): (&str, &str)) {
        (self.kind, self.message) = (field(kind), field(message));
    }
}

/// Removes the bar that an exception group draws before its lines.
pub(super) fn without_margin(line: &str) -> &str {
    line.trim_start().strip_prefix('|').unwrap_or(line)
}

/// Splits `package.Name: message`.
pub(super) fn exception_line(line: &str) -> Option<(&str, &str)> {
    let line = without_margin(line).trim_start();
    let (kind, message) = line.split_once(": ").unwrap_or((line.trim_end_matches(':'), ""));
    let is_name = kind.chars().all(|c| c.is_alphanumeric() || "_.<>".contains(c))
        && kind.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let is_log_level = matches!(kind, "DEBUG" | "INFO" | "WARN" | "WARNING" | "ERROR");
    (is_name && !is_log_level).then(|| (kind.strip_prefix("__main__.").unwrap_or(kind), message))
}

/// Whether a name looks like an exception class rather than an arbitrary word.
pub(super) fn is_exception_class(kind: &str) -> bool {
    let is_qualified_class =
        kind.rsplit_once('.').is_some_and(|(_, class)| class.starts_with(char::is_uppercase));
    is_qualified_class || EXCEPTION_SUFFIXES.iter().any(|ending| kind.ends_with(ending))
}
