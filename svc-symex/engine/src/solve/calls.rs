//! The fuzz solver for pure functions. It compiles nothing, but calls the real function in the sandbox on batches of
//! candidates.

use std::collections::hash_map::{Entry, HashMap};

use fastrand::Rng;
use inquest_symex_runner::{BoxArgument, ExprId, Op, Returned, Value};
use inquest_symex_search::clock::Instant;

use super::distance::Metric;
use super::newton;
use super::query::{Query, Values};
use super::search_variable::SearchVariable;
use crate::Error;
use crate::search::TimedRunner;

const BATCH: usize = 256;
/// After this many batches without progress, the search restarts from a random point.
const MAX_STALE_BATCHES: usize = 3;
/// The limit on black-box calls in a query. Each call costs one run per batch.
const MAX_CALLS: usize = 8;

/// Hill-climbs towards the goal, first from the concrete values and then from random points.
pub(super) fn solve(
    query: &Query,
    executor: &mut TimedRunner,
    deadline: Instant,
    rng: &mut Rng,
) -> Result<Option<Values>, Error> {
    let calls = &query.graph.calls;
    if query.leaves.is_empty() || calls.len() > MAX_CALLS || calls.iter().any(|call| !call.is_callable) {
        return Ok(None);
    }
    let mut best = query.concrete_values();
    // Give up if the function returns something else than in the traced run, because then it has state.
    let [Some(again)] = &evaluate(query, vec![best.clone()], executor)?[..] else { return Ok(None) };
    if query.steps.iter().any(|id| is_term(query, *id) && again[*id as usize] != best[*id as usize]) {
        return Ok(None);
    }
    let variables = SearchVariable::all(query);
    let mut evaluate = |batch: Vec<Values>| match Instant::now() > deadline || executor.is_out_of_time() {
        true => Ok(Vec::new()),
        false => evaluate(query, batch, executor),
    };
    let (mut metric, mut stale) = (Metric::Numeric, 0);
    loop {
        let restarts = stale == MAX_STALE_BATCHES;
        let candidate = |_| {
            if restarts { anywhere(&variables, &best, rng) } else { neighbour(query, &variables, &best, rng) }
        };
        let batch = evaluate((0..BATCH).map(candidate).collect())?;
        let measured = batch.into_iter().flatten().map(|values| (query.distance(&values, metric), values));
        let Some((distance, nearest)) = measured.min_by(|a, b| a.0.total_cmp(&b.0)) else { return Ok(None) };
        let before = query.distance(&best, metric);
        stale = if distance < before * 0.999 || restarts { 0 } else { stale + 1 };
        // Accepting equal distances lets the search cross plateaus that need two changes.
        if distance <= before || restarts {
            best = nearest;
        }
        if stale == 0 && (query.has_floats() || query.has_text()) {
            let further = newton::approach(query, &variables, best.clone(), &mut evaluate, rng)?;
            if query.distance(&further, metric) < query.distance(&best, metric) {
                best = further;
            }
        }
        if query.broken(&best).is_none() {
            return Ok(Some(best));
        }
        metric = if stale == 1 { metric.other() } else { metric };
    }
}

fn is_term(query: &Query, id: ExprId) -> bool {
    matches!(query.graph.node(id).op, Op::BoxResult | Op::BoxOutput)
}

fn anywhere(variables: &[SearchVariable], values: &Values, rng: &mut Rng) -> Values {
    let mut values = values.clone();
    variables.iter().for_each(|variable| variable.randomise(&mut values, rng));
    values
}

fn neighbour(query: &Query, variables: &[SearchVariable], values: &Values, rng: &mut Rng) -> Values {
    let mut values = values.clone();
    for _ in 0..1 << rng.u8(..3).min(rng.u8(..3)) {
        let word = (rng.u8(..4) == 0).then(|| SearchVariable::guess_word(query, rng)).flatten();
        // Most functions read the start of a buffer, so early bytes are favoured.
        let variable = word
            .as_ref()
            .unwrap_or(&variables[rng.usize(..variables.len()).min(rng.usize(..variables.len()))]);
        match rng.u8(..3) {
            0 => variable.randomise(&mut values, rng),
            _ => variable.step(&mut values, rng.u8(..variable.powers()), rng.bool()),
        }
    }
    values
}

/// Evaluates all candidates together, so that each black-box call needs one run. A candidate whose call failed becomes
/// `None`.
fn evaluate(
    query: &Query,
    batch: Vec<Values>,
    executor: &mut TimedRunner,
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
                None => query.graph.concrete_arguments(call),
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
