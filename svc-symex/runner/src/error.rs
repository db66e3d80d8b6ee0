//! Errors from loading and running an instrumented program.

use std::io;
use std::path::PathBuf;

use inquest_symex_abi::map::MapError;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{0:?} is a script, not a program; name the executable that it starts")]
    Script(PathBuf),
    #[error("{path:?} is not an ELF program: {cause}")]
    NotElf { path: PathBuf, cause: object::Error },
    #[error("{0:?} is not instrumented; build it with CC=inquest-cc")]
    NotInstrumented(PathBuf),
    #[error("{0:?} is not a linked program whose `main` was compiled by inquest-cc")]
    NoMain(PathBuf),
    #[error("cannot use {path:?}: {cause}")]
    Map { path: PathBuf, cause: MapError },
}

/// A failure of the runner itself. A program that crashes or hangs is an [`Outcome`](crate::Outcome), not an error.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Sandbox(#[from] inquest_sandbox::Error),
    #[error("{path:?} {reason} before it reached `main`{}", stderr_suffix(stderr))]
    NoServer { path: PathBuf, reason: String, stderr: String },
    #[error("an input may have at most {limit} {what}")]
    InputTooLarge { what: &'static str, limit: usize },
    #[error("cannot prepare or monitor a run: {0}")]
    Io(#[from] io::Error),
}

fn stderr_suffix(stderr: &str) -> String {
    match stderr {
        "" => String::new(),
        _ if stderr.contains("cannot open shared object") => {
            format!(": {stderr}. Give the library's directory with --read-only, or link it statically")
        }
        _ => format!(": {stderr}"),
    }
}
