//! The names that the demo's example programs use.

/// The name of the C program.
pub(crate) const PROGRAM: &str = "ledger";
/// The tag of the last release that worked.
pub const GOOD: &str = "v1.0";
/// The tag of the release that crashed, which is also HEAD.
pub const BAD: &str = "v1.1";

/// Selects the example program.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// `ledger`, a program that keeps accounts.
    C,
    /// `parcels`, a web service that quotes shipping prices.
    Python,
}

impl Language {
    /// Returns C if this machine has clang, which generating tests for C needs, and otherwise Python.
    pub fn best_available() -> Self {
        if inquest_symex::find_compiler().is_ok() { Self::C } else { Self::Python }
    }
}
