//! Internal to Inquest: inputs and calls to start from, taken from a project's tests, examples and manual.
//!
//! [`examples`] gathers command lines and texts for a program. For a library, [`lift`] rewrites tests as programs
//! that take their literals from files. Nothing here does I/O, and none of the project's code is run.

mod commands;
mod documents;
mod files;
pub mod lift;
mod literals;

pub use files::{Files, is_auxiliary, is_native_code};
use inquest_symex_search::Examples;

/// `names` are those under which the repository's scripts and manual may call the program.
pub fn examples(files: &Files, names: &[&str]) -> Examples {
    let commands = commands::find(files, names);
    Examples { options: commands::options(files, &commands), documents: documents::find(files), commands }
}
