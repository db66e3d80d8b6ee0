//! The errors of `inquest-cc`.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use inquest_symex_abi::map::MapError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "no clang of version 18 to 22 is on PATH. Install one, for example with \
         `apt-get install clang-19 libclang-rt-19-dev`, or set INQUEST_CLANG to its path"
    )]
    NoClang,
    #[error(
        "no supported clang on PATH can read the bitcode of LLVM {0}; install clang-{0}, if that is 22 or older"
    )]
    OldClang(u32),
    #[error("INQUEST_CLANG is {0:?}, which is not a clang of version 18 to 22")]
    WrongClang(OsString),
    #[error(
        "cannot load the libLLVM of {clang:?}: {reason}. Install it, for example with \
         `apt-get install libllvm{major}`"
    )]
    NoLlvm { clang: PathBuf, major: u32, reason: String },
    #[error("{name} is {value:?}; set it to {allowed}, or leave it unset")]
    Setting { name: &'static str, value: OsString, allowed: &'static str },
    #[error("the response file {0:?} includes itself, or such files are nested too deeply")]
    ResponseFileDepth(PathBuf),
    #[error("cannot {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("clang exited with status {0}")]
    Rejected(u8),
    #[error("{tool} failed: {message}")]
    Tool { tool: &'static str, message: String },
    #[error("cannot read the symbols of {path:?}: {cause}")]
    Symbols { path: PathBuf, cause: object::Error },
    #[error("clang was stopped: {0}")]
    Stopped(std::process::ExitStatus),
    #[error("cannot instrument {file:?}: {cause}")]
    Instrument { file: PathBuf, cause: RewriteError },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RewriteError {
    #[error("LLVM could not {step}: {message}")]
    Llvm { step: &'static str, message: String },
    #[error(transparent)]
    Map(#[from] MapError),
}

impl Error {
    pub(crate) fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
