//! The sandbox's errors.

use std::io;
use std::path::PathBuf;

use crate::Backend;

/// A failure of the sandbox itself. How the program ended is an [`Exit`](crate::Exit).
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "no sandbox can be set up here, and programs are never run without one: {reasons}. \
         Allow user namespaces, or use Linux 5.13 or later with Landlock enabled \
         (`landlock` in the kernel's `lsm=` option, and allowed by the container's seccomp profile)"
    )]
    Unavailable { reasons: String },
    #[error("INQUEST_SANDBOX is {0:?}; set it to `namespaces` or `landlock`, or leave it unset")]
    UnknownBackend(String),
    #[error("the {backend} sandbox could not {step}: {cause}")]
    Setup { backend: Backend, step: String, cause: io::Error },
    #[error("cannot give {path:?} to the sandbox: {cause}")]
    Path { path: PathBuf, cause: io::Error },
    #[error("cannot run {program:?} in the sandbox: {cause}")]
    Start { program: PathBuf, cause: io::Error },
    #[error("cannot talk to the sandbox: {0}")]
    Io(#[from] io::Error),
}
