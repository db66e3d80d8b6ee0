//! The engine's errors. A program that crashes or hangs is an outcome, not an error.

use std::io;
use std::path::PathBuf;

use inquest_symex_runner::{LoadError, RunError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are invalid.
    #[error("{0}")]
    Options(String),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Runner(#[from] RunError),
    /// A directory or file does not have the expected contents.
    #[error("{}: {problem}", path.display())]
    Directory { path: PathBuf, problem: String },
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}
