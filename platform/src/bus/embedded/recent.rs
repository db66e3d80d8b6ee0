//! The ids of recent messages, for telling a retry from a new message.

use std::collections::{HashSet, VecDeque};

use crate::{bus::DUPLICATE_WINDOW, ids};

/// Bounds the memory. Past it, the window gets shorter.
const MAX_IDS: usize = 1 << 20;

#[derive(Default)]
pub(super) struct RecentIds {
    known: HashSet<[u8; 16]>,
    by_age: VecDeque<(u64, [u8; 16])>,
}

impl RecentIds {
    pub(super) fn contains(&mut self, id: &str, now: u64) -> bool {
        while self.by_age.front().is_some_and(|(time, _)| time + DUPLICATE_WINDOW.as_secs() < now) {
            self.forget_oldest();
        }
        !id.is_empty() && self.known.contains(&fingerprint(id))
    }

    pub(super) fn insert(&mut self, id: &str, time: u64) {
        if !id.is_empty() && self.known.insert(fingerprint(id)) {
            // One entry too many would double the queue's memory.
            if self.by_age.len() == MAX_IDS {
                self.forget_oldest();
            }
            self.by_age.push_back((time, fingerprint(id)));
        }
    }

    fn forget_oldest(&mut self) {
        if let Some((_, oldest)) = self.by_age.pop_front() {
            self.known.remove(&oldest);
        }
    }
}

fn fingerprint(id: &str) -> [u8; 16] {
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
}
