//! A small problem of its own: variables, expressions over them, and constraints to satisfy.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use inquest_symex_runner::{ExprId, Op, Stream, Trace};

use super::bits::{float, float_bits, float_step, mask, signed};
use super::goal::{Allowed, Constraint};
use super::path::Span;

/// Leaving the path costs more than any distance between integers, so a search stays on it.
const PATH_PENALTY: f64 = 100.0;
/// How deep the distance looks into conditions that are joined by `and` and `or`.
const MAX_CONDITION_DEPTH: u32 = 8;
/// Only so many changed variables are tried back at their old values.
const MAX_RESTORED: usize = 64;

pub(super) struct Query {
    pub graph: Trace,
    /// For each node, the one in the path that it was copied from.
    pub sources: Vec<ExprId>,
    pub leaves: Vec<Leaf>,
    /// The nodes that are computed from the leaves, in order.
    pub steps: Vec<ExprId>,
    /// The goal, and then what keeps a run on the way to it.
    pub constraints: Vec<Constraint>,
    /// The goal depends on a closed-box term that was pinned to its witness.
    pub has_pinned_term: bool,
    /// Nothing that depends on the input was made constant.
    pub is_self_contained: bool,
}

pub(super) struct Leaf {
    pub node: ExprId,
    pub origin: Origin,
    /// The greatest value that it may take.
    pub most: u64,
}

