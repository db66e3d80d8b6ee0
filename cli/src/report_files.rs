//! Reports in users' files: one in a plain file, or one `{"id","text"}` a line in a `.jsonl` file.

use std::{
    io::{self, BufRead, Read},
    iter,
    path::{Path, PathBuf},
};

use inquest_ingest_engine::{Content, ReadError, sentry};
use inquest_stacktrace::{MAX_TEXT_BYTES, Trace, parse, parse_all};
use serde_json::Value;

use crate::{
    input,
    output::{explain, note},
};

/// JSON may spend six bytes on one byte of text.
const MAX_LINE_BYTES: u64 = 6 * MAX_TEXT_BYTES as u64 + (1 << 20);

pub(crate) struct Entry {
    /// The line's `id`, or else where the report stands.
    pub(crate) id: String,
    /// The text, or why there is none.
    pub(crate) text: Result<String, String>,
}

/// The reports of these files in order. One that cannot be read does not stop the rest.
pub(crate) fn read(files: &[PathBuf]) -> impl Iterator<Item = Entry> + Send {
    files.iter().flat_map(|path| -> Box<dyn Iterator<Item = Entry> + Send> {
        let id = path.display().to_string();
        if !is_json_lines(path) {
            let text = input::read_text(path, MAX_TEXT_BYTES).map_err(|error| explain(&error));
            return Box::new(iter::once(Entry { id, text }));
        }
        match input::open(path) {
            Ok(file) => Box::new(lines(id, file)),
            Err(error) => Box::new(iter::once(Entry { id, text: Err(explain(&error)) })),
        }
    })
}

/// The trace of a Sentry event or envelope, and its release in words. A line of a JSON log has none.
pub(crate) fn event_in(text: &str) -> Option<(Trace, String)> {
    let bytes = json_in(text)?.as_bytes();
    let readings = [sentry::read_event(bytes), sentry::read_envelope(bytes)];
    readings.into_iter().flatten().filter_map(|reading| reading.failure).find_map(|failure| {
        match failure.content {
            Content::Trace(trace) if !trace.frames.is_empty() => {
                let release = if failure.version.is_empty() {
                    String::new()
                } else {
                    format!("version {}", failure.version)
                };
                Some((*trace, release))
            }
            _ => None,
        }
    })
}

/// Why a text that looks like a Sentry event cannot be read as one.
pub(crate) fn fault_of_event(text: &str) -> Option<ReadError> {
    let json = json_in(text).filter(|json| json.contains("\"exception\""))?;
    sentry::read_event(json.as_bytes()).err()
}

/// The text, without a Markdown fence around it, if it starts as a JSON object does.
fn json_in(text: &str) -> Option<&str> {
    let fenced = text.trim().strip_prefix("```").and_then(|rest| rest.split_once('\n'));
    let inside = fenced.map_or(text, |(_, rest)| rest.trim_end_matches('`'));
    Some(inside.trim_start()).filter(|json| json.starts_with('{'))
}

/// Says which trace counts, where a report's text holds several.
pub(crate) fn note_unused_traces(name: &str, text: &str) {
    let Some(traces) = parse_all(text).ok().filter(|traces| traces.len() > 1) else { return };
    let Ok(used) = parse(text) else { return };
    let number = traces.iter().position(|trace| *trace == used).unwrap_or_default() + 1;
    note(format_args!(
        "{name} holds {} traces, and only number {number} is used, which stops in {}; \
         `inquest analyze` lists them all",
        traces.len(),
        used.frames.first().cloned().unwrap_or_default(),
    ));
}

fn is_json_lines(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.ends_with(".jsonl") || name.ends_with(".ndjson")
}

fn lines(file_name: String, file: Box<dyn BufRead + Send>) -> impl Iterator<Item = Entry> {
    let (mut file, mut number) = (Some(file), 0);
    iter::from_fn(move || {
        loop {
            number += 1;
            let place = format!("{file_name}:{number}");
            return Some(match next_line(file.as_mut()?) {
                Ok(Line::End) => return None,
                Ok(Line::Text(line)) if line.trim().is_empty() => continue,
                Ok(Line::Text(line)) => entry(place, &line),
                Ok(Line::TooLong) => {
                    Entry { id: place, text: Err("the report is larger than the limit of 16 MiB".into()) }
                }
                Err(error) => {
                    file = None;
                    Entry { id: place, text: Err(format!("cannot read on in {file_name}: {error}")) }
                }
            });
        }
    })
}

enum Line {
    Text(String),
    TooLong,
    End,
}

fn next_line(file: &mut impl BufRead) -> io::Result<Line> {
    let mut line = Vec::new();
    match file.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(Line::End),
        MAX_LINE_BYTES if !line.ends_with(b"\n") => file.skip_until(b'\n').map(|_| Line::TooLong),
        // Files that were joined keep their byte-order marks in the middle.
        _ => Ok(Line::Text(String::from_utf8_lossy(&line).trim_start_matches('\u{feff}').to_owned())),
    }
}

fn entry(place: String, line: &str) -> Entry {
    let mut report: Value = match serde_json::from_str(line) {
        Ok(report) => report,
        Err(error) => {
            return Entry { id: place, text: Err(format!("the line is not one JSON value: {error}")) };
        }
    };
    let id = match &report["id"] {
        Value::String(id) => id.clone(),
        Value::Number(id) => id.to_string(),
        _ => place,
    };
    match report.get_mut("text").map(Value::take) {
        Some(Value::String(text)) => Entry { id, text: Ok(text) },
        _ => Entry { id, text: Err("the line has no string under the key \"text\"".into()) },
    }
}
