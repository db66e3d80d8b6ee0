//! Finds the branches at which failing runs part from passing ones.
//!
//! Passing and failing runs alike cover a wrong condition, so a formula blames the lines behind it.
//! Line coverage still shows the way that a branch took: it leads to the next line of its function
//! that every failing run covers.

use super::Candidate;

/// A branch whose way in the failing runs is more suspicious than its own line.
pub(super) struct Parting {
    /// Positions among the candidates.
    pub(super) branch: usize,
    pub(super) way: usize,
}

/// The sharpest parting comes first. `scores` has the formula's score for each candidate.
pub(super) fn partings(candidates: &[Candidate<'_>], scores: &[f64]) -> Vec<Parting> {
    let mut in_source_order: Vec<usize> = (0..candidates.len()).collect();
    in_source_order.sort_by_key(|&index| (&candidates[index].place.file, candidates[index].place.line));
    let gain = |parting: &Parting| scores[parting.way] - scores[parting.branch];
    let mut partings: Vec<Parting> = in_source_order
        .windows(2)
        .map(|pair| Parting { branch: pair[0], way: pair[1] })
        .filter(|parting| {
            let (branch, way) = (&candidates[parting.branch], candidates[parting.way].place);
            let same_function = branch.place.file == way.file && branch.place.function == way.function;
            branch.statement.branches && same_function && gain(parting) > 0.0
        })
        .collect();
    partings.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
    partings
}
