//! Instruments arithmetic and control flow.
//!
//! Each scalar in the traced body gets a shadow: the id of its expression, or zero if it does not depend on the input.
//! Hooks also receive the real operands, so the runtime can detect and drop a stale shadow.

use std::collections::{HashMap, HashSet};

use inquest_symex_abi::expr::Op;
use inquest_symex_abi::map::Predicate;

use super::classify::{self, scalar};
use super::duplicate::Duplicate;
use super::hooks::Hooks;
use super::survey::Body;
use crate::llvm::{Block, Builder, Opcode, Value};

pub(super) struct Tracer<'a> {
    pub(super) hooks: &'a Hooks<'a>,
    pub(super) builder: Builder,
    pub(super) named_parameters: u64,
    /// For each variable whose address never escapes, the variable that holds its shadow.
    pub(super) shadow_variables: HashMap<Value, Value>,
    shadows: HashMap<Value, Value>,
    /// The instructions that get no shadow, because the hook of their branch builds their expression on demand.
    deferred: HashSet<Value>,
    /// The shadows of the fields of each pair of scalars.
    pub(super) pairs: HashMap<Value, [Value; 2]>,
}

pub(super) fn trace(
    hooks: &Hooks,
    body: &Body,
    duplicate: &Duplicate,
    sites: &HashMap<Value, u32>,
    entry: Block,
) {
    let builder = hooks.module.builder;
    let (shadow_variables, shadows, pairs) = Default::default();
    let named_parameters = body.function.parameters().count() as u64;
    let terminators = body.blocks.iter().map(|block| block.block.terminator());
    let deferred = terminators.flat_map(used_only_by_branch).map(|it| duplicate.value(it)).collect();
    let mut tracer = Tracer { hooks, builder, deferred, named_parameters, shadow_variables, shadows, pairs };
    builder.move_to_end(entry);
    tracer.add_shadow_variables(&body.variables);
    let traced_entry = duplicate.block(body.blocks[0].block);
    let first = traced_entry.instructions().next().unwrap_or(traced_entry.terminator());
    builder.move_before(first, first);
    tracer.clear_shadow_variables(&body.variables);
    tracer.receive_parameters(body.function);

    let mut phis = Vec::new();
    for block in &body.blocks {
        for &original in &block.instructions {
            let instruction = duplicate.value(original);
            if instruction.is(Opcode::PHI) {
                if scalar(instruction.type_of()).is_some() {
                    builder.move_before(instruction, instruction);
                    tracer.set_shadow(instruction, builder.phi(hooks.expression_type()));
                    phis.push(instruction);
                }
                continue;
            }
            tracer.visit(instruction, sites.get(&original).map(|index| hooks.site(*index)));
            if instruction.is_must_tail_call() {
                break;
            }
        }
    }
    for phi in phis {
        for (value, from) in phi.incoming() {
            tracer.shadow(phi).add_incoming(tracer.shadow(value), from);
        }
    }
}

