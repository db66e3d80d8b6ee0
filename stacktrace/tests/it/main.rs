//! Tests of the readers, on traces of real tools and on the forms in which people pass them on.

mod chains;
mod compare;
mod formats;
mod hints;
mod machine_code;
mod paths;
mod real_tools;
mod robustness;
mod runtimes;

use inquest_stacktrace::{Trace, parse};

pub(crate) const ASAN: &str = include_str!("../samples/asan.txt");
pub(crate) const GDB: &str = include_str!("../samples/gdb.txt");
pub(crate) const PYTHON: &str = include_str!("../samples/python.txt");
pub(crate) const JAVA: &str = include_str!("../samples/java.txt");
pub(crate) const JAVA_THREADS: &str = include_str!("../samples/java-threads.txt");
pub(crate) const VALGRIND: &str = include_str!("../samples/valgrind.txt");
pub(crate) const RUST: &str = include_str!("../samples/rust.txt");
pub(crate) const GO: &str = include_str!("../samples/go.txt");
pub(crate) const NODE: &str = include_str!("../samples/node.txt");
pub(crate) const DOTNET: &str = include_str!("../samples/dotnet.txt");
pub(crate) const RUBY: &str = include_str!("../samples/ruby.txt");
pub(crate) const KERNEL: &str = include_str!("../samples/kernel.txt");
pub(crate) const BACKTRACE: &str = include_str!("../samples/backtrace.txt");
pub(crate) const TOMBSTONE: &str = include_str!("../samples/tombstone.txt");

pub(crate) const SAMPLES: [&str; 14] = [
    ASAN,
    GDB,
    PYTHON,
    JAVA,
    JAVA_THREADS,
    VALGRIND,
    RUST,
    GO,
    NODE,
    DOTNET,
    RUBY,
    KERNEL,
    BACKTRACE,
    TOMBSTONE,
];

/// The kind, then a line for each frame.
pub(crate) fn outline(trace: &Trace) -> Vec<String> {
    [trace.kind.clone()].into_iter().chain(trace.frames.iter().map(ToString::to_string)).collect()
}

#[track_caller]
pub(crate) fn check(text: &str, expected: &[&str]) {
    assert_eq!(outline(&parse(text).unwrap()), expected, "in:\n{text}");
}
