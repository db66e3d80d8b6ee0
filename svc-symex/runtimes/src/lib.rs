//! Internal to Inquest: finds the toolchain and dependencies of a commit, and builds it.
//!
//! A [`Host`] is what the machine offers: the developer's shell, a server's system, or a build's [`Image`]. A [`Workspace`] holds one
//! commit's files and the environment in which they build and run. Each runtime has a module with two
//! functions: `provide` adds its toolchain and dependencies to the workspace, and `build` builds the commit.
//! [`prepare`] picks the runtimes that a test needs, and gives an [`Artifact`] that is ready to run.
//!
//! A commit's code only ever runs in the sandbox. Outside it, nothing follows a link that a commit has made.

/// A regular expression that is compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static REGEX: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*REGEX
    }};
}

mod advice;
mod artifact;
mod cache;
mod channel;
mod download;
mod error;
mod go;
mod host;
mod image;
mod jvm;
pub mod native;
mod node;
mod prepare;
mod probed;
mod python;
mod quoting;
pub mod requirements;
mod ruby;
mod rust;
mod scripting;
mod source;
mod unpack;
mod workspace;

pub use artifact::Artifact;
pub use cache::CompilerCache;
pub use download::{Downloads, RegistryHost};
pub use error::Error;
pub use go::with_go_import;
pub use host::{Host, SYSTEM_PATH, python_installation};
pub use image::{Image, SourceFiles};
pub use jvm::{Asm, jdk};
pub use prepare::{Request, prepare, projects_for};
pub use scripting::{ConcolicEngine, SCRIPTING, Scripting, Setting, scripting_for};
pub use source::{Source, in_repository};
pub use unpack::files_in;
pub use workspace::{LIMITS, Workspace, log_of, quote};
