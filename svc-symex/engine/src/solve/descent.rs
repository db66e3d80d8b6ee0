//! Search guided by branch distance, which evaluates expressions and never runs the program.

use fastrand::Rng;

use super::distance::{MAX_DISTANCE, Metric};
use super::newton;
use super::query::{Leaf, Query, Values};
use super::search_variable::SearchVariable;

/// The number of nodes that a brief search may evaluate, which takes a fraction of a millisecond.
pub(super) const BRIEF: usize = 30_000;
const MAX_EVALUATIONS_PER_VARIABLE: usize = 600;
const MIN_EVALUATIONS: usize = 16;

/// Whether a query has so few values that [`solve`] tries them all.
pub(super) fn is_exhaustive(query: &Query) -> bool {
    matches!(&query.leaves[..], [leaf] if leaf.maximum <= 0xff) && cost(query) * 0xff <= 8 * BRIEF
}

/// Whether the query has one variable, and no value of it satisfies even the constraints that depend only on that
/// variable.
pub(super) fn is_refuted(query: &Query) -> bool {
    let is_exact = |constraint: &&super::constraint::Constraint| query.is_exact[constraint.expr as usize];
    let mut values = query.concrete_values();
    is_exhaustive(query)
        && is_exact(&&query.constraints[0])
        && !(0..=query.leaves[0].maximum).any(|value| {
            values[query.leaves[0].node as usize] = value;
            query.evaluate(&mut values);
            query.constraints.iter().filter(is_exact).all(|it| it.allowed.contains(values[it.expr as usize]))
        })
}

/// Searches for a solution. `work` is the number of nodes that may be evaluated.
pub(super) fn solve(query: &Query, work: usize, rng: &mut Rng) -> Option<Values> {
    if is_exhaustive(query) {
        return enumerate(query, &query.leaves[0], rng);
    }
    let mut variables = SearchVariable::all(query);
    let maximum = MAX_EVALUATIONS_PER_VARIABLE * variables.len() * work.div_ceil(BRIEF);
    let left = (work / cost(query)).min(maximum).max(MIN_EVALUATIONS);
    let mut search = Search {
        query,
        values: query.concrete_values(),
        distance: 0.0,
        metric: Metric::Numeric,
        left,
        narrow: None,
    };
    let is_smooth = query.has_floats() || query.has_text();
    while search.left > 0 {
        if is_smooth {
            search.follow_slopes(&variables, rng);
        }
        search.descend(&variables);
        if search.distance == 0.0 {
            break;
        }
        // The search is stuck, so jump to a random point and change the order of the variables.
        rng.shuffle(&mut variables);
        let moved = if rng.bool() { 1 } else { variables.len() };
        variables.iter().take(moved).for_each(|variable| variable.randomise(&mut search.values, rng));
        search.metric = if rng.u8(..4) == 0 { Metric::Bytewise } else { Metric::Numeric };
        if work > BRIEF && query.constraints.len() > query.goal_count {
            search.narrow = search.narrow.is_none().then(|| query.narrow_nodes());
        }
    }
    query.is_solved_by(&mut search.values).then_some(search.values)
}

fn cost(query: &Query) -> usize {
    query.steps.len() + query.constraints.len() + query.listed
}

/// Tries every value of one byte, starting at a random printable character.
fn enumerate(query: &Query, leaf: &Leaf, rng: &mut Rng) -> Option<Values> {
    let first = rng.u64(0x20..0x7f);
    let candidates = (first..0x7f).chain(0x20..first).chain((0..0x20).rev()).chain(0x7f..=0xff);
    let mut values = query.concrete_values();
    let is_solved = candidates.filter(|value| *value <= leaf.maximum).any(|value| {
        values[leaf.node as usize] = value;
        query.is_solved_by(&mut values)
    });
    is_solved.then_some(values)
}

struct Search<'a> {
    query: &'a Query,
    values: Values,
    distance: f64,
    metric: Metric,
    left: usize,
    /// Set while the goal takes priority over the path. It marks the nodes that depend on at most one variable.
    narrow: Option<Vec<bool>>,
}

impl Search<'_> {
    fn measure(&mut self) -> f64 {
        self.left = self.left.saturating_sub(1);
        self.query.evaluate(&mut self.values);
        match &self.narrow {
            Some(narrow) => self.query.distance_goal_first(&self.values, self.metric, narrow),
            None => self.query.distance(&self.values, self.metric),
        }
    }

    fn follow_slopes(&mut self, variables: &[SearchVariable], rng: &mut Rng) {
        let (query, left) = (self.query, &mut self.left);
        query.evaluate(&mut self.values);
        let mut evaluate = |mut batch: Vec<Values>| {
            batch.truncate(*left);
            *left -= batch.len();
            batch.iter_mut().for_each(|values| query.evaluate(values));
            Ok::<_, std::convert::Infallible>(batch.into_iter().map(Some).collect())
        };
        let Ok(values) = newton::approach(query, variables, self.values.clone(), &mut evaluate, rng);
        self.values = values;
    }

    /// Improves one variable after another, until that no longer helps.
    fn descend(&mut self, variables: &[SearchVariable]) {
        self.distance = self.measure();
        loop {
            let before = self.distance;
            variables.iter().for_each(|variable| self.improve(variable));
            if before - self.distance <= before.min(MAX_DISTANCE) * 0.001 {
                return;
            }
        }
    }

    /// Moves a variable in steps of halving size. This is a binary search if the distance has a single minimum.
    fn improve(&mut self, variable: &SearchVariable) {
        for power in (0..variable.powers()).rev() {
            for up in [true, false] {
                if self.left == 0 || self.distance == 0.0 {
                    return;
                }
                let old = variable.get(&self.values);
                variable.step(&mut self.values, power, up);
                match self.measure() {
                    distance if distance < self.distance => {
                        self.distance = distance;
                        break;
                    }
                    _ => variable.set(&mut self.values, old),
                }
            }
        }
    }
}
