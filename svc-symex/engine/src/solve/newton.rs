//! The Gauss-Newton method on a query's comparisons. It moves all unknowns at once, so it can follow narrow valleys in
//! which a search of one variable at a time gets stuck.

use fastrand::Rng;
use inquest_symex_runner::{ExprId, Op};

use super::bits::{float, mask, signed};
use super::constraint::Allowed;
use super::distance::Metric;
use super::query::{Query, Values};
use super::search_variable::SearchVariable;

const MAX_UNKNOWNS: usize = 16;
const MAX_ITERATIONS: usize = 24;
const MAX_CONDITION_DEPTH: u32 = 10;
/// The multiples of a step that are tried. Multiples above one help when a function is approached from its steep side.
const STRIDES: [f64; 6] = [1.0, 0.5, 2.0, 0.2, 0.03, 8.0];

/// Evaluates candidates. The result is `None` for a candidate that cannot be evaluated, and the list may end early.
pub(super) type Evaluate<'a, E> = dyn FnMut(Vec<Values>) -> Result<Vec<Option<Values>>, E> + 'a;

/// Requires the value of `node`, minus the value of `less` if present, to be within a range.
struct Requirement {
    node: ExprId,
    less: Option<ExprId>,
    is_float: bool,
    low: f64,
    high: f64,
}

/// Moves evaluated values towards a solution, and returns the final evaluated values.
pub(super) fn approach<E>(
    query: &Query,
    variables: &[SearchVariable],
    mut values: Values,
    evaluate: &mut Evaluate<E>,
    rng: &mut Rng,
) -> Result<Values, E> {
    let variables = &variables[..variables.len().min(MAX_UNKNOWNS)];
    let (margin, fineness) = (0.1_f64.powi(rng.i32(1..6)), 0.1_f64.powi(rng.i32(2..5)));
    for _ in 0..MAX_ITERATIONS {
        if query.broken(&values).is_none() {
            break;
        }
        let requirements = requirements(query, &values);
        let residuals = |values: &Values| -> Vec<f64> {
            requirements.iter().map(|it| it.residual(query, values, margin)).collect()
        };
        let error = |values: &Values| residuals(values).iter().map(|it| it * it).sum::<f64>();
        let moved = |variables: &[SearchVariable], steps: &[f64], stride: f64| {
            let mut moved = values.clone();
            variables.iter().zip(steps).for_each(|(variable, step)| {
                variable.set_number(&mut moved, variable.number(&values) + stride * step)
            });
            moved
        };

        let unit = |variable: &SearchVariable| match variable.number(&values).abs() * fineness {
            part if variable.is_float() => part.max(fineness * 1e-3),
            part => part.max(1.0).round(),
        };
        let units: Vec<f64> = variables.iter().map(unit).collect();
        let probes = variables
            .chunks(1)
            .zip(units.chunks(1))
            .map(|(variable, unit)| moved(variable, unit, 1.0))
            .collect();
        let here = residuals(&values);
        let slope = |probe: Option<Values>| match probe {
            Some(probe) => residuals(&probe).iter().zip(&here).map(|(there, here)| there - here).collect(),
            None => vec![0.0; here.len()],
        };
        let slopes: Vec<Vec<f64>> = evaluate(probes)?.into_iter().map(slope).collect();
        let Some(steps) = least_squares(&slopes, &here) else { break };
        let steps: Vec<f64> = steps.iter().zip(&units).map(|(step, unit)| step * unit).collect();

        let candidates = evaluate(STRIDES.map(|stride| moved(variables, &steps, stride)).into())?;
        let rank = |it: &Values| if query.distance(it, Metric::Numeric) == 0.0 { -1.0 } else { error(it) };
        let best = candidates
            .into_iter()
            .flatten()
            .map(|it| (rank(&it), it))
            .filter(|it| it.0 < error(&values) * 0.99);
        let Some((_, best)) = best.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        values = best;
    }
    Ok(values)
}

impl Requirement {
    /// Returns how far the value is from its target, in units of the target's tolerance.
    fn residual(&self, query: &Query, values: &Values, margin: f64) -> f64 {
        let read = |id: ExprId| number(query, values, id, self.is_float);
        let value = read(self.node) - self.less.map_or(0.0, read);
        let least_room = if self.is_float { 1e-9 } else { 0.5 };
        let room = |bound: f64| (bound.abs() * margin).max(least_room);
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => {
                (value - self.low.midpoint(self.high)) / ((self.high - self.low) / 2.0).max(least_room)
            }
            (true, false) => ((value - self.low) / room(self.low) - 1.0).min(0.0),
            (false, true) => ((value - self.high) / room(self.high) + 1.0).max(0.0),
            (false, false) => 0.0,
        }
    }
}

fn number(query: &Query, values: &Values, id: ExprId, is_float: bool) -> f64 {
    let (bits, width) = (values[id as usize], query.width(id));
    if is_float { float(bits, width) } else { signed(bits, width) as f64 }
}

fn requirements(query: &Query, values: &Values) -> Vec<Requirement> {
    let mut collector = Collector { query, values, requirements: Vec::new() };
    for constraint in &query.constraints {
        match constraint.allowed {
            Allowed::Between(wanted, _) if query.width(constraint.expr) == 1 => {
                collector.condition(constraint.expr, wanted != 0, 0)
            }
            Allowed::Between(low, high) if high <= mask(query.width(constraint.expr)) >> 1 => {
                collector.add(Requirement {
                    node: constraint.expr,
                    less: None,
                    is_float: false,
                    low: low as f64,
                    high: high as f64,
                });
            }
            _ => {}
        }
    }
    collector.requirements
}

