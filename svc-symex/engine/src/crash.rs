//! A crash that a search found.

use inquest_stacktrace::Trace;
use inquest_symex_runner::Input;

use crate::report::signature;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    /// The shrunk input.
    pub input: Input,
    pub trace: Trace,
}

impl Crash {
    /// Returns a text that is equal for two crashes that count as the same.
    pub fn signature(&self) -> String {
        signature(&self.trace)
    }

    /// The size of the input in bytes. Of two crashes with the same signature, the smaller is stored.
    pub fn size(&self) -> usize {
        self.input.size()
    }
}
