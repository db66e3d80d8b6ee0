//! The scripts worth keeping, and the choice of the next one to work on.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_search::draw;

use crate::Script;

const MAX_ENTRIES: usize = 4000;
/// So many distinct ways to the report's line are kept. Nearly every run of a large program takes a new one.
const MAX_PATHS: usize = 300;
const MAX_PATH_FEATURES: usize = 250;
/// How sharply a turn prefers closer entries. Most turns stay with the best, and some roam.
const SELECTION_PRESSURES: [f64; 4] = [3.0, 1.0, 0.5, 0.15];
/// A script of this length gets half the attention of a tiny one, since an edit hits the right place less often.
const SHORT_SCRIPT_BYTES: f64 = 300.0;

pub(crate) struct Entry {
    pub script: Rc<Script>,
    pub closeness: f64,
    pub time: Duration,
    /// The class of each variable with its bases, from the nearest ancestor that passed.
    pub types: Rc<BTreeMap<String, Vec<String>>>,
    pub turns: u32,
    /// The turn from which its comparisons are due to be solved.
    pub next_solving: u32,
}

#[derive(Default)]
pub(crate) struct Corpus {
    pub entries: Vec<Entry>,
    /// The features of all runs, and of those that came to the report's innermost line. Meeting that line in a new
    /// state is how a fault elsewhere comes to show there.
    seen: [HashSet<u64>; 2],
    paths: HashSet<u64>,
    /// The levels of closeness that have been reached.
    levels: HashSet<i64>,
    pub best: f64,
}

impl Corpus {
    /// Counts a run, and tells whether anything about it is new. Its features are in order.
    pub(crate) fn record_run(&mut self, features: &[u64], is_at_site: bool, closeness: f64) -> bool {
        const LEVELS_PER_POINT: f64 = 20.0;
        let mut is_new = self.levels.insert((closeness * LEVELS_PER_POINT) as i64);
        for seen in &mut self.seen[..1 + usize::from(is_at_site)] {
            features.iter().for_each(|feature| is_new |= seen.insert(*feature));
        }
        // A line mostly fails on a way to it that is rare as a whole, though each part of it is common.
        let path =
            features.iter().fold(0, |path: u64, feature| path.rotate_left(7).wrapping_mul(31) ^ feature);
        is_new
            | (is_at_site
                && features.len() <= MAX_PATH_FEATURES
                && self.paths.len() < MAX_PATHS
                && self.paths.insert(path))
    }

    /// A full corpus gives up its most distant entry.
    pub(crate) fn add(&mut self, entry: Entry) {
        self.best = self.best.max(entry.closeness);
        if self.entries.len() < MAX_ENTRIES {
            self.entries.push(entry);
        } else if let Some(worst) = self.entries.iter_mut().min_by(|a, b| a.closeness.total_cmp(&b.closeness))
        {
            *worst = entry;
        }
    }

    pub(crate) fn choose(&self, rng: &mut Rng) -> Option<usize> {
        let pressure = SELECTION_PRESSURES[rng.usize(..SELECTION_PRESSURES.len())];
        let weight = |entry: &Entry| {
            let cost = (SHORT_SCRIPT_BYTES + entry.script.text.len() as f64)
                * (0.003 + entry.time.as_secs_f64()).sqrt();
            ((entry.closeness - self.best) * pressure).exp() / cost / f64::from(entry.turns + 1).powf(0.7)
        };
        let weights: Vec<f64> = self.entries.iter().map(weight).collect();
        draw(weights.iter().copied(), rng)
    }
}
