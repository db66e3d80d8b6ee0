//! The features from which a commit's odds of being the culprit are computed, and their weights.

use super::candidate::Candidate;
use crate::change::Change;
use crate::risk::FaultEvidence;
use crate::text::{Field, MESSAGE, TextSearch, WHOLE};
use crate::votes::VoteKind;

/// A commit's feature values, in the order of [`FEATURE_NAMES`]. Their weighted sum is the commit's log odds.
pub type Features = [f64; 21];

pub const FEATURE_NAMES: [&str; 21] = [
    "whole",
    "best file",
    "subject",
    "message",
    "paths",
    "names",
    "logic",
    "context",
    "coverage",
    "novelty",
    "frames",
    "functions",
    "risk",
    "cited",
    "lines",
    "shipped",
    "top line",
    "feeders",
    "message names",
    "line names",
    "files",
];
/// The weights for a symptom without a stack, for which the last five features do not apply.
///
/// The benchmark fits these weights, and evaluates them by leaving out one repository at a time. Its cases have no
/// suspicious lines and no earlier builds, so the weights of `lines` and `shipped` are set by hand. Orca found a tenth
/// of its culprits in a build before the one that showed the bug.
#[rustfmt::skip]
pub const WEIGHTS: Features =
    [1.1, 1.7, 1.1, 1.4, 0.8, 0.5, 1.2, 1.1, 1.5, 0.6, 2.3, 0.2, 0.15, 1.1, 4.0, -2.2, 0.0, 0.0, 0.0, 0.0, 0.0];
/// The weights for a symptom with a stack. The features with zero weight did not generalise to other repositories.
#[rustfmt::skip]
pub const STACK_WEIGHTS: Features =
    [0.0, 1.8, 0.0, 1.3, 1.6, 0.0, 0.7, 0.0, 0.0, 0.9, 1.25, 0.0, 0.3, 0.8, 4.0, -2.2, 1.3, 1.0, 0.4, 0.45, 0.9];
/// Text scores and votes are divided by the best commit's value, but by no less than these minimums. That keeps a weak
/// best match from being scaled up to full strength.
const WEAK_TEXT: f64 = 2.0;
const WEAK_VOTES: f64 = 1.0;

/// The probability of each commit being the culprit, assuming that exactly one is.
pub fn chances(features: &[Features], weights: &Features) -> Vec<f64> {
    let log_odds: Vec<f64> =
        features.iter().map(|own| own.iter().zip(weights).map(|(a, b)| a * b).sum()).collect();
    let best = log_odds.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = log_odds.iter().map(|own| (own - best).exp()).sum();
    log_odds.iter().map(|own| (own - best).exp() / total).collect()
}

/// Computes the features of the candidates whose indexes are in `ranked`.
pub(super) fn gather(
    ranked: &[usize],
    candidates: &[Candidate],
    changes: &[Change],
    search: &TextSearch,
) -> Vec<Features> {
    let each = |value: &dyn Fn(usize) -> f64| -> Vec<f64> { ranked.iter().map(|&at| value(at)).collect() };
    let shares = |values: Vec<f64>, floor: f64| -> Vec<f64> {
        let best = values.iter().copied().fold(floor, f64::max);
        // An empty sum is negative zero, which would be printed with a minus sign.
        values.into_iter().map(|value| value.abs() / best).collect()
    };
    let votes_of = |counts: &dyn Fn(VoteKind) -> bool| {
        let tally =
            |at: usize| candidates[at].votes.iter().filter(|it| counts(it.kind)).map(|it| it.weight).sum();
        shares(each(&tally), WEAK_VOTES)
    };
    let votes = |kind| votes_of(&|it| it == kind);
    let text = |value: &dyn Fn(usize) -> f64| shares(each(value), WEAK_TEXT);
    let fields = |fields: &[Field]| text(&|at| search.score(at, fields));
    let columns: [Vec<f64>; FEATURE_NAMES.len()] = [
        fields(WHOLE),
        text(&|at| search.file_scores(at, &changes[at]).fold(0.0, f64::max)),
        fields(&[Field::Subject]),
        fields(MESSAGE),
        fields(&[Field::Path]),
        fields(&[Field::Names]),
        fields(&[Field::Logic]),
        fields(&[Field::Context]),
        text(&|at| search.coverage(at)),
        text(&|at| search.novelty(at)),
        votes_of(&VoteKind::is_frame),
        votes(VoteKind::Functions),
        each(&|at| candidates[at].risk.log_odds),
        each(&|at| f64::from(matches!(candidates[at].evidence, Some((FaultEvidence::Cited, _))))),
        votes(VoteKind::Lines),
        each(&|at| f64::from(candidates[at].shipped_in.is_some())),
        votes(VoteKind::TopLine),
        votes(VoteKind::PrecedingLines),
        votes(VoteKind::MessageNames),
        votes(VoteKind::LineNames),
        votes(VoteKind::Files),
    ];
    (0..ranked.len()).map(|row| columns.each_ref().map(|column| column[row])).collect()
}
