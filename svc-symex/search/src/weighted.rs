//! Random choice by weight.

use fastrand::Rng;

/// Chooses an index with a probability proportional to its weight.
pub fn draw(mut weights: impl ExactSizeIterator<Item = f64> + Clone, rng: &mut Rng) -> Option<usize> {
    let last = weights.len().checked_sub(1);
    let mut ticket = rng.f64() * weights.clone().sum::<f64>();
    let drawn = weights.position(|weight| {
        ticket -= weight;
        ticket <= 0.0
    });
    drawn.or(last)
}