/// What a variable stands for in the input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Byte(Stream, usize),
    Length(Stream),
    /// The value of a numeral.
    Number(Span, Notation),
    StringLength(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Notation {
    Decimal,
    Hexadecimal,
    Octal,
    Float,
}

/// A value for each node of a query.
pub(super) type Values = Vec<u64>;

impl Leaf {
    pub(super) fn is_float(&self) -> bool {
        matches!(self.origin, Origin::Number(_, Notation::Float))
    }
}

impl Query {
    pub(super) fn witnesses(&self) -> Values {
        self.graph.nodes.iter().map(|node| node.value).collect()
    }

    pub(super) fn width(&self, id: ExprId) -> u8 {
        self.graph.node(id).width
    }

    pub(super) fn has_text(&self) -> bool {
        self.leaves.iter().any(|leaf| matches!(leaf.origin, Origin::Number(..) | Origin::StringLength(_)))
    }

    /// Computes one node again, unless it is a closed-box term.
    pub(super) fn compute(&self, id: ExprId, values: &mut Values) {
        if let Some(value) = self.graph.evaluate(id, |child| values[child as usize]) {
            values[id as usize] = value;
        }
    }

    /// Computes everything from the leaves.
    pub(super) fn evaluate(&self, values: &mut Values) {
        self.steps.iter().for_each(|id| self.compute(*id, values));
    }

    /// The first constraint that evaluated values break.
    pub(super) fn broken(&self, values: &Values) -> Option<&Constraint> {
        self.constraints.iter().find(|it| !it.allowed.contains(values[it.expr as usize]))
    }

    pub(super) fn is_solved_by(&self, values: &mut Values) -> bool {
        self.evaluate(values);
        self.broken(values).is_none()
    }

    /// Evaluated values from one value for each leaf.
    pub(super) fn assign(&self, leaves: &[u64]) -> Values {
        let mut values = self.witnesses();
        self.leaves
            .iter()
            .zip(leaves)
            .for_each(|(leaf, value)| values[leaf.node as usize] = leaf.most.min(*value));
        self.evaluate(&mut values);
        values
    }

    /// A hash that two queries share if they pose the same problem, wherever in the input.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for node in &self.graph.nodes {
            let value = if node.op == Op::Const { node.value } else { 0 };
            (node.op, node.width, node.a, node.b, node.c, value).hash(&mut hasher);
        }
        self.leaves.iter().for_each(|leaf| leaf.most.hash(&mut hasher));
        (&self.graph.lists, &self.constraints).hash(&mut hasher);
        hasher.finish()
    }

    /// Makes a solution plain: old values where they do, and numbers that are short when written.
    pub(super) fn simplify(&self, values: &mut Values) {
        let witness = |leaf: &Leaf| self.graph.node(leaf.node).value;
        let changed: Vec<&Leaf> =
            self.leaves.iter().filter(|it| values[it.node as usize] != witness(it)).collect();
        for leaf in changed.into_iter().take(MAX_RESTORED) {
            let (found, width) = (values[leaf.node as usize], self.width(leaf.node));
            let mut plainer = vec![witness(leaf)];
            if leaf.is_float() {
                let rounded =
                    (0..17).filter_map(|digits| format!("{:.digits$e}", float(found, width)).parse().ok());
                plainer.extend([1.0, 0.0].into_iter().chain(rounded).map(|it| float_bits(it, width)));
            } else if matches!(leaf.origin, Origin::Number(..)) {
                let narrowed = |bits| [found & mask(bits), signed(found, bits) as u64 & mask(width)];
                plainer.extend([8, 16, 32].into_iter().flat_map(narrowed));
            }
            let is_plainer = plainer.into_iter().any(|value| {
                values[leaf.node as usize] = value;
                self.is_solved_by(values)
            });
            if !is_plainer {
                values[leaf.node as usize] = found;
            }
        }
        self.evaluate(values);
    }

    /// A leaf's value moved up or down by a power of two.
    pub(super) fn stepped(&self, leaf: &Leaf, value: u64, power: u8, up: bool) -> u64 {
        let (width, step) = (self.width(leaf.node), if up { 1_i128 << power } else { -(1_i128 << power) });
        match leaf.origin {
            Origin::Number(_, Notation::Float) => float_step(value, width, step),
            Origin::Number(..) => value.wrapping_add(step as u64) & mask(width),
            _ => (i128::from(value) + step).clamp(0, leaf.most.into()) as u64,
        }
    }

    pub(super) fn random(&self, leaf: &Leaf, rng: &mut Rng) -> u64 {
        let width = self.width(leaf.node);
        let sign = if rng.u8(..4) == 0 { -1 } else { 1 };
        match leaf.origin {
            Origin::Number(_, Notation::Float) => {
                float_bits(f64::from(sign) * rng.f64() * 10_f64.powi(rng.i32(-4..10)), width)
            }
            Origin::Number(..) => (i64::from(sign) * (rng.i64(0..) >> rng.u32(..63))) as u64 & mask(width),
            Origin::Byte(..) => match rng.u8(..3) {
                0 => rng.u8(b'0'..=b'9').into(),
                1 => rng.u8(b' '..=b'~').into(),
                _ => rng.u8(..).into(),
            },
            Origin::Length(_) | Origin::StringLength(_) => rng.u64(..=leaf.most) >> rng.u32(..6),
        }
    }

    /// How far evaluated values are from a solution, which has zero.
    pub(super) fn distance(&self, values: &Values) -> f64 {
        let mut total = 0.0;
        for (index, Constraint { expr, allowed }) in self.constraints.iter().enumerate() {
            let value = values[*expr as usize];
            if allowed.contains(value) {
                continue;
            }
            let gap = match allowed {
                Allowed::Between(wanted, _) if self.width(*expr) == 1 => {
                    self.gap(values, *expr, *wanted != 0, 0)
                }
                Allowed::Between(low, high) => {
                    let gap = |bound| circular_gap(value, bound, self.width(*expr));
                    (gap(*low).min(gap(*high)) as f64).ln_1p()
                }
                Allowed::NoneOf(_) => 1.0,
            };
            total += gap.max(f64::MIN_POSITIVE) + if index == 0 { 0.0 } else { PATH_PENALTY };
        }
        total
    }

    /// The branch distance of a condition, on a logarithmic scale.
    fn gap(&self, values: &Values, id: ExprId, wanted: bool, depth: u32) -> f64 {
        const UNKNOWN: f64 = 1.0;
        const NOT_A_NUMBER: f64 = 1000.0;
        let node = self.graph.node(id);
        if (values[id as usize] != 0) == wanted {
            return 0.0;
        }
        if depth > MAX_CONDITION_DEPTH {
            return UNKNOWN;
        }
        let inner = |id: ExprId, wanted: bool| self.gap(values, id, wanted, depth + 1);
        let operands = || (values[node.a as usize], values[node.b as usize], self.width(node.a));
        let is_zero = |id: ExprId| self.graph.node(id).op == Op::Const && values[id as usize] == 0;
        match node.op {
            Op::Const => NOT_A_NUMBER,
            Op::And | Op::Or if wanted == (node.op == Op::And) => {
                inner(node.a, wanted) + inner(node.b, wanted)
            }
            Op::And | Op::Or => inner(node.a, wanted).min(inner(node.b, wanted)),
            Op::Xor if node.width == 1 => inner(node.a, values[node.a as usize] == 0),
            Op::ZExt | Op::SExt => inner(node.a, wanted),
            Op::Extract if node.b == 0 => inner(node.a, wanted),
            Op::Ite => (inner(node.a, true) + inner(node.b, wanted))
                .min(inner(node.a, false) + inner(node.c, wanted)),
            Op::Eq | Op::Ne if is_zero(node.b) && self.is_truth(node.a) => {
                inner(node.a, values[node.a as usize] == 0)
            }
            Op::Eq | Op::Ne => {
                let (a, b, width) = operands();
                (circular_gap(a, b, width).max(1) as f64).ln_1p()
            }
            Op::Ult | Op::Ule => (operands().0.abs_diff(operands().1) as f64 + 1.0).ln_1p(),
            Op::Slt | Op::Sle => {
                let (a, b, width) = operands();
                (signed(a, width).abs_diff(signed(b, width)) as f64 + 1.0).ln_1p()
            }
            Op::FCmp => {
                let (a, b, width) = operands();
                let gap = (float(a, width) - float(b, width)).abs().ln_1p();
                if gap.is_finite() { gap.max(f64::MIN_POSITIVE) } else { NOT_A_NUMBER }
            }
            _ => UNKNOWN,
        }
    }

    /// Whether a node is a condition that was widened to an integer.
    fn is_truth(&self, id: ExprId) -> bool {
        let node = self.graph.node(id);
        node.width == 1 || (matches!(node.op, Op::ZExt | Op::SExt) && self.width(node.a) == 1)
    }
}

/// The shorter way between two integers that wrap around.
pub(super) fn circular_gap(a: u64, b: u64, width: u8) -> u64 {
    (a.wrapping_sub(b) & mask(width)).min(b.wrapping_sub(a) & mask(width))
}
