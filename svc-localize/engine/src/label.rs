//! A user's label on an element, and the state that the labels so far add up to.

use crate::Spectra;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Label {
    pub element: u32,
    pub kind: LabelKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LabelKind {
    Clean,
    Faulty,
}

impl LabelKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Faulty => "faulty",
        }
    }
}

/// Which elements are labelled, and which failing tests are still unexplained.
#[derive(Debug, Clone)]
pub(crate) struct LabelState {
    pub(crate) inspected: Vec<bool>,
    /// The failing tests that cover no element labelled faulty, ascending.
    pub(crate) unexplained: Vec<u32>,
}

impl LabelState {
    pub(crate) fn new(spectra: &Spectra) -> Self {
        Self { inspected: vec![false; spectra.names().len()], unexplained: spectra.failing_tests().to_vec() }
    }
}
