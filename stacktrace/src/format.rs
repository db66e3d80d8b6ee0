//! Where a trace comes from.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who printed or recorded a trace. Frames that an SDK sends have the format of their runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Sanitizer,
    Gdb,
    Valgrind,
    /// Frames of machine code from `backtrace_symbols`, a tombstone or an SDK, often `module+offset` alone.
    Native,
    Minidump,
    Core,
    /// The Linux kernel.
    Kernel,
    Rust,
    Go,
    Python,
    /// Any language of the JVM.
    Java,
    /// Node, and JavaScript elsewhere.
    Node,
    Dotnet,
    Ruby,
    Php,
    /// Erlang, Elixir and the other languages of the BEAM.
    Erlang,
    /// Another runtime, or a report without a stack.
    Other,
}

impl Format {
    pub const ALL: [Format; 17] = [
        Format::Sanitizer,
        Format::Gdb,
        Format::Valgrind,
        Format::Native,
        Format::Minidump,
        Format::Core,
        Format::Kernel,
        Format::Rust,
        Format::Go,
        Format::Python,
        Format::Java,
        Format::Node,
        Format::Dotnet,
        Format::Ruby,
        Format::Php,
        Format::Erlang,
        Format::Other,
    ];

    /// The stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Format::Sanitizer => "sanitizer",
            Format::Gdb => "gdb",
            Format::Valgrind => "valgrind",
            Format::Native => "native",
            Format::Minidump => "minidump",
            Format::Core => "core",
            Format::Kernel => "kernel",
            Format::Rust => "rust",
            Format::Go => "go",
            Format::Python => "python",
            Format::Java => "java",
            Format::Node => "node",
            Format::Dotnet => "dotnet",
            Format::Ruby => "ruby",
            Format::Php => "php",
            Format::Erlang => "erlang",
            Format::Other => "other",
        }
    }

    /// The inverse of [`Format::name`].
    pub fn from_name(name: &str) -> Option<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name)
    }

    /// The format for Sentry's `platform` or OpenTelemetry's `telemetry.sdk.language`.
    pub fn of_platform(platform: &str) -> Format {
        match platform {
            "c" | "cpp" | "cocoa" | "objc" | "swift" => Format::Native,
            "javascript" | "nodejs" | "webjs" => Format::Node,
            "elixir" => Format::Erlang,
            "csharp" => Format::Dotnet,
            "android" | "groovy" | "kotlin" | "scala" => Format::Java,
            _ => Format::from_name(platform).unwrap_or(Format::Other),
        }
    }

    /// Whether the frames are those of a process's machine code, and so may be of C or C++.
    pub fn is_native(self) -> bool {
        use Format::{Core, Gdb, Minidump, Native, Sanitizer, Valgrind};
        matches!(self, Sanitizer | Gdb | Valgrind | Native | Minidump | Core)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
