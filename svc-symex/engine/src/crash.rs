//! A crash that a search found.

use inquest_stacktrace::Trace;
use inquest_symex_runner::Input;

use crate::report::signature;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    /// Shrunk.
    pub input: Input,
    pub trace: Trace,
}

impl Crash {
    /// The same for two crashes that count as one.
    pub fn signature(&self) -> String {
        signature(&self.trace)
    }

    /// The bytes of its input. Of two crashes that count as one, the smaller is kept.
    pub fn size(&self) -> usize {
        self.input.size()
    }
}
