//! The errors for unusable dumps and symbol files.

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
        "this is not a symbol file (ELF, PE, PDB, Mach-O or Breakpad), a source map or a ProGuard mapping"
    )]
    NotSymbols,
    #[error("the file has no build id, so no report can be matched to it; link with {0}")]
    NoBuildId(&'static str),
    #[error(
        "this universal file contains several Mach-O files; upload each separately, as `inquest symbols upload` does"
    )]
    Universal,
    #[error("the file contains neither names nor unwind tables")]
    Empty,
    #[error("the symbol file is damaged or cut short: {0}")]
    Damaged(String),
}

pub(crate) fn check_limit(found: u64, limit: usize, what: &'static str) -> Result<(), DumpError> {
    if found <= limit as u64 { Ok(()) } else { Err(DumpError::PastLimit { what, found, limit }) }
}

/// Runs a third-party parser, and returns `None` if it panics. Arithmetic in such parsers can overflow on damaged
/// input.
pub fn catch_panic<T>(read: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(read)).ok()
}

/// Converts an error and all its causes to [`SymbolError::Damaged`].
pub(crate) fn damaged(error: impl Error) -> SymbolError {
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    let lines =
        causes.map(|cause| cause.to_string().lines().next().unwrap_or_default().chars().take(200).collect());
    SymbolError::Damaged(lines.collect::<Vec<String>>().join(": "))
}
