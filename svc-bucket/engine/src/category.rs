//! The reasons for which reports are grouped.

use serde::Deserialize;

/// What a classification is based on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    /// The blamed function or, for a report without a stack, its kind and message.
    #[serde(skip)]
    Code,
    #[serde(skip)]
    Deadlock,
    #[serde(skip)]
    Fingerprint,
    StackOverflow,
    OutOfMemory,
    CorruptStack,
    CorruptHeap,
    Hardware,
    BadModule,
    /// A group that a project's own rules define.
    #[default]
    Rule,
}

impl Category {
    /// The stable lower-case name.
    pub fn name(self) -> &'static str {
        match self {
            Category::Code => "code",
            Category::Deadlock => "deadlock",
            Category::Fingerprint => "fingerprint",
            Category::StackOverflow => "stack-overflow",
            Category::OutOfMemory => "out-of-memory",
            Category::CorruptStack => "corrupt-stack",
            Category::CorruptHeap => "corrupt-heap",
            Category::Hardware => "hardware",
            Category::BadModule => "bad-module",
            Category::Rule => "rule",
        }
    }

    /// Whether the stacks of such reports tend to show unrelated code rather than the cause.
    pub(crate) fn has_misleading_stack(self) -> bool {
        matches!(
            self,
            Category::OutOfMemory | Category::CorruptHeap | Category::Hardware | Category::BadModule
        )
    }
}
