//! Branch distance: how far values are from satisfying a constraint, on a logarithmic scale.

use inquest_symex_runner::{ExecutionTrace, ExprId, Node, Op};

use super::bits::{float, mask, signed};
use super::constraint::{Allowed, Constraint};
use super::path::is_string_comparison;

/// How deep the distance looks into conditions that are joined by `and` and `or`.
const MAX_CONDITION_DEPTH: u32 = 10;
const UNKNOWN: f64 = 1.0;
/// More than the distance between any two numbers.
pub(super) const MAX_DISTANCE: f64 = 750.0;

/// How the gap between two integers that should be equal is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Metric {
    Numeric,
    /// Compares byte by byte. This suits a word of separate fields, where a carry would be misleading.
    Bytewise,
}

/// Computes branch distances. `value` returns the current value of each node.
pub(super) struct DistanceMeter<'a, F> {
    pub graph: &'a ExecutionTrace,
    pub value: F,
    pub metric: Metric,
}

impl Metric {
    pub(super) fn other(self) -> Self {
        if self == Self::Numeric { Self::Bytewise } else { Self::Numeric }
    }

    pub(super) fn between(self, a: u64, b: u64, width: u8) -> f64 {
        match self {
            Self::Numeric => {
                ((a.wrapping_sub(b) & mask(width)).min(b.wrapping_sub(a) & mask(width)) as f64).ln_1p()
            }
            Self::Bytewise => bytes_apart(a.to_le_bytes().into_iter().zip(b.to_le_bytes())),
        }
    }
}

pub(super) fn floats_apart(a: u64, b: u64, width: u8) -> f64 {
    let gap = (float(a, width) - float(b, width)).abs().ln_1p();
    if gap.is_finite() { gap } else { MAX_DISTANCE }
}

fn bytes_apart(pairs: impl Iterator<Item = (u8, u8)>) -> f64 {
    pairs.filter(|(a, b)| a != b).map(|(a, b)| f64::from(a.abs_diff(b)).ln_1p()).sum()
}

impl<F: Fn(ExprId) -> u64> DistanceMeter<'_, F> {
    /// Returns the distance from satisfying the constraint, which is zero exactly if the constraint holds.
    pub(super) fn distance(&self, Constraint { expr, allowed }: &Constraint) -> f64 {
        let (value, width) = ((self.value)(*expr), self.graph.node(*expr).width);
        let gap = match allowed {
            _ if allowed.contains(value) => return 0.0,
            Allowed::Between(wanted, _) if width == 1 => self.gap(*expr, *wanted != 0, 0),
            Allowed::Between(low, high) => {
                self.metric.between(value, *low, width).min(self.metric.between(value, *high, width))
            }
            Allowed::NoneOf(_) => UNKNOWN,
        };
        gap.max(f64::MIN_POSITIVE)
    }

    /// Returns how far a node is from being non-zero if `wanted` is true, or from being zero otherwise.
    fn gap(&self, id: ExprId, wanted: bool, depth: u32) -> f64 {
        let (node, value) = (self.graph.node(id), &self.value);
        if (value(id) != 0) == wanted {
            return 0.0;
        } else if depth > MAX_CONDITION_DEPTH {
            return UNKNOWN;
        }
        let inner = |id: ExprId, wanted: bool| self.gap(id, wanted, depth + 1);
        let operands = || (value(node.a), value(node.b), self.graph.node(node.a).width);
        let is_zero = |id: ExprId| self.graph.node(id).op == Op::Const && value(id) == 0;
        let gap = match node.op {
            Op::Const => MAX_DISTANCE,
            Op::Or if !wanted => inner(node.a, false) + inner(node.b, false),
            Op::Or => inner(node.a, true).min(inner(node.b, true)),
            Op::And if node.width == 1 && wanted => inner(node.a, true) + inner(node.b, true),
            Op::And if node.width == 1 => inner(node.a, false).min(inner(node.b, false)),
            Op::Xor if node.width == 1 => inner(node.a, value(node.a) == 0),
            Op::ZExt | Op::SExt => inner(node.a, wanted),
            Op::Extract if node.b == 0 && node.width == 1 => inner(node.a, wanted),
            Op::Ite => (inner(node.a, true) + inner(node.b, wanted))
                .min(inner(node.a, false) + inner(node.c, wanted)),
            Op::Eq | Op::Ne if is_zero(node.b) => inner(node.a, value(node.a) == 0),
            Op::Eq | Op::Ne | Op::Xor => {
                let (a, b, width) = operands();
                if a == b { UNKNOWN } else { self.metric.between(a, b, width) }
            }
            Op::Ult | Op::Ule => {
                let (a, b, width) = operands();
                // A test for a range subtracts its start, so a value below the range wraps around.
                let wrapped = (mask(width) - a).saturating_add(1);
                let gap = if wanted && self.graph.node(node.a).op == Op::Add {
                    a.abs_diff(b).min(wrapped)
                } else {
                    a.abs_diff(b)
                };
                (gap as f64 + 1.0).ln_1p()
            }
            Op::Slt | Op::Sle => {
                let (a, b, width) = operands();
                (signed(a, width).abs_diff(signed(b, width)) as f64 + 1.0).ln_1p()
            }
            Op::FCmp => floats_apart(operands().0, operands().1, operands().2),
            _ if wanted => UNKNOWN,
            op if is_string_comparison(op) => self.strings_apart(node),
            _ => self.metric.between(value(id), 0, node.width),
        };
        gap.max(f64::MIN_POSITIVE)
    }

    fn strings_apart(&self, comparison: &Node) -> f64 {
        let bytes = |list| self.graph.list(list).iter().map(|id| (self.value)(*id) as u8);
        bytes_apart(bytes(comparison.a).zip(bytes(comparison.b)))
    }
}
