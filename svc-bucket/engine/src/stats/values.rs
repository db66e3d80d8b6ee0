//! The recurring values of a bucket's attributes.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Scope;

/// An attribute with more values than this, over all environments, is most likely an id.
const MAX_VALUES_OF_A_KEY: usize = 16;
const MAX_VALUES: usize = 512;
const VALUE_BITS: u32 = 44;

/// A hash of a key and a value. The terms of one key have the same high bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Term(pub u64);

/// Where, when and by whom a term was reported. It holds only hashes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Occurrence {
    pub environment: u32,
    /// The time of the latest report, in seconds since 1970.
    pub time: u32,
    /// The only user or anonymous report that has sent the term, so that the term can be erased with them. 0 if there
    /// are several.
    pub sender: u32,
}

/// A bounded set of terms, sorted by term and then by environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(Vec<(Term, Occurrence)>);

impl Term {
    /// This hash is part of the stored format.
    pub fn of(key: &str, value: &str) -> Term {
        Term(xxh3_64(key.as_bytes()) << VALUE_BITS | xxh3_64(value.as_bytes()) >> (u64::BITS - VALUE_BITS))
    }

    fn key(self) -> u64 {
        self.0 >> VALUE_BITS
    }
}

impl Occurrence {
    pub fn new(environment: &str, time: u64, sender: u32) -> Occurrence {
        Occurrence { environment: short_hash(environment), time: time.try_into().unwrap_or(u32::MAX), sender }
    }

    /// The hash of a report's sender. It is 0 for a report that has neither a user nor an id.
    pub fn sender(user: Option<u64>, report_id: &str) -> u32 {
        match user {
            Some(user) => short_hash(&user.to_string()).max(1),
            None if report_id.is_empty() => 0,
            None => short_hash(report_id).max(1),
        }
    }

    /// Whether the scope includes this occurrence. Versions are not recorded, so any version matches.
    pub fn is_within(&self, scope: Scope<'_>) -> bool {
        scope.since.is_none_or(|since| u64::from(self.time) >= since)
            && scope.environment.is_none_or(|name| short_hash(name) == self.environment)
    }

    /// Adds another occurrence in the same environment.
    pub fn merge(&mut self, other: Occurrence) {
        self.time = self.time.max(other.time);
        self.sender = if self.sender == other.sender { self.sender } else { 0 };
    }
}

impl Values {
    /// Adds a term, and returns whether there was room. The caller must index a rejected term in some other way.
    pub fn insert(&mut self, term: Term, occurrence: Occurrence) -> bool {
        let of_key = || {
            self.0.partition_point(|it| it.0.key() <= term.key())
                - self.0.partition_point(|it| it.0.key() < term.key())
        };
        let is_kept = self.position(term, occurrence).is_ok()
            || (of_key() < MAX_VALUES_OF_A_KEY && self.0.len() < MAX_VALUES);
        if is_kept {
            self.add(term, occurrence);
        }
        is_kept
    }

    pub fn contains(&self, term: Term, scope: Scope<'_>) -> bool {
        let from = &self.0[self.0.partition_point(|it| it.0 < term)..];
        from.iter().take_while(|it| it.0 == term).any(|it| it.1.is_within(scope))
    }

    /// Removes the terms that `is_picked` selects by term and sender. Returns whether there were any.
    pub fn remove(&mut self, is_picked: impl Fn(Term, u32) -> bool) -> bool {
        self.0.extract_if(.., |(term, occurrence)| is_picked(*term, occurrence.sender)).count() > 0
    }

    /// Keeps all terms of both sets, even beyond the limits, because nothing else records them.
    pub(super) fn merge(&mut self, other: &Values) {
        other.0.iter().for_each(|(term, occurrence)| self.add(*term, *occurrence));
    }

    fn add(&mut self, term: Term, occurrence: Occurrence) {
        match self.position(term, occurrence) {
            Ok(position) => self.0[position].1.merge(occurrence),
            Err(position) => self.0.insert(position, (term, occurrence)),
        }
    }

    fn position(&self, term: Term, occurrence: Occurrence) -> Result<usize, usize> {
        self.0.binary_search_by_key(&(term, occurrence.environment), |it| (it.0, it.1.environment))
    }
}

fn short_hash(text: &str) -> u32 {
    xxh3_64(text.as_bytes()) as u32
}
