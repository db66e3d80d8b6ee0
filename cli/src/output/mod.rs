//! Writes results to standard output, as text or as JSON, and writes notes and errors to standard error.

pub(crate) mod progress;
mod table;
mod text;

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use anyhow::Result;
use console::style;
use inquest_client::explain;
pub(crate) use progress::PROGRESS;
use serde::Serialize;
use serde_json::Value;
pub(crate) use table::Table;
pub(crate) use text::{plain, plain_lines, short_sha, sparkline, time};

/// The reader of standard output has exited, as `head` does. This does not count as a failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct StdoutClosed;

/// The output format that the user chose.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json }
    }

    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    /// Prints `value` as one line of JSON, or else prints the result of `as_text`. That text must sanitize users' data
    /// with [`plain`], [`plain_lines`] or a [`Table`].
    pub(crate) fn show<T: Display>(self, value: &impl Serialize, as_text: impl FnOnce() -> T) -> Result<()> {
        print(&if self.json { serde_json::to_string(value)? } else { as_text().to_string() })
    }
}

/// Ignores a closed standard output. Use it where the exit status depends on the result, so that a closed pipe cannot
/// turn a failure into a success.
pub(crate) fn ignore_closed_stdout(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<StdoutClosed>() { Ok(()) } else { Err(error) })
}

/// Prints a formatted result, after removing the spinner.
pub(crate) fn print(text: &str) -> Result<()> {
    progress::clear();
    match writeln!(io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(StdoutClosed.into()),
        written => Ok(written?),
    }
}

/// Returns a message's JSON with its counts as numbers. Protobuf's JSON form has 64-bit integers as strings. Counts are
/// recognized by their keys, so the message must not contain a map with user-defined keys.
pub(crate) fn with_numbers(message: &impl Serialize) -> Result<Value> {
    fn convert(value: &mut Value, is_count: bool) {
        match value {
            Value::String(text) if is_count => *value = text.parse::<u64>().map_or(Value::Null, Value::from),
            Value::Array(items) => items.iter_mut().for_each(|item| convert(item, is_count)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, field)| {
                let is_count = ["ount", "ounts", "revision"].iter().any(|end| key.ends_with(end));
                convert(field, is_count || key.starts_with("bucketsFor"));
            }),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(message)?;
    convert(&mut value, false);
    Ok(value)
}

/// Prints a message that is not a result, on standard error.
pub(crate) fn note(text: impl Display) {
    progress::print_line(&plain_lines(&text.to_string(), ""));
}

pub(crate) fn print_error(error: &anyhow::Error) {
    let prefix = style("error:").red().bold().for_stderr();
    progress::print_line(&format!("{prefix} {}", plain_lines(&explain(error), "")));
}
