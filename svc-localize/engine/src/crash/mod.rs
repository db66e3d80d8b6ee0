//! Computes the features that a crash adds to the features of the spectra.
//!
//! The tests are neighbours of one reproducer, so whole functions tie under any formula, and the faulty line is often
//! not on the stack. Four kinds of evidence each multiply a line's odds: its `proximity` to the stack, the `flow` of
//! values to the crashing line, values that only failing runs have, and the `cause` inside the verified commit.

mod candidate;
mod cause;
mod flow;
mod proximity;
mod source;
mod stack;
mod synthetic_run;

use inquest_source::Statement;

use crate::model::DIVERGENCE;
use crate::{Formula, Location, Spectra, features};
use candidate::{Candidate, Hint};
pub use cause::{CauseLine, with_cause};
pub use source::Sources;
pub use stack::Stack;
use stack::distinct_frames;
pub use synthetic_run::{spectra_of_stack, spectra_with_crash_run};

/// A line's crash features, in the order of [`CRASH_FEATURE_NAMES`].
pub type CrashFeatures = [f64; 11];

pub const CRASH_FEATURE_NAMES: [&str; 11] = [
    "in every failure",
    "crash line",
    "frame",
    "near a frame",
    "flow",
    "value",
    "no logic",
    "decisive hunk",
    "other hunk",
    "size of the cause",
    "function of the cause",
];
/// The features' weights, which are fitted by the benchmark of real exceptions.
pub const CRASH_WEIGHTS: CrashFeatures = [2.55, 0.54, 1.14, 1.13, 1.89, 0.47, -2.59, 3.49, 2.89, -0.24, 0.57];

/// The evidence that a crash provides on one line, in addition to the coverage counts.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Evidence {
    pub features: CrashFeatures,
    pub reasons: Vec<String>,
}

impl Evidence {
    /// The factor by which this evidence multiplies the line's odds.
    pub(crate) fn factor(&self) -> f64 {
        self.features.iter().zip(CRASH_WEIGHTS).map(|(feature, weight)| feature * weight).sum::<f64>().exp()
    }
}

/// Returns the evidence on every element of the spectra. `cause` is empty until a commit is verified.
pub fn crash_evidence(
    spectra: &Spectra,
    stack: &Stack,
    cause: &[CauseLine],
    sources: &Sources,
) -> Vec<Evidence> {
    let (locations, stack) = (spectra.locations(), Stack { frames: distinct_frames(stack), ..stack.clone() });
    // One crash has one fault, so the candidates are the lines that every failing run covers. A run that lost its
    // coverage must not rule out all lines, so the highest count is used in place of the number of failing runs.
    let failing = |element: u32| spectra.counts(element).failing_covered;
    let most = spectra.elements().map(failing).max().unwrap_or_default().max(1);
    let (common, divergences): (Vec<u32>, Vec<f64>) = features(spectra, Formula::default())
        .into_iter()
        .filter(|(element, _)| failing(*element) == most)
        .map(|(element, features)| (element, features[DIVERGENCE]))
        .unzip();
    let candidates = candidates(common.iter().map(|&element| &locations[element as usize]), sources);
    let mut branches: Vec<usize> = (0..candidates.len())
        .filter(|&at| divergences[at] > 0.0 && candidates[at].statement.branches)
        .collect();
    branches.sort_by(|&a, &b| divergences[b].total_cmp(&divergences[a]));
    let hints = proximity::hints(&candidates, &stack, sources).into_iter().zip(flow::hints(
        &candidates,
        &stack,
        &branches,
        sources,
    ));

    let (mut evidence, cause) =
        (vec![Evidence::default(); locations.len()], cause::Cause::new(cause, &candidates, sources));
    for ((&element, candidate), (near, flow)) in common.iter().zip(&candidates).zip(hints) {
        let (statement, value) = (&candidate.statement, value_hint(spectra, element));
        let weight = |hint: &Option<Hint>| hint.as_ref().map_or(0.0, |hint| hint.weight);
        let is_site =
            stack.frames.iter().chain(stack.memory_sites().map(|it| it.0)).any(|it| candidate.is_at(it));
        let ([decisive, other, size, function], of_cause) = cause.features(candidate.location);
        let features = [
            1.0,
            stack.frames.first().is_some_and(|top| candidate.is_at(top)).into(),
            if is_site { weight(&near) } else { 0.0 },
            if is_site { 0.0 } else { weight(&near) },
            weight(&flow),
            weight(&value),
            (!statement.has_logic && !is_site).into(),
            decisive,
            other,
            size,
            function,
        ];
        let hints = [near, value, flow].into_iter().flatten().map(|hint| hint.reason);
        evidence[element as usize] =
            Evidence { features, reasons: of_cause.into_iter().chain(hints).collect() };
    }
    evidence
}

/// Returns the hint from a value that differs in failing runs. Its weight is the share of the line's passing runs that
/// lack that value.
fn value_hint(spectra: &Spectra, element: u32) -> Option<Hint> {
    let (difference, passing) = (spectra.value_difference(element)?, spectra.counts(element).passing_covered);
    let (description, with_value) = (&difference.description, difference.passing_count);
    (with_value < passing.div_ceil(2)).then(|| Hint {
        weight: f64::from(passing - with_value) / f64::from(passing + 1),
        reason: format!(
            "{description} here in every failing run, and in {with_value} of {passing} passing ones"
        ),
    })
}

fn candidates<'a>(locations: impl Iterator<Item = &'a Location>, sources: &'a Sources) -> Vec<Candidate<'a>> {
    let statement = |location| sources.statement(location).unwrap_or_else(Statement::unknown);
    locations.map(|location| Candidate { location, statement: statement(location) }).collect()
}
