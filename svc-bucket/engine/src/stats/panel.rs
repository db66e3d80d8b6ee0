//! A panel: a random sample of distinct machines, of bounded size.
//!
//! A panel holds the machines with the lowest hashes. So a machine's chance of being included does not depend on how
//! often it fails, and two panels can be merged.

use serde::{Deserialize, Serialize};

use super::day_of;
use crate::hash::mix;

/// The size of a bucket's panel, and of the program's panel that it is compared with.
pub const PANEL_SIZE: usize = 200;
pub const BASELINE_SIZE: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Panel<const SIZE: usize>(Vec<Member>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Member {
    hash: u32,
    day: u32,
    /// Where the caller stores the machine's profile. Later profiles have higher positions.
    position: u64,
}

impl<const SIZE: usize> Panel<SIZE> {
    /// Whether the machine belongs in the panel, and has no profile from today in it yet.
    pub fn wants(&self, machine: u64, now: u64) -> bool {
        match self.find(mix(machine)) {
            Ok(index) => self.0[index].day < day_of(now),
            Err(index) => index < SIZE,
        }
    }

    pub fn insert(&mut self, machine: u64, position: u64, now: u64) {
        self.admit(Member { hash: mix(machine), day: day_of(now), position });
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|member| self.admit(*member));
    }

    /// Drops the machines whose profiles are stored before `position`, because those have expired.
    pub fn drop_before(&mut self, position: u64) {
        self.0.retain(|member| member.position >= position);
    }

    /// Keeps only the machines whose profile positions `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        self.0.retain(|member| keep(member.position));
    }

    /// The positions of all members' profiles.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = u64> {
        self.0.iter().map(|member| member.position)
    }

    fn admit(&mut self, member: Member) {
        match self.find(member.hash) {
            Ok(index) if self.0[index].position < member.position => self.0[index] = member,
            Ok(_) => {}
            Err(index) => self.0.insert(index, member),
        }
        self.0.truncate(SIZE);
    }

    fn find(&self, hash: u32) -> Result<usize, usize> {
        self.0.binary_search_by_key(&hash, |member| member.hash)
    }
}
