//! Tests of the readers, on traces from real tools and on traces that were altered by logs, editors and tickets.

mod browsers;
mod chains;
mod compare;
mod crash_reports;
mod formats;
mod hints;
mod machine_code;
mod paths;
mod php_and_beam;
mod python_tools;
mod real_reporters;
mod real_tools;
mod robustness;
mod runtimes;
mod several;

use inquest_stacktrace::{Trace, parse, parse_all};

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
pub(crate) const APPLE: &str = include_str!("../samples/apple.txt");
pub(crate) const COLOR_EYRE: &str = include_str!("../samples/color-eyre.txt");
pub(crate) const COREDUMPCTL: &str = include_str!("../samples/coredumpctl.txt");
pub(crate) const DEVTOOLS: &str = include_str!("../samples/devtools.txt");
pub(crate) const DJANGO: &str = include_str!("../samples/django.txt");
pub(crate) const DOTNET_GERMAN: &str = include_str!("../samples/dotnet-german.txt");
pub(crate) const ELIXIR: &str = include_str!("../samples/elixir.txt");
pub(crate) const ERLANG: &str = include_str!("../samples/erlang.txt");
pub(crate) const ERLANG_TERMS: &str = include_str!("../samples/erlang-terms.txt");
pub(crate) const FIREFOX: &str = include_str!("../samples/firefox.txt");
pub(crate) const GIN: &str = include_str!("../samples/gin.txt");
pub(crate) const GLOG: &str = include_str!("../samples/glog.txt");
pub(crate) const GO_ERRORS: &str = include_str!("../samples/go-errors.txt");
pub(crate) const HS_ERR: &str = include_str!("../samples/hs-err.txt");
pub(crate) const IPS: &str = include_str!("../samples/ips.txt");
pub(crate) const IPYTHON: &str = include_str!("../samples/ipython.txt");
pub(crate) const KERNEL_ARM: &str = include_str!("../samples/kernel-arm.txt");
pub(crate) const KLEE: &str = include_str!("../samples/klee.txt");
pub(crate) const LLDB: &str = include_str!("../samples/lldb.txt");
pub(crate) const PHP: &str = include_str!("../samples/php.txt");
pub(crate) const PYTEST: &str = include_str!("../samples/pytest.txt");
pub(crate) const RICH: &str = include_str!("../samples/rich.txt");
pub(crate) const ROLLBAR: &str = include_str!("../samples/rollbar.txt");
pub(crate) const WINDBG: &str = include_str!("../samples/windbg.txt");

pub(crate) const SAMPLES: [&str; 38] = [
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
    APPLE,
    COLOR_EYRE,
    COREDUMPCTL,
    DEVTOOLS,
    DJANGO,
    DOTNET_GERMAN,
    ELIXIR,
    ERLANG,
    ERLANG_TERMS,
    FIREFOX,
    GIN,
    GLOG,
    GO_ERRORS,
    HS_ERR,
    IPS,
    IPYTHON,
    KERNEL_ARM,
    KLEE,
    LLDB,
    PHP,
    PYTEST,
    RICH,
    ROLLBAR,
    WINDBG,
];

/// Returns the kind, followed by one line for each frame.
pub(crate) fn outline(trace: &Trace) -> Vec<String> {
    [trace.kind.clone()].into_iter().chain(trace.frames.iter().map(ToString::to_string)).collect()
}

#[track_caller]
pub(crate) fn check(text: &str, expected: &[&str]) {
    assert_eq!(outline(&parse(text).unwrap()), expected, "in:\n{text}");
}

/// The kind of each trace in a text.
pub(crate) fn kinds(text: &str) -> Vec<String> {
    parse_all(text).unwrap_or_default().into_iter().map(|trace| trace.kind).collect()
}
