//! The fuzz solver for functions that have state or cannot be called on their own. It reruns the program with different
//! text in the sliced bytes, and measures how close the goal's branch comes to flipping.

use std::ops::Range;

use fastrand::Rng;
use inquest_symex_runner::{Event, Input, Op, Predicate, SiteKind, Stream};
use inquest_symex_search::Mutator;
use inquest_symex_search::clock::Instant;

use super::Path;
use super::constraint::Constraint;
use super::distance::{DistanceMeter, Metric, floats_apart};
use super::goal::Goal;
use super::query::{Origin, Query};
use crate::search::TimedRunner;
use crate::{Error, Limits};

/// Each round changes this many bytes one by one, and then makes `EDITS_PER_ROUND` random edits.
const BYTES_PER_ROUND: usize = 12;
const EDITS_PER_ROUND: usize = 32;
const MAX_NUMERAL_BYTES: usize = 18;

pub(super) struct Reruns<'r, 'a> {
    pub executor: &'r mut TimedRunner<'a>,
    pub mutator: &'r mut Mutator,
    pub limits: &'r Limits,
    pub rng: &'r mut Rng,
    pub path: &'r Path,
    pub goal: &'r Goal,
    pub deadline: Instant,
}

/// The best text so far for one part of the input.
struct Climb {
    stream: Stream,
    range: Range<usize>,
    text: Vec<u8>,
    distance: f64,
    metric: Metric,
}

impl Reruns<'_, '_> {
    pub(super) fn solve(&mut self, query: &Query) -> Result<Option<Input>, Error> {
        let Some((stream, range)) = self.choose_span(query) else { return Ok(None) };
        let whole = self.path.input.bytes(stream);
        let limit = self.limits.of(stream).saturating_sub(whole.len() - range.len());
        let text = whole[range.clone()].to_vec();
        let mut climb = Climb { stream, range, text, distance: f64::INFINITY, metric: Metric::Numeric };
        while !self.is_over(&climb) {
            climb.distance = self.measure(&self.input(&climb, &climb.text), climb.metric)?;
            let before = climb.distance;
            for index in 0..numerals(&climb.text).len() {
                self.slide(&mut climb, |text, step| with_numeral_moved(text, index, step))?;
            }
            let mut offsets: Vec<usize> = (0..climb.text.len()).collect();
            offsets[BYTES_PER_ROUND.min(climb.text.len()) / 2..].sort_by_cached_key(|_| self.rng.u32(..));
            for offset in offsets.into_iter().take(BYTES_PER_ROUND) {
                self.slide(&mut climb, |text, step| with_byte_moved(text, offset, step))?;
            }
            if climb.distance < before {
                continue;
            }
            for _ in 0..EDITS_PER_ROUND {
                let mut text = climb.text.clone();
                self.mutator.edit(&mut text, whole, limit.min(2 * climb.text.len() + 16));
                // Accepting equal distances lets the search cross plateaus that need two changes.
                self.try_text(&mut climb, text, f64::le)?;
            }
            climb.metric = climb.metric.other();
        }
        Ok((climb.distance == 0.0).then(|| self.input(&climb, &climb.text)))
    }

    fn is_over(&self, climb: &Climb) -> bool {
        climb.distance == 0.0 || Instant::now() > self.deadline || self.executor.is_out_of_time()
    }

    /// Moves one number in steps that double while they help, and then halve.
    fn slide(
        &mut self,
        climb: &mut Climb,
        moved: impl Fn(&[u8], i64) -> Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let (mut step, mut is_growing) = (1_i64, true);
        while step != 0 {
            let mut helped = None;
            for step in [step, -step] {
                if let Some(text) = moved(&climb.text, step).filter(|_| helped.is_none()) {
                    helped = self.try_text(climb, text, f64::lt)?.then_some(step);
                }
            }
            is_growing &= helped.is_some();
            step =
                if is_growing { helped.unwrap_or(step).saturating_mul(2).max(-i64::MAX) } else { step / 2 };
        }
        Ok(())
    }

    fn try_text(
        &mut self,
        climb: &mut Climb,
        text: Vec<u8>,
        is_better: fn(&f64, &f64) -> bool,
    ) -> Result<bool, Error> {
        if self.is_over(climb) {
            return Ok(false);
        }
        let distance = self.measure(&self.input(climb, &text), climb.metric)?;
        let is_better = is_better(&distance, &climb.distance);
        if is_better {
            (climb.text, climb.distance) = (text, distance);
        }
        Ok(is_better)
    }

