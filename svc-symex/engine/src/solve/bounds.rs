//! Interval analysis of expressions, which rules out most impossible goals before they become queries.

use inquest_symex_runner::{ExecutionTrace, MAX_ARGS, MAX_INPUT_BYTES, Node, Op};

use super::bits::{mask, signed};
use super::constraint::Allowed;

/// The values from `low` to `low + span`, which may wrap around.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    low: u64,
    span: u64,
}

impl Bounds {
    /// Computes a node's bounds. `known` has the bounds of all earlier nodes.
    pub(super) fn of(trace: &ExecutionTrace, node: &Node, known: &[Bounds]) -> Self {
        let all = mask(node.width);
        match Self::narrowed(trace, node, known) {
            Some(Self { low, span }) if span < all => Self { low: low & all, span },
            _ => Self { low: 0, span: all },
        }
    }

    pub(super) fn admit(self, allowed: &Allowed, width: u8) -> bool {
        match allowed {
            Allowed::Between(low, high) => self.meets(Self { low: *low, span: high - low }, width),
            Allowed::NoneOf(_) => true,
        }
    }

    fn meets(self, other: Self, width: u8) -> bool {
        let starts_within =
            |inner: Self, outer: Self| inner.low.wrapping_sub(outer.low) & mask(width) <= outer.span;
        starts_within(self, other) || starts_within(other, self)
    }

    /// The minimum and maximum as unsigned values.
    fn unsigned(self, width: u8) -> (u64, u64) {
        let high = self.low.checked_add(self.span).filter(|high| *high <= mask(width));
        high.map_or((0, mask(width)), |high| (self.low, high))
    }

    fn narrowed(trace: &ExecutionTrace, node: &Node, known: &[Bounds]) -> Option<Self> {
        let between = |low: u64, high: u64| Some(Self { low, span: high - low });
        let unsigned = |id: u32| known[id as usize].unsigned(trace.node(id).width);
        let (a, b) = (|| known[node.a as usize], || known[node.b as usize]);
        let constant = || Some(b()).filter(|b| b.span == 0).map(|b| b.low);
        let scaled = |factor: u64| {
            Some(Self { low: a().low.wrapping_mul(factor), span: a().span.checked_mul(factor)? })
        };
        match node.op {
            Op::Const => between(node.value, node.value),
            Op::ArgCount => between(0, MAX_ARGS as u64),
            // A string can be made longer than it was in the run.
            Op::Length | Op::Find | Op::Search => between(0, MAX_INPUT_BYTES as u64),
            Op::ZExt => between(unsigned(node.a).0, unsigned(node.a).1),
            Op::SExt => {
                let width = trace.node(node.a).width;
                let sign = 1 << (width - 1);
                let (low, high) = Self { low: a().low ^ sign, ..a() }.unsigned(width);
                Some(Self { low: signed(low ^ sign, width) as u64, span: high - low })
            }
            Op::Extract if node.b == 0 => Some(a()),
            Op::Add => {
                Some(Self { low: a().low.wrapping_add(b().low), span: a().span.checked_add(b().span)? })
            }
            Op::Sub => {
                let low = a().low.wrapping_sub(b().low).wrapping_sub(b().span);
                Some(Self { low, span: a().span.checked_add(b().span)? })
            }
            Op::Mul => scaled(constant()?),
            Op::Shl => scaled(1_u64.checked_shl(constant()?.try_into().ok()?)?),
            Op::LShr => between(0, unsigned(node.a).1.checked_shr(constant()?.try_into().ok()?)?),
            Op::UDiv => between(0, unsigned(node.a).1.checked_div(constant()?)?),
            Op::URem => between(0, constant()?.checked_sub(1)?),
            Op::And => between(0, unsigned(node.a).1.min(unsigned(node.b).1)),
            Op::Or | Op::Xor => {
                between(0, u64::MAX.unbounded_shr((unsigned(node.a).1 | unsigned(node.b).1).leading_zeros()))
            }
            Op::Ite => {
                let (then, otherwise) = (unsigned(node.b), unsigned(node.c));
                between(then.0.min(otherwise.0), then.1.max(otherwise.1))
            }
            Op::Eq | Op::Ne if !a().meets(b(), trace.node(node.a).width) => between(node.value, node.value),
            _ => None,
        }
    }
}
