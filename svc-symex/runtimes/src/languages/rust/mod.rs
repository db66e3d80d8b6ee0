//! Rust: builds commits with Cargo and generates tests for `cargo test`.

mod cargo;
mod compiler;
mod concolic;
mod dependencies;
mod dialect;
mod download;
mod environment;
mod header;
mod names;
mod package;
mod probes;
mod profile;
mod programs;
mod samples;
mod seeds;
mod test_language;
mod toolchain;

pub(crate) use concolic::llvm_of;
pub(crate) use dialect::Rust;
pub(crate) use environment::{build, set_up};
