//! Instruments arithmetic intrinsics, by recomputing each from plain instructions and tracing those instructions.

use super::classify::{self, scalar};
use super::tracer::Tracer;
use crate::llvm::{IntPredicate, Opcode, Value};

impl Tracer<'_> {
    pub(super) fn intrinsic(&mut self, call: Value, name: &str) {
        let Some(result) = scalar(call.type_of()) else { return };
        if !call.arguments().any(|argument| self.may_be_symbolic(argument)) {
            return;
        }
        self.move_after(call);
        let argument = |index| call.operand(index);
        let (a, zero) = (argument(0), call.type_of().zero());
        let equivalent = match name.split('.').collect::<Vec<_>>()[..] {
            ["expect", ..] => a,
            ["smax", ..] => self.choose(IntPredicate::SGT, a, argument(1), a, argument(1)),
            ["smin", ..] => self.choose(IntPredicate::SLT, a, argument(1), a, argument(1)),
            ["umax", ..] => self.choose(IntPredicate::UGT, a, argument(1), a, argument(1)),
            ["umin", ..] => self.choose(IntPredicate::ULT, a, argument(1), a, argument(1)),
            ["abs", ..] => {
                let negated = self.apply(Opcode::SUB, zero, a);
                self.choose(IntPredicate::SLT, a, zero, negated, a)
            }
            ["usub", "sat", ..] => {
                let difference = self.apply(Opcode::SUB, a, argument(1));
                self.choose(IntPredicate::ULT, a, argument(1), zero, difference)
            }
            ["fmuladd", ..] => {
                let product = self.apply(Opcode::FMUL, a, argument(1));
                self.apply(Opcode::FADD, product, argument(2))
            }
            ["fabs", ..] => {
                let shadow = self.mask_float(Opcode::AND, a, (1 << (result.width - 1)) - 1);
                return self.set_shadow(call, shadow);
            }
            ["bswap", ..] => self.swap_bytes(a, result.width.into()),
            [direction @ ("fshl" | "fshr"), ..] => {
                self.funnel(direction == "fshl", a, argument(1), argument(2))
            }
            ["uadd", "sat", ..] => {
                let (sum, maximum) = (self.apply(Opcode::ADD, a, argument(1)), all_ones(a));
                self.choose(IntPredicate::ULT, sum, a, maximum, sum)
            }
            [order @ ("scmp" | "ucmp"), ..] => {
                let less = if order == "scmp" { IntPredicate::SLT } else { IntPredicate::ULT };
                let otherwise = self.choose(less, argument(1), a, call.type_of().constant(1), zero);
                self.choose(less, a, argument(1), all_ones(call), otherwise)
            }
            ["ctpop", ..] if result.width % 8 == 0 => self.count_ones(a),
            ["cttz", ..] if result.width % 8 == 0 => {
                let (less_one, inverse) =
                    (self.apply(Opcode::ADD, a, all_ones(a)), self.apply(Opcode::XOR, a, all_ones(a)));
                let below = self.apply(Opcode::AND, less_one, inverse);
                self.count_ones(below)
            }
            ["ctlz", ..] if result.width % 8 == 0 => {
                let smeared = (0..result.width.ilog2()).fold(a, |bits, step| {
                    let shifted = self.apply_constant(Opcode::LSHR, bits, 1 << step);
                    self.apply(Opcode::OR, bits, shifted)
                });
                let above = self.apply(Opcode::XOR, smeared, all_ones(a));
                self.count_ones(above)
            }
            _ => return,
        };
        self.set_shadow(call, self.shadow(equivalent));
    }

    /// Traces a field of the result of `llvm.sadd.with.overflow` or a related intrinsic.
    pub(super) fn checked_arithmetic(&mut self, field: Value) {
        let call = field.operand(0);
        let Some(name) = classify::intrinsic(call) else { return };
        let Some((operation, _)) = name.split_once(".with.overflow.") else { return };
        let (a, b) = (call.operand(0), call.operand(1));
        let Some(width) = scalar(a.type_of()).map(|it| it.width) else { return };
        let opcode = match operation {
            "sadd" | "uadd" => Opcode::ADD,
            "ssub" | "usub" => Opcode::SUB,
            _ => Opcode::MUL,
        };
        let result = self.apply(opcode, a, b);
        let equivalent = match operation {
            _ if field.extracts_first() => result,
            "uadd" => self.test(IntPredicate::ULT, result, a),
            "usub" => self.test(IntPredicate::ULT, a, b),
            "sadd" | "ssub" => {
                let (from, to) = if opcode == Opcode::ADD { (result, a) } else { (a, result) };
                let went_down = self.test(IntPredicate::SLT, from, to);
                let is_negative = self.test(IntPredicate::SLT, b, b.type_of().zero());
                self.apply(Opcode::XOR, went_down, is_negative)
            }
            _ if width <= 32 => {
                let widen = if operation == "smul" { Opcode::SEXT } else { Opcode::ZEXT };
                let [a, b, result] = [a, b, result].map(|value| self.convert(widen, value, 64));
                let exact = self.apply(Opcode::MUL, a, b);
                self.test(IntPredicate::NE, exact, result)
            }
            _ => self.product_overflows(a, b, operation == "smul"),
        };
        self.set_shadow(field, self.shadow(equivalent));
    }

    /// The shadow of a float whose bits are combined with a mask.
    pub(super) fn mask_float(&mut self, opcode: Opcode, value: Value, mask: u64) -> Value {
        let value = match classify::is_extended(value.type_of()) {
            true => {
                self.compute(self.builder.cast(Opcode::FP_TRUNC, value, self.hooks.module.context.double()))
            }
            false => value,
        };
        let width = 8 * self.hooks.module.stored_bytes(value.type_of()) as u32;
        let bits = self.convert(Opcode::BITCAST, value, width);
        let masked = self.apply_constant(opcode, bits, mask);
        self.shadow(masked)
    }

    pub(super) fn convert(&mut self, opcode: Opcode, value: Value, width: u32) -> Value {
        let converted = self.builder.cast(opcode, value, self.hooks.module.context.int(width));
        if converted == value { value } else { self.compute(converted) }
    }

    /// Tests a 64-bit multiplication for overflow, since there is no wider type. The test is wrong only for a product
    /// of `i64::MIN`.
    fn product_overflows(&mut self, a: Value, b: Value, is_signed: bool) -> Value {
        let (zero, one) = (a.type_of().zero(), a.type_of().constant(1));
        let [a, b] = [a, b].map(|factor| match is_signed {
            true => {
                let negated = self.apply(Opcode::SUB, zero, factor);
                self.choose(IntPredicate::SLT, factor, zero, negated, factor)
            }
            false => factor,
        });
        let maximum = self.apply_constant(Opcode::LSHR, all_ones(a), is_signed.into());
        let divisor = self.choose(IntPredicate::EQ, b, zero, one, b);
        let limit = self.apply(Opcode::UDIV, maximum, divisor);
        self.test(IntPredicate::ULT, limit, a)
    }

    /// A funnel shift: shifts `high` and `low` as one number, and returns the half that the shift goes towards.
    fn funnel(&mut self, is_left: bool, high: Value, low: Value, amount: Value) -> Value {
        let width = u64::from(high.type_of().int_width());
        let amount = self.apply_constant(Opcode::UREM, amount, width);
        let (towards, away, kept, entering) = match is_left {
            true => (Opcode::SHL, Opcode::LSHR, high, low),
            false => (Opcode::LSHR, Opcode::SHL, low, high),
        };
        let kept = self.apply(towards, kept, amount);
        let entering = match amount.integer() {
            Some(0) => return kept,
            Some(amount) => self.apply_constant(away, entering, width - amount),
            // In two steps, since a shift by the whole width is undefined.
            None => {
                let rest = self.apply(Opcode::SUB, high.type_of().constant(width - 1), amount);
                let started = self.apply_constant(away, entering, 1);
                self.apply(away, started, rest)
            }
        };
        self.apply(Opcode::OR, kept, entering)
    }

    /// Adds neighbouring bits, then pairs, then nibbles, and then all bytes by a multiplication.
    fn count_ones(&mut self, value: Value) -> Value {
        let width = value.type_of().int_width();
        let each_byte = (u64::MAX / 0xff) >> (64 - width);
        let bytes = [(1, 0x55), (2, 0x33), (4, 0x0f)].into_iter().fold(value, |counts, (shift, mask)| {
            let shifted = self.apply_constant(Opcode::LSHR, counts, shift);
            let [low, high] =
                [counts, shifted].map(|it| self.apply_constant(Opcode::AND, it, mask * each_byte));
            self.apply(Opcode::ADD, low, high)
        });
        let sums = self.apply_constant(Opcode::MUL, bytes, each_byte);
        self.apply_constant(Opcode::LSHR, sums, u64::from(width) - 8)
    }

    fn swap_bytes(&mut self, value: Value, width: u64) -> Value {
        (0..width).step_by(8).fold(value.type_of().zero(), |swapped, shift| {
            let shifted = self.apply_constant(Opcode::LSHR, value, shift);
            let byte = self.apply_constant(Opcode::AND, shifted, 0xff);
            let placed = self.apply_constant(Opcode::SHL, byte, width - 8 - shift);
            self.apply(Opcode::OR, swapped, placed)
        })
    }

    fn apply(&mut self, opcode: Opcode, left: Value, right: Value) -> Value {
        self.compute(self.builder.binary(opcode, left, right))
    }

    fn apply_constant(&mut self, opcode: Opcode, left: Value, right: u64) -> Value {
        self.apply(opcode, left, left.type_of().constant(right))
    }

    fn test(&mut self, predicate: IntPredicate, left: Value, right: Value) -> Value {
        self.compute(self.builder.compare(predicate, left, right))
    }

    fn choose(
        &mut self,
        predicate: IntPredicate,
        left: Value,
        right: Value,
        then: Value,
        otherwise: Value,
    ) -> Value {
        let condition = self.test(predicate, left, right);
        self.compute(self.builder.select(condition, then, otherwise))
    }
}

/// The integer of this value's type that has every bit set.
fn all_ones(like: Value) -> Value {
    like.type_of().constant(u64::MAX >> (64 - like.type_of().int_width()))
}
