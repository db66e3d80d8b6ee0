//! A set of recent message ids, for detecting retries.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, Hash, Hasher, RandomState},
    sync::LazyLock,
};

use crate::{bus::DUPLICATE_WINDOW, ids};

/// Ids expire in groups (generations) of this many seconds, so an id may be kept this much longer than the window.
pub(crate) const GENERATION_SECONDS: u64 = 60;
pub(crate) const FINGERPRINT_BYTES: usize = 12;

/// Remembers any number of ids for the bus's duplicate window. Each id takes about 20 bytes. Times are in seconds since
/// 1970.
#[derive(Default)]
pub struct RecentIds(BTreeMap<u64, HashSet<Key, BuildHasherDefault<Prehashed>>>);

pub(crate) type Fingerprint = [u8; FINGERPRINT_BYTES];

#[derive(PartialEq, Eq)]
struct Key(Fingerprint);

/// A hasher that passes its input through. A lookup hashes once per generation, so hashing must be cheap, and a
/// fingerprint is already a digest.
#[derive(Default)]
struct Prehashed(u64);

impl RecentIds {
    pub fn contains(&mut self, id: &str, now: u64) -> bool {
        self.forget_old(now);
        !id.is_empty() && !self.0.is_empty() && {
            let key = Key(fingerprint(id));
            self.0.values().any(|generation| generation.contains(&key))
        }
    }

    pub fn insert(&mut self, id: &str, time: u64) {
        if !id.is_empty() {
            self.insert_fingerprint(fingerprint(id), time);
        }
    }

    pub(crate) fn insert_fingerprint(&mut self, fingerprint: Fingerprint, time: u64) {
        self.forget_old(time);
        self.0.entry(time / GENERATION_SECONDS).or_default().insert(Key(fingerprint));
    }

    fn forget_old(&mut self, now: u64) {
        while let Some(oldest) = self.0.first_entry()
            && is_expired(oldest.key() * GENERATION_SECONDS, now)
        {
            oldest.remove();
        }
    }
}

/// Whether the ids that arrived at `time` can be forgotten.
pub(crate) fn is_expired(time: u64, now: u64) -> bool {
    (time / GENERATION_SECONDS + 1) * GENERATION_SECONDS + DUPLICATE_WINDOW.as_secs() <= now
}

pub(crate) fn fingerprint(id: &str) -> Fingerprint {
    let digest = ids::digest_of(&[id]);
    std::array::from_fn(|at| digest[at])
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // A secret factor prevents a sender from choosing ids that all collide in the hash table.
        static FACTOR: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0) | 1);
        let product =
            u128::from(u64::from_le_bytes(std::array::from_fn(|at| self.0[at]))) * u128::from(*FACTOR);
        hasher.write_u64(product as u64 ^ (product >> 64) as u64);
    }
}

impl Hasher for Prehashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_known_for_the_window_and_forgotten_within_a_minute_after_it() {
        let mut recent = RecentIds::default();
        recent.insert("a", 1019);
        recent.insert("b", 1500);
        assert!(recent.contains("a", 1619) && !recent.contains("", 1619));
        assert!(!recent.contains("a", 1679) && recent.contains("b", 1679));
    }

    #[test]
    fn an_id_is_known_however_many_follow_it() {
        let mut recent = RecentIds::default();
        recent.insert("first", 1000);
        for number in 0..1_500_000_u64 {
            let bytes = number.to_le_bytes();
            recent.insert_fingerprint(std::array::from_fn(|at| bytes[at % 8]), 1000 + number / 2500);
        }
        assert!(recent.contains("first", 1600));
    }
}
