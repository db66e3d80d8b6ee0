//! Aligns two stacks to measure how similar they are. Frames near the blamed one weigh most.
//!
//! A frame without a name is matched by its address, its distance from a neighbouring frame, or its library.

use crate::pattern::{Location, PatternFrame};
use crate::rules::Similarity;

/// How far code commonly moves between two builds of an executable that is loaded at a fixed address.
pub(crate) const DRIFT_BYTES: u64 = 32 << 10;

/// The score of the best alignment, from 0 to 1: the share of the stacks' weight that can be paired in order.
pub(crate) fn alignment(a: &[PatternFrame], b: &[PatternFrame], similarity: Similarity) -> f64 {
    let weight = |position: usize| (0..position).fold(1.0, |weight, _| weight * similarity.decay);
    let weights: Vec<f64> = (0..a.len().max(b.len())).map(weight).collect();
    let mut best = vec![0.0_f64; b.len() + 1];
    for i in 0..a.len() {
        let mut diagonal = 0.0;
        for j in 0..b.len() {
            let paired = diagonal + agreement(a, i, b, j, similarity) * (weights[i] + weights[j]);
            diagonal = best[j + 1];
            best[j + 1] = paired.max(best[j]).max(best[j + 1]);
        }
    }
    let (common, tail) = weights.split_at(a.len().min(b.len()));
    (best[b.len()] / (2.0 * common.iter().sum::<f64>() + similarity.tail * tail.iter().sum::<f64>())).min(1.0)
}

/// The probability that `a[i]` and `b[j]` are the same call.
fn agreement(a: &[PatternFrame], i: usize, b: &[PatternFrame], j: usize, similarity: Similarity) -> f64 {
    let (x, y) = (&a[i], &b[j]);
    if is_same_call(a, i, b, j) {
        return 1.0;
    }
    let (Location::Address(_) | Location::Unknown, Location::Address(_) | Location::Unknown) =
        (x.location, y.location)
    else {
        return 0.0;
    };
    if (x.name.is_some() && y.name.is_some()) || !x.may_share_module(y) || x.is_trusted || y.is_trusted {
        return 0.0;
    }
    let are_unnamed = x.name.is_none() && y.name.is_none();
    let drift = x.location.value().zip(y.location.value()).map(|(x, y)| x.abs_diff(y));
    // Two callers at distant addresses may be the same code built for two processors, if both called the same function.
    let is_top_same = a[0].name.is_some() && a[0].name == b[0].name;
    if are_unnamed && x.is_in_library && y.is_in_library {
        similarity.same_library
    } else if are_unnamed
        && x.module == y.module
        && drift.is_none_or(|drift| drift >= DRIFT_BYTES)
        && !is_top_same
    {
        0.0
    } else {
        similarity.unnamed
    }
}

pub(crate) fn is_same_call(a: &[PatternFrame], i: usize, b: &[PatternFrame], j: usize) -> bool {
    let (x, y) = (&a[i], &b[j]);
    if x.name.is_some() && y.name.is_some() {
        return x.name == y.name;
    }
    let distance =
        |frames: &[PatternFrame], from: usize, to: Option<usize>| frames[from].distance_to(frames.get(to?)?);
    let keeps_distance = [1, -1].into_iter().any(|direction| {
        let this = distance(a, i, i.checked_add_signed(direction));
        this.is_some() && this == distance(b, j, j.checked_add_signed(direction))
    });
    let is_near =
        x.location.value().zip(y.location.value()).is_some_and(|(x, y)| x.abs_diff(y) < DRIFT_BYTES);
    let is_one_module = if x.is_fixed || y.is_fixed { is_near } else { x.module == y.module };
    x.is_at(y) || (keeps_distance && is_one_module)
}
