//! Users' files: `-` is standard input, gzip is unpacked, and a byte-order mark decides the encoding.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
pub(crate) use inquest_text::is_stdin;

/// The text of a file as UTF-8 without a byte-order mark. Bytes that are not UTF-8 pass through.
pub(crate) fn open(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    let text = inquest_text::open(path).with_context(|| format!("cannot read {}", describe(path)))?;
    Ok(Box::new(BufReader::new(text)))
}

/// A whole file, refused as soon as it passes `max_bytes`.
pub(crate) fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    read.with_context(|| format!("cannot read {}", describe(path)))?;
    ensure!(bytes.len() <= max_bytes, "{} is larger than the limit of {}", describe(path), size(max_bytes));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// A file's name for a message.
pub(crate) fn describe(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Reads the value of `--top`, which cuts a ranking short, or of `--limit`, which cuts a list short.
pub(crate) fn count(text: &str) -> Result<usize, String> {
    text.trim().parse().ok().filter(|&count| count > 0).ok_or_else(|| "give a whole number above 0".into())
}

/// Reads a time such as `2026-03-01T12:00:00Z`, or how long ago it was, such as `2h`.
pub(crate) fn moment(text: &str) -> Result<inquest_proto::Timestamp, String> {
    let ago = humantime::parse_duration(text.trim_end_matches("ago").trim()).ok();
    let time = ago.and_then(|ago| std::time::SystemTime::now().checked_sub(ago));
    let time = time.or(humantime::parse_rfc3339_weak(text.trim()).ok()).map(inquest_proto::time::timestamp);
    let time = time.or_else(|| serde_json::from_value(text.trim().into()).ok());
    time.ok_or_else(|| "give a time such as 2026-03-01T12:00:00Z, or how long ago it was, such as 2h".into())
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes >> 10) }
}

/// Reads `KEY=VALUE`.
pub(crate) fn attribute(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.trim().is_empty()).ok_or("give KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().into()))
}
