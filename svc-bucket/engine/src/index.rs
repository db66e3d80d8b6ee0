//! Finds the earlier variant that a new one is a near duplicate of, without a scan.
//!
//! Patterns lie on shelves of bounded size. The first shelf of a report is that of its blamed function. Once
//! that is full, later patterns go on to the shelf of the function with its caller, and so on down a path of
//! ever finer keys. A stack that lacks symbols has further shelves, keyed by its addresses and modules. So the
//! cost of a report depends neither on the number of buckets nor on how many blame one function.

use std::collections::{BTreeSet, HashMap, hash_map};

use serde::{Deserialize, Serialize};

use crate::alignment::DRIFT_BYTES;
use crate::hash::Hasher;
use crate::likeness::{first_named, is_other_code, likeness};
use crate::pattern::{Pattern, Place};
use crate::{Classification, Rules, SIGNATURE_VERSION, ShelfKey, VariantId};

const MAX_SHELF_PATTERNS: usize = 32;
/// Keeps one bug's many variants from filling a shelf.
const MAX_KIN_PATTERNS: usize = 12;

/// The shelves of one scope, or those of them that a batch of reports needs.
pub struct Index<'r> {
    rules: &'r Rules,
    scope: String,
    shelves: HashMap<ShelfKey, Shelf>,
    changed: BTreeSet<ShelfKey>,
}

/// A part of the index, to be stored and loaded whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shelf {
    /// It was full once, so the next shelf of each path through it may hold patterns.
    has_spilled: bool,
    entries: Vec<Entry>,
}

#[derive(Debug, thiserror::Error)]
#[error("a shelf of the index is damaged: {0}")]
pub struct DamagedShelf(postcard::Error);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    variant: VariantId,
    /// The first of the variants that joined each other.
    founder: VariantId,
    pattern: Pattern,
}

/// Where a variant belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub variant: VariantId,
    /// The earlier variant whose bucket it should join. With none, it starts a bucket.
    pub near: Option<Near>,
    /// The shelves that it now lies on, from which [`Shelf::forget`] can take it.
    pub shelves: Vec<ShelfKey>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Near {
    pub variant: VariantId,
    /// From 0 to 1.
    pub likeness: f64,
    /// Why the two are taken for one bug.
    pub reason: String,
}

