//! Internal to Inquest: finds the toolchain and dependencies of a commit, and builds it.
//!
//! A [`Host`] supplies toolchains and packages: it is the developer's shell, a server's system, or a container
//! [`Image`]. A [`Workspace`] holds one commit's files and the environment in which they build and run. [`prepare()`]
//! picks the languages that a test needs, builds the commit, and returns an [`Artifact`] that is ready to run. A
//! [`TestLanguage`] starts a runner for generated tests.
//!
//! Each language has a module in `languages`. **To add a language, start with `languages/mod.rs`.**
//!
//! A commit's code runs only in the sandbox. Code outside the sandbox never follows a commit's symbolic links out of
//! its source tree.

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
mod context;
mod download;
mod error;
mod host;
mod image;
mod instrumented;
mod languages;
mod prepare;
mod quoting;
pub mod requirements;
mod source;
mod system_paths;
mod test_language;
mod unpack;
mod workspace;

pub use artifact::Artifact;
pub use cache::CompilerCache;
pub use download::{Downloads, RegistryHost};
pub use error::Error;
pub use host::{Host, python_installation};
pub use image::{Image, SourceFiles};
pub use languages::go::with_go_import;
pub use languages::jvm::{Asm, jdk};
pub use languages::{TEST_LANGUAGES, native, test_language_for};
pub use prepare::{Request, prepare, projects_for};
pub use source::{Source, in_repository};
pub use test_language::{ConcolicEngine, RunnerOptions, TestLanguage};
pub use unpack::files_in;
pub use workspace::{LIMITS, Workspace, log_of, quote};
