//! Builds the frames of Python tracebacks.

use crate::Frame;
use crate::text::field;

pub(super) fn frame(function: &str, file: &str, line: &str) -> Frame {
    Frame { function: field(function), file: field(file), line: line.parse().ok(), ..Frame::default() }
}

/// Whether a path may be Python code. This includes Cython files and names such as `<string>`.
pub(super) fn is_source(file: &str) -> bool {
    [".py", ".pyx", ".pxi", ".pyw", ".pyc", ".pxd", ">"].iter().any(|ending| file.ends_with(ending))
}

/// Reads the interpreter's `File "path", line 3, in function`. A syntax error's frame has no function, and Django omits
/// the line of a frame without source.
pub(in crate::formats) fn standard_frame(line: &str) -> Option<Frame> {
    let text = line.strip_prefix("File \"")?;
    let Some((file, rest)) = text.rsplit_once("\", line ") else {
        return text.rsplit_once("\", in ").map(|(file, function)| frame(function, file, ""));
    };
    let (number, rest) = rest.split_once([',', ' ']).unwrap_or((rest, ""));
    Some(frame(rest.trim_start().strip_prefix("in ").unwrap_or_default(), file, number))
}
