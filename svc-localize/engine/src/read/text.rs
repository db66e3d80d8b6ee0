//! Reads a user's file as lines of UTF-8, whatever its compression, byte-order mark and line endings.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use super::ReadError;
use crate::spectra::MAX_ELEMENTS;

/// This allows for the widest matrix row, with padding between its cells.
const MAX_LINE_BYTES: usize = 8 * MAX_ELEMENTS;
const HEAD_BYTES: usize = 4096;
const BUFFER_BYTES: usize = 64 * 1024;

pub(super) struct TextFile {
    pub(super) path: PathBuf,
    head: Vec<u8>,
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    line_number: usize,
    /// The line number before the latest call of `next_line`.
    previous_line_number: usize,
    after_carriage_return: bool,
}

/// The warning for a file that ends in the middle of a record.
pub(super) fn truncation_warning(path: &Path) -> String {
    format!(
        "{} is cut short, perhaps because the run crashed; the part that is there is used",
        path.display()
    )
}

impl TextFile {
    pub(super) fn open(path: &Path) -> Result<Self, ReadError> {
        let (head, reader) = inquest_text::open(path)
            .and_then(|text| peek(text, HEAD_BYTES))
            .map_err(|source| ReadError::Io { path: path.to_owned(), source })?;
        Ok(Self {
            path: path.to_owned(),
            head,
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            line: Vec::new(),
            line_number: 0,
            previous_line_number: 0,
            after_carriage_return: false,
        })
    }

    pub(super) fn head(&self) -> &[u8] {
        &self.head
    }

    /// Returns the next non-blank line, trimmed.
    pub(super) fn next_line(&mut self) -> Result<Option<&[u8]>, ReadError> {
        self.previous_line_number = self.line_number;
        while self.read_line()? {
            if !self.line.trim_ascii().is_empty() {
                return Ok(Some(self.line.trim_ascii()));
            }
        }
        Ok(None)
    }

    /// An error at the line that was read last.
    pub(super) fn malformed(&self, problem: String) -> ReadError {
        ReadError::Malformed { path: self.path.clone(), line: self.line_number, problem }
    }

    /// An error at the line that was returned before the latest call of `next_line`.
    pub(super) fn malformed_before(&self, problem: String) -> ReadError {
        ReadError::Malformed { path: self.path.clone(), line: self.previous_line_number, problem }
    }

    pub(super) fn into_reader(self) -> impl BufRead {
        self.reader
    }

    fn read_line(&mut self) -> Result<bool, ReadError> {
        self.line.clear();
        self.line_number += 1;
        loop {
            let buffer =
                self.reader.fill_buf().map_err(|source| ReadError::Io { path: self.path.clone(), source })?;
            let Some(&first) = buffer.first() else { return Ok(!self.line.is_empty()) };
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let length = end.unwrap_or(buffer.len());
            self.line.extend_from_slice(&buffer[..length]);
            self.after_carriage_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));
            if self.line.len() > MAX_LINE_BYTES {
                return Err(self.malformed(format!("the line exceeds the limit of {MAX_LINE_BYTES} bytes")));
            }
            if end.is_some() {
                return Ok(true);
            }
        }
    }
}

/// The first bytes of a stream, and the stream with those bytes still in it.
fn peek(mut reader: impl Read + 'static, count: usize) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(count as u64).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}
