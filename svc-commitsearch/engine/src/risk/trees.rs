//! Gradient-boosted regression trees for the log-odds of a label.

use serde::{Deserialize, Serialize};

use super::ledger::{FEATURE_NAMES, Features};

const TREES: usize = 30;
const DEPTH: usize = 3;
const LEARNING_RATE: f64 = 0.1;
const MIN_LEAF_SAMPLES: usize = 20;
/// Draws a leaf that has little evidence towards zero.
const SHRINKAGE: f64 = 5.0;
/// The trees correct odds that grow with this power of the added lines. A short history leaves just those.
const SIZE_EXPONENT: f64 = 0.6;
/// The odds of a commit that adds no code, before any is seen.
const USUAL_LOG_ODDS: f64 = -3.5;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Forest {
    trees: Vec<Node>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Node {
    value: f64,
    /// The feature, the most that goes to the first child, and the children.
    split: Option<(usize, f32, Box<[Node; 2]>)>,
}

/// The first and second derivative of the loss.
#[derive(Clone, Copy, Default)]
struct Slope(f64, f64);

impl Forest {
    pub(super) fn train(samples: &[(Features, bool)]) -> Forest {
        let sorted = |feature: usize| {
            let mut order: Vec<usize> = (0..samples.len()).collect();
            order.sort_by(|&a, &b| samples[a].0[feature].total_cmp(&samples[b].0[feature]));
            order
        };
        let orders: Vec<Vec<usize>> = (0..FEATURE_NAMES.len()).map(sorted).collect();
        let mut odds: Vec<f64> = samples.iter().map(|(features, _)| base(features)).collect();
        let mut trees = Vec::new();
        for _ in 0..TREES {
            let slope = |(&odds, (_, label)): (&f64, &(Features, bool))| {
                let chance = chance(odds);
                Slope(f64::from(*label) - chance, chance * (1.0 - chance))
            };
            let slopes: Vec<Slope> = odds.iter().zip(samples).map(slope).collect();
            let tree = Node::grow(samples, &slopes, &orders, DEPTH);
            odds.iter_mut()
                .zip(samples)
                .for_each(|(odds, (features, _))| *odds += tree.walk(features, |_, _| {}));
            trees.push(tree);
        }
        Forest { trees }
    }

    /// The log-odds, and the feature that raises them most.
    pub(super) fn predict(&self, features: &Features) -> (f64, usize) {
        let mut gains = [0.0; FEATURE_NAMES.len()];
        gains[0] = base(features) - USUAL_LOG_ODDS;
        let learnt: f64 =
            self.trees.iter().map(|tree| tree.walk(features, |feature, gain| gains[feature] += gain)).sum();
        let cause = (0..gains.len()).max_by(|&a, &b| gains[a].total_cmp(&gains[b])).unwrap_or_default();
        (base(features) + learnt, cause)
    }
}

impl Node {
    /// `orders` has the node's samples, sorted by each feature.
    fn grow(samples: &[(Features, bool)], slopes: &[Slope], orders: &[Vec<usize>], depth: usize) -> Node {
        let add = |sum: Slope, &at: &usize| Slope(sum.0 + slopes[at].0, sum.1 + slopes[at].1);
        let worth = |Slope(first, second)| first * first / (second + SHRINKAGE);
        let total = orders[0].iter().fold(Slope::default(), add);
        let mut best = (worth(total), None);
        for (feature, order) in orders.iter().enumerate().filter(|_| depth > 0) {
            let mut low = Slope::default();
            for (count, pair) in (1..).zip(order.windows(2)) {
                low = add(low, &pair[0]);
                let [last, next] = [0, 1].map(|side| samples[pair[side]].0[feature]);
                let split = worth(low) + worth(Slope(total.0 - low.0, total.1 - low.1));
                if last < next && split > best.0 && MIN_LEAF_SAMPLES <= (order.len() - count).min(count) {
                    best = (split, Some((feature, last)));
                }
            }
        }
        let split = best.1.map(|(feature, most)| {
            let child = |is_high: bool| {
                let is_here = |at: &usize| (samples[*at].0[feature] > most) == is_high;
                let orders: Vec<_> =
                    orders.iter().map(|order| order.iter().copied().filter(is_here).collect()).collect();
                Node::grow(samples, slopes, &orders, depth - 1)
            };
            (feature, most, Box::new([false, true].map(child)))
        });
        Node { value: LEARNING_RATE * total.0 / (total.1 + SHRINKAGE), split }
    }

    /// The value of a sample's leaf. `note` hears what each feature on the way adds to it.
    fn walk(&self, features: &Features, mut note: impl FnMut(usize, f64)) -> f64 {
        let mut node = self;
        while let Some((feature, most, children)) = &node.split {
            let child = &children[usize::from(features[*feature] > *most)];
            note(*feature, child.value - node.value);
            node = child;
        }
        node.value
    }
}

fn base(features: &Features) -> f64 {
    USUAL_LOG_ODDS + SIZE_EXPONENT * f64::from(features[0]).ln_1p()
}

pub(super) fn chance(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}
