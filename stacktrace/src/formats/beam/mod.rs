//! The stacks of Erlang and Elixir. Whichever language prints a frame, its function is named as in its own:
//! `lists:map` or `Enum.map`.

pub(super) mod elixir;
pub(super) mod erlang;
pub(super) mod terms;

use crate::reader::Parsed;
use crate::reader::lines::{MAX_MESSAGE_LINES, last_lines, lookup_phrase};
use crate::text::field;
use crate::{Format, Frame, Trace};

/// One crash of a server is logged by the server, by its process and by its supervisor, in this order. Its caller
/// then exits with it.
const REPORT_FORMS: [(&str, u8); 10] = [
    ("ERROR REPORT", 0),
    (" terminating", 0),
    (" terminated with reason", 0),
    ("CRASH REPORT", 1),
    ("crasher:", 1),
    ("SUPERVISOR REPORT", 2),
    ("upervisor: ", 2),
    (" Supervisor ", 2),
    ("(exit) exited in", 3),
    ("(EXIT from", 3),
];

/// A reading, given the lines above it and its own.
fn build_trace(before: &[&str], own: &[&str], (kind, message): (&str, &str), frames: Vec<Frame>) -> Parsed {
    let above = || own.iter().take(1).chain(last_lines(before, MAX_MESSAGE_LINES).iter().rev());
    let form_order = above().find_map(|line| lookup_phrase(&REPORT_FORMS, line)).unwrap_or(0);
    // A server's report ends with the stack of the client that called it, which did not fail there.
    let is_client = before.last().is_some_and(|line| {
        line.contains("Client ") && (line.ends_with("stacktrace") || line.ends_with("is alive"))
    });
    let frames = if is_client { Vec::new() } else { frames };
    let trace = Trace {
        format: Format::Erlang,
        kind: field(kind),
        message: field(message),
        frames,
        ..Trace::default()
    };
    Parsed { trace, lines: own.len(), form_order }
}

/// Names a function after its module's atom and its own. A fun or a comprehension takes the name of the function
/// around it, since the compiler's numbers for them change with every edit.
fn function_name(module: &str, function: &str) -> String {
    let (module, function) =
        (module.trim_matches(['\'', '"']), function.trim_start_matches(':').trim_matches(['\'', '"']));
    let function =
        function.strip_prefix('-').and_then(|name| name.split_once('/')).map_or(function, |(name, _)| name);
    field(&match module.strip_prefix("Elixir.") {
        Some(module) => format!("{module}.{function}"),
        None if module.starts_with(char::is_uppercase) => format!("{module}.{function}"),
        None => format!("{}:{function}", module.trim_start_matches(':')),
    })
}
