//! Standard output, for people or as JSON, and errors on standard error.

use std::{
    borrow::Cow,
    error::Error,
    fmt::{self, Display},
    io::{self, ErrorKind, Write},
};

use anyhow::Result;
use console::{Alignment, measure_text_width, pad_str, style};
use inquest_platform::WRONG_PROJECT;
use inquest_proto::{Timestamp, time};
use serde::Serialize;
use serde_json::Value;
use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The reader of standard output has left, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub(crate) struct ReaderGone;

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

    /// Prints `value` as one line of JSON, or else the text for people. Users' text goes into that
    /// only through [`plain`], [`plain_lines`] or a [`Table`].
    pub(crate) fn show<T: Display>(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> T,
    ) -> Result<()> {
        print(&if self.json { serde_json::to_string(value)? } else { for_people().to_string() })
    }
}

/// For a result that the exit status tells too. A reader that has gone must not turn a failure into a success.
pub(crate) fn read_or_not(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if error.is::<ReaderGone>() { Ok(()) } else { Err(error) })
}

/// Prints a result that has its final form.
pub(crate) fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end_matches('\n')) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(ReaderGone.into()),
        written => Ok(written?),
    }
}

/// Users' text as one line that cannot steer a terminal.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\t' | '\n' | '\r' => shown.push(' '),
            c if steers(c) => shown.extend(c.escape_unicode()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// As [`plain`], keeping the lines and putting `indent` before each.
pub(crate) fn plain_lines(text: &str, indent: &str) -> String {
    let lines: Vec<_> =
        text.lines().map(|line| format!("{indent}{}", plain(&line.replace('\t', "    ")))).collect();
    lines.join("\n")
}

/// A time in UTC, to the second, or a dash.
pub(crate) fn time(timestamp: Option<Timestamp>) -> String {
    let time = timestamp.and_then(time::system_time);
    time.map_or_else(|| "-".into(), |time| humantime::format_rfc3339_seconds(time).to_string())
}

/// A mark for each count, as high as its share of the largest.
pub(crate) fn sparkline(counts: &[u64]) -> String {
    const MARKS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let largest = counts.iter().copied().fold(1, u64::max);
    counts.iter().map(|count| MARKS[(count * 8).div_ceil(largest) as usize]).collect()
}

/// A message's JSON with its counts as numbers, which protobuf's own form writes as strings. The message
/// must hold no map with users' keys.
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

/// The last word of an enum value's name, such as `verified` for `STATE_VERIFIED`.
pub(crate) fn enum_word(name: &str) -> String {
    name.split_once('_').map_or(name, |(_, word)| word).to_lowercase().replace('_', " ")
}

/// Columns as wide as their cells. A column of numbers is set to the right.
pub(crate) struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new<const N: usize>(header: [&str; N]) -> Self {
        Self { header: header.map(str::to_uppercase).into(), rows: Vec::new() }
    }

    pub(crate) fn row<const N: usize>(&mut self, cells: [&dyn Display; N]) {
        self.rows.push(cells.map(|cell| plain(&cell.to_string()).into_owned()).into());
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |column: usize| self.rows.iter().filter_map(move |row| row.get(column));
        let layout: Vec<_> = (self.header.iter().enumerate())
            .map(|(column, title)| {
                let width = cells(column).map(|cell| measure_text_width(cell)).fold(title.len(), usize::max);
                let numbers = cells(column).all(|cell| cell.parse::<f64>().is_ok());
                (width, if numbers { Alignment::Right } else { Alignment::Left })
            })
            .collect();
        let line = |row: &[String]| {
            let padded: Vec<_> = row
                .iter()
                .zip(&layout)
                .map(|(cell, (width, side))| pad_str(cell, *width, *side, None))
                .collect();
            padded.join("  ").trim_end().to_owned()
        };
        writeln!(f, "{}", style(line(&self.header)).dim())?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{}", line(row)))
    }
}

/// Tells the user something that is no result, on standard error.
pub(crate) fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", plain_lines(&text.to_string(), ""));
}

pub(crate) fn print_error(error: &anyhow::Error) {
    let label = style("error:").red().bold().for_stderr();
    let _ = writeln!(io::stderr(), "{label} {}", plain_lines(&explain(error), ""));
}

/// An error and its causes as one message.
pub(crate) fn explain(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(status) = cause.downcast_ref::<Status>() {
            causes.push(explain_status(status));
            break;
        }
        let text = cause.to_string();
        // Many errors quote their cause and return it as their source too.
        if !causes.last().is_some_and(|outer| outer.contains(&text)) {
            causes.push(text);
        }
    }
    causes.join(": ")
}

fn explain_status(status: &Status) -> String {
    let message = status.message();
    match status.code() {
        _ if let Some(cause) = std::iter::successors(status.source(), |it| (*it).source()).last() => format!(
            "cannot reach the server ({cause}); start one with `inquest up`, or name one with --server or INQUEST_SERVER. \
             If it uses TLS, see --tls-ca and --tls-cert"
        ),
        _ if message.contains("grpc-status header missing") => {
            "that address does not serve gRPC; give the one that `inquest up` prints as gRPC, not that of HTTP".into()
        }
        Code::Unauthenticated => format!("{message}; give a valid one with --token or INQUEST_TOKEN"),
        Code::PermissionDenied if status.get_details_error_info().is_some_and(|info| info.reason == WRONG_PROJECT) => {
            format!("{message}; name its project with --project or INQUEST_PROJECT")
        }
        code if message.is_empty() => code.description().to_owned(),
        _ => message.to_owned(),
    }
}
