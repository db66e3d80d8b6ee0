//! Reads users' files. `-` means standard input, gzip is decompressed, and a byte-order mark selects the encoding.

use std::{
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
pub use inquest_text::is_stdin;

/// Opens a file as UTF-8 text without a byte-order mark. Bytes that are not valid UTF-8 are passed through.
pub fn open(path: &Path) -> Result<Box<dyn BufRead + Send>> {
    let text = inquest_text::open(path).with_context(|| format!("cannot read {}", describe(path)))?;
    Ok(Box::new(BufReader::new(text)))
}

/// Reads a whole text file, and fails as soon as it exceeds `max_bytes`.
pub fn read_text(path: &Path, max_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    let read = open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    read.with_context(|| format!("cannot read {}", describe(path)))?;
    ensure!(bytes.len() <= max_bytes, "{} is larger than the limit of {}", describe(path), size(max_bytes));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns a file's name for use in a message.
pub fn describe(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Reads a stream without decoding it, and fails as soon as it exceeds `max_bytes`.
pub(crate) fn read_bytes(source: impl Read, max_bytes: usize) -> Result<Vec<u8>> {
    Ok(inquest_ingest_engine::limits::read_at_most(source, max_bytes)?)
}

fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes >> 10) }
}
