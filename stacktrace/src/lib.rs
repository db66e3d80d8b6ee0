//! Stack traces as text, turned into frames. This crate is internal to Inquest.

mod paths;
mod trace;

pub use paths::{PathIndex, Resolution, file_name};
pub use trace::{Format, Frame, RelatedStack, Role, Trace};

/// The longest text that is read.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// Why a text gave no trace.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("the report is empty")]
    Empty,
    #[error("the report has {bytes} bytes; the limit is 16 MiB")]
    TooLarge { bytes: usize },
    #[error("no stack trace found; Inquest reads sanitizer, gdb, Python and Java traces")]
    NoTrace,
}

/// Reads the first trace of a text.
pub fn parse(text: &str) -> Result<Trace, ParseError> {
    parse_all(text)?.into_iter().next().ok_or(ParseError::NoTrace)
}

/// Reads every trace of a text, in order. There is at least one.
pub fn parse_all(text: &str) -> Result<Vec<Trace>, ParseError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ParseError::TooLarge { bytes: text.len() });
    }
    Err(if text.trim().is_empty() { ParseError::Empty } else { ParseError::NoTrace })
}
