//! Gradient-boosted regression trees that predict the log odds of a label.

use serde::{Deserialize, Serialize};

use super::features::{RISK_FEATURE_NAMES, RiskFeatures};

const TREES: usize = 30;
const DEPTH: usize = 3;
const LEARNING_RATE: f64 = 0.1;
const MIN_LEAF_SAMPLES: usize = 20;
/// The L2 regularisation, which pulls the value of a leaf with few samples towards zero.
const SHRINKAGE: f64 = 5.0;
/// The baseline odds grow with this power of the number of added lines, and the trees correct that baseline. With a
/// short history, the baseline is all that remains.
const SIZE_EXPONENT: f64 = 0.6;
/// The baseline log odds of a commit that adds no code.
const BASE_LOG_ODDS: f64 = -3.5;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Forest {
    trees: Vec<Node>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Node {
    value: f64,
    /// The feature's index, the largest value that goes to the first child, and the two children.
    split: Option<(usize, f32, Box<[Node; 2]>)>,
}

/// The negated first derivative of the loss, and its second derivative.
#[derive(Clone, Copy, Default)]
struct Derivatives(f64, f64);

impl Forest {
    pub(super) fn train(samples: &[(RiskFeatures, bool)]) -> Forest {
        let sorted = |feature: usize| {
            let mut order: Vec<usize> = (0..samples.len()).collect();
            order.sort_by(|&a, &b| samples[a].0[feature].total_cmp(&samples[b].0[feature]));
            order
        };
        let orders: Vec<Vec<usize>> = (0..RISK_FEATURE_NAMES.len()).map(sorted).collect();
        let mut odds: Vec<f64> = samples.iter().map(|(features, _)| base(features)).collect();
        let mut trees = Vec::new();
        for _ in 0..TREES {
            let derivatives_of = |(&odds, (_, label)): (&f64, &(RiskFeatures, bool))| {
                let chance = chance(odds);
                Derivatives(f64::from(*label) - chance, chance * (1.0 - chance))
            };
            let derivatives: Vec<Derivatives> = odds.iter().zip(samples).map(derivatives_of).collect();
            let tree = Node::grow(samples, &derivatives, &orders, DEPTH);
            odds.iter_mut()
                .zip(samples)
                .for_each(|(odds, (features, _))| *odds += tree.walk(features, |_, _| {}));
            trees.push(tree);
        }
        Forest { trees }
    }

    /// Returns the log odds, and the index of the feature that raises them most.
    pub(super) fn predict(&self, features: &RiskFeatures) -> (f64, usize) {
        let mut gains = [0.0; RISK_FEATURE_NAMES.len()];
        gains[0] = base(features) - BASE_LOG_ODDS;
        let learnt: f64 =
            self.trees.iter().map(|tree| tree.walk(features, |feature, gain| gains[feature] += gain)).sum();
        let cause = (0..gains.len()).max_by(|&a, &b| gains[a].total_cmp(&gains[b])).unwrap_or_default();
        (base(features) + learnt, cause)
    }
}

impl Node {
    /// Builds a subtree. `orders` has one list for each feature, with the node's samples sorted by that feature.
    fn grow(
        samples: &[(RiskFeatures, bool)],
        derivatives: &[Derivatives],
        orders: &[Vec<usize>],
        depth: usize,
    ) -> Node {
        let add =
            |sum: Derivatives, &at: &usize| Derivatives(sum.0 + derivatives[at].0, sum.1 + derivatives[at].1);
        let gain = |Derivatives(first, second)| first * first / (second + SHRINKAGE);
        let total = orders[0].iter().fold(Derivatives::default(), add);
        let mut best = (gain(total), None);
        for (feature, order) in orders.iter().enumerate().filter(|_| depth > 0) {
            let mut low = Derivatives::default();
            for (count, pair) in (1..).zip(order.windows(2)) {
                low = add(low, &pair[0]);
                let [last, next] = [0, 1].map(|side| samples[pair[side]].0[feature]);
                let split = gain(low) + gain(Derivatives(total.0 - low.0, total.1 - low.1));
                if last < next && split > best.0 && MIN_LEAF_SAMPLES <= (order.len() - count).min(count) {
                    best = (split, Some((feature, last)));
                }
            }
        }
        let split = best.1.map(|(feature, threshold)| {
            let child = |is_high: bool| {
                let is_here = |at: &usize| (samples[*at].0[feature] > threshold) == is_high;
                let orders: Vec<_> =
                    orders.iter().map(|order| order.iter().copied().filter(is_here).collect()).collect();
                Node::grow(samples, derivatives, &orders, depth - 1)
            };
            (feature, threshold, Box::new([false, true].map(child)))
        });
        Node { value: LEARNING_RATE * total.0 / (total.1 + SHRINKAGE), split }
    }

    /// Returns the value of a sample's leaf. Calls `on_split` with the feature of each split on the path, and its
    /// contribution to the value.
    fn walk(&self, features: &RiskFeatures, mut on_split: impl FnMut(usize, f64)) -> f64 {
        let mut node = self;
        while let Some((feature, threshold, children)) = &node.split {
            let child = &children[usize::from(features[*feature] > *threshold)];
            on_split(*feature, child.value - node.value);
            node = child;
        }
        node.value
    }
}

fn base(features: &RiskFeatures) -> f64 {
    BASE_LOG_ODDS + SIZE_EXPONENT * f64::from(features[0]).ln_1p()
}

pub(super) fn chance(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}