impl<'r> Index<'r> {
    /// An empty index. Variants of different scopes, such as programs, have different ids.
    pub fn new(rules: &'r Rules, scope: &str) -> Index<'r> {
        Index { rules, scope: scope.to_owned(), shelves: HashMap::new(), changed: BTreeSet::new() }
    }

    pub(crate) fn scope(&self) -> &str {
        &self.scope
    }

    /// Brings in the shelves that assigning this report needs, unless they are here already.
    pub fn load<E>(
        &mut self,
        report: &Classification,
        mut stored: impl FnMut(ShelfKey) -> Result<Option<Shelf>, E>,
    ) -> Result<(), E> {
        for path in report.pattern.as_ref().map(|pattern| self.paths(pattern)).unwrap_or_default() {
            for key in path {
                let shelf = match self.shelves.entry(key) {
                    hash_map::Entry::Vacant(place) => place.insert(stored(key)?.unwrap_or_default()),
                    hash_map::Entry::Occupied(place) => place.into_mut(),
                };
                if !shelf.has_spilled && shelf.entries.len() < MAX_SHELF_PATTERNS {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Enters a variant that was not seen before, and names the most similar earlier one.
    pub fn assign(&mut self, report: &Classification) -> Assignment {
        let variant = report.variant(&self.scope);
        let Some(pattern) = &report.pattern else {
            return Assignment { variant, near: None, shelves: Vec::new() };
        };
        let paths = self.paths(pattern);
        let shelves =
            paths.iter().flat_map(|path| self.filled_part(path)).filter_map(|key| self.shelves.get(key));
        let entries = shelves.flat_map(|shelf| &shelf.entries).filter(|entry| entry.variant != variant);
        // Other code than that of one variant is other code than that of its kin from other builds.
        let strangers: Vec<VariantId> = entries
            .clone()
            .filter(|entry| is_other_code(pattern, &entry.pattern))
            .map(|it| it.founder)
            .collect();
        let nearest = entries
            .filter(|entry| !strangers.contains(&entry.founder))
            .filter_map(|entry| Some((likeness(pattern, &entry.pattern, self.rules.similarity)?, entry)))
            .reduce(|best, next| if next.0.share > best.0.share { next } else { best });

        let mut entry = Entry { variant, founder: variant, pattern: pattern.clone() };
        if let Some((_, nearest)) = nearest {
            // What a report leaves unsaid is taken from its kin, lest it become a bridge to another bug.
            entry.founder = nearest.founder;
            entry.pattern.facts = pattern.facts.or(nearest.pattern.facts);
        }
        let near = nearest.map(|(likeness, nearest)| Near {
            variant: nearest.variant,
            likeness: likeness.share,
            reason: likeness.reason(),
        });
        let shelves = paths.iter().filter_map(|path| self.enter(path, &entry)).collect();
        Assignment { variant, near, shelves }
    }

    /// Enters a variant that has its id and its bucket already, and gives the shelves that it lies on. All
    /// variants of one bucket must name the same `founder`.
    pub fn restore(
        &mut self,
        report: &Classification,
        variant: VariantId,
        founder: VariantId,
    ) -> Vec<ShelfKey> {
        let Some(pattern) = &report.pattern else { return Vec::new() };
        let entry = Entry { variant, founder, pattern: pattern.clone() };
        self.paths(pattern).iter().filter_map(|path| self.enter(path, &entry)).collect()
    }

    /// The shelves that differ from the stored ones.
    pub fn changed(&self) -> impl Iterator<Item = (ShelfKey, &Shelf)> {
        self.changed.iter().map(|key| (*key, &self.shelves[key]))
    }

    /// Puts the entry on the first shelf of the path that has room, unless enough of its kin lie on the way.
    fn enter(&mut self, path: &[ShelfKey], entry: &Entry) -> Option<ShelfKey> {
        let mut kin = 0;
        for key in path {
            let shelf = self.shelves.entry(*key).or_default();
            let mut has_changed = false;
            for other in shelf.entries.iter_mut().filter(|other| other.founder == entry.founder) {
                let facts = other.pattern.facts.or(entry.pattern.facts);
                has_changed |= std::mem::replace(&mut other.pattern.facts, facts) != facts;
                kin += 1;
            }
            let is_there = shelf.entries.iter().any(|other| other.variant == entry.variant);
            let is_wanted = !is_there && kin < MAX_KIN_PATTERNS;
            let fits = shelf.entries.len() < MAX_SHELF_PATTERNS;
            if is_wanted && fits {
                shelf.entries.push(entry.clone());
            }
            has_changed |= is_wanted && (fits || !std::mem::replace(&mut shelf.has_spilled, true));
            if has_changed {
                self.changed.insert(*key);
            }
            if !is_wanted || fits {
                return (is_wanted || is_there).then_some(*key);
            }
        }
        None
    }

    fn filled_part<'p>(&self, path: &'p [ShelfKey]) -> &'p [ShelfKey] {
        let has_spilled = |key| self.shelves.get(key).is_some_and(|shelf| shelf.has_spilled);
        path.iter().position(|key| !has_spilled(key)).map_or(path, |last| &path[..=last])
    }

    /// The ways in which a near duplicate may be found, each from its coarsest key to its finest.
    fn paths(&self, pattern: &Pattern) -> Vec<Vec<ShelfKey>> {
        let root =
            Hasher::default().number(SIGNATURE_VERSION.into()).text(&self.scope).number(pattern.family);
        let path = |way: &str, parts: &[Option<u64>]| -> Vec<ShelfKey> {
            let finer = |hasher: &mut Hasher, part: &Option<u64>| {
                *hasher = hasher.clone().optional(*part);
                Some(ShelfKey(hasher.clone().finish()))
            };
            parts.iter().scan(root.clone().text(way), finer).collect()
        };
        let wide = |tag: Option<u32>| tag.map(u64::from);
        let name = |position: usize| wide(pattern.links.get(position).and_then(|link| link.name));
        let Some(top) = pattern.links.first() else { return Vec::new() };
        let mut paths = Vec::new();
        if top.name.is_some() {
            let facts = pattern.facts;
            let finest = wide(pattern.wording).or(name(3));
            paths.push(path("function", &[name(0), wide(facts.caller), wide(facts.kind), name(2), finest]));
        }
        let step = pattern.links.get(1).and_then(|caller| top.step_to(caller));
        let mut further: Vec<(&str, Option<u64>)> = pattern
            .sites
            .iter()
            .flatten()
            .chain(&pattern.caller_sites)
            .map(|site| ("site", Some(*site)))
            .collect();
        match (top.name, top.place) {
            _ if !pattern.goes_by_addresses => {}
            (Some(_), place) => {
                further.extend([("function", wide(pattern.facts.caller)), ("place", place.stable())]);
                further.push(("callee", wide(pattern.callee)));
            }
            (None, Place::Offset(offset)) => further.extend([("place", Some(offset)), ("step", step)]),
            (None, place) => {
                let area = wide(top.module).or(place.value().map(|address| address / (8 * DRIFT_BYTES)));
                further.extend([
                    ("function", wide(first_named(pattern))),
                    ("place", place.stable()),
                    ("area", area),
                    ("callee", wide(pattern.callee)),
                ]);
            }
        }
        if let Some(caller) = pattern.links.get(1).filter(|_| top.name.is_none()) {
            let key =
                Hasher::default().optional(top.module).optional(wide(caller.name).or(caller.place.stable()));
            further.push(("caller", Some(key.finish())));
        }
        if pattern.in_library.is_some() {
            further.push(("library", name(0)));
        }
        further.dedup();
        paths.extend(
            further.into_iter().filter(|(_, part)| part.is_some()).map(|(way, part)| path(way, &[part])),
        );
        paths
    }
}

impl Shelf {
    pub fn from_bytes(bytes: &[u8]) -> Result<Shelf, DamagedShelf> {
        postcard::from_bytes(bytes).map_err(DamagedShelf)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a shelf holds only numbers and lists")
    }

    /// Takes a variant off the shelf, and says whether it was there.
    pub fn forget(&mut self, variant: VariantId) -> bool {
        self.entries.extract_if(.., |entry| entry.variant == variant).count() > 0
    }

    /// Whether it need not be stored.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && !self.has_spilled
    }
}
