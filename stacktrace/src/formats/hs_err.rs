//! Reads the `hs_err_pid` file that HotSpot writes when the JVM itself crashes, and its summary on the console.

use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines};
use crate::reader::location::set_location;
use crate::reader::stack::push_frame;
use crate::reader::{Parsed, native};
use crate::text::field;
use crate::{Format, Frame, Trace, file_name};

const PROBLEMATIC: &str = "Problematic frame:";
const STACKS: [&str; 2] = ["Native frames: (", "Java frames: ("];
const OPENINGS: [&str; 2] = ["error has been detected by", "There is insufficient memory for the Java"];
/// The maximum number of lines between the summary and the stack. Java 8 prints registers, memory and instructions
/// there.
const MAX_SUMMARY_LINES: usize = 3 * MAX_MESSAGE_LINES;
const JDK_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
const JDK_LIBRARIES: [&str; 10] =
    ["jvm", "java", "jli", "zip", "nio", "net", "awt", "jimage", "instrument", "fontmanager"];

pub(super) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (mut frames, mut end) = (Vec::new(), 0);
    if without_hash(lines[0]) == PROBLEMATIC {
        // If the text ends after the summary, this is the only frame.
        (frames, end) = (vec![frame(without_hash(lines.get(1)?))?], 2);
    } else if !is_stack_heading(lines[0]) {
        return None;
    }
    let is_next_report =
        |line: &&str| line.ends_with(PROBLEMATIC) || OPENINGS.iter().any(|words| line.contains(words));
    let heading = lines[end..]
        .iter()
        .take(MAX_SUMMARY_LINES)
        .take_while(|line| !is_next_report(line))
        .position(|line| is_stack_heading(line));
    if let Some(heading) = heading {
        let (stack, length) = read_stacks(&lines[end + heading..]);
        // The stack starts with the same frame, unless only its Java part could be printed.
        if stack.first().zip(frames.first()).is_some_and(|(top, known)| top == known) {
            frames.clear();
        }
        stack.into_iter().for_each(|frame| push_frame(&mut frames, frame));
        end += heading + length;
    }
    let mut trace = Trace { format: Format::Native, frames, ..Trace::default() };
    let after = lines[end..].iter().take(MAX_GAP_LINES).take_while(|line| !is_next_report(line));
    last_lines(before, MAX_MESSAGE_LINES)
        .iter()
        .chain(&lines[..end])
        .chain(after)
        .for_each(|line| read_detail(&mut trace, without_hash(line)));
    for frame in &trace.frames {
        native::record_module(&mut trace.modules, frame, "");
    }
    Some(Parsed { trace, lines: end, form_order: u8::from(heading.is_some()) })
}

fn without_hash(line: &str) -> &str {
    line.trim_start_matches([' ', '\t', '#'])
}

fn is_stack_heading(line: &str) -> bool {
    STACKS.iter().any(|heading| line.trim_start().starts_with(heading))
}

/// Reads the native and Java stacks as one. The native stack includes the Java frames, unless the unwinder stopped at
/// the first native method.
fn read_stacks(lines: &[&str]) -> (Vec<Frame>, usize) {
    let mut frames = Vec::new();
    let (mut end, mut has_java, mut is_repeat) = (1, false, false);
    for (index, line) in lines.iter().map(|line| line.trim_start()).enumerate().skip(1) {
        if line.starts_with(STACKS[1]) {
            is_repeat = has_java;
        } else if let Some(frame) = frame(line) {
            has_java |= line.starts_with(['j', 'J']);
            if !is_repeat {
                push_frame(&mut frames, frame);
            }
        } else if index > end + MAX_GAP_LINES || line.starts_with(['#', '-']) || is_stack_heading(line) {
            break;
        } else {
            continue;
        }
        end = index + 1;
    }
    (frames, end)
}

fn read_detail(trace: &mut Trace, line: &str) {
    if let Some((name, _)) =
        line.split_once(" (0x").filter(|(name, rest)| !name.contains(' ') && rest.contains(" at pc="))
    {
        trace.kind = field(name);
    } else if let Some(location) = line.strip_prefix("Internal Error (") {
        (trace.kind, trace.message) =
            ("internal-error".to_owned(), field(location.split(')').next().unwrap_or(location)));
    } else if line.starts_with("Native memory allocation") || line.starts_with("fatal error: OutOfMemory") {
        (trace.kind, trace.message) = ("out-of-memory".to_owned(), field(line));
    } else if trace.kind == "internal-error"
        && ["fatal error: ", "guarantee(", "assert(", "Error: "].iter().any(|start| line.starts_with(start))
    {
        trace.message = field(line);
    } else if line.starts_with("Current thread (") {
        trace.thread.name = field(line.split('"').nth(1).unwrap_or_default());
    } else if line.starts_with("siginfo:") {
        trace.fault_address = ["si_addr: ", "ing address "]
            .iter()
            .find_map(|words| native::parse_hex(line.split_once(words)?.1));
    }
}

/// Reads a frame. Its first letter is its type: native code, VM code, a VM stub or Java code.
fn frame(line: &str) -> Option<Frame> {
    let (letter, text) = line.split_once(' ')?;
    let text = text.trim_start();
    match letter {
        "C" => native_frame(text),
        "V" => Some(Frame { in_app: Some(false), ..native_frame(text)? }),
        "v" => Some(Frame {
            function: field(text.strip_prefix('~')?.split(' ').next()?),
            in_app: Some(false),
            ..Frame::default()
        }),
        "j" | "J" | "A" => java_frame(text),
        _ => None,
    }
}

/// Reads `[module+0x12]  function+0x3`, or an address alone.
fn native_frame(text: &str) -> Option<Frame> {
    let Some((location, symbol)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) else {
        return Some(Frame { address: Some(native::split_address(text).0?), ..Frame::default() });
    };
    let (module, offset) = location.rsplit_once('+')?;
    let stem = file_name(module).trim_start_matches("lib").split('.').next()?;
    let (symbol, rest) = symbol.rsplit_once("+0x").unwrap_or((symbol, ""));
    let mut frame = Frame {
        function: native::symbol_name(symbol.trim()),
        module: field(module),
        offset: Some(native::parse_hex(offset)?),
        in_app: JDK_LIBRARIES.contains(&stem).then_some(false),
        ..Frame::default()
    };
    // Since Java 20, the location follows if there is debug information.
    if let Some((_, location)) = rest.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        set_location(&mut frame, location);
    }
    Some(frame)
}

/// Reads `12 c2 package.Class.method(I)V+3 module@17`. Only compiled methods have the number and the compiler.
fn java_frame(text: &str) -> Option<Frame> {
    let (head, rest) = text.split_once('(')?;
    let name = head.rsplit(' ').next().filter(|name| name.contains('.'))?;
    let module =
        rest.split(' ').nth(1).and_then(|word| word.split_once('@')).map_or("", |(module, _)| module);
    // A lambda's class has a new number and address in each run.
    let lambda = name
        .split_once("$$Lambda")
        .zip(name.rsplit_once('.'))
        .map(|((class, _), (_, method))| format!("{class}$$Lambda.{method}"));
    let is_runtime = lambda.is_some() || JDK_PACKAGES.iter().any(|package| name.starts_with(package));
    let function = field(lambda.as_deref().unwrap_or(name));
    Some(Frame { function, module: field(module), in_app: is_runtime.then_some(false), ..Frame::default() })
}
