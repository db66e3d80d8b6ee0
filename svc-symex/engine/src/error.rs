//! Why the engine could not do its work. A program that crashes or hangs is no error.

use std::io;
use std::path::PathBuf;

use inquest_symex_runner::{LoadError, RunError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller asked for something that cannot be done.
    #[error("{0}")]
    Options(String),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Runner(#[from] RunError),
    /// A directory does not hold what it should.
    #[error("{}: {problem}", path.display())]
    Directory { path: PathBuf, problem: String },
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}
