//! Reads macOS and iOS crash reports in text form, the stacks of uncaught `NSException`s, and Crashlytics exports.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::reader::lines::{MAX_MESSAGE_LINES, is_number, last_lines, value_after};
use crate::reader::location::{set_location, trailing_number};
use crate::reader::thread_stacks::{Heading, Layout, Mark};
use crate::reader::{Parsed, native, signals, thread_stacks};
use crate::text::{field, pattern};
use crate::{Format, Frame, MAX_MODULES, Module, ReportKind, ThreadState, Trace, file_name};

const LAYOUT: Layout = Layout { frame, heading, is_prompt: |_| false, starts_report };
/// The first line of a report that `ips` translated from JSON. The Console app prints both forms, text first.
pub(super) const FROM_JSON: &str = "Translated from JSON";
const UNCAUGHT: &str = "Terminating app due to uncaught exception '";
const THROWN: [&str; 4] = [
    "Last Exception Backtrace",
    "Application Specific Backtrace",
    "First throw call stack",
    "Fatal Exception: ",
];
/// The address ranges of the system's shared libraries on Arm and on Intel.
const SHARED_CACHES: [Range<u64>; 2] = [0x1_8000_0000..0x3_0000_0000, 0x7ff8_0000_0000..0x8000_0000_0000];
const SYSTEM_PREFIXES: [&str; 8] = [
    "com.apple.",
    "libsystem_",
    "libswift",
    "libobjc.",
    "libdispatch.",
    "libdyld.",
    "libc++.1.",
    "libc++abi.dylib",
];
const SYSTEM_NAMES: [&str; 11] = [
    "dyld",
    "dyld_sim",
    "AppKit",
    "CoreFoundation",
    "Foundation",
    "GraphicsServices",
    "HIToolbox",
    "QuartzCore",
    "SwiftUI",
    "UIKit",
    "UIKitCore",
];
const SWIFT_WORDS: [&str; 7] =
    ["closure #", "specialized ", "partial apply ", "thunk ", "@objc ", "static ", "protocol witness "];

static FRAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([0-9]+)[ \t]+([^ \t].*?)[ \t]+(?:0x|00)([0-9a-f]{3,16})(?:[ \t]+(.*))?$"));
static THREAD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^Thread ([0-9]+)( Crashed| name)?(?: ↩)?(?::+(.*))?$"));
static IMAGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[ \t]*(0x[0-9a-f]+) +- +(0x[0-9a-f]+) .*<([0-9A-Fa-f-]*)> *(.*)$"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    frame(lines[0])?;
    // Other tools also print a number, a word and an address, but no decimal offset after them.
    if !lines[0].contains(" + ") && before.last().and_then(|line| heading(line)).is_none() {
        return None;
    }
    let before = last_lines(before, MAX_MESSAGE_LINES);
    let (threads, mut end) = thread_stacks::read(&LAYOUT, before, lines);
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    trace.set_threads(threads, 0);
    read_summary(&mut trace, before);
    let (images, length) = read_images(&lines[end..]);
    end += length;
    let process =
        value_after(before, "Process:").map(|text| text.rsplit_once(" [").map_or(text, |(name, _)| name));
    let mut is_used = vec![false; images.len()];
    for frames in
        [&mut trace.frames].into_iter().chain(trace.threads.iter_mut().map(|thread| &mut thread.frames))
    {
        frames.iter_mut().filter_map(|frame| locate(frame, &images)).for_each(|image| is_used[image] = true);
        mark_process(frames, process);
    }
    let used = images.into_iter().zip(is_used).filter(|(_, is_used)| *is_used).take(MAX_MODULES);
    trace.modules = used.map(|(image, _)| Module { path: field(file_name(&image.path)), ..image }).collect();
    for frame in &trace.frames {
        native::record_module(&mut trace.modules, frame, "");
    }
    Some(Parsed { trace, lines: end, form_order: u8::from(value_after(before, FROM_JSON).is_some()) })
}

fn starts_report(line: &str) -> bool {
    let line = line.trim_start();
    ["Process:", "Incident Identifier:", "Exception Type:", FROM_JSON]
        .iter()
        .any(|start| line.starts_with(start))
        || line.contains(UNCAUGHT)
}

