//! Reads Erlang exceptions in the prose form of the shell and of crash reports, and in lager's one-line form.

use std::sync::LazyLock;

use regex::Regex;

use super::{build_trace, function_name};
use crate::Frame;
use crate::reader::Parsed;
use crate::reader::lines::{MAX_GAP_LINES, MAX_MESSAGE_LINES, lookup_phrase};
use crate::reader::stack::push_frame;
use crate::text::{field, pattern};

const CLASSES: [&str; 3] = ["error", "exit", "throw"];
const CALLS: [&str; 3] = ["in function ", "in call from ", "in operator "];
/// Maps each phrase to its reason atom, so that a failure has the same kind in prose and as a term.
const REASONS: [(&str, &str); 15] = [
    ("no function clause", "function_clause"),
    ("no match of right hand", "badmatch"),
    ("no case clause", "case_clause"),
    ("no try clause", "try_clause"),
    ("no true branch", "if_clause"),
    ("arithmetic expression", "badarith"),
    ("bad argument", "badarg"),
    ("undefined function", "undef"),
    ("bad function", "badfun"),
    ("bad key", "badkey"),
    ("bad map", "badmap"),
    ("bad record", "badrecord"),
    ("bad generator", "bad_generator"),
    ("system limit", "system_limit"),
    (" called with ", "badarity"),
];

/// Matches `module:function/2`, `module:function(` or an operator such as `+/2`.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^ *(?:([a-z][A-Za-z0-9_@]*|'[^']+'):)?([a-z][A-Za-z0-9_@]*|'[^']+'|[-+*/=<>:]+)[/(]")
});
/// Matches `(file, line 3)`, `(file:3)` since OTP 28, or lager's `line 3`.
static LOCATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\(([^()]+\.[a-z]+)(?:, line |:)([0-9]+)\)|[)0-9] line ([0-9]+)"));
static LOGGED_CALLER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r" (?:in|from) ([a-z'][^ ]*:[^ ]+/[0-9]+ line [0-9]+)"));

pub(in crate::formats) fn read(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let Some((class, first)) = opening(lines[0]) else { return read_logged(before, lines) };
    // The reason, and a call's arguments, may be wrapped over many lines.
    let is_reason =
        |line: &&&str| call_text(line).is_none() && opening(line).is_none() && !line.contains("ancestors: ");
    let wrapped = &lines[1..][..lines[1..].iter().take(MAX_MESSAGE_LINES).take_while(is_reason).count()];
    let has_calls = lines.get(1 + wrapped.len()).is_some_and(|line| call_text(line).is_some());
    let line_with_location = || lines[..=wrapped.len()].iter().position(|line| LOCATION.is_match(line));
    let mut end = 1 + if has_calls {
        wrapped.len()
    } else {
        line_with_location().or(first.contains("undefined function").then_some(0))?
    };
    let reason = [first].iter().chain(&lines[1..end]).map(|line| line.trim()).collect::<Vec<_>>().join(" ");
    // If the reason contains a stack, that stack is the real failure, and `terms` reads it.
    if reason.contains("{file,") {
        return None;
    }
    let mut frames = Vec::from_iter(failed_call(&reason));
    for (index, line) in lines.iter().enumerate().skip(end) {
        if let Some(text) = call_text(line) {
            // After a long name, the location is wrapped onto the next line.
            let below = lines.get(index + 1).filter(|next| next.trim_start().starts_with('(')).unwrap_or(&"");
            frame(&format!("{text}{below}")).into_iter().for_each(|frame| push_frame(&mut frames, frame));
            end = index + 1;
        } else if index > end + MAX_GAP_LINES || opening(line).is_some() {
            break;
        }
    }
    Some(build_trace(before, &lines[..end], (kind_of(&reason).unwrap_or(class), &reason), frames))
}

/// Reads `… with reason: no match of right hand value 2 in module:function/2 line 3`.
fn read_logged(before: &[&str], lines: &[&str]) -> Option<Parsed> {
    let (_, reason) = lines[0].contains(" line ").then(|| lines[0].split_once(" with reason"))??;
    let reason = reason.trim_start_matches([':', ' ']);
    let callers = LOGGED_CALLER.captures_iter(reason).filter_map(|caller| frame(&caller[1]));
    let frames: Vec<Frame> = failed_call(reason).into_iter().chain(callers).take(crate::MAX_FRAMES).collect();
    (!frames.is_empty())
        .then(|| build_trace(before, &lines[..1], (kind_of(reason).unwrap_or("exit"), reason), frames))
}

/// Splits `** exception error: reason` into the class and the reason.
fn opening(line: &str) -> Option<(&str, &str)> {
    let (_, rest) = line.contains("exception ").then(|| line.split_once("exception "))??;
    rest.split_once(':').filter(|(class, _)| CLASSES.contains(class))
}

fn call_text(line: &str) -> Option<&str> {
    CALLS.iter().find_map(|words| line.trim_start().strip_prefix(words))
}

fn kind_of(reason: &str) -> Option<&str> {
    let is_term = reason.starts_with('{') || !reason.contains(' ');
    if is_term { super::terms::tag(reason) } else { lookup_phrase(&REASONS, reason) }
}

/// Returns the frame of the call that a reason names, if the call itself failed.
fn failed_call(reason: &str) -> Option<Frame> {
    frame(
        ["no function clause matching", "undefined function"]
            .iter()
            .find_map(|words| reason.split_once(words))?
            .1,
    )
}

/// Reads a call and its location. A built-in function may be printed without its module.
fn frame(text: &str) -> Option<Frame> {
    let call = CALL.captures(text)?;
    let mut frame = Frame {
        function: function_name(call.get(1).map_or("erlang", |module| module.as_str()), &call[2]),
        ..Frame::default()
    };
    if let Some(location) = LOCATION.captures(text) {
        // If no file is printed, it is named after the module.
        frame.file = field(&location.get(1).map_or_else(
            || format!("{}.erl", frame.function.split(':').next().unwrap_or_default()),
            |file| file.as_str().to_owned(),
        ));
        frame.line = location.get(2).or(location.get(3)).and_then(|line| line.as_str().parse().ok());
    }
    Some(frame)
}
