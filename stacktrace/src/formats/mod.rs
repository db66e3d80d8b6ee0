//! The readers of stack traces, with one module for each format.
//!
//! # Adding a format
//!
//! 1. Create a module here with a function `read` of the type [`Reader`], which documents what it must do. `klee` is a
//!    short example, and [`crate::reader`] has the building blocks.
//! 2. Add the function to [`READERS`].
//! 3. Add a pattern for the start of its frames to `frame_start.rs`, so that log prefixes are removed from them.
//! 4. Add a sample to `tests/samples` and to `SAMPLES` in `tests/it/main.rs`, which runs it through all robustness
//!    tests. Add it as a seed in `fuzz/src/targets.rs` too.
//! 5. For a new language or tool, add a variant to [`Format`] and to its list `ALL`. Map it to a runtime in
//!    `svc-bucket/engine/src/rules/runtime.rs`, and add rules for the runtime's own frames to `built_in.toml` there.
//! 6. Name the format in `error.rs`, in `trace.proto` and in `docs/reference/trace-formats.md`.

mod apple;
mod backtrace;
mod beam;
mod coredumpctl;
mod dotnet;
mod eyre;
mod frame_start;
mod gdb;
mod gdb_locks;
mod glog;
mod go;
mod hs_err;
pub(crate) mod ips;
mod java;
mod javascript;
mod kernel;
mod klee;
mod lldb;
pub(crate) mod php;
pub(crate) mod python;
mod rollbar;
mod ruby;
mod rust;
pub(crate) mod sanitizer;
pub(crate) mod stackless;
mod tombstone;
pub(crate) mod valgrind;
mod windbg;

pub(crate) use frame_start::frame_start;

use crate::Format;
use crate::reader::Reader;

/// Every reader, with the format that it usually returns. If several readers accept a line, the one that finds the most
/// frames wins, then one that finds a kind, and then the first in this list.
pub(crate) const READERS: &[(Format, Reader)] = &[
    (Format::Native, tombstone::read),
    (Format::Native, coredumpctl::read),
    (Format::Native, klee::read),
    (Format::Native, hs_err::read),
    (Format::Native, lldb::read),
    (Format::Native, windbg::read),
    (Format::Native, apple::read),
    (Format::Native, glog::read),
    (Format::Native, backtrace::read),
    (Format::Gdb, gdb::read),
    (Format::Sanitizer, sanitizer::read),
    (Format::Valgrind, valgrind::read),
    (Format::Kernel, kernel::read),
    (Format::Node, javascript::node::read),
    (Format::Node, javascript::browser::read),
    (Format::Dotnet, dotnet::read),
    (Format::Java, java::exceptions::read),
    (Format::Java, java::threads::read),
    (Format::Python, rollbar::read),
    (Format::Python, python::read),
    (Format::Go, go::read),
    (Format::Go, go::errors::read),
    (Format::Go, go::gin::read),
    (Format::Rust, rust::read),
    (Format::Rust, eyre::read),
    (Format::Ruby, ruby::read),
    (Format::Php, php::read),
    (Format::Php, php::xdebug::read),
    (Format::Erlang, beam::elixir::read),
    (Format::Erlang, beam::erlang::read),
    (Format::Erlang, beam::terms::read),
];