fn heading(line: &str) -> Option<Heading> {
    let line = line.trim_start();
    let thread = |id: &str, name: &str, mark| Heading {
        state: ThreadState { id: field(id), name: field(name), ..ThreadState::default() },
        mark,
    };
    if THROWN.iter().any(|words| line.contains(words)) {
        Some(thread("exception", "", Mark::Thrown))
    } else if let Some(name) = line.strip_prefix("Crashed: ") {
        Some(thread("crashed", name, Mark::Crashed))
    } else {
        let found = line.starts_with("Thread ").then(|| THREAD.captures(line))??;
        let mark = if found.get(2).is_some_and(|word| word.as_str() == " Crashed") {
            Mark::Crashed
        } else {
            Mark::None
        };
        Some(thread(&found[1], found.get(3).map_or("", |name| name.as_str()), mark))
    }
}

fn read_summary(trace: &mut Trace, before: &[&str]) {
    let after = |words: &str| before.iter().rev().find_map(|line| Some(line.split_once(words)?.1));
    match value_after(before, "Exception Type:") {
        Some(exception) => {
            (trace.kind, trace.message) = (signals::of_apple(exception).unwrap_or_default(), field(exception))
        }
        None => signals::read_heading(trace, before),
    }
    let address = after("KERN_INVALID_ADDRESS at ").or_else(|| after("KERN_PROTECTION_FAILURE at "));
    trace.fault_address = address.and_then(|text| native::split_address(text).0);
    let information = before.iter().rposition(|line| line.ends_with("Application Specific Information:"));
    let information = information.and_then(|at| before.get(at + 1)).filter(|line| heading(line).is_none());
    if let Some(message) =
        after("Fatal error: ").or(value_after(before, "Exception Reason:")).or(information.copied())
    {
        trace.message = field(message);
    }
    let is_guard_page = |line: &&str| {
        line.trim_start().starts_with("--->") && line.to_ascii_lowercase().contains("stack guard")
    };
    if let Some((class, reason)) = after(UNCAUGHT).and_then(|text| text.split_once('\'')) {
        (trace.kind, trace.message) =
            (field(class), field(reason.trim_start_matches(", reason: ").trim_matches('\'')));
    } else if let Some(at) = before.iter().rposition(|line| line.contains(THROWN[3])) {
        (trace.kind, trace.message) =
            (field(after(THROWN[3]).unwrap_or_default()), field(before.get(at + 1).unwrap_or(&"")));
    } else if after("stack size exceeded").is_some() || before.iter().any(is_guard_page) {
        trace.kind = "stack-overflow".to_owned();
    } else if after("EXC_RESOURCE").is_some() && after("MEMORY").is_some() {
        trace.kind = "out-of-memory".to_owned();
    } else if before.iter().any(|line| line.to_ascii_lowercase().contains("8badf00d")) {
        // This code means that the watchdog killed an unresponsive app.
        trace.report_kind = ReportKind::Hang;
    }
}

/// Reads the "Binary Images" list that follows the threads and registers. Returns the images sorted by address, and the
/// number of lines used.
fn read_images(lines: &[&str]) -> (Vec<Module>, usize) {
    let mut own =
        lines.iter().take(MAX_MESSAGE_LINES).take_while(|line| !starts_report(line) && frame(line).is_none());
    let Some(start) = own.position(|line| line.ends_with("Binary Images:")) else { return (Vec::new(), 0) };
    let rows = lines[start + 1..].iter().take_while(|line| line.trim_start().starts_with("0x"));
    let mut images: Vec<Module> = rows.clone().filter_map(|line| image(line)).collect();
    images.sort_by_key(|image| image.base);
    (images, start + 1 + rows.count())
}

/// Reads `0x1000 - 0x1fff name arm64 <uuid> /path`.
fn image(line: &str) -> Option<Module> {
    let found = IMAGE.captures(line)?;
    let (base, last) = (native::parse_hex(&found[1])?, native::parse_hex(&found[2])?);
    let id = found[3].replace('-', "").to_ascii_lowercase();
    let parts =
        (id.len() == 32).then(|| [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &id[part]).join("-"));
    let size = (last > base).then(|| (last - base).saturating_add(1));
    let image = Module {
        path: field(&found[4]),
        debug_id: parts.unwrap_or_default(),
        base: Some(base),
        size,
        ..Module::default()
    };
    (base > 0).then_some(image)
}

