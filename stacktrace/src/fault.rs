//! The kind of a failure as a type, so that the many spellings of one kind compare equal.

use crate::{Format, ReportKind, Trace};

/// The kind of a trace that shows where a run was when its time was up.
pub const HANG: &str = "hang";

const STACK_OVERFLOWS: [&str; 4] =
    ["stack-overflow", "RecursionError", "java.lang.StackOverflowError", "SystemStackError"];
/// How Rust begins the messages of the panics that the compiler and the standard library raise.
const RUST_PANICS: [&str; 7] = [
    "attempt to",
    "index out of bounds",
    "called `Option::unwrap()`",
    "called `Result::unwrap()`",
    "byte index",
    "range ",
    "slice index",
];

/// What went wrong, whichever tool reported it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The report does not say.
    Unknown,
    /// SIGSEGV or SIGBUS. Which of the two a bad access raises depends on the machine.
    BadAccess,
    Arithmetic,
    Abort,
    Trap,
    StackOverflow,
    Hang,
    /// A memory error that a checker saw but could not classify.
    UnclassifiedMemory,
    /// An error that a sanitizer or Valgrind names, such as `heap-use-after-free`.
    Checked(String),
    /// A panic of Go or Rust. The text is the runtime's class of error, and is empty for the program's own panics.
    Panic(String),
    /// An exception, by its class without the package.
    Exception(String),
}

impl Trace {
    /// The kind of this failure.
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
    /// Whether a program can make this error and run on, unless AddressSanitizer watches it.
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
            // libFuzzer does not say which signal it caught.
            "" | "unknown" | "undefined-behavior" | "deadly-signal" => Self::Unknown,
            "unknown-crash" | "invalid-access" | "index-out-of-bounds" => Self::UnclassifiedMemory,
            name if name.contains("by-zero") || name.contains("by zero") => Self::Arithmetic,
            name if name.contains("assert") => Self::Abort,
            name if name.contains("null") || name.contains("access_violation") => Self::BadAccess,
            name if name.contains("double-free") => Self::Checked("double-free".to_owned()),
            // Compilers lay out a stack frame differently, so one bad index gets any of these names.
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

/// Newer versions of Rust say which end of a string's slice is wrong, and older ones do not.
pub(crate) fn without_bound(message: &str) -> &str {
    let rest = message.strip_prefix("start ").or_else(|| message.strip_prefix("end "));
    rest.filter(|rest| rest.starts_with("byte index")).unwrap_or(message)
}
