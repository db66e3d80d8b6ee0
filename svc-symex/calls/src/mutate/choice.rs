//! A random choice that prefers the first items of a ranked list.

use fastrand::Rng;

/// Chooses a random item. The higher `bias` is, the more often one of the first items is chosen.
pub(super) fn choose_early<'i, T>(items: &'i [T], bias: i32, rng: &mut Rng) -> Option<&'i T> {
    items.get((rng.f64().powi(bias) * items.len() as f64) as usize)
}
