//! Reports in users' files: one in a plain file, or one `{"id","text"}` or one event a line in a `.jsonl` file.

use std::{
    io::{self, BufRead, Read},
    iter,
    path::Path,
};

use inquest_stacktrace::MAX_TEXT_BYTES;
use serde_json::Value;

use crate::{input, output::explain};

/// JSON may spend six bytes on one byte of text.
const MAX_LINE_BYTES: u64 = 6 * MAX_TEXT_BYTES as u64 + (1 << 20);

pub(crate) struct Entry {
    /// The line's `id`, or else where the report stands.
    pub(crate) id: String,
    /// The text, or why there is none.
    pub(crate) text: Result<String, String>,
}

/// The reports of a file in order. One that cannot be read does not stop the rest.
pub(crate) fn read(path: &Path) -> Box<dyn Iterator<Item = Entry> + Send> {
    let id = path.display().to_string();
    if !is_json_lines(path) || is_log(path) {
        let text = input::read_text(path, MAX_TEXT_BYTES).map_err(|error| explain(&error));
        return Box::new(iter::once(Entry { id, text }));
    }
    match input::open(path) {
        Ok(file) => Box::new(lines(id, file)),
        Err(error) => Box::new(iter::once(Entry { id, text: Err(explain(&error)) })),
    }
}

fn is_json_lines(path: &Path) -> bool {
    let name = path.to_string_lossy().to_lowercase();
    let name = name.strip_suffix(".gz").unwrap_or(&name);
    name.ends_with(".jsonl") || name.ends_with(".ndjson")
}

/// Programs write their logs as JSON lines too. The lines of a list of reports have ids or texts, or are events.
fn is_log(path: &Path) -> bool {
    let first = input::open(path).ok().filter(|_| path.is_file()).map(|mut file| next_line(&mut file));
    let Some(Ok(Line::Text(line))) = first else { return false };
    serde_json::from_str::<Value>(&line)
        .is_ok_and(|it| it.is_object() && ["id", "text", "event_id"].iter().all(|key| it.get(key).is_none()))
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
        _ => Ok(Line::Text(inquest_text::decode(&line).into_owned())),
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
        None if report.get("event_id").is_some() => Entry { id, text: Ok(line.to_owned()) },
        _ => Entry { id, text: Err("the line has no string under the key \"text\"".into()) },
    }
}