struct Collector<'a> {
    query: &'a Query,
    values: &'a Values,
    requirements: Vec<Requirement>,
}

impl Collector<'_> {
    fn condition(&mut self, id: ExprId, wanted: bool, depth: u32) {
        const EQUAL: u32 = 1;
        const GREATER: u32 = 2;
        const LESS: u32 = 4;
        let (graph, values) = (&self.query.graph, self.values);
        let node = graph.node(id);
        let holds = |id: ExprId| values[id as usize] != 0;
        let is_fixed = |id: ExprId| graph.node(id).op == Op::Const;
        let is_truth = |id: ExprId| graph.node(id).op == Op::ZExt && graph.node(graph.node(id).a).width == 1;
        let parts = match node.op {
            _ if depth > MAX_CONDITION_DEPTH => return,
            Op::And | Op::Or if node.width == 1 && wanted == (node.op == Op::And) => {
                vec![(node.a, wanted), (node.b, wanted)]
            }
            Op::And | Op::Or if node.width == 1 => {
                vec![(if holds(node.b) == wanted { node.b } else { node.a }, wanted)]
            }
            Op::Xor if node.width == 1 => vec![(node.a, wanted != holds(node.b))],
            Op::ZExt | Op::Extract => vec![(node.a, wanted)],
            Op::Eq | Op::Ne if is_truth(node.a) => {
                vec![(node.a, (wanted == (node.op == Op::Eq)) == holds(node.b))]
            }
            Op::Ite => {
                let is_ruled_out = |arm: ExprId| is_fixed(arm) && holds(arm) != wanted;
                let side = is_ruled_out(node.c) || (holds(node.a) && !is_ruled_out(node.b));
                vec![(node.a, side), (if side { node.b } else { node.c }, wanted)]
            }
            _ => Vec::new(),
        };
        parts.into_iter().for_each(|(part, wanted)| self.condition(part, wanted, depth + 1));

        let relations = match node.op {
            Op::Eq => EQUAL,
            Op::Ne => LESS | GREATER,
            Op::Ult | Op::Slt => LESS,
            Op::Ule | Op::Sle => LESS | EQUAL,
            Op::FCmp => node.c,
            _ => return,
        };
        let relations = if wanted { relations } else { !relations };
        let (own, other, less, greater) =
            if is_fixed(node.a) { (node.b, node.a, GREATER, LESS) } else { (node.a, node.b, LESS, GREATER) };
        let is_float = node.op == Op::FCmp;
        let bound = if is_fixed(other) { number(self.query, values, other, is_float) } else { 0.0 };
        let strictness = if is_float || relations & EQUAL != 0 { 0.0 } else { 1.0 };
        let is_capped = is_fixed(other) && relations & greater == 0;
        // An absolute value has no derivative at zero, so constrain its operand instead.
        let (own, floor) = match graph.node(own) {
            absolute if is_capped && is_float && absolute.op == Op::And => (absolute.a, -bound),
            _ if is_capped && matches!(node.op, Op::Ult | Op::Ule) => (own, 0.0),
            _ => (own, f64::NEG_INFINITY),
        };
        self.add(Requirement {
            node: own,
            less: Some(other).filter(|other| !is_fixed(*other)),
            is_float,
            low: if relations & less == 0 { bound + strictness } else { floor },
            high: if relations & greater == 0 { bound - strictness } else { f64::INFINITY },
        });
    }

    /// Adds a requirement. Two requirements on the same value are merged into one range.
    fn add(&mut self, new: Requirement) {
        match self.requirements.iter_mut().find(|old| (old.node, old.less) == (new.node, new.less)) {
            Some(old) => (old.low, old.high) = (old.low.max(new.low), old.high.min(new.high)),
            None => self.requirements.push(new),
        }
    }
}

/// Returns the damped least-squares step that best cancels the residuals. `slopes` has a column for each unknown.
fn least_squares(slopes: &[Vec<f64>], residuals: &[f64]) -> Option<Vec<f64>> {
    const DAMPING: f64 = 1e-9;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let count = slopes.len();
    let equation =
        |own: &Vec<f64>| slopes.iter().map(|other| dot(own, other)).chain([-dot(own, residuals)]).collect();
    let mut rows: Vec<Vec<f64>> = slopes.iter().map(equation).collect();
    rows.iter_mut()
        .enumerate()
        .for_each(|(index, row)| row[index] = row[index] * (1.0 + DAMPING) + f64::MIN_POSITIVE);
    // The matrix is symmetric and positive definite, so the elimination needs no pivoting.
    for index in 0..count {
        let pivot: Vec<f64> = rows[index].iter().map(|entry| entry / rows[index][index]).collect();
        for row in &mut rows {
            let factor = row[index];
            row.iter_mut().zip(&pivot).for_each(|(entry, pivot)| *entry -= factor * pivot);
        }
        rows[index] = pivot;
    }
    rows.iter().map(|row| Some(row[count]).filter(|step| step.is_finite())).collect()
}
