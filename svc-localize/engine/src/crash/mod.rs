//! The clues that a crash adds to the spectra's own.
//!
//! The tests are neighbours of one reproducer, so whole functions tie under any formula, and the faulty line is often
//! not on the stack. The `stack`, the `flow` of values to the crashing line, the values that only failing runs have
//! and the `cause` inside the verified commit each multiply a line's odds.

mod cause;
mod flow;
mod source;
mod stack;
mod stand_in;

use std::collections::HashSet;

use inquest_source::Statement;

use crate::odds::PARTING;
use crate::{Formula, Place, Spectra, clues};
pub use cause::{CauseLine, with_cause};
pub use source::Sources;
pub use stand_in::{spectra_of_stack, stand_in};

/// In the order of [`CRASH_CLUE_NAMES`].
pub type CrashClues = [f64; 11];

pub const CRASH_CLUE_NAMES: [&str; 11] = [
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
/// The benchmark of real exceptions fits these.
pub const CRASH_WEIGHTS: CrashClues = [2.55, 0.54, 1.14, 1.13, 1.89, 0.47, -2.59, 3.49, 2.89, -0.24, 0.57];
/// Frames further out than this say little about the fault.
const MAX_FRAMES: usize = 32;
/// The innermost frame that allocates or frees is often a wrapper, so its nearest callers count too.
const MEMORY_FRAME_SHARES: [f64; 3] = [1.0, 0.85, 0.7];

/// The parts of a report's stacks that are in the repository.
#[derive(Debug, Clone, Default)]
pub struct Stack {
    /// Innermost first.
    pub frames: Vec<Place>,
    /// Where the memory that the crash touched was allocated, if a sanitizer says so. Innermost first.
    pub allocated: Vec<Place>,
    pub freed: Vec<Place>,
}

impl Stack {
    /// The places that allocated or freed the memory, each with its share of the innermost one's weight.
    fn memory_sites(&self) -> impl Iterator<Item = (&Place, f64, &'static str)> {
        [(&self.allocated, "allocates"), (&self.freed, "frees")].into_iter().flat_map(|(frames, verb)| {
            frames.iter().zip(MEMORY_FRAME_SHARES).map(move |(frame, share)| (frame, share, verb))
        })
    }
}

/// What a crash says of one line, beside the counts.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Evidence {
    pub clues: CrashClues,
    pub reasons: Vec<String>,
}

impl Evidence {
    /// What multiplies the line's odds.
    pub(crate) fn factor(&self) -> f64 {
        self.clues.iter().zip(CRASH_WEIGHTS).map(|(clue, weight)| clue * weight).sum::<f64>().exp()
    }
}

/// One kind of context for one line. Its weight is between 0 and 1.
#[derive(Debug, Clone)]
struct Hint {
    weight: f64,
    reason: String,
}

/// A line that may hold the fault, with what its text says.
struct Candidate<'a> {
    place: &'a Place,
    statement: Statement<'a>,
}

/// The evidence on every element of the spectra. `cause` is empty until a commit is verified.
pub fn weigh_crash(
    spectra: &Spectra,
    stack: &Stack,
    cause: &[CauseLine],
    sources: &Sources,
) -> Vec<Evidence> {
    let (places, stack) = (spectra.places(), Stack { frames: distinct_frames(stack), ..stack.clone() });
    // One crash has one fault, so the lines that every failing run covers are the candidates. A run that lost its
    // coverage must not veto every line, so "every" is the most there is.
    let failing = |element: u32| spectra.counts(element).failing_covered;
    let most = spectra.elements().map(failing).max().unwrap_or_default().max(1);
    let (common, partings): (Vec<u32>, Vec<f64>) = clues(spectra, Formula::default())
        .into_iter()
        .filter(|(element, _)| failing(*element) == most)
        .map(|(element, clues)| (element, clues[PARTING]))
        .unzip();
    let candidates = candidates(common.iter().map(|&element| &places[element as usize]), sources);
    let mut branches: Vec<usize> =
        (0..candidates.len()).filter(|&at| partings[at] > 0.0 && candidates[at].statement.branches).collect();
    branches.sort_by(|&a, &b| partings[b].total_cmp(&partings[a]));
    let hints = stack::hints(&candidates, &stack, sources).into_iter().zip(flow::hints(
        &candidates,
        &stack,
        &branches,
        sources,
    ));

    let (mut evidence, cause) =
        (vec![Evidence::default(); places.len()], cause::Cause::new(cause, &candidates, sources));
    for ((&element, candidate), (near, flow)) in common.iter().zip(&candidates).zip(hints) {
        let (statement, value) = (&candidate.statement, value_hint(spectra, element));
        let weight = |hint: &Option<Hint>| hint.as_ref().map_or(0.0, |hint| hint.weight);
        let is_site =
            stack.frames.iter().chain(stack.memory_sites().map(|it| it.0)).any(|it| candidate.is_at(it));
        let ([decisive, other, size, function], of_cause) = cause.clues(candidate.place);
        let clues = [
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
        evidence[element as usize] = Evidence { clues, reasons: of_cause.into_iter().chain(hints).collect() };
    }
    evidence
}

/// Its weight is the share of the line's passing runs that lack the failing runs' value.
fn value_hint(spectra: &Spectra, element: u32) -> Option<Hint> {
    let (difference, passing) = (spectra.value_difference(element)?, spectra.counts(element).passing_covered);
    let (description, alike) = (&difference.description, difference.passing_count);
    (alike < passing.div_ceil(2)).then(|| Hint {
        weight: f64::from(passing - alike) / f64::from(passing + 1),
        reason: format!("{description} here in every failing run, and in {alike} of {passing} passing ones"),
    })
}

/// Recursion repeats frames, and only the innermost repeat counts.
fn distinct_frames(stack: &Stack) -> Vec<Place> {
    let mut seen = HashSet::new();
    let located =
        stack.frames.iter().filter(|frame| frame.line > 0 && seen.insert((&frame.file, frame.line)));
    located.take(MAX_FRAMES).cloned().collect()
}

fn candidates<'a>(places: impl Iterator<Item = &'a Place>, sources: &'a Sources) -> Vec<Candidate<'a>> {
    let statement = |place| sources.statement(place).unwrap_or_else(Statement::unknown);
    places.map(|place| Candidate { place, statement: statement(place) }).collect()
}

impl Hint {
    /// Keeps the heavier of the line's hint and a new one. Returns whether that is the new one.
    fn offer(hint: &mut Option<Hint>, weight: f64, reason: impl FnOnce() -> String) -> bool {
        let is_heavier = hint.as_ref().is_none_or(|hint| hint.weight < weight);
        if is_heavier {
            *hint = Some(Hint { weight, reason: reason() });
        }
        is_heavier
    }
}

impl Candidate<'_> {
    fn is_at(&self, frame: &Place) -> bool {
        self.place.line == frame.line && self.place.file == frame.file
    }
}
