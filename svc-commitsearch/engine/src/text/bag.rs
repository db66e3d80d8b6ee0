//! Counts the search terms of a changed file, separately for each field.

use serde::{Deserialize, Serialize};

use super::tokens::{Shape, TERM_BITS, Term, for_each_term};

/// Each entry packs a term, its field and its count into 64 bits.
const COUNT_BITS: u32 = 64 - TERM_BITS - FIELD_BITS;
const FIELD_BITS: u32 = 4;
const MAX_COUNT: usize = (1 << COUNT_BITS) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Subject,
    Body,
    Review,
    Path,
    /// The names of the changed classes, methods, keys and packages.
    Names,
    /// The conditions, loops and references that were added, removed or changed.
    Logic,
    Added,
    Removed,
    /// The lines around the changes.
    Context,
}

pub(super) const FIELD_COUNT: usize = Field::Context as usize + 1;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct FileTerms {
    #[serde(with = "serde_bytes")]
    entries: Vec<u8>,
    /// The number of words in each field.
    pub(super) lengths: [u32; FIELD_COUNT],
}

#[derive(Default)]
pub(crate) struct TermCounter {
    occurrences: Vec<u64>,
    lengths: [u32; FIELD_COUNT],
}

impl TermCounter {
    pub(crate) fn add(&mut self, field: Field, text: &str) {
        for_each_term(text, |term, shape, _| {
            self.lengths[field as usize] += u32::from(shape == Shape::Word);
            self.occurrences.push(term << FIELD_BITS | field as u64);
        });
    }

    pub(crate) fn finish(mut self) -> FileTerms {
        self.occurrences.sort_unstable();
        let entry = |same: &[u64]| (same[0] << COUNT_BITS | same.len().min(MAX_COUNT) as u64).to_le_bytes();
        FileTerms {
            entries: self.occurrences.chunk_by(u64::eq).flat_map(entry).collect(),
            lengths: self.lengths,
        }
    }
}

impl FileTerms {
    pub(crate) fn bytes(&self) -> usize {
        self.entries.len()
    }

    /// Iterates over the entries as (term, index of the field, count).
    pub(super) fn entries(&self) -> impl Iterator<Item = (Term, usize, u32)> {
        self.entries.as_chunks().0.iter().map(|&entry| {
            let entry = u64::from_le_bytes(entry);
            let field = (entry >> COUNT_BITS) as usize % (1 << FIELD_BITS);
            (entry >> (COUNT_BITS + FIELD_BITS), field, entry as u32 & MAX_COUNT as u32)
        })
    }
}
