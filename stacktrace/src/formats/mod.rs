//! One reader for each kind of trace.
//!
//! A reader is offered the lines from some point on, and takes them if the first is one of its frames or
//! headings. It decides that from a few bytes, and only then looks for the rest in the unread lines before. To
//! add a format, write its `read`, list it in [`READERS`] and add the start of its frames to `frame_start`.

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

/// Each reader, with the format that it mostly gives. Of two readings that explain as much, the earlier wins.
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
