//! Reads the Linux kernel's oopses, panics, warnings and lockups, on x86 and Arm, raw or decoded.

use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, lookup_phrase};
use crate::reader::location::{set_location, trailing_number};
use crate::reader::stack::{push_frame, push_related};
use crate::text::field;
use crate::{Format, Frame, MAX_MODULES, Module, ReportKind, Role, Trace, Unwound};

const PANIC: &str = "Kernel panic - not syncing: ";
const KASAN: &str = "BUG: KASAN: ";
/// The prefixes of the register line that names the failing instruction.
const PC_PREFIXES: [&str; 6] = ["RIP: 0010:", "IP: ", "EIP: ", "EIP is at ", "pc : ", "PC is at "];
/// Phrases of panics that are only a consequence of an error printed earlier.
const SECONDARY_PANICS: [&str; 6] =
    ["Fatal exception", "panic_on_warn", "hung_task", "softlockup", "Attempted to kill", "Oops"];

const KINDS: [(&str, (&str, ReportKind)); 22] = {
    use ReportKind::{BrokenInvariant, Hang, KernelCrash};
    [
        ("NULL pointer dereference", ("null-dereference", KernelCrash)),
        ("unable to handle page fault", ("page-fault", KernelCrash)),
        ("kernel paging request", ("page-fault", KernelCrash)),
        ("general protection fault", ("general-protection-fault", KernelCrash)),
        ("Unhandled fault: ", ("unhandled-fault", KernelCrash)),
        ("Oops - undefined instruction", ("illegal-instruction", KernelCrash)),
        ("kernel BUG at ", ("kernel-bug", KernelCrash)),
        ("divide error: ", ("division-by-zero", KernelCrash)),
        ("stack guard page was hit", ("stack-overflow", KernelCrash)),
        ("Machine Check Exception", ("machine-check", KernelCrash)),
        ("syncing: Fatal machine check", ("machine-check", KernelCrash)),
        ("invoked oom-killer", ("out-of-memory", KernelCrash)),
        ("page allocation failure", ("out-of-memory", KernelCrash)),
        ("soft lockup", ("soft-lockup", Hang)),
        ("hard LOCKUP", ("hard-lockup", Hang)),
        ("blocked for more than", ("hung-task", Hang)),
        ("detected stall", ("rcu-stall", Hang)),
        ("scheduling while atomic", ("scheduling-while-atomic", BrokenInvariant)),
        ("sleeping function called", ("sleeping-while-atomic", BrokenInvariant)),
        ("UBSAN: ", ("undefined-behavior", BrokenInvariant)),
        ("WARNING: ", ("warning", BrokenInvariant)),
        (PANIC, ("panic", KernelCrash)),
    ]
};
const STACKS: [(&str, Role); 4] = [
    ("Call Trace:", Role::Other),
    ("Call trace:", Role::Other),
    ("Allocated by task", Role::Allocated),
    ("Freed by task", Role::Freed),
];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let first = lines[0].trim_start();
    let top = program_counter(first);
    // A warning from a 32-bit Arm kernel has no registers, and starts with its frames.
    let top = top.or_else(|| callee(first));
    if top.is_none() && !first.starts_with("Call Trace:") && !first.starts_with("Call trace:") {
        return None;
    }
    let mut trace =
        Trace { format: Format::Kernel, report_kind: ReportKind::KernelCrash, ..Trace::default() };
    let before = last_lines(before, MAX_MESSAGE_LINES);
    read_heading(&mut trace, before);
    // 32-bit Arm kernels print their frames without a heading.
    let mut stacks = vec![(Role::Other, "", Vec::from_iter(top))];
    let (mut has_heading, mut is_over, mut end) = (false, false, 1);
    for (index, line) in lines.iter().map(|line| line.trim_start()).enumerate() {
        let (_, _, frames) = stacks.last_mut()?;
        is_over |= line.contains("[ end trace") || line.ends_with(": stopping");
        if is_over && callee(line).is_some() {
            // These are the stacks of the other processors, printed as the kernel stops them.
            end = index + 1;
            continue;
        }
        let is_in_stack = (has_heading && index <= end + MAX_GAP_LINES) || callee(line).is_some();
        if let Some(role) = lookup_phrase(&STACKS, line) {
            if has_heading && trace.kind.is_empty() {
                break;
            }
            if std::mem::replace(&mut has_heading, true) {
                stacks.push((role, line, Vec::new()));
            }
        } else if let Some(frame) = program_counter(line) {
            // Inside a stack, this is the code that was interrupted. After the stack, it is a repeat.
            if has_heading && index == end {
                push_frame(frames, frame);
            }
        } else if let Some(frame) = is_in_stack.then(|| frame(line)).flatten() {
            push_frame(frames, frame);
        } else if has_heading && index == end && is_memory_dump(line) {
            // Old Arm kernels print the exception's stack memory between the frames.
        } else if index > end + MAX_MESSAGE_LINES || (index > 0 && kind_of(line).is_some()) {
            break;
        } else {
            continue;
        }
        end = index + 1;
    }
    let linked = before
        .iter()
        .chain(lines.iter().take(end + MAX_GAP_LINES))
        .find_map(|line| line.split_once("Modules linked in:"));
    let names = linked.map_or("", |(_, names)| names.split('[').next().unwrap_or(names)).split_whitespace();
    let module =
        |name: &str| Module { path: field(name.split('(').next().unwrap_or(name)), ..Module::default() };
    trace.modules = names.take(MAX_MODULES).map(module).collect();
    for (position, (role, title, frames)) in stacks.into_iter().enumerate() {
        match position {
            0 => trace.frames = reliable(frames),
            _ => push_related(&mut trace.related, role, title.trim_end_matches(':'), reliable(frames)),
        }
    }
    Some(Parsed::new(trace, end))
}

