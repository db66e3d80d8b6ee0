//! Reads Elixir's stack traces, as printed in logs, in IEx and in ExUnit's reports.

use std::sync::LazyLock;

use regex::Regex;

use super::{build_trace, function_name};
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, last_lines, value_after};
use crate::reader::stack::{push_exception, push_frame};
use crate::text::{field, indentation, pattern};
use crate::{Frame, Role};

const MARK: &str = "** (";
/// The applications that come with Erlang and Elixir.
const RUNTIME_APPLICATIONS: [&str; 11] =
    ["elixir", "stdlib", "kernel", "erts", "ex_unit", "mix", "iex", "logger", "eex", "ssl", "crypto"];

/// Matches `(application 1.2) file:3: call`. The first two parts are optional.
static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\(([a-z][a-z0-9_]*)(?: [0-9][^ )]*)?\) )?(?:([^ :*][^:]*\.(?:exs?|[hl]?eex|[ehxy]rl)|iex|nofile|[A-Za-z]:[^:]+):(?:([0-9]+):)? )?(.+)$",
    )
});
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:anonymous fn(?:/[0-9]+|\(.*\)) in |expanding macro: )?",
        r#"((?:[A-Z][A-Za-z0-9_]*\.)*[A-Z][A-Za-z0-9_]*|:[a-z][A-Za-z0-9_]*)\.("[^"]*"|[^ A-Z(/][^ (/]*)(?:/[0-9]+$|\()"#,
    ))
});

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    located_frame(lines[0])?;
    // A built-in or undefined function has no location, so its line is recognized only when a frame follows it.
    let is_bare = |line: &&&str| indentation(line) == indentation(lines[0]) && frame(line).is_some();
    let (before, bare) =
        before.split_at(before.len() - before.iter().rev().take(MAX_GAP_LINES).take_while(is_bare).count());
    let mut frames: Vec<Frame> = bare.iter().filter_map(|line| frame(line)).collect();
    let (mut callers, mut end) = (Vec::new(), 0);
    for (index, line) in lines.iter().enumerate() {
        if let Some(frame) = located_frame(line).or_else(|| frame(line).filter(|_| index == end)) {
            // The stack of a process that exited is indented below the reason. The caller's stack follows with less
            // indentation.
            let is_caller = indentation(line).len() < indentation(lines[0]).len();
            push_frame(if is_caller { &mut callers } else { &mut frames }, frame);
            end = index + 1;
        } else if index > end + MAX_GAP_LINES
            || [MARK, "Last message", "Function: ", "stacktrace:", "[error]", "[warn", "warning: "]
                .iter()
                .any(|it| line.contains(it))
        {
            break;
        }
    }
    let above = last_lines(before, MAX_MESSAGE_LINES);
    let heading = above.iter().rev().find_map(|line| heading(line)).or_else(|| failed_assertion(above));
    // Compiler warnings print a single location in the same format.
    if heading.is_none() && frames.len() < 2 {
        return None;
    }
    let mut found = build_trace(before, &lines[..end], heading.unwrap_or_default(), frames);
    push_exception(&mut found.trace.related, Role::Wrapper, "exit", "", callers);
    Some(found)
}

/// Splits `** (Class) message`. A process that stops or exits has no class.
fn heading(line: &str) -> Option<(&str, &str)> {
    let (kind, message) = line.rsplit_once(MARK)?.1.split_once(')')?;
    Some((if kind == "stop" || kind.starts_with("EXIT") { "exit" } else { kind }, message))
}

/// Finds the kind and message of a failed ExUnit assertion. ExUnit prints no class, and the message follows the test's
/// name and location.
fn failed_assertion<'t>(above: &[&'t str]) -> Option<(&'t str, &'t str)> {
    value_after(last_lines(above, 1), "stacktrace:")?;
    let test = above.iter().rposition(|line| line.contains(") test ") || line.contains(") doctest "));
    Some(("ExUnit.AssertionError", test.and_then(|test| above.get(test + 2)).copied().unwrap_or_default()))
}

/// Reads a frame that has an application or a file.
fn located_frame(line: &str) -> Option<Frame> {
    let text = line.trim_start();
    let may_be = text.starts_with('(')
        || text.starts_with("iex:")
        || text.split_once(':').is_some_and(|(file, _)| {
            file.ends_with("ex") || file.ends_with("exs") || file.ends_with("rl") || file.len() == 1
        });
    may_be.then(|| frame(line))?.filter(|frame| !frame.file.is_empty() || !frame.module.is_empty())
}

fn frame(line: &str) -> Option<Frame> {
    let found = FRAME.captures(line.trim_start())?;
    let part = |index| found.get(index).map_or("", |part| part.as_str());
    let (application, file, call) = (part(1), part(2), part(4));
    let is_body =
        !file.is_empty() && ["(test)", "(file)", "(module)"].iter().any(|word| call.ends_with(word));
    let function = if is_body {
        String::new()
    } else {
        CALL.captures(call).map(|call| function_name(&call[1], &call[2]))?
    };
    let in_app = RUNTIME_APPLICATIONS.contains(&application).then_some(false);
    Some(Frame {
        function,
        file: field(file),
        line: part(3).parse().ok(),
        module: field(application),
        in_app,
        ..Frame::default()
    })
}
