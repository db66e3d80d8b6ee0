//! Internal to Inquest: `inquest.toml`, its defaults, and its discovery from a repository's files.
//!
//! `file` reads and writes the TOML, `check` holds the rules for every manifest, wherever it comes from, and
//! `discover` finds the build systems of a commit. Nothing here does I/O.

mod check;
mod defaults;
mod discover;
mod error;
mod file;
mod systems;

pub use check::{check, is_inside};
pub use defaults::{FILE_NAME, MAX_BYTES, default_input};
pub use discover::{Project, Tree, discover, is_c_source, join, split};
pub use error::Error;
pub use file::{from_root, parse, render, write};
pub use systems::{BuildSystem, Runtime};