fn read_heading(trace: &mut Trace, before: &[&str]) {
    let headings = || before.iter().rev().filter_map(|line| Some((kind_of(line)?, line)));
    // Some kernels stop at a `BUG` by running an undefined instruction, and report both.
    let bug = headings().take(2).find(|((kind, _), _)| *kind != "illegal-instruction");
    let Some(((kind, report_kind), line)) = bug.or_else(|| headings().next()) else { return };
    (trace.kind, trace.report_kind, trace.message) = (field(kind), report_kind, field(line));
    let address = ["address: ", "address ", " at "].iter().find_map(|words| line.split_once(words));
    let address = address.and_then(|(_, rest)| rest.split([' ', ':']).next());
    trace.fault_address =
        address.and_then(|address| u64::from_str_radix(address.trim_start_matches("0x"), 16).ok());
}

fn kind_of(line: &str) -> Option<(&str, ReportKind)> {
    if let Some((_, rest)) = line.split_once(KASAN) {
        return Some((rest.split(' ').next()?, ReportKind::KernelCrash));
    }
    let is_secondary = line.contains(PANIC)
        && (line.contains("end Kernel") || SECONDARY_PANICS.iter().any(|words| line.contains(words)));
    lookup_phrase(&KINDS, line).filter(|_| !is_secondary)
}

/// Drops the frames marked `?`, which the kernel found by scanning the stack, unless there are no other callers. Also
/// drops a repeat of the top frame.
fn reliable(mut frames: Vec<Frame>) -> Vec<Frame> {
    if frames.iter().skip(1).any(|frame| frame.unwound != Unwound::Scan) {
        frames.retain(|frame| frame.unwound != Unwound::Scan);
    }
    if matches!(&frames[..], [top, repeat, ..] if top.function == repeat.function) {
        frames.remove(0);
    }
    frames
}

fn program_counter(line: &str) -> Option<Frame> {
    frame(PC_PREFIXES.iter().find_map(|start| line.strip_prefix(start))?)
}

/// Reads the callee from a line of a 32-bit Arm kernel: `[<address>] (callee) from [<address>] (caller+0x1d/0x40)`, or
/// `callee from caller+0x1d/0x40` since Linux 5.18.
fn callee(line: &str) -> Option<Frame> {
    let (callee, _) = line.contains("/0x").then(|| line.split_once(" from "))??;
    let callee = callee.rsplit(">] ").next()?.trim_matches(['(', ')']);
    let (name, module) = callee.split_once(' ').unwrap_or((callee, ""));
    let offsets = if name.contains("+0x") { "" } else { "+0x0/0x0" };
    let is_call = (module.is_empty() || module.starts_with('[')) && frame(line).is_some();
    is_call.then(|| frame(&format!("{name}{offsets} {module}")))?
}

fn is_memory_dump(line: &str) -> bool {
    line.starts_with("Exception stack(")
        || (line.contains(": ") && line.bytes().all(|byte| byte.is_ascii_hexdigit() || b": ".contains(&byte)))
}

/// Reads `[<address>] ? function+0x1d/0x40 file:line [module]`. A decoded frame may lack the offsets.
fn frame(line: &str) -> Option<Frame> {
    // If the line has a callee and a caller, the caller is the frame.
    let caller = line.split_once(" from ").map_or(line, |(_, caller)| caller);
    let text = caller.rsplit(">] ").next()?.trim_start();
    let (text, unwound) =
        text.strip_prefix("? ").map_or((text, Unwound::Unknown), |text| (text, Unwound::Scan));
    let mut words = text.split([' ', '(', ')']).filter(|word| !word.is_empty());
    let symbol = words.next()?;
    let (function, offsets) = symbol.split_once("+0x").unwrap_or((symbol, ""));
    let mut frame = Frame { function: field(function), unwound, ..Frame::default() };
    for word in words {
        match word.strip_prefix('[').map(|name| name.trim_end_matches(']')) {
            Some("inline") => frame.inlined = true,
            Some(module) => frame.module = field(module),
            None if frame.file.is_empty() && word.contains('/') && trailing_number(word).is_some() => {
                set_location(&mut frame, word);
            }
            None => {}
        }
    }
    let is_decoded = [".c", ".h", ".S", ".rs"].iter().any(|ending| frame.file.ends_with(ending));
    let is_symbol = !function.is_empty()
        && function.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    (is_symbol && (offsets.contains("/0x") || (is_decoded && function != "at"))).then_some(frame)
}
