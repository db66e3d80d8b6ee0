//! Rewrites a library's tests, examples and fuzz targets as driver programs for the search.
//!
//! Each file becomes a [`Unit`]. Each of its tests becomes an entry, and the program's first argument selects one. The
//! tests' literals are lifted: they are read from files at run time, so one build serves every input. The rewriting has
//! no type information, so the caller compiles a unit and drops the lines that the compiler rejects, until the rest
//! compiles.

mod items;
mod rewrite;
mod syntax;
mod unit;

use std::cmp::Reverse;
use std::collections::HashMap;

use inquest_manifest::is_c_source;

use self::items::FUZZ_TARGET;
pub use self::unit::{DIRECTORY, NO_SUCH_ENTRY, Unit};
use crate::files::{Files, is_auxiliary};

const MAX_UNITS: usize = 4;
/// Parsing is slow, so only this many candidate files are read.
const MAX_CANDIDATES: usize = 40;
const MAX_SOURCE_BYTES: usize = 200 << 10;

/// Rewrites the files that are most relevant to a report. `wanted` are the function names in its frames, outermost
/// first. If `catches_exceptions` is true, a C++ exception ends a test without a crash.
pub fn units(files: &Files, wanted: &[&str], catches_exceptions: bool) -> Vec<Unit> {
    let mut weights = HashMap::new();
    for (depth, name) in (1..).zip(wanted) {
        weights.entry(*name).or_insert(f64::from(depth).recip());
    }
    let is_candidate = |(path, text): &(&str, String)| {
        is_c_source(path)
            && (is_auxiliary(path) || text.contains(FUZZ_TARGET))
            && text.len() <= MAX_SOURCE_BYTES
    };
    let mut candidates: Vec<_> = files.texts().filter(is_candidate).collect();
    let first_named = |text: &str| wanted.iter().position(|name| text.contains(name)).unwrap_or(wanted.len());
    candidates.sort_by_cached_key(|(_, text)| {
        (!text.contains(FUZZ_TARGET), first_named(text), Reverse(text.len()))
    });
    let mut units: Vec<Unit> = (1..)
        .zip(candidates.into_iter().take(MAX_CANDIDATES))
        .map(|(number, (path, text))| Unit::lifted(path, text, number, &weights))
        .filter(Unit::is_usable)
        .collect();
    units.sort_by(|a, b| b.relevance().total_cmp(&a.relevance()));
    units.truncate(MAX_UNITS);
    units.iter_mut().for_each(|unit| unit.catches_exceptions = catches_exceptions);
    units
}
