//! The ids of recent messages, for telling a retry from a new message.

use std::collections::{HashMap, VecDeque};

use crate::{bus::DUPLICATE_WINDOW, ids};

/// As many as a table of 2^17 places holds. Ids are forgotten a table at a time, so none ever grows past that.
const GENERATION_IDS: usize = 7 << 14;
/// Bounds the memory, at a million ids or more. Past it, the window gets shorter.
const MAX_GENERATIONS: usize = 10;

type Fingerprint = [u8; 12];

/// The newest generation first.
#[derive(Default)]
pub(super) struct RecentIds(VecDeque<Generation>);

#[derive(Default)]
struct Generation {
    /// The low half of the second at which each came.
    times: HashMap<Fingerprint, u32>,
    last_time: u64,
}

impl RecentIds {
    pub(super) fn contains(&mut self, id: &str, now: u64) -> bool {
        let window = DUPLICATE_WINDOW.as_secs();
        while self.0.pop_back_if(|oldest| oldest.last_time + window < now).is_some() {}
        let fingerprint = fingerprint(id);
        let time = self.0.iter().find_map(|generation| generation.times.get(&fingerprint));
        // A clock that was set back gives a negative age.
        time.is_some_and(|time| (now as u32).wrapping_sub(*time) as i32 <= window as i32)
    }

    pub(super) fn insert(&mut self, id: &str, time: u64) {
        if id.is_empty() {
            return;
        }
        if self.0.front().is_none_or(|newest| newest.times.len() == GENERATION_IDS) {
            self.0.truncate(MAX_GENERATIONS - 1);
            self.0.push_front(Generation::default());
        }
        self.0[0].times.insert(fingerprint(id), time as u32);
        self.0[0].last_time = time;
    }
}

fn fingerprint(id: &str) -> Fingerprint {
    let digest = ids::digest_of(&[id]);
    std::array::from_fn(|at| digest[at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_known_for_the_window_only() {
        let mut recent = RecentIds::default();
        recent.insert("a", 1000);
        assert!(recent.contains("a", 1600));
        assert!(!recent.contains("a", 1601));
    }

    #[test]
    fn an_old_id_is_forgotten_among_newer_ones() {
        let mut recent = RecentIds::default();
        recent.insert("a", 1000);
        recent.insert("b", 1500);
        assert!(!recent.contains("a", 1601) && recent.contains("b", 1601) && !recent.contains("", 1601));
    }
}
