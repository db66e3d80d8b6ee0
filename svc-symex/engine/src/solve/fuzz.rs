//! The fuzz solver, for goals behind functions with no instrumented body. It compiles nothing: it
//! calls the real function in the sandbox, or reruns the program with other bytes in the slice.

use std::collections::hash_map::{Entry, HashMap};
use std::time::{Duration, Instant};

use fastrand::Rng;
use inquest_symex_runner::{BoxArgument, ExprId, Input, Op, Predicate, Probe, Returned, SiteKind, Value};

use super::Path;
use super::bits::float;
use super::goal::{Allowed, Goal};
use super::path::Span;
use super::query::{Origin, Query, Values, circular_gap};
use crate::mutate::Mutator;
use crate::search::Executor;
use crate::streams::Streams;
use crate::{Error, Limits};

const BATCH: usize = 192;
const MAX_BATCHES: usize = 40;
/// The search ends after so many batches that came no nearer.
const MAX_STALE_BATCHES: usize = 6;
/// Each call in a query costs a fork for each batch.
const MAX_CALLS: usize = 6;
const MAX_RERUNS: usize = 200;
const MAX_STALE_RERUNS: usize = 60;
const MAX_TIME: Duration = Duration::from_millis(600);

/// Climbs towards the goal by calling the closed boxes on batches of candidates.
pub(super) fn by_calls(
    query: &Query,
    executor: &mut Executor,
    rng: &mut Rng,
) -> Result<Option<Values>, Error> {
    let calls = &query.graph.calls;
    if query.leaves.is_empty() || calls.len() > MAX_CALLS || calls.iter().any(|call| call.function.is_none())
    {
        return Ok(None);
    }
    let mut best = query.witnesses();
    let mut best_distance = query.distance(&best);
    // A function that keeps state answers differently outside the run.
    let [Some(again)] = &evaluate(query, vec![best.clone()], executor)?[..] else { return Ok(None) };
    if query.steps.iter().any(|id| is_term(query, *id) && again[*id as usize] != best[*id as usize]) {
        return Ok(None);
    }
    let (started, mut stale) = (Instant::now(), 0);
    for _ in 0..MAX_BATCHES {
        let batch = (0..BATCH).map(|_| neighbour(query, &best, rng)).collect();
        stale += 1;
        for values in evaluate(query, batch, executor)?.into_iter().flatten() {
            let distance = query.distance(&values);
            if distance == 0.0 {
                return Ok(Some(values));
            } else if distance <= best_distance {
                // Moving on level ground too finds steps that need two changes.
                stale = if distance < best_distance { 0 } else { stale };
                (best, best_distance) = (values, distance);
            }
        }
        if stale >= MAX_STALE_BATCHES || started.elapsed() > MAX_TIME || executor.is_out_of_time() {
            break;
        }
    }
    Ok(None)
}

fn is_term(query: &Query, id: ExprId) -> bool {
    matches!(query.graph.node(id).op, Op::BoxResult | Op::BoxOutput)
}

fn neighbour(query: &Query, values: &Values, rng: &mut Rng) -> Values {
    let mut values = values.clone();
    for _ in 0..1 << rng.u8(..3).min(rng.u8(..3)) {
        // Most functions read the start of a buffer, so early bytes are favoured.
        let count = query.leaves.len();
        let leaf = &query.leaves[rng.usize(..count).min(rng.usize(..count))];
        let slot = &mut values[leaf.node as usize];
        *slot = match rng.u8(..3) {
            0 => query.random(leaf, rng),
            _ => query.stepped(leaf, *slot, rng.u8(..query.width(leaf.node)), rng.bool()),
        };
    }
    values
}

/// Evaluates all candidates in step, so that each closed box takes one fork. `None` where one failed.
fn evaluate(
    query: &Query,
    batch: Vec<Values>,
    executor: &mut Executor,
) -> Result<Vec<Option<Values>>, Error> {
    let mut batch: Vec<Option<Values>> = batch.into_iter().map(Some).collect();
    let mut returned: HashMap<u32, Vec<Option<Returned>>> = HashMap::new();
    for id in &query.steps {
        let node = query.graph.node(*id);
        if !is_term(query, *id) {
            batch.iter_mut().flatten().for_each(|values| query.compute(*id, values));
            continue;
        }
        if let Entry::Vacant(slot) = returned.entry(node.a) {
            let call = &query.graph.calls[node.a as usize];
            let arguments = |values: &Option<Values>| match values {
                Some(values) => call.arguments.iter().map(|it| argument(it, values)).collect(),
                None => query.graph.witness_arguments(call),
            };
            let arguments: Vec<Vec<Value>> = batch.iter().map(arguments).collect();
            slot.insert(executor.runner.call(call, &arguments)?);
        }
        for (candidate, returned) in batch.iter_mut().zip(&returned[&node.a]) {
            match (candidate.as_mut(), returned.as_ref().and_then(|it| it.value_of(node))) {
                (Some(values), Some(value)) => values[*id as usize] = value & super::bits::mask(node.width),
                _ => *candidate = None,
            }
        }
    }
    Ok(batch)
}

