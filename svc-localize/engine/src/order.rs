//! Sorts elements by score. Scores that differ only by rounding tie, and the earliest column wins a tie.

const RELATIVE_TOLERANCE: f64 = 1e-9;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Scored {
    pub(crate) element: u32,
    pub(crate) score: f64,
}

/// The first `count` elements by descending score.
pub(crate) fn best_first(mut scored: Vec<Scored>, count: usize) -> Vec<Scored> {
    let descending = |a: &Scored, b: &Scored| b.score.total_cmp(&a.score);
    if count < scored.len() {
        // An element that ties with the last one kept may displace it, so the tie is kept whole.
        let cutoff = scored.select_nth_unstable_by(count.saturating_sub(1), descending).1.score;
        scored.retain(|item| item.score > cutoff || tied(item.score, cutoff));
    }
    scored.sort_unstable_by(descending);
    let mut start = 0;
    while start < scored.len().min(count) {
        let leader = scored[start].score;
        let followers = scored[start + 1..].iter().take_while(|item| tied(item.score, leader)).count();
        let tie = &mut scored[start..=start + followers];
        let wanted = tie.len().min(count - start);
        tie.select_nth_unstable_by_key(wanted - 1, |item| item.element);
        tie[..wanted].sort_unstable_by_key(|item| item.element);
        start += tie.len();
    }
    scored.truncate(count);
    scored
}

/// Keeps the elements whose value ties with the largest, in their order.
pub(crate) fn retain_largest(elements: &mut Vec<u32>, value: impl Fn(u32) -> f64) {
    let largest = elements.iter().map(|&element| value(element)).fold(f64::NEG_INFINITY, f64::max);
    elements.retain(|&element| tied(value(element), largest));
}

pub(crate) fn tied(a: f64, b: f64) -> bool {
    (a - b).abs() <= RELATIVE_TOLERANCE * a.abs().max(b.abs())
}
