//! The ids of variants, buckets and index nodes. All of them are stored.

use std::fmt;

use inquest_stacktrace::{Frame, Trace};
use serde::{Deserialize, Serialize};

use crate::hash::Hasher;

/// The id of a variant: the reports of one scope that are classified identically.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariantId(pub u64);

/// The id of a bucket. It usually has the same number as the id of the bucket's first variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BucketId(pub u64);

/// The id under which an [`IndexNode`](crate::IndexNode) is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

impl VariantId {
    /// An id that only reports with exactly these stacks have, however the rules classify them.
    pub fn of_stacks(trace: &Trace, scope: &str) -> VariantId {
        let start = Hasher::default().text(scope).text(trace.report_kind.name()).text(&trace.kind);
        let start = start.texts(trace.fingerprint.iter().map(String::as_str));
        let frames = trace.frames.iter().chain(trace.related.iter().flat_map(|stack| &stack.frames));
        let add = |hasher: Hasher, it: &Frame| {
            hasher
                .texts([&*it.function, &it.file, &it.module])
                .optional(it.line)
                .optional(it.column)
                .optional(it.offset)
        };
        VariantId(frames.fold(start, add).finish())
    }
}

impl BucketId {
    /// The id of a bucket that starts with this variant.
    pub fn of_first_variant(variant: VariantId) -> BucketId {
        BucketId(variant.0)
    }
}

impl fmt::Display for VariantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl fmt::Display for BucketId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl From<VariantId> for u64 {
    fn from(id: VariantId) -> u64 {
        id.0
    }
}

impl From<BucketId> for u64 {
    fn from(id: BucketId) -> u64 {
        id.0
    }
}

impl From<NodeId> for u64 {
    fn from(id: NodeId) -> u64 {
        id.0
    }
}