fn argument(argument: &BoxArgument, values: &Values) -> Value {
    match argument {
        BoxArgument::Integer(id) | BoxArgument::Float(id) => Value::Scalar(values[*id as usize]),
        BoxArgument::Buffer { bytes, .. } => {
            Value::Buffer(bytes.iter().map(|id| values[*id as usize] as u8).collect())
        }
    }
}

/// Reruns of the program up to a goal's branch. They work for any function, and may change lengths.
pub(super) struct Reruns<'r, 'a> {
    pub executor: &'r mut Executor<'a>,
    pub mutator: &'r mut Mutator,
    pub limits: &'r Limits,
    pub rng: &'r mut Rng,
}

impl Reruns<'_, '_> {
    /// Climbs towards the goal by mutating the bytes that `query` depends on.
    pub(super) fn solve(&mut self, path: &Path, goal: &Goal, query: &Query) -> Result<Option<Input>, Error> {
        let kind = &self.executor.campaign.program.sites[goal.site as usize].kind;
        let is_branch = matches!(kind, SiteKind::Branch { .. } | SiteKind::Switch { .. });
        let Some(span) = self.choose_span(path, query).filter(|_| is_branch) else { return Ok(None) };
        let whole = path.input.bytes(span.stream);
        let limit = self.limits.of(span.stream).saturating_sub(whole.len() - span.range.len());
        let occurrence = path.trace.records[goal.record].occurrence;
        let (mut best, mut best_distance) = (whole[span.range.clone()].to_vec(), f64::INFINITY);
        let (started, mut stale) = (Instant::now(), 0);
        for _ in 0..MAX_RERUNS {
            let mut piece = best.clone();
            self.mutator.edit(&mut piece, whole, limit.min(2 * best.len() + 16));
            let mut input = path.input.clone();
            if let Some(bytes) = input.bytes_mut(span.stream) {
                bytes.splice(span.range.clone(), piece.iter().copied());
            }
            self.limits.fit(&mut input);
            stale += 1;
            if let Some(probe) = self.executor.runner.probe(&input, goal.site, occurrence)? {
                let Some(distance) = distance(kind, &goal.constraint.allowed, probe) else {
                    return Ok(Some(input));
                };
                if distance < best_distance {
                    stale = 0;
                }
                if distance <= best_distance {
                    (best, best_distance) = (piece, distance);
                }
            }
            if stale >= MAX_STALE_RERUNS || started.elapsed() > MAX_TIME || self.executor.is_out_of_time() {
                break;
            }
        }
        Ok(None)
    }

    /// The bytes of one stream, from the first to the last that the query has.
    fn choose_span(&mut self, path: &Path, query: &Query) -> Option<Span> {
        let byte = |leaf: &super::query::Leaf| match leaf.origin {
            Origin::Byte(stream, offset) => Some((stream, offset)),
            _ => None,
        };
        let bytes: Vec<_> = query.leaves.iter().filter_map(byte).collect();
        let stream = self.rng.choice(&bytes)?.0;
        let offsets = || bytes.iter().filter(|byte| byte.0 == stream).map(|byte| byte.1);
        let len = path.input.bytes(stream).len();
        Some(Span { stream, range: offsets().min()?.min(len)..(offsets().max()? + 1).min(len) })
    }
}

/// How far a branch was from going the wanted way, or `None` if it went that way.
fn distance(kind: &SiteKind, allowed: &Allowed, probe: Probe) -> Option<f64> {
    let (value, gap) = match (kind, allowed) {
        (SiteKind::Switch { width, .. }, Allowed::Between(case, _)) => {
            (probe.left, circular_gap(probe.left, *case, *width) as f64)
        }
        (SiteKind::Switch { .. }, Allowed::NoneOf(_)) => (probe.left, 0.0),
        (SiteKind::Branch { comparison: Some(comparison), .. }, _) => {
            let width = comparison.width.clamp(1, 64);
            let gap = match comparison.predicate {
                Predicate::Float(_) => {
                    (float(probe.left, width) - float(probe.right, width)).abs().min(f64::MAX)
                }
                _ => circular_gap(probe.left, probe.right, width) as f64,
            };
            (probe.taken.into(), gap)
        }
        _ => (probe.taken.into(), 0.0),
    };
    (!allowed.contains(value)).then_some(gap)
}
