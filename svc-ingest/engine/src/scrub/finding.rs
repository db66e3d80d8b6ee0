//! A secret or a piece of personal data that was found in a text.

use std::ops::Range;

/// The kind of private data that was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Category {
    Secret,
    Email,
    Address,
    Card,
    /// The user's name in the path of a home directory.
    User,
}

impl Category {
    pub(super) fn replacement(self) -> &'static str {
        match self {
            Self::Secret => "[secret]",
            Self::Email => "[email]",
            Self::Address => "[ip]",
            Self::Card => "[card]",
            // This placeholder appears inside frames, where brackets mean something else.
            Self::User => "USER",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Finding {
    pub(super) range: Range<usize>,
    pub(super) category: Category,
}

/// The kind of text being scrubbed, which decides the rules that apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TextKind {
    Prose,
    /// A path, a version or a function name. Numbers in these are never personal data.
    Code,
}
