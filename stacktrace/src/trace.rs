//! What a parsed trace holds.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One failure, as a runtime or a debugger printed it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub format: Format,
    /// What went wrong, such as `SIGSEGV`, `heap-buffer-overflow`, `ValueError` or
    /// `java.lang.NullPointerException`. It is empty when the text does not say.
    pub kind: String,
    pub message: String,
    /// The faulting stack, innermost first. Of chained exceptions, it is the one that started the chain.
    pub frames: Vec<Frame>,
    /// The report's other stacks: where the memory was allocated or freed, or the wrapping exceptions.
    pub related: Vec<RelatedStack>,
}

/// Who printed a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Sanitizer,
    Gdb,
    Python,
    Java,
}

/// One call on a stack. A text field is empty when the trace does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The name without arguments. Java's includes the package and the class.
    pub function: String,
    /// The source path as it was printed. [`crate::PathIndex`] finds it in a repository.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The binary or shared library, or the Java module.
    pub module: String,
    /// The program counter.
    pub address: Option<u64>,
    /// The program counter's distance from the start of the module.
    pub offset: Option<u64>,
}

/// A stack that explains the failure without being the one that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelatedStack {
    pub role: Role,
    /// The heading above the stack, or the exception's type.
    pub title: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// How a [`RelatedStack`] bears on the failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Allocated,
    Freed,
    /// An exception raised because of the first one.
    Wrapper,
    Other,
}

impl Format {
    pub const ALL: [Format; 4] = [Format::Sanitizer, Format::Gdb, Format::Python, Format::Java];

    /// The stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Format::Sanitizer => "sanitizer",
            Format::Gdb => "gdb",
            Format::Python => "python",
            Format::Java => "java",
        }
    }

    /// The inverse of [`Format::name`].
    pub fn from_name(name: &str) -> Option<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name)
    }

    /// Whether the frames are those of machine code.
    pub fn is_native(self) -> bool {
        matches!(self, Format::Sanitizer | Format::Gdb)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Frame {
    /// Writes `function (file:line)`, with the module where there is no file.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.function.is_empty() { "??" } else { &self.function })?;
        match (self.file.as_str(), self.line, self.module.as_str(), self.offset) {
            ("", _, "", _) => Ok(()),
            ("", _, module, Some(offset)) => write!(f, " ({module}+{offset:#x})"),
            ("", _, module, None) => write!(f, " ({module})"),
            (file, Some(line), ..) => write!(f, " ({file}:{line})"),
            (file, None, ..) => write!(f, " ({file})"),
        }
    }
}
