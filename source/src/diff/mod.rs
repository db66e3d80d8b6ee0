//! Compares the syntax trees of two versions of a file.

mod walk;

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use walk::Item;

use crate::{Construct, Language};

const MAX_NAME_BYTES: usize = 120;

/// A part of a file that a commit added, removed or changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SyntaxChange {
    pub action: Action,
    pub construct: Construct,
    /// The construct's name, or the text of a condition or a loop header.
    pub name: String,
    /// The enclosing classes, methods or keys, joined by dots.
    pub scope: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Added,
    Removed,
    Changed,
}

/// How two versions of a file differ.
pub struct SyntaxDiff {
    pub changes: Vec<SyntaxChange>,
    /// Whether both versions are valid configuration files with the same content.
    pub is_same: bool,
}

impl SyntaxChange {
    pub fn new(action: Action, construct: Construct, name: &str, scope: &str) -> SyntaxChange {
        let clip = |text: &str| text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned();
        SyntaxChange { action, construct, name: clip(name), scope: clip(scope) }
    }
}

impl fmt::Display for SyntaxChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { action, construct, name, scope } = self;
        let kind =
            if *construct == Construct::Reference { "a use of".into() } else { format!("{construct:?}") };
        write!(f, "{} ", format!("{action:?} {kind}").to_lowercase())?;
        match (scope.is_empty(), construct.is_definition()) {
            (true, _) => write!(f, "{name}"),
            (false, true) => write!(f, "{scope}.{name}"),
            (false, false) => write!(f, "{name} in {scope}"),
        }
    }
}

/// Whether a file is a JSON, TOML or YAML configuration file.
pub fn has_keys(path: &str) -> bool {
    Language::of(path, b"").is_some_and(Language::has_keys)
}

/// Compares two versions of a file, and subtracts their size from `budget`. Returns `None` if the language is unknown,
/// the texts exceed the budget, or parsing fails.
pub fn compare(path: &str, old: &[u8], new: &[u8], budget: &mut usize) -> Option<SyntaxDiff> {
    let language = Language::of(path, new)?;
    *budget = budget.checked_sub(old.len() + new.len())?;
    let read = |text| language.parse(text).map(|tree| walk::read(language, &tree, text));
    let (old, new) = (read(old)?, read(new)?);
    let is_same = language.has_keys() && old.shape.is_some() && old.shape == new.shape;

    let (removed, mut added) = (unmatched(&old.items, &new.items), unmatched(&new.items, &old.items));
    added.reverse();
    let mut waiting: HashMap<_, Vec<&Item>> = HashMap::new();
    added.iter().for_each(|item| waiting.entry(item.identity()).or_default().push(item));
    let change = |action, item: &Item| SyntaxChange::new(action, item.construct, &item.name, &item.scope);
    let mut changes = Vec::new();
    for item in removed {
        changes.push(match waiting.get_mut(&item.identity()).and_then(Vec::pop) {
            Some(successor) => change(Action::Changed, successor),
            None => change(Action::Removed, item),
        });
    }
    let first_added = changes.len();
    for item in added {
        if waiting.get_mut(&item.identity()).and_then(Vec::pop).is_some() {
            changes.push(change(Action::Added, item));
        }
    }
    changes[first_added..].reverse();
    changes.dedup();
    Some(SyntaxDiff { changes, is_same })
}

/// Returns the items that are left after removing one equal item for each of `others`.
fn unmatched<'a>(items: &'a [Item], others: &'a [Item]) -> Vec<&'a Item> {
    let mut counts: HashMap<&Item, usize> = HashMap::new();
    others.iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let mut unmatched = Vec::new();
    for item in items {
        match counts.get_mut(item) {
            Some(count @ 1..) => *count -= 1,
            _ => unmatched.push(item),
        }
    }
    unmatched
}
