//! What a parsed trace holds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Context, Format};

/// One failure, as a runtime, a debugger, a dump or an SDK gives it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub format: Format,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report_kind: ReportKind,
    /// What went wrong, such as `SIGSEGV`, `heap-buffer-overflow`, `ValueError` or
    /// `java.lang.NullPointerException`. It is empty when the report does not say.
    pub kind: String,
    pub message: String,
    /// The faulting stack, innermost first. Of chained exceptions, it is the one that started the chain.
    /// A report such as an install failure has none.
    pub frames: Vec<Frame>,
    /// The report's other stacks: where the memory was allocated or freed, or the wrapping exceptions.
    pub related: Vec<RelatedStack>,
    /// The sender's own grouping key. The part `{{ default }}` stands for Inquest's classification.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fingerprint: Vec<String>,
    /// The loaded executable and libraries.
    #[serde(default, skip_serializing_if = "is_default")]
    pub modules: Vec<Module>,
    /// The thread that `frames` belong to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub thread: ThreadState,
    /// The other threads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub threads: Vec<Thread>,
    /// The address whose access failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault_address: Option<u64>,
    /// What the report shows of a cause that its stack does not tell.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<Evidence>,
    /// The program's name and arguments, joined by spaces. A core file keeps only the first 80 bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_line: String,
    /// The strings and numbers that the program was working on, innermost first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Box<Context>,
}

/// An argument or a local variable that a debugger printed, or a size that a sanitizer gave.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    pub name: String,
    /// A string's bytes, or a number in decimal.
    pub content: Vec<u8>,
}

/// The kinds of report of Windows Error Reporting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportKind {
    #[default]
    Crash,
    KernelCrash,
    Hang,
    InstallFailure,
    Compatibility,
    UiDelay,
    BrokenInvariant,
    Custom,
}

/// One call on a stack. A text field is empty when the trace does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The name without arguments. Java's and .NET's include the package and the class, Go's and Rust's the path.
    pub function: String,
    /// The source path as it was printed. [`crate::PathIndex`] finds it in a repository.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The binary or shared library, as [`Module::path`] has it, or the Java module.
    pub module: String,
    /// The program counter.
    pub address: Option<u64>,
    /// The program counter's distance from the start of the module.
    pub offset: Option<u64>,
    /// Whether the sender marked the frame as the program's own code, or as a library's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_app: Option<bool>,
    /// The function was inlined into that of the next frame.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inlined: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unwound: Unwound,
}

/// How an unwinder found a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unwound {
    /// The report does not say.
    #[default]
    Unknown,
    /// From the thread's registers.
    Context,
    CallFrameInfo,
    FramePointer,
    /// By searching the stack for what looks like a return address, so it may be no caller at all.
    Scan,
}

/// An executable or a library in the process. A text is empty when the report does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub path: String,
    /// An ELF build id or a PE code id, in lower-case hex.
    pub build_id: String,
    /// The id of its debug file, as Breakpad or Sentry writes it.
    pub debug_id: String,
    pub version: String,
    /// The address at which it is loaded.
    pub base: Option<u64>,
    pub size: Option<u64>,
}

/// A finding that points away from the code on the stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub cause: Cause,
    /// What was seen, as a phrase such as "0x7f0000401000 is one bit from a mapped address".
    pub detail: String,
}

/// What a piece of [`Evidence`] points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// One wrong bit in an address or in code.
    BitFlip,
    /// Another fault of the machine, such as a machine check, a failed read of a page or an impossible trap.
    Hardware,
    CorruptStack,
    StackOverflow,
    OutOfMemory,
}

/// A stack that explains the failure without being the one that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelatedStack {
    pub role: Role,
    /// The heading above the stack, or the exception's type.
    pub title: String,
    /// The exception's message, where the report's reader keeps it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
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

impl ReportKind {
    pub const ALL: [ReportKind; 8] = [
        ReportKind::Crash,
        ReportKind::KernelCrash,
        ReportKind::Hang,
        ReportKind::InstallFailure,
        ReportKind::Compatibility,
        ReportKind::UiDelay,
        ReportKind::BrokenInvariant,
        ReportKind::Custom,
    ];

    /// The stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            ReportKind::Crash => "crash",
            ReportKind::KernelCrash => "kernel-crash",
            ReportKind::Hang => "hang",
            ReportKind::InstallFailure => "install-failure",
            ReportKind::Compatibility => "compatibility",
            ReportKind::UiDelay => "ui-delay",
            ReportKind::BrokenInvariant => "broken-invariant",
            ReportKind::Custom => "custom",
        }
    }

    /// The inverse of [`ReportKind::name`].
    pub fn from_name(name: &str) -> Option<ReportKind> {
        ReportKind::ALL.into_iter().find(|kind| kind.name() == name)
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A thread other than the one that failed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub state: ThreadState,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

/// Which thread this is, and what it waits for. A text is empty when the report does not give it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadState {
    /// Unique within the report, such as the kernel's number for the thread.
    pub id: String,
    pub name: String,
    /// The locks that it holds, by any names that are unique within the report, such as addresses.
    pub holds: Vec<String>,
    /// The lock that it waits to take.
    pub waits_for: String,
    /// The id of the thread that it waits for, where the report says so outright.
    pub blocked_by: String,
}
