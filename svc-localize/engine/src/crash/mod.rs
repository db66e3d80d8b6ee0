//! Ranks the lines of one crash, with the evidence that coverage alone lacks.
//!
//! The tests are neighbours of one reproducer, so whole functions tie under any formula, and the
//! faulty line is often not on the stack. Three things are weighed, in falling order of trust:
//!
//! 1. One crash has one fault, so the lines that every failing run covers come first.
//! 2. The formula orders those lines. A branch scores nearly as the way that the failing runs take from it.
//! 3. Context reorders lines whose scores are close: nearness to a frame of the stack, and to the
//!    values that the crashing line and the sharpest of those branches use.

mod branches;
mod flow;
mod source;
mod stack;
mod stand_in;

use std::collections::HashSet;

use inquest_source::Statement;

use crate::{Formula, Place, Spectra, SpectraBuilder, Test};
use branches::Parting;
pub use source::Sources;
pub use stand_in::stand_in;

/// The share of a score that context decides. A line with no context keeps the rest.
const CONTEXT_SHARE: f64 = 0.35;
/// The factor for a line that computes nothing, such as a brace or a function's header.
const NO_LOGIC_FACTOR: f64 = 0.05;
/// The factor for a line that only copies, calls or returns, and so has little to get wrong.
const PLAIN_FACTOR: f64 = 0.95;
/// How much of the lead of the line that a branch sends failing runs to passes to the branch.
const PARTING_SHARE: f64 = 0.8;
/// Without tests, the factor for a line that is near a frame but is no frame's own.
const OFF_STACK_FACTOR: f64 = 0.6;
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

/// A line's score between 0 and 1, and what it rests on beside the counts.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct Evidence {
    pub score: f64,
    pub reasons: Vec<String>,
}

/// Spectra in which a stack is a failing run, and the evidence on each of their lines.
#[derive(Debug)]
pub struct StackRanking {
    pub spectra: Spectra,
    pub evidence: Vec<Evidence>,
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

/// Weighs every element of the spectra.
pub fn weigh_crash(spectra: &Spectra, formula: Formula, stack: &Stack, sources: &Sources) -> Vec<Evidence> {
    let (scores, places) = (formula.scores(spectra), spectra.places());
    let best = scores.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let mut evidence: Vec<Evidence> =
        scores.iter().map(|score| Evidence { score: score / best, reasons: Vec::new() }).collect();

    // A failing run that lost its coverage must not veto every line, so "every" is the most there is.
    let failing = |element: u32| spectra.counts(element).failing_covered;
    let most = spectra.elements().map(failing).max().unwrap_or_default().max(1);
    let (common, others): (Vec<u32>, Vec<u32>) =
        spectra.elements().partition(|&element| failing(element) == most);

    let candidates = candidates(common.iter().map(|&element| &places[element as usize]), sources);
    let own_scores: Vec<f64> = common.iter().map(|&element| evidence[element as usize].score).collect();
    let partings = branches::partings(&candidates, &own_scores);
    for &Parting { branch, way } in &partings {
        let reason = format!(
            "sends failing runs to line {}, which fewer passing runs reach",
            candidates[way].place.line
        );
        let score = own_scores[branch] + PARTING_SHARE * (own_scores[way] - own_scores[branch]);
        evidence[common[branch] as usize] = Evidence { score, reasons: vec![reason] };
    }
    let contexts = context(&candidates, stack, &partings, sources);
    let mut floor: f64 = 1.0;
    for ((&element, candidate), context) in common.iter().zip(&candidates).zip(contexts) {
        let line = &mut evidence[element as usize];
        line.score *= 1.0 - CONTEXT_SHARE * (1.0 - context.score);
        if !candidate.statement.has_logic && context.reasons.is_empty() {
            line.score *= NO_LOGIC_FACTOR;
        } else if !candidate.statement.computes {
            line.score *= PLAIN_FACTOR;
        }
        if most == spectra.counts(element).failing {
            line.reasons.insert(0, "every failing run covers it".to_owned());
        }
        line.reasons.extend(context.reasons);
        floor = floor.min(line.score);
    }
    for element in others {
        evidence[element as usize].score *= floor * (1.0 - CONTEXT_SHARE);
    }
    evidence
}

/// Ranks the frames' own lines, innermost first, and the lines that lead up to them. Returns
/// nothing for an empty stack.
pub fn rank_stack(stack: &Stack, sources: &Sources) -> Option<StackRanking> {
    let places = stack_places(stack, sources);
    let (evidence, all) = (stack_evidence(&places, stack, sources), (0..places.len() as u32).collect());
    let mut builder = SpectraBuilder::with_places(places.iter().map(Place::name).collect(), places).ok()?;
    builder.add_test(Test::of_report(), all).ok()?;
    Some(StackRanking { spectra: builder.finish().ok()?, evidence })
}

/// The frames, the places that allocated or freed the memory, and then the lines that lead up to them.
fn stack_places(stack: &Stack, sources: &Sources) -> Vec<Place> {
    let (frames, mut seen) = (distinct_frames(stack), HashSet::new());
    let sites = || frames.iter().chain(stack.memory_sites().map(|(site, ..)| site));
    let leading = sites().flat_map(|frame| sources.lines_leading_to(frame));
    sites().cloned().chain(leading).filter(|place| seen.insert(place.name())).collect()
}

/// `places` starts with the frames.
fn stack_evidence(places: &[Place], stack: &Stack, sources: &Sources) -> Vec<Evidence> {
    let frames = distinct_frames(stack).len();
    let mut evidence = context(&candidates(places.iter(), sources), stack, &[], sources);
    for (index, line) in evidence.iter_mut().enumerate() {
        line.score = if index < frames { stack::frame_weight(index) } else { line.score * OFF_STACK_FACTOR };
    }
    evidence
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

/// Joins the hints for each candidate as independent chances, so that two agree on more than either.
fn context(
    candidates: &[Candidate<'_>],
    stack: &Stack,
    partings: &[Parting],
    sources: &Sources,
) -> Vec<Evidence> {
    let stack = Stack { frames: distinct_frames(stack), ..stack.clone() };
    stack::hints(candidates, &stack, sources)
        .into_iter()
        .zip(flow::hints(candidates, &stack, partings, sources))
        .map(|(near_frame, feeds_crash)| {
            let mut evidence = Evidence::default();
            for hint in [near_frame, feeds_crash].into_iter().flatten() {
                evidence.score += (1.0 - evidence.score) * hint.weight;
                evidence.reasons.push(hint.reason);
            }
            evidence
        })
        .collect()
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
