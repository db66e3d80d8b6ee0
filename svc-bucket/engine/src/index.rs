//! Finds a report's near duplicates without a scan.
//!
//! Earlier patterns lie on shelves. A report reads two: that of its blamed function with its caller, and that
//! of the function alone, where stacks without a named caller meet the others. Shelves are bounded, so the
//! cost of a report does not grow with the number of buckets.

use std::collections::{BTreeSet, HashMap, hash_map};

use serde::{Deserialize, Serialize};

use crate::pattern::{Pattern, digest};
use crate::{Classification, Rules};

/// A full shelf takes no more patterns. Equal reports still meet, since a new bucket's id is their hash.
const MAX_SHELF_PATTERNS: usize = 96;
/// Keeps one bucket's many variants from filling a shelf.
const MAX_BUCKET_PATTERNS: usize = 24;

/// The shelves of one scope, or those of them that a batch of reports needs.
pub struct Index<'r> {
    rules: &'r Rules,
    scope: String,
    shelves: HashMap<ShelfKey, Shelf>,
    changed: BTreeSet<ShelfKey>,
}

/// Names a shelf in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShelfKey(pub u64);

/// A part of the index, to be stored and loaded whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shelf(Vec<Entry>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    fingerprint: u64,
    bucket: u64,
    pattern: Pattern,
}

/// The bucket that a report belongs to.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// Sixteen hex digits, which depend only on the scope and on the bucket's first report.
    pub bucket: String,
    /// How like an earlier report this one is, from 0 to 1, when it joined as a near duplicate.
    pub likeness: Option<f64>,
}

impl<'r> Index<'r> {
    /// An empty index. Buckets of different scopes, such as programs, have different ids.
    pub fn new(rules: &'r Rules, scope: &str) -> Index<'r> {
        Index { rules, scope: scope.to_owned(), shelves: HashMap::new(), changed: BTreeSet::new() }
    }

    /// Brings in the shelves that assigning this report needs, unless they are here already.
    pub fn load<E>(
        &mut self,
        report: &Classification,
        mut stored: impl FnMut(ShelfKey) -> Result<Option<Shelf>, E>,
    ) -> Result<(), E> {
        for key in self.keys(&report.pattern) {
            if let hash_map::Entry::Vacant(place) = self.shelves.entry(key) {
                place.insert(stored(key)?.unwrap_or_default());
            }
        }
        Ok(())
    }

    /// Gives the bucket of the most similar earlier report, or a new one.
    pub fn assign(&mut self, report: &Classification) -> Assignment {
        let mut pattern = report.pattern.clone();
        let fingerprint = pattern.fingerprint(&self.scope);
        let keys = self.keys(&pattern);
        let entries = || keys.iter().filter_map(|key| self.shelves.get(key)).flat_map(|shelf| &shelf.0);
        if let Some(same) = entries().find(|entry| entry.fingerprint == fingerprint) {
            return Assignment { bucket: id(same.bucket), likeness: None };
        }
        let nearest = entries()
            .filter_map(|entry| Some((pattern.likeness(&entry.pattern, self.rules.similarity)?, entry)))
            .reduce(|best, next| if next.0 > best.0 { next } else { best });
        let likeness = nearest.map(|(likeness, _)| likeness);
        let bucket = nearest.map_or(fingerprint, |(_, entry)| entry.bucket);
        if let Some((_, entry)) = nearest {
            // What a report leaves unsaid is taken from its bucket, lest it become a bridge to another bug.
            pattern.kind = pattern.kind.or(entry.pattern.kind);
            pattern.caller = pattern.caller.or(entry.pattern.caller);
        }
        for key in keys {
            if self.shelves.entry(key).or_default().add(Entry {
                fingerprint,
                bucket,
                pattern: pattern.clone(),
            }) {
                self.changed.insert(key);
            }
        }
        Assignment { bucket: id(bucket), likeness }
    }

    /// The shelves that differ from the stored ones.
    pub fn changed(&self) -> impl Iterator<Item = (ShelfKey, &Shelf)> {
        self.changed.iter().map(|key| (*key, &self.shelves[key]))
    }

    fn keys(&self, pattern: &Pattern) -> Vec<ShelfKey> {
        let key = |caller| {
            ShelfKey(digest(&self.scope, [Some(pattern.family), pattern.calls.first().copied(), caller]))
        };
        pattern.caller.map(|caller| key(Some(caller))).into_iter().chain([key(None)]).collect()
    }
}

impl Shelf {
    /// Says whether the shelf has changed.
    fn add(&mut self, entry: Entry) -> bool {
        let (mut siblings, mut has_learnt) = (0, false);
        for sibling in self.0.iter_mut().filter(|other| other.bucket == entry.bucket) {
            let known = &mut sibling.pattern;
            let learnt = (known.kind.or(entry.pattern.kind), known.caller.or(entry.pattern.caller));
            has_learnt |= learnt != (known.kind, known.caller);
            (known.kind, known.caller) = learnt;
            siblings += 1;
        }
        let has_room = self.0.len() < MAX_SHELF_PATTERNS && siblings < MAX_BUCKET_PATTERNS;
        if has_room {
            self.0.push(entry);
        }
        has_room || has_learnt
    }
}

fn id(bucket: u64) -> String {
    format!("{bucket:016x}")
}
