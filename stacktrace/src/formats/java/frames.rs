//! Parses the JVM's frames, which look the same in exceptions and in thread dumps.

use crate::Frame;
use crate::paths::JVM_EXTENSIONS;
use crate::text::field;

/// The maximum number of continuation lines of a wrapped frame.
const MAX_WRAPPED_LINES: usize = 2;

/// Reads the frame that `lines` starts with, and counts its lines.
pub(super) fn frame_at(lines: &[&str]) -> Option<(Frame, usize)> {
    let text = lines[0]
        .trim_start()
        .strip_prefix("at")
        .filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))?;
    if let Some(frame) = frame(text) {
        return Some((frame, 1));
    }
    let mut joined = text.to_owned();
    let rest = lines[1..].iter().map(|line| line.trim_start()).take_while(|line| !line.starts_with("at "));
    for (index, line) in rest.take(MAX_WRAPPED_LINES).enumerate() {
        joined.push_str(line);
        if let Some(frame) = frame(&joined) {
            return Some((frame, index + 2));
        }
    }
    // If the frame was truncated after its opening parenthesis, the name is still complete.
    let (name, _) = text
        .trim_start()
        .split_once('(')
        .filter(|(name, location)| !name.contains(' ') && !location.contains(')'))?;
    Some((named_frame(name)?, 1))
}

/// Reads `module/package.Class.method(File.java:3)`, and the jar that logging libraries add.
fn frame(text: &str) -> Option<Frame> {
    let (name, rest) = text.split_once('(')?;
    let (location, rest) = rest.split_once(')')?;
    let mut frame = named_frame(name.trim())?;
    // A thread dump puts the module before the file.
    let in_module =
        location.split_once('/').filter(|(module, location)| !module.is_empty() && !location.contains('/'));
    if let Some((module, _)) = in_module {
        frame.module = field(module.split('@').next().unwrap_or(module));
    }
    let location = in_module.map_or(location, |(_, location)| location);
    let (file, line) = location.split_once(':').unwrap_or((location, ""));
    frame.line = line.parse().ok().filter(|line| *line > 0);
    let is_unknown = is_unknown_location(file);
    let is_file = !file.contains([' ', '/', '\\']) && (file.contains('.') || frame.line.is_some());
    // Other runtimes' frames also start with `at`, but they have a column, a path or parameters.
    if !(is_unknown || is_file) || line.contains(':') || (name.trim().contains(' ') && frame.line.is_none()) {
        return None;
    }
    if !is_unknown {
        frame.file = field(file);
    }
    let jar = rest.trim_start_matches([' ', '~']).strip_prefix('[').and_then(|jar| jar.split(':').next());
    if let Some(jar) = jar.filter(|jar| jar.ends_with(".jar")) {
        frame.module = field(jar);
    }
    Some(frame)
}

/// Whether a text is what the JVM prints in a frame's parentheses when the line is unknown.
pub(in crate::formats) fn is_location(text: &str) -> bool {
    is_unknown_location(text.rsplit('/').next().unwrap_or(text))
        || JVM_EXTENSIONS.iter().any(|ending| text.ends_with(ending))
}

/// Whether a text is a placeholder such as `Native Method`. Spaces are ignored, because line wrapping may remove them.
fn is_unknown_location(file: &str) -> bool {
    let is = |words: &str| {
        file.bytes().filter(|byte| *byte != b' ').map(|byte| byte.to_ascii_lowercase()).eq(words.bytes())
    };
    is("nativemethod") || is("unknownsource") || is("<generated>")
}

fn named_frame(name: &str) -> Option<Frame> {
    // A slash before a digit is part of a hidden class's name.
    let slash =
        name.rmatch_indices('/').find(|(at, _)| !name[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    let (modules, function) = slash.map_or(("", name), |(at, _)| (&name[..at], &name[at + 1..]));
    let (class, _) = function.rsplit_once('.').filter(|(class, _)| !class.contains(' '))?;
    let module = modules.rsplit('/').next().and_then(|module| module.split('@').next()).unwrap_or_default();
    (!class.is_empty()).then(|| Frame {
        function: field(function),
        module: field(module),
        ..Frame::default()
    })
}
