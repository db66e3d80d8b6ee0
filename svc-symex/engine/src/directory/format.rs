//! The layout of a directory of tests, and the file that records its format version.

use std::path::Path;

use super::disk::{read_file, refuse};
use crate::Error;

/// Increase the number after any change that an older reader would misread.
pub(super) const FORMAT: &str = "inquest tests 1";
pub(super) const FORMAT_FILE: &str = "format";
pub(super) const TESTS: &str = "tests";
pub(super) const CRASHES: &str = "crashes";

/// The subdirectories, in the order in which they are read.
pub(super) const KINDS: [&str; 2] = [CRASHES, TESTS];

fn read_format(dir: &Path) -> Result<Option<String>, Error> {
    let start = |bytes: Vec<u8>| inquest_text::decode(&bytes).trim().chars().take(40).collect();
    Ok(read_file(&dir.join(FORMAT_FILE))?.map(start))
}

/// Whether some version of Inquest wrote the directory. A corpus may have a file named `format` too.
pub(super) fn is_written_by_inquest(dir: &Path) -> bool {
    let name = FORMAT.trim_end_matches(|it: char| it.is_ascii_digit());
    matches!(read_format(dir), Ok(Some(format)) if format.starts_with(name))
}

/// Returns whether the directory has a format file. Fails if the format is not the current one.
pub(super) fn check_format(dir: &Path) -> Result<bool, Error> {
    match read_format(dir)? {
        Some(found) if found != FORMAT => {
            refuse(dir, format!("its format is {found:?}, and this Inquest reads {FORMAT:?}"))
        }
        found => Ok(found.is_some()),
    }
}
