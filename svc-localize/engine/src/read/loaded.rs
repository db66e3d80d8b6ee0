//! The result of reading the user's files.

use crate::Spectra;

/// Spectra, and what was amiss in the files that they came from.
#[derive(Debug)]
pub struct Reading {
    pub spectra: Spectra,
    pub warnings: Vec<String>,
}
