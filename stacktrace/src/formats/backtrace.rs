//! Reads the output of glibc's `backtrace_symbols`, and plain lists of `module+0x12` or of addresses and modules.

use crate::paths::is_rooted;
use crate::reader::lines::MAX_GAP_LINES;
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native, signals};
use crate::text::field;
use crate::{Format, Frame, Trace, file_name};

/// The maximum number of frames that belong to a signal handler that prints a backtrace.
const MAX_HANDLER_FRAMES: usize = 8;
const LIBRARY_EXTENSIONS: [&str; 5] = [".dll", ".exe", ".sys", ".so", ".dylib"];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    let mut end = 0;
    for (index, line) in lines.iter().enumerate() {
        let Some(frame) = frame(line).or_else(|| bare_address(line)) else {
            if index > end + MAX_GAP_LINES
                || signals::named_in(line).is_some()
                || has_reached_start(&trace.frames)
            {
                break;
            }
            continue;
        };
        if index > end && trace.frames.first() == Some(&frame) {
            break;
        }
        native::record_module(&mut trace.modules, &frame, native::build_id(line));
        push_frame(&mut trace.frames, frame);
        end = index + 1;
    }
    // A single `word+0x12` is too ambiguous to be a trace.
    if trace.frames.len() == 1 && trace.frames[0].address.is_none() {
        return None;
    }
    signals::read_heading(&mut trace, before);
    // The shell prints the signal's description after the program has died.
    let is_last = |index: usize| lines.get(index + 1).is_none_or(|next| super::frame_start(next).is_none());
    if let Some(kind) = lines
        .get(end)
        .and_then(|line| signals::of_shell(line))
        .filter(|_| trace.kind.is_empty() && is_last(end))
    {
        (trace.kind, trace.message) = (kind.to_owned(), field(lines[end]));
        end += 1;
    }
    // A frame with a symbol is printed with its offset from the symbol, so compute its offset from the module.
    for frame in trace.frames.iter_mut().filter(|frame| frame.offset.is_none()) {
        let base =
            trace.modules.iter().find(|module| module.path == frame.module).and_then(|module| module.base);
        frame.offset = frame.address.zip(base).and_then(|(address, base)| address.checked_sub(base));
    }
    name_signal_return(&mut trace.frames);
    Some(Parsed::new(trace, end))
}

fn has_reached_start(frames: &[Frame]) -> bool {
    matches!(frames, [.., start, _] if start.function == "__libc_start_main")
}

/// Names the signal trampoline `__restore_rt`. Most of these traces are printed by a signal handler, whose frames come
/// first. The trampoline that follows them has no exported name, but it is aligned like the start of a function, unlike
/// a normal return address.
fn name_signal_return(frames: &mut [Frame]) {
    let is_libc = |frame: &Frame| {
        ["libc.", "libc-", "libpthread"].iter().any(|it| file_name(&frame.module).starts_with(it))
    };
    let Some(first) = frames.iter().take(MAX_HANDLER_FRAMES).position(is_libc).filter(|first| *first > 0)
    else {
        return;
    };
    // The last frame of a complete stack is the program's entry point, which may have no name.
    let is_entry = frames.last().is_some_and(|frame| matches!(frame.function.as_str(), "" | "_start"));
    let interrupts_code =
        frames[first..frames.len() - usize::from(is_entry)].iter().any(|frame| !is_libc(frame));
    let frame = &mut frames[first];
    if interrupts_code && frame.function.is_empty() && frame.offset.is_some_and(|offset| offset % 16 == 0) {
        frame.function = "__restore_rt".to_owned();
    }
}

fn frame(line: &str) -> Option<Frame> {
    let line = line.trim_start();
    let line = line.rsplit_once(" (BuildId:").filter(|_| line.ends_with(')')).map_or(line, |(line, _)| line);
    if !line.ends_with(|last: char| last == ']' || last.is_ascii_hexdigit()) && !is_library(line) {
        return None;
    }
    let is_number = |word: &str| word.trim_matches(['#', ':']).parse::<u32>().is_ok();
    let line =
        line.split_once(' ').filter(|(word, _)| is_number(word)).map_or(line, |(_, rest)| rest.trim_start());
    if line.ends_with(']') { glibc_frame(line) } else { plain_frame(line).or_else(|| module_frame(line)) }
}

/// Reads `[0x4f2]`, which is an address outside all modules.
fn bare_address(line: &str) -> Option<Frame> {
    let address = native::parse_hex(line.trim_start().strip_prefix('[')?.strip_suffix(']')?)?;
    Some(Frame { address: Some(address), ..Frame::default() })
}

/// Reads `0x4f2 module.dll`, as crash handlers print it when they have no symbols.
fn module_frame(line: &str) -> Option<Frame> {
    let (address, module) = native::split_address(line);
    let is_frame =
        address.is_some() && is_library(module) && (is_rooted(module) || !module.contains(['/', '\\', '(']));
    is_frame.then(|| Frame { module: field(module), address, ..Frame::default() })
}

fn is_library(text: &str) -> bool {
    let extension = text.rfind('.').map_or("", |dot| &text[dot..]);
    LIBRARY_EXTENSIONS.iter().any(|ending| ending.eq_ignore_ascii_case(extension))
}

/// Reads `module(symbol+0x12)[0x4f2]`. Without a symbol, the offset is from the start of the module.
fn glibc_frame(line: &str) -> Option<Frame> {
    let (rest, address) = line.strip_suffix(']')?.rsplit_once('[')?;
    let address = native::parse_hex(address)?;
    let rest = rest.trim_end();
    let (module, note) = native::opening_parenthesis(rest)
        .map_or((rest, ""), |open| (&rest[..open], &rest[open + 1..rest.len() - 1]));
    if !is_module(module) {
        return None;
    }
    let (symbol, offset) = match note {
        // The module is loaded at its link address.
        "" => ("", address),
        _ => note.rsplit_once('+').and_then(|(symbol, offset)| {
            Some((symbol, native::parse_hex(offset).or((offset == "0").then_some(0))?))
        })?,
    };
    Some(Frame {
        function: native::symbol_name(symbol),
        module: field(module),
        address: Some(address),
        offset: symbol.is_empty().then_some(offset),
        ..Frame::default()
    })
}

/// Reads `module+0x12` or `module!function+0x12`, optionally after an address.
fn plain_frame(line: &str) -> Option<Frame> {
    let (address, line) = native::split_address(line);
    let (location, offset) = line.rsplit_once('+')?;
    let offset = native::parse_hex(offset.trim_start())?;
    let (module, function) = location.trim_end().split_once('!').unwrap_or((location.trim_end(), ""));
    is_module(module).then(|| Frame {
        function: native::symbol_name(function),
        module: field(module),
        address,
        offset: function.is_empty().then_some(offset),
        ..Frame::default()
    })
}

fn is_module(text: &str) -> bool {
    is_rooted(text) || (!text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "._-+/".contains(c)))
}
