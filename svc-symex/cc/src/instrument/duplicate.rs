//! Copies a function's blocks to create its traced body.

use std::collections::HashMap;

use super::survey::Body;
use crate::llvm::{Block, Module, Opcode, Value};

pub(super) struct Duplicate {
    blocks: HashMap<Block, Block>,
    values: HashMap<Value, Value>,
}

impl Duplicate {
    /// In the copy, every `invoke` returns to a block of its own, where its result can be traced.
    pub(super) fn of(module: &Module, body: &Body) -> Self {
        let Module { context, builder, .. } = *module;
        let blocks = body.blocks.iter().map(|it| (it.block, context.append_block(body.function))).collect();
        let mut duplicate = Self { blocks, values: HashMap::new() };
        let mut returns = HashMap::new();
        let mut phis = Vec::new();
        for block in &body.blocks {
            builder.move_to_end(duplicate.block(block.block));
            for &original in &block.instructions {
                let copy = if original.is(Opcode::PHI) {
                    phis.push((original, block.block));
                    builder.phi(original.type_of())
                } else {
                    duplicate.copy(module, original)
                };
                duplicate.values.insert(original, copy);
            }
            let terminator = duplicate.value(block.block.terminator());
            for (index, successor) in (0..).zip(block.block.terminator().successors()) {
                terminator.set_successor(index, duplicate.block(successor));
            }
            if terminator.is(Opcode::INVOKE) {
                let landing = context.append_block(body.function);
                builder.move_to_end(landing);
                builder.jump(terminator.successor(0));
                terminator.set_successor(0, landing);
                returns.insert((block.block, block.block.terminator().successor(0)), landing);
            }
        }
        for (phi, block) in phis {
            for (value, from) in phi.incoming() {
                if let Some(&from) = returns.get(&(from, block)).or(duplicate.blocks.get(&from)) {
                    duplicate.value(phi).add_incoming(duplicate.value(value), from);
                }
            }
        }
        duplicate
    }

    fn copy(&self, module: &Module, original: Value) -> Value {
        let copy = original.duplicate();
        for (index, operand) in (0..).zip(original.operands()) {
            if let Some(&replacement) = self.values.get(&operand) {
                copy.set_operand(index, replacement);
            }
        }
        module.builder.insert(copy);
        copy
    }

    pub(super) fn block(&self, original: Block) -> Block {
        self.blocks[&original]
    }

    /// The copy of an instruction. Both bodies share all other values.
    pub(super) fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }
}
