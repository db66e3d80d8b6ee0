//! Readers for Erlang and Elixir. A function is always named in the style of its own language, such as `lists:map` or
//! `Enum.map`, whichever language printed the frame.

pub(super) mod elixir;
pub(super) mod erlang;
pub(super) mod terms;

use crate::reader::Parsed;
use crate::reader::lines::{MAX_MESSAGE_LINES, last_lines, lookup_phrase};
use crate::text::field;
use crate::{Format, Frame, Trace};

/// The [`Parsed::form_order`] for each heading. One crash of a server is logged by the server, by its process and by
/// its supervisor, in this order. Then the server's caller exits with the same reason.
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

/// Builds a reader's result. `own` are the lines that the reader consumed, and `before` are the lines above them.
fn build_trace(before: &[&str], own: &[&str], (kind, message): (&str, &str), frames: Vec<Frame>) -> Parsed {
    let above = || own.iter().take(1).chain(last_lines(before, MAX_MESSAGE_LINES).iter().rev());
    let form_order = above().find_map(|line| lookup_phrase(&REPORT_FORMS, line)).unwrap_or(0);
    // A server's report ends with the stack of the calling client, which is not a failure.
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

/// Joins a module atom and a function atom into a name. A fun or a comprehension gets the name of the enclosing
/// function, because the compiler's numbers for them change with every edit.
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
