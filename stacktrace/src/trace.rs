//! The [`Trace`] type and its parts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Context, Format};

/// One failure, as reported by a runtime, a debugger, a dump or an SDK.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub format: Format,
    #[serde(default, skip_serializing_if = "is_default")]
    pub report_kind: ReportKind,
    /// What went wrong, such as `SIGSEGV`, `heap-buffer-overflow`, `ValueError` or `java.lang.NullPointerException`.
    /// Empty if the report names no kind.
    pub kind: String,
    pub message: String,
    /// The stack that failed, innermost frame first. For chained exceptions, it is the stack of the root cause. Some
    /// reports, such as install failures, have no frames.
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
    /// Signs of a cause that the stack does not show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence: Vec<Evidence>,
    /// The program's name and arguments, joined by spaces. A core file keeps only the first 80 bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_line: String,
    /// Strings and numbers that the program was processing, from the innermost frame outwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub context: Box<Context>,
}

/// An argument or a local variable that a debugger printed, or a size that a sanitizer reported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Value {
    pub name: String,
    /// A string's bytes, or a number in decimal.
    pub content: Vec<u8>,
}

/// The kind of a report. The kinds follow Windows Error Reporting.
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

/// One call on a stack. A text field is empty if the trace does not provide it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The function's name without arguments. It includes the package and class in Java and .NET, and the module path
    /// in Go and Rust.
    pub function: String,
    /// The source path as it was printed. [`crate::PathIndex`] finds it in a repository.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The executable or shared library, spelled as in [`Module::path`], or the Java module.
    pub module: String,
    /// The program counter.
    pub address: Option<u64>,
    /// The program counter's offset from the start of the module.
    pub offset: Option<u64>,
    /// Whether the frame is the program's own code (`true`) or a library's (`false`), if the report tells.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_app: Option<bool>,
    /// Whether this function was inlined into the function of the next frame.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inlined: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unwound: Unwound,
}

/// How an unwinder found a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unwound {
    /// The report does not record the method.
    #[default]
    Unknown,
    /// From the thread's registers.
    Context,
    CallFrameInfo,
    FramePointer,
    /// By scanning the stack for a plausible return address. Such a frame may not be a real caller.
    Scan,
}

/// An executable or a library in the process. A text field is empty if the report does not provide it.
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

/// A sign that the cause of a failure is not the code on its stack.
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
    /// A single flipped bit in an address or in code.
    BitFlip,
    /// Any other hardware fault, such as a machine check, a failed page read or an impossible trap.
    Hardware,
    CorruptStack,
    StackOverflow,
    OutOfMemory,
}

/// A stack that helps to explain the failure, but is not the stack that failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RelatedStack {
    pub role: Role,
    /// The heading above the stack, or the exception's type.
    pub title: String,
    /// The exception's message, if the format's reader records it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// The frames, innermost first.
    pub frames: Vec<Frame>,
}

/// How a [`RelatedStack`] relates to the failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Allocated,
    Freed,
    /// An exception that has the trace's own exception as its cause.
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

    /// Returns the kind's stable lower-case name.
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
    /// Writes `function (file:line)`, or the module if there is no file.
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
    /// The thread's stack, innermost frame first.
    pub frames: Vec<Frame>,
}

/// A thread's identity and what it waits for. A field is empty if the report does not provide it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadState {
    /// An id that is unique within the report, such as the kernel's thread id.
    pub id: String,
    pub name: String,
    /// The locks that the thread holds. Their names, such as addresses, are unique within the report.
    pub holds: Vec<String>,
    /// The lock that the thread is waiting to acquire.
    pub waits_for: String,
    /// The id of the thread that this thread waits for, if the report names it.
    pub blocked_by: String,
}
