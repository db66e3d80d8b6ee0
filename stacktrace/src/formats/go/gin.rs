//! Reads the stacks of go-errors and of the Recovery middleware of Gin and Martini. Each location comes first, and the
//! function follows only if the source file was available.

use super::{heading, location};
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native};
use crate::text::field;
use crate::{Format, Frame, Trace};

/// Standard library files, whose paths reveal where the standard library is installed.
const STANDARD_FILES: [&str; 3] = ["runtime/panic.go", "runtime/asm_", "net/http/server.go"];

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Go, ..Trace::default() };
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        if let Some(frame) = frame(line) {
            push_frame(&mut trace.frames, frame);
        } else if index > end + MAX_GAP_LINES || is_recovery(line) {
            break;
        } else if let Some(name) = function(&lines[index..]).filter(|_| index == end)
            && let Some(frame) = trace.frames.last_mut().filter(|frame| frame.function.is_empty())
        {
            frame.function = field(name);
        } else {
            continue;
        }
        end = index + 1;
    }
    // The request's headers are printed between the heading and the panic's value.
    let value = before.last().copied().unwrap_or_default();
    let is_panic = value.contains("runtime error: ")
        || last_lines(before, MAX_MESSAGE_LINES).iter().any(|line| is_recovery(line));
    let message = value
        .split_once("panic recovered: ")
        .or_else(|| heading(value))
        .map_or(value, |(_, message)| message);
    (trace.kind, trace.message) = (field(if is_panic { "panic" } else { "error" }), field(message));
    mark_standard_library(&mut trace.frames);
    Some(Parsed::new(trace, end))
}

fn is_recovery(line: &str) -> bool {
    ["[Recovery]", "panic recovered", "PANIC: "].iter().any(|words| line.contains(words))
}

/// Marks the frames of the standard library. The names have no package in this format, so the paths are used.
fn mark_standard_library(frames: &mut [Frame]) {
    let root = |frame: &Frame| {
        STANDARD_FILES.iter().find_map(|file| Some(frame.file.split_once(file)?.0.to_owned()))
    };
    let Some(root) = frames.iter().find_map(root) else { return };
    for frame in frames {
        // With `-trimpath` the root is empty, and only the first directory distinguishes the standard library from a
        // module.
        let top = frame.file.strip_prefix(&root).and_then(|path| path.split_once('/')).map(|(top, _)| top);
        if top.is_some_and(|top| !root.is_empty() || ["runtime", "net", "reflect"].contains(&top)) {
            frame.in_app = Some(false);
        }
    }
}

/// Reads `/src/a.go:12 (0x4f2)`.
fn frame(line: &str) -> Option<Frame> {
    let (text, address) = line.strip_suffix(')')?.rsplit_once(" (")?;
    let address = native::parse_hex(address)?;
    let (file, line) = location(text.trim_start())?;
    Some(Frame { file: field(file), line: Some(line), address: Some(address), ..Frame::default() })
}

/// Reads `(*Type).Method: source`.
fn function<'t>(lines: &[&'t str]) -> Option<&'t str> {
    let name = lines[0].trim_start().split_once(':')?.0;
    let is_inside =
        lines[0].starts_with(['\t', ' ']) || lines.get(1).is_some_and(|next| frame(next).is_some());
    (is_inside && !name.contains(' ') && name.contains(char::is_lowercase)).then_some(name)
}
