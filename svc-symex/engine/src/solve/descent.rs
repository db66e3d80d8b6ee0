//! Search guided by branch distance, which evaluates expressions and never runs the program.

use fastrand::Rng;

use super::query::{Leaf, Query, Values};

/// The nodes that one search may evaluate, which takes about a millisecond.
const WORK: usize = 120_000;
const MAX_EVALUATIONS: usize = 3000;
const MIN_EVALUATIONS: usize = 64;

/// Whether a query has so few values that [`solve`] tries them all.
pub(super) fn is_exhaustive(query: &Query) -> bool {
    matches!(&query.leaves[..], [leaf] if leaf.most <= 0xff) && evaluations(query) * 4 > 0xff
}

pub(super) fn solve(query: &Query, rng: &mut Rng) -> Option<Values> {
    if is_exhaustive(query) {
        return enumerate(query, &query.leaves[0], rng);
    }
    let values = query.witnesses();
    let mut search = Search { query, distance: query.distance(&values), values, left: evaluations(query) };
    let mut order: Vec<&Leaf> = query.leaves.iter().collect();
    while search.left > 0 && search.distance > 0.0 {
        let before = search.distance;
        order.iter().for_each(|leaf| search.improve(leaf));
        if search.distance > 0.0 && search.distance >= before {
            // Stuck: jump somewhere, and take the variables in another order.
            let leaf = rng.choice(&query.leaves)?;
            search.values[leaf.node as usize] = query.random(leaf, rng);
            search.distance = search.measure();
            rng.shuffle(&mut order);
        }
    }
    query.is_solved_by(&mut search.values).then_some(search.values)
}

fn evaluations(query: &Query) -> usize {
    (WORK / (query.steps.len() + query.constraints.len())).clamp(MIN_EVALUATIONS, MAX_EVALUATIONS)
}

/// Tries printable bytes first, from a random one on.
fn enumerate(query: &Query, leaf: &Leaf, rng: &mut Rng) -> Option<Values> {
    let first = rng.u64(0x20..0x7f);
    let candidates = (first..0x7f).chain(0x20..first).chain((0..0x20).rev()).chain(0x7f..=0xff);
    let mut values = query.witnesses();
    let is_solved = candidates.filter(|value| *value <= leaf.most).any(|value| {
        values[leaf.node as usize] = value;
        query.is_solved_by(&mut values)
    });
    is_solved.then_some(values)
}

struct Search<'a> {
    query: &'a Query,
    values: Values,
    distance: f64,
    left: usize,
}

impl Search<'_> {
    fn measure(&mut self) -> f64 {
        self.left = self.left.saturating_sub(1);
        self.query.evaluate(&mut self.values);
        self.query.distance(&self.values)
    }

    /// Moves one variable in steps that halve, which is a binary search where the distance has one valley.
    fn improve(&mut self, leaf: &Leaf) {
        let slot = leaf.node as usize;
        for power in (0..=leaf.most.checked_ilog2().unwrap_or(0) as u8).rev() {
            for up in [true, false] {
                if self.left == 0 || self.distance == 0.0 {
                    return;
                }
                let old = self.values[slot];
                self.values[slot] = self.query.stepped(leaf, old, power, up);
                match self.measure() {
                    distance if distance < self.distance => self.distance = distance,
                    _ => self.values[slot] = old,
                }
            }
        }
    }
}
