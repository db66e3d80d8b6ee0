//! The corpus: the scripts that the search keeps, and the choice of the next script to mutate.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use inquest_symex_search::draw;

use crate::Script;

const MAX_ENTRIES: usize = 4000;
/// The limit on distinct execution paths to the reported line. In a large program, nearly every run takes a new path.
const MAX_PATHS: usize = 300;
const MAX_PATH_FEATURES: usize = 250;
/// How strongly a turn prefers closer entries. Each turn picks one of these at random, so most turns use the best
/// entries and some explore.
const SELECTION_PRESSURES: [f64; 4] = [3.0, 1.0, 0.5, 0.15];
/// A script of this length is chosen half as often as a tiny script, because an edit is less likely to hit the relevant
/// part.
const SHORT_SCRIPT_BYTES: f64 = 300.0;

pub(crate) struct Entry {
    pub script: Rc<Script>,
    /// How near the script's run came to the reported failure. Higher is closer.
    pub closeness: f64,
    pub time: Duration,
    /// The class and base classes of each variable, from the nearest ancestor script that passed.
    pub types: Rc<BTreeMap<String, Vec<String>>>,
    /// How often the search has chosen this entry.
    pub turns: u32,
    /// After this many turns, the script's comparisons are solved again.
    pub next_solving: u32,
}

#[derive(Default)]
pub(crate) struct Corpus {
    pub entries: Vec<Entry>,
    /// The features seen in all runs, and the features seen in runs that reached the report's innermost line. The
    /// second set rewards reaching that line in a new state, which is how a fault elsewhere causes a failure there.
    seen: [HashSet<u64>; 2],
    /// Hashes of the execution paths that reached the report's innermost line.
    paths: HashSet<u64>,
    /// The levels of closeness that have been reached.
    levels: HashSet<i64>,
    pub best: f64,
}

impl Corpus {
    /// Records a run, and returns whether anything about it is new. `features` must be sorted.
    pub(crate) fn record_run(&mut self, features: &[u64], is_at_site: bool, closeness: f64) -> bool {
        const LEVELS_PER_POINT: f64 = 20.0;
        let mut is_new = self.levels.insert((closeness * LEVELS_PER_POINT) as i64);
        for seen in &mut self.seen[..1 + usize::from(is_at_site)] {
            features.iter().for_each(|feature| is_new |= seen.insert(*feature));
        }
        // A line often fails only on a path that is rare as a whole, although each part of the path is common.
        let path =
            features.iter().fold(0, |path: u64, feature| path.rotate_left(7).wrapping_mul(31) ^ feature);
        is_new
            | (is_at_site
                && features.len() <= MAX_PATH_FEATURES
                && self.paths.len() < MAX_PATHS
                && self.paths.insert(path))
    }

    /// Adds an entry. In a full corpus, it replaces the entry with the lowest closeness.
    pub(crate) fn add(&mut self, entry: Entry) {
        self.best = self.best.max(entry.closeness);
        if self.entries.len() < MAX_ENTRIES {
            self.entries.push(entry);
        } else if let Some(worst) = self.entries.iter_mut().min_by(|a, b| a.closeness.total_cmp(&b.closeness))
        {
            *worst = entry;
        }
    }

    /// Picks a random entry, preferring close, short and fast scripts that have had few turns.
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
