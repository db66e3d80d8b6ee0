//! Evaluates expressions on concrete values.

use std::cmp::Ordering;

use crate::{ExecutionTrace, ExprId, Node, Op};

impl ExecutionTrace {
    /// Computes one node from the values of its dependencies. Returns `None` for input nodes and black-box terms.
    ///
    /// Division by zero and oversized shifts follow SMT-LIB, so that the results agree with an SMT solver's.
    pub fn evaluate(&self, id: ExprId, value_of: impl Fn(ExprId) -> u64) -> Option<u64> {
        let node = self.node(id);
        let operand = |id: ExprId| Bits { value: value_of(id), width: self.node(id).width };
        let value = match node.op {
            Op::Input | Op::Length | Op::ArgCount | Op::BoxResult | Op::BoxOutput => return None,
            Op::Const => node.value,
            Op::Ite => value_of(if value_of(node.a) != 0 { node.b } else { node.c }),
            Op::Table => {
                let entry = self.list(node.b).get(value_of(node.a) as usize);
                entry.map_or(node.value, |entry| self.node(*entry).value)
            }
            Op::Find => {
                let (needle, list) = (value_of(node.a), self.list(node.b));
                list.iter().position(|byte| value_of(*byte) == needle).unwrap_or(list.len()) as u64
            }
            Op::Search => {
                let (within, sought) = (self.list(node.a), self.list(node.b));
                let fold = |id: &ExprId| match value_of(*id) as u8 {
                    byte if node.c == 0 => byte,
                    byte => byte.to_ascii_lowercase(),
                };
                let is_sought = |window: &[ExprId]| window.iter().map(fold).eq(sought.iter().map(fold));
                within.windows(sought.len().max(1)).position(is_sought).unwrap_or(within.len()) as u64
            }
            Op::MemCmp | Op::StrCmp | Op::StrCaseCmp => {
                let bytes = |list| self.list(list).iter().map(|byte| value_of(*byte) as u8);
                compare(node.op, bytes(node.a).zip(bytes(node.b))) as i64 as u64
            }
            _ if node.operand_count() == 1 => unary(node, operand(node.a))?,
            _ => binary(node, operand(node.a), operand(node.b))?,
        };
        Some(value & mask(node.width))
    }
}

#[inline]
pub(crate) fn mask(width: u8) -> u64 {
    u64::MAX.unbounded_shr(64 - u32::from(width.min(64)))
}

#[derive(Clone, Copy)]
struct Bits {
    value: u64,
    width: u8,
}

impl Bits {
    fn signed(self) -> i64 {
        let unused = 64 - u32::from(self.width);
        (self.value << unused) as i64 >> unused
    }

    fn float(self) -> f64 {
        if self.width == 32 { f32::from_bits(self.value as u32).into() } else { f64::from_bits(self.value) }
    }
}

/// Rounds a result to the given width. Computing in double precision and then rounding gives the same result as
/// computing in single precision.
fn float_bits(value: f64, width: u8) -> u64 {
    if width == 32 { (value as f32).to_bits().into() } else { value.to_bits() }
}

fn compare(op: Op, pairs: impl Iterator<Item = (u8, u8)>) -> Ordering {
    let fold = |byte: u8| if op == Op::StrCaseCmp { byte.to_ascii_lowercase() } else { byte };
    pairs
        .map(|(left, right)| (fold(left), fold(right)))
        .find(|(left, right)| left != right || (*left == 0 && op != Op::MemCmp))
        .map_or(Ordering::Equal, |(left, right)| left.cmp(&right))
}

#[inline]
fn unary(node: &Node, a: Bits) -> Option<u64> {
    Some(match node.op {
        Op::ZExt => a.value,
        Op::SExt => a.signed() as u64,
        Op::Extract => a.value.unbounded_shr(node.b),
        Op::FpToSi => a.float() as i64 as u64,
        Op::FpToUi => a.float() as u64,
        Op::SiToFp if node.width == 32 => (a.signed() as f32).to_bits().into(),
        Op::UiToFp if node.width == 32 => (a.value as f32).to_bits().into(),
        Op::SiToFp => (a.signed() as f64).to_bits(),
        Op::UiToFp => (a.value as f64).to_bits(),
        Op::FpResize => float_bits(a.float(), node.width),
        _ => return None,
    })
}

#[inline]
fn binary(node: &Node, a: Bits, b: Bits) -> Option<u64> {
    let shift = b.value.min(64) as u32;
    Some(match node.op {
        Op::Add => a.value.wrapping_add(b.value),
        Op::Sub => a.value.wrapping_sub(b.value),
        Op::Mul => a.value.wrapping_mul(b.value),
        Op::UDiv => a.value.checked_div(b.value).unwrap_or(u64::MAX),
        Op::URem => a.value.checked_rem(b.value).unwrap_or(a.value),
        Op::SDiv if b.value == 0 && a.signed() < 0 => 1,
        Op::SDiv if b.value == 0 => u64::MAX,
        Op::SDiv => a.signed().wrapping_div(b.signed()) as u64,
        Op::SRem if b.value == 0 => a.value,
        Op::SRem => a.signed().wrapping_rem(b.signed()) as u64,
        Op::Shl => a.value.unbounded_shl(shift),
        Op::LShr => a.value.unbounded_shr(shift),
        Op::AShr => a.signed().unbounded_shr(shift) as u64,
        Op::And => a.value & b.value,
        Op::Or => a.value | b.value,
        Op::Xor => a.value ^ b.value,
        Op::Eq => (a.value == b.value).into(),
        Op::Ne => (a.value != b.value).into(),
        Op::Ult => (a.value < b.value).into(),
        Op::Ule => (a.value <= b.value).into(),
        Op::Slt => (a.signed() < b.signed()).into(),
        Op::Sle => (a.signed() <= b.signed()).into(),
        Op::Concat => a.value.unbounded_shl(b.width.into()) | b.value,
        Op::FAdd => float_bits(a.float() + b.float(), node.width),
        Op::FSub => float_bits(a.float() - b.float(), node.width),
        Op::FMul => float_bits(a.float() * b.float(), node.width),
        Op::FDiv => float_bits(a.float() / b.float(), node.width),
        Op::FCmp => {
            let relation = match a.float().partial_cmp(&b.float()) {
                Some(Ordering::Equal) => 1,
                Some(Ordering::Greater) => 2,
                Some(Ordering::Less) => 4,
                None => 8,
            };
            (node.c & relation != 0).into()
        }
        _ => return None,
    })
}
