//! Reads the stacks that WinDbg and cdb print for `k` and its variants, `~*k` and `!analyze -v`.

use std::sync::LazyLock;

use regex::Regex;

use crate::reader::lines::{MAX_MESSAGE_LINES, is_number, last_lines};
use crate::reader::thread_stacks::{Heading, Layout, Mark};
use crate::reader::{Parsed, native, signals, thread_stacks};
use crate::text::{field, pattern};
use crate::{Format, Frame, ReportKind, ThreadState, Trace};

const LAYOUT: Layout = Layout { frame, heading, is_prompt, starts_report };

static EXCEPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:- code |ExceptionCode: |EXCEPTION_CODE: \([A-Za-z0-9]+\) 0x|EXCEPTION_CODE_STR: +)([0-9a-fA-F]{8})",
    )
});
/// Matches the name and number of a bug check (a blue screen).
static BUG_CHECK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[ \t]*([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+) \([0-9a-f]+\)$"));

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (_, first) = frame(lines[0])?;
    // Two addresses and a word are ambiguous. They could be a row of a memory dump, for example.
    if first.function.is_empty()
        && first.offset.is_none()
        && before.last().and_then(|line| heading(line)).is_none()
    {
        return None;
    }
    let (threads, end) = thread_stacks::read(&LAYOUT, before, lines);
    let mut trace = Trace { format: Format::Native, ..Trace::default() };
    trace.set_threads(threads, 0);
    // `!analyze` may come after the first stack.
    let seen = || last_lines(before, 2 * MAX_MESSAGE_LINES).iter().rev().chain(&lines[..end]);
    if let Some(check) = seen().find_map(|line| BUG_CHECK.captures(line)) {
        (trace.report_kind, trace.kind) = (ReportKind::KernelCrash, field(&check[1]));
    } else if let Some((code, line)) = seen().find_map(|line| Some((EXCEPTION.captures(line)?, line))) {
        trace.kind = signals::of_windows_code(&code[1]);
        trace.message = field(line.split_once("): ").map_or(line, |(_, message)| message));
    }
    let address = seen().find_map(|line| line.split_once("Attempt to ")?.1.split_once(" address "));
    trace.fault_address = address.and_then(|(_, address)| u64::from_str_radix(address, 16).ok());
    Some(Parsed::new(trace, end))
}

fn starts_report(line: &str) -> bool {
    line.contains(" - code ") || line.contains("Windows Debugger Version")
}

/// Whether the line begins with `0:000>` or `3: kd>`.
fn is_prompt(line: &str) -> bool {
    let prompt = line.trim_start().split_once('>').map_or("", |(prompt, _)| prompt);
    prompt == "kd"
        || prompt.split_once(':').is_some_and(|(process, thread)| is_number(process) && thread.len() <= 8)
}

/// Reads the names of the columns, or a thread's `.  0  Id: 1a2c.f10 Suspend: 1`.
fn heading(line: &str) -> Option<Heading> {
    let line = line.trim_start();
    if line.starts_with("STACK_TEXT:") || (is_prompt(line) && line.contains(".ecxr")) {
        return Some(Heading { mark: Mark::Thrown, ..Heading::default() });
    } else if line.contains("RetAddr") || line.ends_with("Call Site") {
        return Some(Heading::default());
    }
    let id = line.split_once(" Id: ")?.1.split_once(" Suspend")?.0.rsplit('.').next()?;
    let mark = match line.as_bytes()[0] {
        b'#' => Mark::Crashed,
        b'.' => Mark::Current,
        _ => Mark::None,
    };
    let name = field(line.split('"').nth(1).unwrap_or_default());
    Some(Heading { state: ThreadState { id: field(id), name, ..ThreadState::default() }, mark })
}

/// Reads `00 stack return : arguments : module!function+0x2e [file @ 52]`. Each variant of `k` has its own columns.
fn frame(line: &str) -> Option<(Option<u32>, Frame)> {
    let mut site = line.trim_start();
    let (mut number, mut addresses, mut inlined) = (None, 0, false);
    while let Some((word, rest)) = site.split_once(' ') {
        let is_hexadecimal = word.bytes().all(|byte| byte.is_ascii_hexdigit() || b"`-".contains(&byte));
        match word {
            "(Inline" | "Function)" | "(Inline)" => (inlined, addresses) = (true, addresses + 1),
            ":" if addresses > 0 => {}
            _ if !is_hexadecimal => break,
            _ if [8, 16, 17].contains(&word.len()) => addresses += 1,
            _ if addresses == 0 && number.is_none() => number = Some(u32::from_str_radix(word, 16).ok()?),
            // `kf` adds each frame's size.
            _ if addresses == 0 => {}
            _ => return None,
        }
        site = rest.trim_start();
    }
    // `kc` prints the numbers and the names alone.
    let is_bare = addresses == 0
        && number.is_some()
        && line.trim_start().find(' ') == Some(2)
        && !site.contains(".dll!");
    if addresses < 2 && !(is_bare && site.split(' ').next()?.contains('!')) {
        return None;
    }
    Some((number, Frame { inlined, ..call_site(site)? }))
}

fn call_site(text: &str) -> Option<Frame> {
    let mut frame = Frame::default();
    let mut site = text;
    if let Some((rest, line)) = text.strip_suffix(']').and_then(|text| text.rsplit_once(" @ "))
        && let Some((call, file)) = rest.rsplit_once(" [")
    {
        (site, frame.file, frame.line) = (call, field(file), line.parse().ok());
    }
    let site = [" (FPO:", " (CONV:", " (Inline Function", " (TrapFrame"]
        .iter()
        .fold(site, |site, note| site.split(note).next().unwrap_or(site));
    let (name, offset) = site
        .rsplit_once("+0x")
        .map_or((site, None), |(name, rest)| (name, u64::from_str_radix(rest, 16).ok()));
    match name.split_once('!') {
        Some((module, function)) if !module.contains(' ') && !function.is_empty() => {
            // `kp` prints the parameters. A name has no return type, but it may contain spaces.
            let open =
                native::opening_parenthesis(function).filter(|open| !function[..*open].ends_with("operator"));
            (frame.module, frame.function) =
                (field(module), field(function[..open.unwrap_or(function.len())].trim_end_matches('(')));
        }
        None if name.starts_with("0x") => frame.address = Some(native::parse_hex(&name.replace('`', ""))?),
        None if !name.contains(' ') && offset.is_some() => {
            (frame.module, frame.offset) = (field(name), offset)
        }
        _ => return None,
    }
    Some(frame)
}