    fn input(&self, climb: &Climb, text: &[u8]) -> Input {
        let mut input = self.path.input.clone();
        if let Some(bytes) = input.bytes_mut(climb.stream) {
            bytes.splice(climb.range.clone(), text.iter().copied());
        }
        self.limits.fit(&mut input);
        input
    }

    /// Returns a run's distance from the goal, which is infinite if the run does not reach the goal's site. A probe is
    /// quicker than a traced run, but sees only the operands of a plain comparison.
    fn measure(&mut self, input: &Input, metric: Metric) -> Result<f64, Error> {
        let (goal, trace) = (self.goal, &self.path.trace);
        let occurrence = trace.records[goal.record].occurrence;
        let is_plain = trace.node(goal.constraint.expr).operands().all(|operand| {
            !matches!(
                trace.node(operand).op,
                Op::Or | Op::ZExt | Op::Ite | Op::MemCmp | Op::StrCmp | Op::StrCaseCmp
            )
        });
        match &self.executor.campaign.program.sites[goal.site as usize].kind {
            SiteKind::Branch { comparison: Some(comparison), .. } if is_plain => {
                let Some(probe) = self.executor.runner.probe(input, goal.site, occurrence)? else {
                    return Ok(f64::INFINITY);
                };
                let gap = match (comparison.predicate, comparison.width.clamp(1, 64)) {
                    _ if goal.constraint.allowed.contains(probe.taken.into()) => return Ok(0.0),
                    (Predicate::Float(_), width) => floats_apart(probe.left, probe.right, width),
                    (Predicate::Eq | Predicate::Ne, width) => metric.between(probe.left, probe.right, width),
                    (_, width) => Metric::Numeric.between(probe.left, probe.right, width),
                };
                Ok(gap.max(f64::MIN_POSITIVE))
            }
            _ => {
                let trace = self.executor.trace(input)?;
                let record =
                    trace.records.iter().find(|it| (it.site, it.occurrence) == (goal.site, occurrence));
                Ok(record.map_or(f64::INFINITY, |record| {
                    let (Event::Branch { condition: expr, .. }
                    | Event::Suggestion { condition: expr }
                    | Event::Switch { value: expr }
                    | Event::Divisor { divisor: expr }
                    | Event::Index { index: expr, .. }
                    | Event::Access { address: expr, .. }) = record.event;
                    let meter = DistanceMeter { graph: &trace, value: |id| trace.node(id).value, metric };
                    meter.distance(&Constraint { expr, allowed: goal.constraint.allowed.clone() })
                }))
            }
        }
    }

    /// Chooses one stream, and the range from the first to the last of the query's bytes in it.
    fn choose_span(&mut self, query: &Query) -> Option<(Stream, Range<usize>)> {
        let bytes = query.leaves.iter().filter_map(|leaf| match leaf.origin {
            Origin::Byte(stream, offset) => Some((stream, offset)),
            _ => None,
        });
        let bytes: Vec<_> = bytes.collect();
        let stream = self.rng.choice(&bytes)?.0;
        let offsets = || bytes.iter().filter(|byte| byte.0 == stream).map(|byte| byte.1);
        let len = self.path.input.bytes(stream).len();
        Some((stream, offsets().min()?.min(len)..(offsets().max()? + 1).min(len)))
    }
}

/// Returns the ranges of consecutive decimal digits.
fn numerals(text: &[u8]) -> Vec<Range<usize>> {
    let runs = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let ranges = runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end));
    ranges.filter(|range| text[range.start].is_ascii_digit() && range.len() <= MAX_NUMERAL_BYTES).collect()
}

fn with_numeral_moved(text: &[u8], index: usize, step: i64) -> Option<Vec<u8>> {
    let range = numerals(text).get(index)?.clone();
    let digits = str::from_utf8(&text[range.clone()]).ok()?;
    let moved = digits.parse::<u64>().ok()?.checked_add_signed(step)?;
    let width = if digits.starts_with('0') { digits.len() } else { 0 };
    Some([&text[..range.start], format!("{moved:0width$}").as_bytes(), &text[range.end..]].concat())
}

fn with_byte_moved(text: &[u8], offset: usize, step: i64) -> Option<Vec<u8>> {
    let mut text = text.to_vec();
    text[offset] = i64::from(*text.get(offset)?).checked_add(step)?.try_into().ok()?;
    Some(text)
}
