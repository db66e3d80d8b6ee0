//! What is kept of a trace to compare later ones with.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::SIGNATURE_VERSION;
use crate::rules::Similarity;

/// Names are kept as hashes, so a pattern is small however long they are.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pattern {
    pub(crate) family: u64,
    pub(crate) kind: Option<u64>,
    /// From the blamed function outwards.
    pub(crate) calls: Vec<u64>,
    /// The nearest caller in the program's own code, if it has a name.
    pub(crate) caller: Option<u64>,
    /// The line of the blamed function at which the exception was raised.
    pub(crate) line: Option<u32>,
    pub(crate) wording: Option<u64>,
}

impl Pattern {
    /// Equal for equal patterns of one scope, on any machine.
    pub(crate) fn fingerprint(&self, scope: &str) -> u64 {
        let known = [Some(self.family), self.kind, self.caller, self.line.map(u64::from), self.wording];
        digest(scope, known.into_iter().chain(self.calls.iter().copied().map(Some)))
    }

    /// The share of weight that two stacks have in common, unless the evidence says that they are two bugs.
    pub(crate) fn likeness(&self, other: &Pattern, similarity: Similarity) -> Option<f64> {
        // Either alone changes within one bug: a line between versions, a message with its data.
        let is_other_site = differ(self.line, other.line) && differ(self.wording, other.wording);
        if differ(self.kind, other.kind) || differ(self.caller, other.caller) || is_other_site {
            return None;
        }
        let (mut shared, mut total) = (0.0, 0.0);
        for (these, those) in [(&self.calls, &other.calls), (&other.calls, &self.calls)] {
            let mut weight = 1.0;
            for call in these {
                total += weight;
                shared += if those.contains(call) { weight } else { 0.0 };
                weight *= similarity.decay;
            }
        }
        Some(shared / total).filter(|likeness| *likeness >= similarity.threshold)
    }
}

/// Whether both values are known, and differ.
fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}

/// A hash that is the same in every release, since it is stored.
pub(crate) fn hash<'t>(parts: impl IntoIterator<Item = &'t str>) -> u64 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    first_word(hasher)
}

pub(crate) fn digest(scope: &str, values: impl IntoIterator<Item = Option<u64>>) -> u64 {
    let mut hasher = Sha256::new();
    hasher.update(SIGNATURE_VERSION.to_be_bytes());
    hasher.update(hash([scope]).to_be_bytes());
    values.into_iter().for_each(|value| hasher.update(value.unwrap_or(0).to_be_bytes()));
    first_word(hasher)
}

fn first_word(hasher: Sha256) -> u64 {
    hasher.finalize().iter().take(size_of::<u64>()).fold(0, |word, byte| word << 8 | u64::from(*byte))
}
