//! The ways in which a manifest can be invalid.

use crate::defaults::MAX_BYTES;

/// The reason why a manifest is invalid.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("it has more than {MAX_BYTES} bytes")]
    TooLarge,
    #[error("line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("`{key}` {problem}")]
    Value { key: &'static str, problem: String },
}