impl Tracer<'_> {
    pub(super) fn shadow(&self, value: Value) -> Value {
        self.shadows.get(&value).copied().unwrap_or_else(|| self.hooks.concrete())
    }

    pub(super) fn pair(&self, value: Value) -> [Value; 2] {
        self.pairs.get(&value).copied().unwrap_or([self.hooks.concrete(); 2])
    }

    pub(super) fn set_shadow(&mut self, value: Value, shadow: Value) {
        if shadow != self.hooks.concrete() {
            self.shadows.insert(value, shadow);
        }
    }

    pub(super) fn may_be_symbolic(&self, value: Value) -> bool {
        self.shadows.contains_key(&value)
    }

    /// Moves to where the instruction's result is first available.
    pub(super) fn move_after(&self, instruction: Value) {
        let next = instruction.next_instruction().unwrap_or_else(|| instruction.successor(0).terminator());
        self.builder.move_before(next, instruction);
    }

    fn visit(&mut self, instruction: Value, site: Option<Value>) {
        let hooks = self.hooks;
        self.builder.move_before(instruction, instruction);
        match (instruction.opcode(), site) {
            _ if self.deferred.contains(&instruction) => {}
            (Opcode::BR, Some(site)) if self.deferred.contains(&instruction.condition()) => {
                self.compare(site, instruction.condition())
            }
            (Opcode::BR, Some(site)) => self.branch(site, instruction.condition()),
            (Opcode::SWITCH, Some(site)) => {
                let value = instruction.operand(0);
                hooks.notify("switch", &[site, self.shadow(value), hooks.bits(value)]);
            }
            (Opcode::SELECT, Some(site)) => {
                let [condition, then, otherwise] = [0, 1, 2].map(|index| instruction.operand(index));
                self.branch(site, condition);
                let shadow = self.builder.select(condition, self.shadow(then), self.shadow(otherwise));
                self.set_shadow(instruction, shadow);
            }
            (Opcode::RET, _) => self.pass_result(instruction),
            (Opcode::CALL | Opcode::INVOKE, _) => self.call(instruction, site),
            (Opcode::LOAD, _) => self.load(instruction, site),
            (Opcode::STORE, _) => self.store(instruction, site),
            (Opcode::INSERT_VALUE, _) if classify::is_pair(instruction.type_of()) => {
                let mut fields = self.pair(instruction.operand(0));
                fields[usize::from(!instruction.extracts_first())] = self.shadow(instruction.operand(1));
                self.pairs.insert(instruction, fields);
            }
            (Opcode::EXTRACT_VALUE, _) if self.pairs.contains_key(&instruction.operand(0)) => {
                let fields = self.pair(instruction.operand(0));
                self.set_shadow(instruction, fields[usize::from(!instruction.extracts_first())]);
            }
            (Opcode::GEP, _) => self.element_address(instruction, site),
            _ if scalar(instruction.type_of()).is_some() => {
                // Of the remaining instructions, only a division has a site.
                if let Some(site) = site.filter(|_| self.may_be_symbolic(instruction.operand(1))) {
                    let divisor = instruction.operand(1);
                    hooks.notify("divisor", &[site, self.shadow(divisor), hooks.bits(divisor)]);
                }
                self.move_after(instruction);
                self.compute(instruction);
            }
            _ => {}
        }
    }

    fn branch(&self, site: Value, condition: Value) {
        let hooks = self.hooks;
        let [left, right] = match classify::comparison(condition) {
            Some(_) => [0, 1].map(|index| hooks.bits(condition.operand(index))),
            None => [hooks.number(0); 2],
        };
        hooks.notify("branch", &[site, self.shadow(condition), hooks.bits(condition), left, right]);
    }

    fn compare(&self, site: Value, condition: Value) {
        let hooks = self.hooks;
        let Some(comparison) = classify::comparison(condition) else { return };
        let operands = [0, 1].map(|index| condition.operand(index));
        let [(a, left_extension), (b, right_extension)] =
            operands.map(|it| match self.deferred.contains(&it) {
                true => (self.shadow(it.operand(0)), if it.is(Opcode::SEXT) { Op::SExt } else { Op::ZExt }),
                false => (self.shadow(it), Op::Const),
            });
        let (op, is_swapped) = relation(comparison.predicate);
        let fields = [
            op as u8,
            comparison.width,
            left_extension as u8,
            right_extension as u8,
            is_swapped.into(),
            0,
            0,
            0,
        ];
        let taken = self.builder.binary(Opcode::SHL, hooks.bits(condition), hooks.number(40));
        let shape = self.builder.binary(Opcode::OR, taken, hooks.number(u64::from_le_bytes(fields)));
        hooks.notify("compare", &[site, shape, a, b, hooks.bits(operands[0]), hooks.bits(operands[1])]);
    }

    /// Adds a shadow for an instruction that only computes a scalar, and returns the instruction.
    pub(super) fn compute(&mut self, value: Value) -> Value {
        if value.is(Opcode::EXTRACT_VALUE) {
            self.checked_arithmetic(value);
        } else if value.as_instruction().is_some()
            && value.operands().any(|operand| self.may_be_symbolic(operand))
            && let Some(shadow) = self.operation(value)
        {
            self.set_shadow(value, shadow);
        }
        value
    }

    fn operation(&mut self, instruction: Value) -> Option<Value> {
        let hooks = self.hooks;
        let first = instruction.operand(0);
        let (from, to) = (scalar(first.type_of())?.width, scalar(instruction.type_of())?.width);
        let binary = |op: Op, mask: u8, a: Value, b: Value| {
            let shape = hooks.pack(&[op as u32, from, to, mask.into()]);
            let values = [a, b, instruction].map(|value| hooks.bits(value));
            hooks.expression("binary", &[&[shape, self.shadow(a), self.shadow(b)], &values[..]].concat())
        };
        if let Some(op) = arithmetic(instruction.opcode()) {
            return Some(binary(op, 0, first, instruction.operand(1)));
        }
        if let Some(comparison) = classify::comparison(instruction) {
            let (second, (op, is_swapped)) = (instruction.operand(1), relation(comparison.predicate));
            let mask = if let Predicate::Float(mask) = comparison.predicate { mask } else { 0 };
            return Some(if is_swapped {
                binary(op, mask, second, first)
            } else {
                binary(op, mask, first, second)
            });
        }
        let op = match instruction.opcode() {
            Opcode::SELECT => {
                let operands = [0, 1, 2].map(|index| instruction.operand(index));
                let (shadows, values) =
                    (operands.map(|it| self.shadow(it)), operands.map(|it| hooks.bits(it)));
                return Some(
                    hooks.expression("select", &[&[hooks.pack(&[to])], &shadows[..], &values[..]].concat()),
                );
            }
            Opcode::FNEG => return Some(self.mask_float(Opcode::XOR, first, 1 << (to - 1))),
            Opcode::FREEZE
            | Opcode::BITCAST
            | Opcode::PTR_TO_INT
            | Opcode::INT_TO_PTR
            | Opcode::FP_EXT
            | Opcode::FP_TRUNC
                if from == to =>
            {
                return Some(self.shadow(first));
            }
            Opcode::TRUNC | Opcode::PTR_TO_INT => Op::Extract,
            Opcode::ZEXT | Opcode::INT_TO_PTR => Op::ZExt,
            Opcode::SEXT => Op::SExt,
            Opcode::FP_TO_SI => Op::FpToSi,
            Opcode::FP_TO_UI => Op::FpToUi,
            Opcode::SI_TO_FP => Op::SiToFp,
            Opcode::UI_TO_FP => Op::UiToFp,
            Opcode::FP_EXT | Opcode::FP_TRUNC => Op::FpResize,
            _ => return None,
        };
        let shape = hooks.pack(&[op as u32, from, to]);
        Some(
            hooks.expression(
                "convert",
                &[shape, self.shadow(first), hooks.bits(first), hooks.bits(instruction)],
            ),
        )
    }
}

