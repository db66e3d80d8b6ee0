//! A random sample of distinct machines, of bounded size.
//!
//! It holds those whose hashes are lowest. So a machine's chance does not depend on how often it fails,
//! and the panel of a union follows from those of its parts.

use serde::{Deserialize, Serialize};

use super::day_of;
use crate::hash::mix;

/// For a bucket, and for the program that it is compared with.
pub const PANEL_SIZE: usize = 200;
pub const BASELINE_SIZE: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Panel<const SIZE: usize>(Vec<Member>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Member {
    hash: u32,
    day: u32,
    /// Where the caller keeps the machine's profile. Later profiles have higher places.
    position: u64,
}

impl<const SIZE: usize> Panel<SIZE> {
    /// Whether the machine belongs in the panel, and has no profile of this day there yet.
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

    /// Makes room where profiles have expired.
    pub fn drop_before(&mut self, position: u64) {
        self.0.retain(|member| member.position >= position);
    }

    /// Keeps the machines whose profiles lie at the places that `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(u64) -> bool) {
        self.0.retain(|member| keep(member.position));
    }

    pub fn places(&self) -> impl ExactSizeIterator<Item = u64> {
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
