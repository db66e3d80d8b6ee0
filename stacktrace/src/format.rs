//! The runtimes and tools that a trace can come from. The readers of their text are in `formats`.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The runtime or tool that produced a trace. A trace from an SDK has the format of the SDK's runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Sanitizer,
    Gdb,
    Valgrind,
    /// Native frames from `backtrace_symbols`, a tombstone or an SDK. They often have only `module+offset`.
    Native,
    Minidump,
    Core,
    /// The Linux kernel.
    Kernel,
    Rust,
    Go,
    Python,
    /// Any JVM language.
    Java,
    /// JavaScript, in Node or any other engine.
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

    /// Returns the format's stable lower-case name.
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

    /// Returns the format for Sentry's `platform` or OpenTelemetry's `telemetry.sdk.language`.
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

    /// Whether the frames come from the machine code of a process, and so may be C or C++.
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
