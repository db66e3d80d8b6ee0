//! The result of reading the user's files.

use crate::Spectra;

/// Spectra, and warnings about the files that they were read from.
#[derive(Debug)]
pub struct LoadedSpectra {
    pub spectra: Spectra,
    pub warnings: Vec<String>,
}
