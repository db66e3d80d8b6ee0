//! What each commit changed. A [`Change`] depends on its commit alone, so an index can keep it.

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

/// Why a commit is not a suspect. Bisection can still find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    /// It changes only formatting or comments, or nothing.
    Cosmetic,
    /// `.git-blame-ignore-revs` lists it.
    Ignored,
    /// It changes no file that the path filter accepts.
    Filtered,
    /// It merges its parents and changes nothing of its own.
    PlainMerge,
}

/// A commit's own changes. For a merge, those are the ones that none of its parents had.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Change {
    pub(crate) files: Vec<ChangedFile>,
    /// Equal for a commit and its cherry-picks.
    pub(crate) patch: Option<u64>,
    /// Whether the clone lacks the content of some of its files.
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
    /// Its syntax tree is as it was.
    pub(crate) is_cosmetic: bool,
    pub(crate) added_lines: u32,
    pub(crate) removed_lines: u32,
    pub(crate) edits: Vec<Edit>,
    pub(crate) syntax: Vec<SyntaxChange>,
    /// What the changed functions may print.
    pub(crate) messages: Vec<Message>,
    pub(crate) packages: Vec<PackageChange>,
    pub(crate) terms: FileTerms,
}

/// One run of changed lines. Lines count from 0.
#[derive(Serialize, Deserialize)]
pub(crate) struct Edit {
    pub(crate) old: Range<usize>,
    pub(crate) new: Range<usize>,
    pub(crate) removed: String,
    pub(crate) added: String,
    /// The functions that hold the changed lines.
    pub(crate) functions: Vec<Function>,
}

/// The longest fixed part of a string in a function.
#[derive(Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) function: String,
    pub(crate) text: String,
}

impl Change {
    pub(crate) fn touches(&self, path: &str) -> bool {
        self.files.iter().any(|file| file.path == path)
    }

    /// The lines that it adds to files of one role.
    pub(crate) fn added_lines(&self, role: Role) -> u32 {
        self.files.iter().filter(|file| file.role == role).map(|file| file.added_lines).sum()
    }

    pub(crate) fn removed_lines(&self, role: Role) -> u32 {
        self.files.iter().filter(|file| file.role == role).map(|file| file.removed_lines).sum()
    }
}
