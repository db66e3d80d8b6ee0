//! Reads the texts of reports from a user's file. A plain file holds one report. In a `.jsonl` file, each line is a
//! `{"id","text"}` object or a Sentry event.

use std::{
    io::{self, BufRead, Read},
    iter,
    path::Path,
};

use inquest_client::explain;
use inquest_stacktrace::MAX_TEXT_BYTES;
use serde_json::Value;

use crate::files;

/// The maximum length of a line. JSON may need six bytes to escape one byte of text.
const MAX_LINE_BYTES: u64 = 6 * MAX_TEXT_BYTES as u64 + (1 << 20);

pub(crate) struct Entry {
    /// The line's `id`, or else the report's file and line.
    pub(crate) id: String,
    /// The report's text, or the reason why it could not be read.
    pub(crate) text: Result<String, String>,
}

/// Returns a file's reports in order. An unreadable report does not stop the others.
pub(crate) fn read(path: &Path) -> Box<dyn Iterator<Item = Entry> + Send> {
    let id = path.display().to_string();
    if !is_json_lines(path) || is_log(path) {
        let text = files::read_text(path, MAX_TEXT_BYTES).map_err(|error| explain(&error));
        return Box::new(iter::once(Entry { id, text }));
    }
    match files::open(path) {
        Ok(file) => Box::new(lines(id, file)),
        Err(error) => Box::new(iter::once(Entry { id, text: Err(explain(&error)) })),
    }
}

fn is_json_lines(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.ends_with(".jsonl") || name.ends_with(".ndjson")
}

/// Whether a `.jsonl` file is a program's log, and not a list of reports. Each line of a list has an `id`, a `text` or
/// an `event_id`.
fn is_log(path: &Path) -> bool {
    let first = files::open(path).ok().filter(|_| path.is_file()).map(|mut file| next_line(&mut file));
    let Some(Ok(Line::Text(line))) = first else { return false };
    serde_json::from_str::<Value>(&line)
        .is_ok_and(|it| it.is_object() && ["id", "text", "event_id"].iter().all(|key| it.get(key).is_none()))
}

fn lines(file_name: String, file: Box<dyn BufRead + Send>) -> impl Iterator<Item = Entry> {
    let (mut file, mut number) = (Some(file), 0);
    iter::from_fn(move || {
        loop {
            number += 1;
            let location = format!("{file_name}:{number}");
            return Some(match next_line(file.as_mut()?) {
                Ok(Line::End) => return None,
                Ok(Line::Text(line)) if line.trim().is_empty() => continue,
                Ok(Line::Text(line)) => entry(location, &line),
                Ok(Line::TooLong) => {
                    Entry { id: location, text: Err("the report is larger than the limit of 16 MiB".into()) }
                }
                Err(error) => {
                    file = None;
                    Entry { id: location, text: Err(format!("cannot read the rest of {file_name}: {error}")) }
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
        // Decode each line, because concatenated files have byte-order marks in the middle.
        _ => Ok(Line::Text(inquest_text::decode(&line).into_owned())),
    }
}

fn entry(location: String, line: &str) -> Entry {
    let mut report: Value = match serde_json::from_str(line) {
        Ok(report) => report,
        Err(error) => {
            return Entry { id: location, text: Err(format!("the line is not one JSON value: {error}")) };
        }
    };
    let id = match &report["id"] {
        Value::String(id) => id.clone(),
        Value::Number(id) => id.to_string(),
        _ => location,
    };
    match report.get_mut("text").map(Value::take) {
        Some(Value::String(text)) => Entry { id, text: Ok(text) },
        None if report.get("event_id").is_some() => Entry { id, text: Ok(line.to_owned()) },
        _ => Entry { id, text: Err("the line has no string under the key \"text\"".into()) },
    }
}