/// The comparison of integers that only this branch uses, and the extensions that only that comparison uses.
fn used_only_by_branch(terminator: Value) -> Vec<Value> {
    let has_one_user = |value: &Value| value.users().nth(1).is_none();
    let condition = classify::is_conditional_branch(terminator).then(|| terminator.condition());
    let comparison =
        condition.filter(|it| it.is(Opcode::ICMP) && classify::comparison(*it).is_some() && has_one_user(it));
    let is_extension = |it: &Value| (it.is(Opcode::ZEXT) || it.is(Opcode::SEXT)) && has_one_user(it);
    comparison.into_iter().flat_map(|it| it.operands().filter(is_extension).chain([it])).collect()
}

/// The operation of a predicate, and whether it takes the operands the other way round.
fn relation(predicate: Predicate) -> (Op, bool) {
    match predicate {
        Predicate::Eq => (Op::Eq, false),
        Predicate::Ne => (Op::Ne, false),
        Predicate::Ult => (Op::Ult, false),
        Predicate::Ule => (Op::Ule, false),
        Predicate::Slt => (Op::Slt, false),
        Predicate::Sle => (Op::Sle, false),
        Predicate::Ugt => (Op::Ult, true),
        Predicate::Uge => (Op::Ule, true),
        Predicate::Sgt => (Op::Slt, true),
        Predicate::Sge => (Op::Sle, true),
        Predicate::Float(_) => (Op::FCmp, false),
    }
}

fn arithmetic(opcode: Opcode) -> Option<Op> {
    Some(match opcode {
        Opcode::ADD => Op::Add,
        Opcode::SUB => Op::Sub,
        Opcode::MUL => Op::Mul,
        Opcode::UDIV => Op::UDiv,
        Opcode::SDIV => Op::SDiv,
        Opcode::UREM => Op::URem,
        Opcode::SREM => Op::SRem,
        Opcode::SHL => Op::Shl,
        Opcode::LSHR => Op::LShr,
        Opcode::ASHR => Op::AShr,
        Opcode::AND => Op::And,
        Opcode::OR => Op::Or,
        Opcode::XOR => Op::Xor,
        Opcode::FADD => Op::FAdd,
        Opcode::FSUB => Op::FSub,
        Opcode::FMUL => Op::FMul,
        Opcode::FDIV => Op::FDiv,
        _ => return None,
    })
}