/// Sets a frame's module and offset, and marks it if it belongs to the system. Returns the index of its image.
fn locate(frame: &mut Frame, images: &[Module]) -> Option<usize> {
    let position = images.partition_point(|image| image.base <= frame.address).checked_sub(1)?;
    let image = &images[position];
    let offset =
        Some(frame.address? - image.base?).filter(|offset| image.size.is_none_or(|size| *offset < size))?;
    (frame.module, frame.offset) = (field(file_name(&image.path)), Some(offset));
    if ["/System/Library/", "/System/iOSSupport/", "/usr/lib/"].iter().any(|it| image.path.starts_with(it))
        || image.path.contains("/RuntimeRoot/")
    {
        frame.in_app = Some(false);
    }
    Some(position)
}

/// Marks the frames of the main executable as the application, unless the stack has other non-system code. In that case
/// the application may be in a framework or a plug-in.
fn mark_process(frames: &mut [Frame], process: Option<&str>) {
    let is_process = |frame: &Frame| Some(frame.module.as_str()) == process;
    if frames.iter().all(|frame| is_process(frame) || frame.in_app == Some(false)) {
        frames.iter_mut().filter(|frame| is_process(frame)).for_each(|frame| frame.in_app = Some(true));
    }
}

pub(super) fn is_system_name(module: &str) -> bool {
    SYSTEM_NAMES.contains(&module) || SYSTEM_PREFIXES.iter().any(|prefix| module.starts_with(prefix))
}

/// Reads `1  module  0x4f2 function + 132 (file:28)`. Without symbols, the module's address replaces the function.
fn frame(line: &str) -> Option<(Option<u32>, Frame)> {
    let line = line.trim_start();
    let is_numbered = line
        .split_once([' ', '\t'])
        .is_some_and(|(number, rest)| is_number(number) && (rest.contains("0x") || rest.contains("???")));
    let found = is_numbered.then(|| FRAME.captures(line))??;
    let (module, address) = (&found[2], u64::from_str_radix(&found[3], 16).ok()?);
    let mut text = found.get(4).map_or("", |text| text.as_str());
    let mut frame = Frame { address: Some(address), ..Frame::default() };
    if let Some(rest) = text.strip_suffix(" [inlined]") {
        (text, frame.inlined) = (rest, true);
    }
    if let Some((call, location)) = text.strip_suffix(')').and_then(|text| text.rsplit_once(" ("))
        && trailing_number(location).is_some()
    {
        set_location(&mut frame, location);
        text = call;
    }
    let (name, distance) = without_offset(text);
    let name = name.split(" (in ").next()?;
    if name.starts_with("0x") || name == "0" || name == module {
        frame.offset = distance;
    } else if !["<redacted>", "(Missing)", "???"].contains(&name) {
        frame.function = symbol_name(name);
    }
    if module != "???" {
        frame.module = field(module);
    }
    let is_system = is_system_name(module) || SHARED_CACHES.iter().any(|cache| cache.contains(&address));
    frame.in_app = is_system.then_some(false);
    Some((Some(found[1].parse().ok()?), frame))
}

/// Splits `function + 12` into the name and the offset.
pub(super) fn without_offset(text: &str) -> (&str, Option<u64>) {
    let split = text
        .rsplit_once(" + ")
        .and_then(|(name, rest)| Some((name, Some(rest.split([' ', '\t']).next()?.parse().ok()?))));
    split.unwrap_or((text, None))
}

/// Cleans up a symbol. Swift names keep their argument labels, and Objective-C names keep their brackets.
pub(super) fn symbol_name(symbol: &str) -> String {
    let head = symbol.split('(').next().unwrap_or(symbol);
    let is_swift = !head.contains("::")
        && !symbol.starts_with("_Z")
        && (head.contains('.')
            || symbol.ends_with(":)")
            || SWIFT_WORDS.iter().any(|word| symbol.starts_with(word)));
    if is_swift || head.contains("-[") || head.contains("+[") {
        field(symbol)
    } else {
        native::symbol_name(symbol)
    }
}
