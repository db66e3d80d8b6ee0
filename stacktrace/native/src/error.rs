//! Why a dump or a symbol file cannot be used.

use std::{
    error::Error,
    panic::{AssertUnwindSafe, catch_unwind},
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DumpError {
    #[error("this is neither a minidump nor an ELF core file")]
    NotADump,
    #[error("the dump is damaged or cut short: {0}")]
    Damaged(&'static str),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("the dump has {found} {what}; the limit is {limit}")]
    PastLimit { what: &'static str, found: u64, limit: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SymbolError {
    #[error(
        "this is no ELF, PE, PDB or Breakpad symbol file, nor a Mach-O file, a source map or a ProGuard mapping"
    )]
    NotSymbols,
    #[error("the file has no build id, so no report can be matched to it; link with {0}")]
    NoBuildId(&'static str),
    #[error(
        "this universal file holds several Mach-O files; give each alone, as `inquest symbols upload` does"
    )]
    Universal,
    #[error("the file holds neither names nor unwind tables")]
    Empty,
    #[error("the symbol file is damaged or cut short: {0}")]
    Damaged(String),
}

pub(crate) fn check_limit(found: u64, limit: usize, what: &'static str) -> Result<(), DumpError> {
    if found <= limit as u64 { Ok(()) } else { Err(DumpError::PastLimit { what, found, limit }) }
}

/// Runs another crate's reader. A panic of its arithmetic on damaged input is only a failure to read.
pub fn catch_panic<T>(read: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()
}

/// The error with all its causes.
pub(crate) fn damaged(error: impl Error) -> SymbolError {
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let lines =
        causes.map(|cause| cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect());
    SymbolError::Damaged(lines.collect::<Vec<String>>().join(": "))
}
