//! Fits the feature weights for ranking lines, by maximizing the likelihood of the known faulty lines.

const STEPS: usize = 300;
const STEP_SIZE: f64 = 0.2;
const MOMENTUM: f64 = 0.8;

/// The candidate lines of one fault.
pub(crate) struct Sample<const N: usize> {
    pub(crate) suspects: Vec<Suspect<N>>,
    /// The weight of this sample in the fit.
    pub(crate) weight: f64,
}

pub(crate) struct Suspect<const N: usize> {
    pub(crate) features: [f64; N],
    /// The fixed part of the line's log odds, which is not fitted.
    pub(crate) offset: f64,
    pub(crate) is_faulty: bool,
}

/// Fits the weights by gradient ascent on the log likelihood of the faulty lines. `penalty` regularizes the weights
/// toward `start`.
pub(crate) fn fit<'s, const N: usize>(
    samples: impl Iterator<Item = &'s Sample<N>> + Clone,
    start: [f64; N],
    penalty: f64,
) -> [f64; N] {
    let (mut weights, mut velocity) = (start, [0.0; N]);
    for _ in 0..STEPS {
        let mut gradient: [f64; N] = std::array::from_fn(|at| penalty * (start[at] - weights[at]));
        for sample in samples.clone().filter(|sample| sample.suspects.iter().any(|it| it.is_faulty)) {
            let (of_faulty, of_all) =
                (sample.mean_features(&weights, true), sample.mean_features(&weights, false));
            (0..N).for_each(|at| gradient[at] += sample.weight * (of_faulty[at] - of_all[at]));
        }
        for at in 0..N {
            velocity[at] = MOMENTUM * velocity[at] + STEP_SIZE * gradient[at];
            weights[at] += velocity[at];
        }
    }
    weights
}

impl<const N: usize> Sample<N> {
    /// Returns the rank of the first faulty line, counted from 1.
    pub(crate) fn rank(&self, weights: &[f64; N]) -> Option<usize> {
        let mut ranked: Vec<_> =
            self.suspects.iter().map(|it| (it.log_odds(weights), it.is_faulty)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.iter().position(|suspect| suspect.1).map(|at| at + 1)
    }

    /// Returns the mean of the lines' features, weighted by their odds.
    fn mean_features(&self, weights: &[f64; N], only_faulty: bool) -> [f64; N] {
        let (mut sums, mut all) = ([0.0; N], 0.0);
        for suspect in self.suspects.iter().filter(|it| it.is_faulty || !only_faulty) {
            let odds = suspect.log_odds(weights).exp();
            all += odds;
            sums.iter_mut().zip(suspect.features).for_each(|(sum, feature)| *sum += odds * feature);
        }
        sums.map(|sum| sum / all)
    }
}

impl<const N: usize> Suspect<N> {
    fn log_odds(&self, weights: &[f64; N]) -> f64 {
        self.offset + self.features.iter().zip(weights).map(|(feature, weight)| feature * weight).sum::<f64>()
    }
}
