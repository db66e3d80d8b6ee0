//! Differential code analysis: what two versions' syntax trees do not share.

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
    /// Its name, or the text of a condition or of a loop's heading.
    pub name: String,
    /// The classes, methods or keys around it, joined by dots.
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
    /// Both are valid settings, and say the same.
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
        write!(f, "{} ", format!("{action:?} {construct:?}").to_lowercase())?;
        match (scope.is_empty(), construct.is_definition()) {
            (true, _) => write!(f, "{name}"),
            (false, true) => write!(f, "{scope}.{name}"),
            (false, false) => write!(f, "{name} in {scope}"),
        }
    }
}

/// Whether a file holds settings in JSON, TOML or YAML.
pub fn has_keys(path: &str) -> bool {
    Language::of(path, b"").is_some_and(Language::has_keys)
}

/// Nothing if the language is unknown, or the texts are more than the `budget` of bytes allows.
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

/// Those of `items` that have no equal of their own among `others`.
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
