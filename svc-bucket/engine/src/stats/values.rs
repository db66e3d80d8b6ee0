//! The values that a bucket's attributes have had, as far as they recur.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// An attribute with more values than this is most likely an id.
const MAX_VALUES_OF_A_KEY: usize = 16;
const MAX_VALUES: usize = 512;
const VALUE_BITS: u32 = 44;

/// Stands for a key with a value. The terms of one key have the same high bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Term(pub u64);

/// Sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(Vec<Term>);

impl Term {
    /// It is part of the stored format.
    pub fn of(key: &str, value: &str) -> Term {
        Term(xxh3_64(key.as_bytes()) << VALUE_BITS | xxh3_64(value.as_bytes()) >> (u64::BITS - VALUE_BITS))
    }

    fn key(self) -> u64 {
        self.0 >> VALUE_BITS
    }
}

impl Values {
    /// Says whether the term is kept. One that is not must be found in another way.
    pub fn insert(&mut self, term: Term) -> bool {
        let Err(place) = self.0.binary_search(&term) else { return true };
        let of_key = self.0.partition_point(|it| it.key() <= term.key())
            - self.0.partition_point(|it| it.key() < term.key());
        let has_room = of_key < MAX_VALUES_OF_A_KEY && self.0.len() < MAX_VALUES;
        if has_room {
            self.0.insert(place, term);
        }
        has_room
    }

    pub fn contains(&self, term: Term) -> bool {
        self.0.binary_search(&term).is_ok()
    }

    /// Keeps all of both, since nothing else records them.
    pub(super) fn merge(&mut self, other: &Values) {
        self.0.extend(&other.0);
        self.0.sort();
        self.0.dedup();
    }
}
