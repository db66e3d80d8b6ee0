//! Describes what each commit changed. A [`Change`] depends only on its commit, so the index can cache it.

pub(crate) mod diff;
mod file;
mod load;
mod role;

use std::ops::Range;

use inquest_source::{Function, SyntaxChange};
pub(crate) use role::Role;
use serde::{Deserialize, Serialize};

use crate::lockfile::PackageChange;
use crate::text::FileTerms;

/// Why a commit is excluded from the ranking. Bisection can still find an excluded commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    /// The commit changes only formatting or comments, or nothing at all.
    Cosmetic,
    /// The commit is listed in `.git-blame-ignore-revs`.
    Ignored,
    /// The commit changes no file that the path filter accepts.
    Filtered,
    /// The commit is a merge without changes of its own.
    PlainMerge,
}

/// The changes that a commit made. For a merge, these are only the changes that none of its parents has.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) files: Vec<ChangedFile>,
    /// The patch id, which is equal for a commit and its cherry-picks.
    pub(crate) patch: Option<u64>,
    /// Whether a partial clone lacks the content of some changed files.
    #[serde(skip)]
    pub(crate) is_partial: bool,
    #[serde(skip)]
    pub(crate) excluded: Option<Exclusion>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ChangedFile {
    pub(crate) path: String,
    pub(crate) renamed_from: Option<String>,
    pub(crate) role: Role,
    pub(crate) is_new: bool,
    /// Whether the file's syntax tree is unchanged.
    pub(crate) is_cosmetic: bool,
    pub(crate) added_lines: u32,
    pub(crate) removed_lines: u32,
    pub(crate) edits: Vec<Edit>,
    pub(crate) syntax: Vec<SyntaxChange>,
    /// The messages that the changed functions may print.
    pub(crate) messages: Vec<Message>,
    pub(crate) packages: Vec<PackageChange>,
    pub(crate) terms: FileTerms,
}

/// One hunk of consecutive changed lines. Lines are counted from 0.
#[derive(Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) old: Range<usize>,
    pub(crate) new: Range<usize>,
    pub(crate) removed: String,
    pub(crate) added: String,
    /// The functions that contain the changed lines.
    pub(crate) functions: Vec<Function>,
}

/// The longest constant part of a string literal in a function.
#[derive(Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) function: String,
    pub(crate) text: String,
}

impl Change {
    pub(crate) fn touches(&self, path: &str) -> bool {
        self.files.iter().any(|file| file.path == path)
    }

    /// The number of lines added to files with this role.
    pub(crate) fn added_lines(&self, role: Role) -> u32 {
        self.files.iter().filter(|file| file.role == role).map(|file| file.added_lines).sum()
    }

    pub(crate) fn removed_lines(&self, role: Role) -> u32 {
        self.files.iter().filter(|file| file.role == role).map(|file| file.removed_lines).sum()
    }
}
