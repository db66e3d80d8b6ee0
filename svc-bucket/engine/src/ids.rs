//! The ids of variants, buckets and index nodes. All of them are stored.

use std::fmt;

use inquest_stacktrace::{Frame, Trace};
use serde::{Deserialize, Serialize};

use crate::hash::Hasher;

/// Names the reports of one scope that are classified exactly alike. A bucket has the id of its first variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VariantId(pub u64);

/// Names a shelf in a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u64);

impl VariantId {
    /// An id that only reports with these very stacks have, however the rules classify them.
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

impl fmt::Display for VariantId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
