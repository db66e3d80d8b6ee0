//! Fits the ranker's weights by maximum likelihood.

use inquest_commitsearch_engine::{FEATURE_NAMES, Features, STACK_WEIGHTS, WEIGHTS, chances};

/// The strength of the L2 regularization.
const PENALTY: f64 = 0.5;
const ROUNDS: usize = 40;
/// The most that a weight may change in one round. Newton's method overshoots when it starts far from the optimum.
const MAX_STEP: f64 = 0.5;
const SIZE: usize = FEATURE_NAMES.len();

pub(super) struct Sample {
    pub(super) features: Vec<Features>,
    pub(super) culprit: Option<usize>,
    pub(super) has_stack: bool,
}

impl Sample {
    pub(super) fn built_in_weights(&self) -> &'static Features {
        if self.has_stack { &STACK_WEIGHTS } else { &WEIGHTS }
    }
}

/// Fits the weights with Newton's method. The features named in `without` keep a weight of zero.
pub(super) fn fit<'a>(samples: impl Iterator<Item = &'a Sample> + Clone, without: &[&str]) -> Features {
    let mut weights: Features = [0.0; SIZE];
    let used: Vec<usize> = (0..SIZE).filter(|&feature| !without.contains(&FEATURE_NAMES[feature])).collect();
    for _ in 0..ROUNDS {
        let mut gradient = weights.map(|weight| -PENALTY * weight);
        let mut hessian: [Features; SIZE] =
            std::array::from_fn(|a| std::array::from_fn(|b| PENALTY * f64::from(a == b)));
        for (features, culprit) in
            samples.clone().filter_map(|sample| Some((&sample.features, sample.culprit?)))
        {
            let chances = chances(features, &weights);
            let mean: Features = std::array::from_fn(|feature| {
                features.iter().zip(&chances).map(|(own, chance)| own[feature] * chance).sum()
            });
            for &a in &used {
                gradient[a] += features[culprit][a] - mean[a];
                for (own, chance) in features.iter().zip(&chances) {
                    used.iter()
                        .for_each(|&b| hessian[a][b] += chance * (own[a] - mean[a]) * (own[b] - mean[b]));
                }
            }
        }
        let step = solve(&hessian, &gradient);
        let longest = step.iter().fold(0.0, |longest, step| step.abs().max(longest));
        weights
            .iter_mut()
            .zip(step)
            .for_each(|(weight, step)| *weight += step * (MAX_STEP / longest).min(1.0));
        if longest < 1e-3 {
            break;
        }
    }
    weights
}

/// Solves a linear system by Gauss-Seidel iteration, which converges because the matrix is positive definite.
fn solve(matrix: &[Features; SIZE], sums: &Features) -> Features {
    let mut unknowns: Features = [0.0; SIZE];
    for at in (0..SIZE).cycle().take(500 * SIZE) {
        let sum: f64 = matrix[at].iter().zip(unknowns).map(|(factor, unknown)| factor * unknown).sum();
        unknowns[at] += (sums[at] - sum) / matrix[at][at];
    }
    unknowns
}
