//! Internal to Inquest: extracts initial inputs and calls from a project's tests, examples and manual.
//!
//! [`examples`] collects command lines and texts for a program. For a library, [`lift`] rewrites tests as programs that
//! read their literals from files. This crate does no I/O, and runs none of the project's code.

mod commands;
mod documents;
mod files;
pub mod lift;
mod literals;

pub use files::{Files, is_auxiliary, is_native_code};
use inquest_symex_search::Examples;

/// Collects example inputs for a program. `names` are the names by which scripts and the manual may call it.
pub fn examples(files: &Files, names: &[&str]) -> Examples {
    let commands = commands::find(files, names);
    Examples { options: commands::options(files, &commands), documents: documents::find(files), commands }
}
