//! Classifies a failure, so that the different names that tools use for one kind of failure compare equal.

use crate::{Format, ReportKind, Trace};

/// The `kind` of a trace that shows where a run was when it timed out.
pub const HANG: &str = "hang";

const STACK_OVERFLOWS: [&str; 4] =
    ["stack-overflow", "RecursionError", "java.lang.StackOverflowError", "SystemStackError"];
/// The prefixes of the panic messages of Rust's compiler-inserted checks and standard library.
const RUST_PANICS: [&str; 7] = [
    "attempt to",
    "index out of bounds",
    "called `Option::unwrap()`",
    "called `Result::unwrap()`",
    "byte index",
    "range ",
    "slice index",
];

/// The kind of a failure, independent of the tool that reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The report names no kind.
    Unknown,
    /// SIGSEGV or SIGBUS. Which of the two a bad access raises depends on the machine.
    BadAccess,
    Arithmetic,
    Abort,
    Trap,
    StackOverflow,
    Hang,
    /// A memory error that a tool detected but could not classify.
    UnclassifiedMemory,
    /// An error that a sanitizer or Valgrind names, such as `heap-use-after-free`.
    Checked(String),
    /// A Go or Rust panic. The text is the class of the runtime error, or empty if the program panicked explicitly.
    Panic(String),
    /// An exception. The text is its class without the package.
    Exception(String),
}

impl Trace {
    /// Classifies this failure.
    pub fn fault(&self) -> FaultKind {
        if self.report_kind == ReportKind::Hang || self.kind == HANG {
            FaultKind::Hang
        } else if self.format.is_native() || self.kind.starts_with("SIG") {
            FaultKind::of_native(&self.kind)
        } else if self.kind.is_empty() {
            FaultKind::Unknown
        } else if STACK_OVERFLOWS.contains(&self.kind.as_str())
            || self.message.starts_with("Maximum call stack")
        {
            FaultKind::StackOverflow
        } else if self.kind == "panic" {
            FaultKind::Panic(panic_class(self.format, &self.message))
        } else {
            FaultKind::Exception(self.kind.rsplit(['.', ':']).next().unwrap_or_default().to_owned())
        }
    }
}

impl FaultKind {
    /// Whether a program can keep running after this error if it is built without AddressSanitizer.
    pub fn needs_sanitizer(&self) -> bool {
        let words = ["buffer", "use-after", "container-overflow"];
        matches!(self, Self::Checked(name) if words.iter().any(|word| name.contains(word)))
    }

    fn of_native(kind: &str) -> Self {
        let kind = kind.trim().to_ascii_lowercase();
        match kind.strip_prefix("sig").unwrap_or(&kind) {
            "segv" | "bus" | "exc_bad_access" => Self::BadAccess,
            "fpe" => Self::Arithmetic,
            "abrt" | "abort" => Self::Abort,
            "ill" | "trap" => Self::Trap,
            "stack-overflow" => Self::StackOverflow,
            // libFuzzer reports `deadly-signal` without naming the signal.
            "" | "unknown" | "undefined-behavior" | "deadly-signal" => Self::Unknown,
            "unknown-crash" | "invalid-access" | "index-out-of-bounds" => Self::UnclassifiedMemory,
            name if name.contains("by-zero") || name.contains("by zero") => Self::Arithmetic,
            name if name.contains("assert") => Self::Abort,
            name if name.contains("null") || name.contains("access_violation") => Self::BadAccess,
            name if name.contains("double-free") => Self::Checked("double-free".to_owned()),
            // Compilers lay out stack frames differently, so the same bad index may be reported as an overflow or as an
            // underflow.
            name if name.contains("stack-buffer-") => Self::Checked("stack-buffer-overflow".to_owned()),
            _ => Self::Checked(kind),
        }
    }
}

fn panic_class(format: Format, message: &str) -> String {
    let class = match format {
        Format::Go => message.strip_prefix("runtime error: ").and_then(|rest| rest.split(['[', ':']).next()),
        _ if message.starts_with(RUST_PANICS[0]) => Some(message),
        _ => RUST_PANICS.into_iter().find(|start| without_bound(message).starts_with(start)),
    };
    class.unwrap_or_default().trim().to_owned()
}

/// Removes the `start ` or `end ` that newer versions of Rust put before `byte index` in a panic about a string slice.
pub(crate) fn without_bound(message: &str) -> &str {
    let rest = message.strip_prefix("start ").or_else(|| message.strip_prefix("end "));
    rest.filter(|rest| rest.starts_with("byte index")).unwrap_or(message)
}
