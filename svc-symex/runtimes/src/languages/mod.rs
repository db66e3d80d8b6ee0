//! Support for each language, with one module per language.
//!
//! # Adding a language
//!
//! To build commits and run a user's tests:
//!
//! 1. Add a variant of `Runtime` and its build files to `inquest-manifest`, and a parser of its traces to
//!    `inquest-stacktrace`. Map the trace format to the runtime in `prepare::runtime_of`.
//! 2. Add a module here with the function `set_up`, and `build` if the language has a build step. Call them from the
//!    two functions below. `ruby.rs` is the smallest example.
//!
//! To generate tests and propose fixes as well:
//!
//! 3. Add a variant of `Language` and its tree-sitter grammar to `inquest-source`, if it has none yet.
//! 4. In `inquest-symex-syntax`, return a `Grammar` for it from `grammar`, and describe its test frameworks with
//!    `Conventions` in `extract`.
//! 5. Implement `Dialect` and `TestLanguage` here, and list the language in `registry`. `go` is a complete example.
//! 6. Add its syntax to `repairs.rs` and `masking.rs` in `svc-commitsearch/src/fix`.
//!
//! The languages use the same file names. Python has no `toolchain.rs` or `seeds.rs`, since its agent does that work.
//!
//! | File | Contents |
//! |---|---|
//! | `environment.rs` | `set_up` and `build` |
//! | `download.rs` | Downloads dependencies with the language's package manager |
//! | `dialect.rs` | `Dialect`: reads and writes literals, and turns a script into a test file |
//! | `test_language.rs` | `TestLanguage`: names the test file and its framework, and starts a runner |
//! | `toolchain.rs` | `Toolchain`: instruments, compiles and launches tests for `InstrumentedRunner` |
//! | `seeds.rs` | Collects the scripts, signatures and values that a search starts from |
//!
//! The agent, which runs generated tests inside the sandbox, belongs in the crate's `agent` directory.

pub(crate) mod go;
pub(crate) mod jvm;
pub mod native;
mod node;
mod python;
mod registry;
mod ruby;
pub(crate) mod rust;

use inquest_manifest::Runtime;

use crate::context::BuildContext;
use crate::{Error, Workspace};
pub use registry::{TEST_LANGUAGES, test_language_for};

/// Adds a language's toolchain and dependencies to the workspace, and sets its environment variables.
pub(crate) fn set_up(
    runtime: Runtime,
    workspace: &mut Workspace,
    context: &BuildContext,
) -> Result<(), Error> {
    match runtime {
        Runtime::Rust => rust::set_up(workspace, context),
        Runtime::Go => go::set_up(workspace, context),
        Runtime::Jvm => jvm::set_up(workspace, context),
        Runtime::Python => python::set_up(workspace, context),
        Runtime::Node => node::set_up(workspace, context),
        Runtime::Ruby => ruby::set_up(workspace, context),
        Runtime::Native => native::set_up(workspace, context),
    }
}

/// Builds the commit with a language's default build. It is called only if the user gave no build command.
pub(crate) fn build(
    runtime: Runtime,
    workspace: &mut Workspace,
    context: &BuildContext,
) -> Result<(), Error> {
    match runtime {
        Runtime::Rust => rust::build(workspace, context),
        Runtime::Go => go::build(workspace, context),
        Runtime::Jvm => jvm::build(workspace, context),
        Runtime::Python => python::build(workspace, context),
        Runtime::Node => node::build(workspace, context),
        Runtime::Ruby => Ok(()),
        Runtime::Native => native::build(workspace, context),
    }
}
