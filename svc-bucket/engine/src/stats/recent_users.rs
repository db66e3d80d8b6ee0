//! Counts the distinct users since any given time: exactly while they are few, and otherwise by an estimate.
//!
//! If hashes are evenly spread, the value of the 256th lowest shows how many there are. A user can be dropped once 256
//! users with lower hashes have been seen later, so a million users need only about 2,400 entries.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

/// The standard error is one over the square root of this number, which is about 6%.
const LOWEST: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct RecentUsers(
    /// Each user's hash and the time of their latest hit in seconds, sorted by hash.
    Vec<(u32, u32)>,
);

impl RecentUsers {
    pub(super) fn insert(&mut self, hash: u32, time: u64) {
        let time = u32::try_from(time).unwrap_or(u32::MAX);
        match self.0.binary_search_by_key(&hash, |(hash, _)| *hash) {
            Ok(position) => self.0[position].1 = self.0[position].1.max(time),
            Err(position) => self.0.insert(position, (hash, time)),
        }
    }

    pub(super) fn merge(&mut self, other: &RecentUsers) {
        self.0.extend(&other.0);
        self.0.sort_by_key(|(hash, time)| (*hash, Reverse(*time)));
        self.0.dedup_by_key(|(hash, _)| *hash);
    }

    /// Drops the users that no count can need. One more than `LOWEST` is kept, to show that the count is an estimate.
    pub(super) fn trim(&mut self) {
        if self.0.len() <= LOWEST + 1 {
            return;
        }
        let mut latest = BinaryHeap::new();
        self.0.retain(|(_, time)| {
            let is_needed =
                latest.len() <= LOWEST || latest.peek().is_some_and(|Reverse(oldest)| time > oldest);
            if is_needed {
                latest.push(Reverse(*time));
            }
            if latest.len() > LOWEST + 1 {
                latest.pop();
            }
            is_needed
        });
    }

    /// The number of distinct users in all these sets together, since a given time.
    pub(super) fn count<'u>(all: impl Iterator<Item = &'u RecentUsers>, since: u64) -> u64 {
        let lowest = |users: &'u RecentUsers| {
            let recent = users.0.iter().filter(move |(_, time)| u64::from(*time) >= since);
            recent.map(|(hash, _)| *hash).take(LOWEST + 1)
        };
        let mut hashes: Vec<u32> = all.flat_map(lowest).collect();
        hashes.sort();
        hashes.dedup();
        match hashes.get(LOWEST) {
            None => hashes.len() as u64,
            Some(hash) => (((LOWEST as u64) << u32::BITS) / (u64::from(*hash) + 1)).max(LOWEST as u64 + 1),
        }
    }
}
