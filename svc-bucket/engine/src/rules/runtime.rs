//! The language runtimes that a rule can be limited to.

use inquest_stacktrace::Format;
use serde::Deserialize;

/// A family of trace formats that name frames in the same way, so that their stacks can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Runtime {
    Native,
    Kernel,
    Rust,
    Go,
    Python,
    Java,
    Node,
    Dotnet,
    Ruby,
    Php,
    Erlang,
    Other,
}

impl Runtime {
    pub(crate) fn of(format: Format) -> Runtime {
        match format {
            Format::Sanitizer
            | Format::Gdb
            | Format::Valgrind
            | Format::Native
            | Format::Minidump
            | Format::Core => Runtime::Native,
            Format::Kernel => Runtime::Kernel,
            Format::Rust => Runtime::Rust,
            Format::Go => Runtime::Go,
            Format::Python => Runtime::Python,
            Format::Java => Runtime::Java,
            Format::Node => Runtime::Node,
            Format::Dotnet => Runtime::Dotnet,
            Format::Ruby => Runtime::Ruby,
            Format::Php => Runtime::Php,
            Format::Erlang => Runtime::Erlang,
            Format::Other => Runtime::Other,
        }
    }

    /// This name is hashed into every variant id, so it must not change.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Runtime::Native => "native",
            Runtime::Kernel => "kernel",
            Runtime::Rust => "rust",
            Runtime::Go => "go",
            Runtime::Python => "python",
            Runtime::Java => "java",
            Runtime::Node => "node",
            Runtime::Dotnet => "dotnet",
            Runtime::Ruby => "ruby",
            Runtime::Php => "php",
            Runtime::Erlang => "erlang",
            Runtime::Other => "other",
        }
    }

    pub(crate) fn is_machine_code(self) -> bool {
        matches!(self, Runtime::Native | Runtime::Kernel)
    }

    pub(super) fn is_in(self, runtimes: &[Runtime]) -> bool {
        runtimes.is_empty() || runtimes.contains(&self)
    }
}
