//! The similarity index, which finds the near duplicate of a new variant without scanning all variants.
//!
//! Patterns are stored in nodes of bounded size. A report's first node is keyed by its blamed function. Once that node
//! is full, later patterns go to the node for the function and its caller, and so on along a path of ever more specific
//! keys. A stack without symbols has additional paths, keyed by its addresses and modules. So the cost of a report
//! depends neither on the number of buckets nor on how many of them blame the same function.

use std::collections::{BTreeSet, HashMap, hash_map};

use serde::{Deserialize, Serialize};

use crate::alignment::DRIFT_BYTES;
use crate::hash::Hasher;
use crate::likeness::{first_named, is_different_code, likeness};
use crate::pattern::{Location, Pattern};
use crate::{BucketId, Classification, NodeId, Rules, SIGNATURE_VERSION, VariantId};

const MAX_NODE_PATTERNS: usize = 32;
/// Stops the many variants of one bug from filling a node.
const MAX_CLUSTER_PATTERNS: usize = 12;

/// The index of one scope, or the part of it that a batch of reports needs.
pub struct Index<'r> {
    rules: &'r Rules,
    scope: String,
    nodes: HashMap<NodeId, IndexNode>,
    changed: BTreeSet<NodeId>,
}

/// A part of the index that is stored and loaded as a whole.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexNode {
    /// The node has been full, so the next node on each path through it may hold patterns.
    has_overflowed: bool,
    entries: Vec<Entry>,
}

#[derive(Debug, thiserror::Error)]
#[error("a node of the similarity index is corrupt: {0}")]
pub struct DamagedNode(postcard::Error);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    variant: VariantId,
    /// Identifies the variants that joined each other. Later merges and splits of buckets do not change it.
    cluster: BucketId,
    pattern: Pattern,
}

/// Where a variant belongs.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub variant: VariantId,
    /// The earlier variant whose bucket this one should join. If there is none, this variant starts a bucket.
    pub near: Option<NearDuplicate>,
    /// The nodes that now hold the variant. Pass it to [`IndexNode::remove`] on each of them to remove it.
    pub nodes: Vec<NodeId>,
}

/// The earlier variant that is most similar to a new one.
#[derive(Clone, Debug, PartialEq)]
pub struct NearDuplicate {
    pub variant: VariantId,
    /// How similar the two stacks are, from 0 to 1.
    pub likeness: f64,
    /// Explains to users why the two variants are considered one bug.
    pub reason: String,
}

