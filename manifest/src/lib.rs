//! Internal to Inquest: `inquest.toml`, its defaults, and its discovery from a repository's files.
//!
//! `file` reads and writes the TOML, `check` holds the rules for every manifest, wherever it comes from, and
//! `discover` finds the build systems of a commit. Nothing here does I/O.

mod check;
mod discover;
mod file;
mod systems;

use inquest_proto::v1::InputShape;

pub use check::{check, is_inside};
pub use discover::{Project, Tree, discover, is_c_source, join, split};
pub use file::{from_root, parse, render, write};
pub use systems::{BuildSystem, Runtime};

pub const FILE_NAME: &str = "inquest.toml";
/// The size of the longest manifest.
pub const MAX_BYTES: usize = 32 << 10;

/// What is wrong with a manifest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("it has more than {MAX_BYTES} bytes")]
    TooLarge,
    #[error("line {line}: {problem}")]
    Syntax { line: usize, problem: String },
    #[error("`{key}` {problem}")]
    Value { key: &'static str, problem: String },
}

/// The input of a manifest that says nothing of it. One that gives some of the bounds has the others from here.
pub fn default_input() -> InputShape {
    InputShape { args: 3, arg_bytes: 16, stdin_bytes: 256, learn: true, ..InputShape::default() }
}
