//! Go: builds commits and generates tests for `go test`.

mod dialect;
mod download;
mod environment;
mod literals;
mod module;
mod seeds;
mod syntax;
mod test_language;
mod toolchain;
mod web;

pub(crate) use dialect::Go;
pub(crate) use environment::{build, set_up};
pub use syntax::with_go_import;
