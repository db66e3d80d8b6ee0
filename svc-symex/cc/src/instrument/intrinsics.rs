//! Tracing arithmetic intrinsics, by computing each again from plain instructions and tracing those.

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
                let width = u64::from(result.width);
                let Some(amount) = argument(2).integer().map(|it| it % width).filter(|it| *it != 0) else {
                    return;
                };
                let left = if direction == "fshl" { amount } else { width - amount };
                let high = self.apply_constant(Opcode::SHL, a, left);
                let low = self.apply_constant(Opcode::LSHR, argument(1), width - left);
                self.apply(Opcode::OR, high, low)
            }
            _ => return,
        };
        self.set_shadow(call, self.shadow(equivalent));
    }

    /// Traces a field of what `llvm.sadd.with.overflow` and its kin return.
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
            _ => return,
        };
        self.set_shadow(field, self.shadow(equivalent));
    }

    /// The shadow of a float whose bits are combined with a mask.
    pub(super) fn mask_float(&mut self, opcode: Opcode, value: Value, mask: u64) -> Value {
        let width = 8 * self.hooks.module.stored_bytes(value.type_of()) as u32;
        let bits = self.convert(Opcode::BITCAST, value, width);
        let masked = self.apply_constant(opcode, bits, mask);
        self.shadow(masked)
    }

    pub(super) fn convert(&mut self, opcode: Opcode, value: Value, width: u32) -> Value {
        let converted = self.builder.cast(opcode, value, self.hooks.module.context.int(width));
        if converted == value { value } else { self.compute(converted) }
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