impl<'r> Index<'r> {
    /// An empty index. Variants of different scopes, such as programs, have different ids.
    pub fn new(rules: &'r Rules, scope: &str) -> Index<'r> {
        Index { rules, scope: scope.to_owned(), nodes: HashMap::new(), changed: BTreeSet::new() }
    }

    pub(crate) fn scope(&self) -> &str {
        &self.scope
    }

    /// Loads the nodes that assigning this report needs, unless they are already loaded.
    pub fn load<E>(
        &mut self,
        report: &Classification,
        mut stored: impl FnMut(NodeId) -> Result<Option<IndexNode>, E>,
    ) -> Result<(), E> {
        for path in report.pattern.as_ref().map(|pattern| self.paths(pattern)).unwrap_or_default() {
            for key in path {
                let node = match self.nodes.entry(key) {
                    hash_map::Entry::Vacant(slot) => slot.insert(stored(key)?.unwrap_or_default()),
                    hash_map::Entry::Occupied(slot) => slot.into_mut(),
                };
                if !node.has_overflowed && node.entries.len() < MAX_NODE_PATTERNS {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Adds a variant that was not seen before, and finds the most similar earlier one.
    pub fn assign(&mut self, report: &Classification) -> Assignment {
        let variant = report.variant(&self.scope);
        let Some(pattern) = &report.pattern else {
            return Assignment { variant, near: None, nodes: Vec::new() };
        };
        let paths = self.paths(pattern);
        let nodes =
            paths.iter().flat_map(|path| self.used_prefix(path)).filter_map(|key| self.nodes.get(key));
        let entries = nodes.flat_map(|node| &node.entries).filter(|entry| entry.variant != variant);
        // If the report is in different code from one variant, it is also in different code from that variant's near
        // duplicates in other builds.
        let excluded: Vec<BucketId> = entries
            .clone()
            .filter(|entry| is_different_code(pattern, &entry.pattern))
            .map(|it| it.cluster)
            .collect();
        let nearest = entries
            .filter(|entry| !excluded.contains(&entry.cluster))
            .filter_map(|entry| Some((likeness(pattern, &entry.pattern, self.rules.similarity)?, entry)))
            .reduce(|best, next| if next.0.score > best.0.score { next } else { best });

        let mut entry =
            Entry { variant, cluster: BucketId::of_first_variant(variant), pattern: pattern.clone() };
        if let Some((_, nearest)) = nearest {
            // Facts that this report does not have are copied from its near duplicate. Otherwise the report could match
            // a second bug too, and link the two.
            entry.cluster = nearest.cluster;
            entry.pattern.facts = pattern.facts.or(nearest.pattern.facts);
        }
        let near = nearest.map(|(likeness, nearest)| NearDuplicate {
            variant: nearest.variant,
            likeness: likeness.score,
            reason: likeness.reason(),
        });
        let nodes = paths.iter().filter_map(|path| self.insert(path, &entry)).collect();
        Assignment { variant, near, nodes }
    }

    /// Adds a variant that already has its id and its bucket, and returns the nodes that hold it. All variants of one
    /// bucket must pass the same `cluster`.
    pub fn restore(&mut self, report: &Classification, variant: VariantId, cluster: BucketId) -> Vec<NodeId> {
        let Some(pattern) = &report.pattern else { return Vec::new() };
        let entry = Entry { variant, cluster, pattern: pattern.clone() };
        self.paths(pattern).iter().filter_map(|path| self.insert(path, &entry)).collect()
    }

    /// The nodes that differ from the stored ones.
    pub fn changed(&self) -> impl Iterator<Item = (NodeId, &IndexNode)> {
        self.changed.iter().map(|key| (*key, &self.nodes[key]))
    }

    /// Adds the entry to the first node on the path that has room, unless the path already holds enough of its cluster.
    fn insert(&mut self, path: &[NodeId], entry: &Entry) -> Option<NodeId> {
        let mut same_cluster = 0;
        for key in path {
            let node = self.nodes.entry(*key).or_default();
            let mut has_changed = false;
            for other in node.entries.iter_mut().filter(|other| other.cluster == entry.cluster) {
                let facts = other.pattern.facts.or(entry.pattern.facts);
                has_changed |= std::mem::replace(&mut other.pattern.facts, facts) != facts;
                same_cluster += 1;
            }
            let is_there = node.entries.iter().any(|other| other.variant == entry.variant);
            let is_wanted = !is_there && same_cluster < MAX_CLUSTER_PATTERNS;
            let fits = node.entries.len() < MAX_NODE_PATTERNS;
            if is_wanted && fits {
                node.entries.push(entry.clone());
            }
            has_changed |= is_wanted && (fits || !std::mem::replace(&mut node.has_overflowed, true));
            if has_changed {
                self.changed.insert(*key);
            }
            if !is_wanted || fits {
                return (is_wanted || is_there).then_some(*key);
            }
        }
        None
    }

    /// The part of a path that can hold patterns: up to and including the first node that has never overflowed.
    fn used_prefix<'p>(&self, path: &'p [NodeId]) -> &'p [NodeId] {
        let has_overflowed = |key| self.nodes.get(key).is_some_and(|node| node.has_overflowed);
        path.iter().position(|key| !has_overflowed(key)).map_or(path, |last| &path[..=last])
    }

    /// The paths on which a near duplicate may be found. Each runs from its most general key to its most specific.
    fn paths(&self, pattern: &Pattern) -> Vec<Vec<NodeId>> {
        let root =
            Hasher::default().number(SIGNATURE_VERSION.into()).text(&self.scope).number(pattern.family);
        let path = |strategy: &str, parts: &[Option<u64>]| -> Vec<NodeId> {
            let finer = |hasher: &mut Hasher, part: &Option<u64>| {
                *hasher = hasher.clone().optional(*part);
                Some(NodeId(hasher.clone().finish()))
            };
            parts.iter().scan(root.clone().text(strategy), finer).collect()
        };
        let wide = |hash: Option<u32>| hash.map(u64::from);
        let name = |position: usize| wide(pattern.frames.get(position).and_then(|frame| frame.name));
        let Some(top) = pattern.frames.first() else { return Vec::new() };
        let mut paths = Vec::new();
        if top.name.is_some() {
            let facts = pattern.facts;
            let finest = wide(pattern.message_hash).or(name(3));
            paths.push(path("function", &[name(0), wide(facts.caller), wide(facts.kind), name(2), finest]));
        }
        let distance = pattern.frames.get(1).and_then(|caller| top.distance_to(caller));
        let mut extra: Vec<(&str, Option<u64>)> = pattern
            .sites
            .iter()
            .flatten()
            .chain(&pattern.caller_sites)
            .map(|site| ("site", Some(*site)))
            .collect();
        match (top.name, top.location) {
            _ if !pattern.uses_addresses => {}
            (Some(_), location) => {
                extra.extend([("function", wide(pattern.facts.caller)), ("place", location.stable())]);
                extra.push(("callee", wide(pattern.callee)));
            }
            (None, Location::Offset(offset)) => extra.extend([("place", Some(offset)), ("step", distance)]),
            (None, location) => {
                let area = wide(top.module).or(location.value().map(|address| address / (8 * DRIFT_BYTES)));
                extra.extend([
                    ("function", wide(first_named(pattern))),
                    ("place", location.stable()),
                    ("area", area),
                    ("callee", wide(pattern.callee)),
                ]);
            }
        }
        if let Some(caller) = pattern.frames.get(1).filter(|_| top.name.is_none()) {
            let key = Hasher::default()
                .optional(top.module)
                .optional(wide(caller.name).or(caller.location.stable()));
            extra.push(("caller", Some(key.finish())));
        }
        if pattern.in_library.is_some() {
            extra.push(("library", name(0)));
        }
        extra.dedup();
        paths.extend(
            extra
                .into_iter()
                .filter(|(_, part)| part.is_some())
                .map(|(strategy, part)| path(strategy, &[part])),
        );
        paths
    }
}

impl IndexNode {
    pub fn from_bytes(bytes: &[u8]) -> Result<IndexNode, DamagedNode> {
        postcard::from_bytes(bytes).map_err(DamagedNode)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a node holds only numbers and lists")
    }

    /// Removes a variant from the node, and returns whether it was there.
    pub fn remove(&mut self, variant: VariantId) -> bool {
        self.entries.extract_if(.., |entry| entry.variant == variant).count() > 0
    }

    /// Whether the node can be deleted from the store.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty() && !self.has_overflowed
    }
}
