//! The compiled form of one rules file.

use regex::Regex;

use super::{NamePatterns, Role, Runtime};
use crate::Category;

/// The rules of one file.
#[derive(Debug, Default)]
pub(super) struct RuleLayer {
    pub(super) frames: Vec<FrameRule>,
    pub(super) rewrites: Vec<Rewrite>,
    pub(super) groups: Vec<Group>,
}

/// The settings in the `[similarity]` table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Similarity {
    pub(crate) depth: usize,
    pub(crate) decay: f64,
    pub(crate) threshold: f64,
    pub(crate) same_library: f64,
    pub(crate) unnamed: f64,
    pub(crate) tail: f64,
}

#[derive(Debug)]
pub(crate) struct FrameRule {
    pub(super) runtimes: Vec<Runtime>,
    pub(crate) role: Role,
    pub(crate) functions: NamePatterns,
    pub(crate) modules: NamePatterns,
    pub(crate) files: NamePatterns,
}

#[derive(Debug)]
pub(crate) struct Rewrite {
    pub(super) runtimes: Vec<Runtime>,
    pub(super) pattern: Regex,
    pub(super) replace: String,
}

/// A rule that groups all reports that meet its conditions, whatever their stacks.
#[derive(Debug)]
pub(crate) struct Group {
    pub(super) runtimes: Vec<Runtime>,
    pub(crate) name: String,
    pub(crate) reason: String,
    pub(crate) category: Category,
    /// The group's reports are further separated by their stacks, if those have code to blame.
    pub(crate) by_stack: bool,
    pub(crate) kinds: NamePatterns,
    pub(crate) messages: NamePatterns,
    pub(crate) unless_messages: NamePatterns,
    pub(crate) functions: NamePatterns,
    pub(crate) top_functions: NamePatterns,
    pub(crate) modules: NamePatterns,
    pub(crate) loaded_modules: NamePatterns,
    pub(crate) versions: NamePatterns,
}
