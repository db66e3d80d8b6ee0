//! Adds counters for how often each block runs, which saturate at 255.

use super::duplicate::Duplicate;
use super::hooks::Hooks;
use super::survey::{Body, Counter};
use crate::llvm::{IntPredicate, Module, Opcode, Value};

pub(super) fn count_fast(hooks: &Hooks, body: &Body) {
    for counter in &body.counters {
        increment(hooks, counter, counter.before);
    }
}

/// Adds counters to the traced body. It also stores the current block, so that a crash can be located within that
/// block.
pub(super) fn count_traced(hooks: &Hooks, body: &Body, duplicate: &Duplicate) {
    for counter in &body.counters {
        increment(hooks, counter, duplicate.value(counter.before));
        if counter.side.is_none() {
            hooks.store(hooks.counter(counter.index), hooks.current_block).set_volatile(1);
        }
    }
}

fn increment(hooks: &Hooks, counter: &Counter, before: Value) {
    let Module { context, builder, .. } = *hooks.module;
    let (byte, address) = (context.int(8), hooks.counter(counter.index));
    builder.move_before(before, before);
    let count = hooks.load(byte, address);
    let mut counts = builder.compare(IntPredicate::NE, count, byte.constant(u8::MAX.into()));
    if let Some(side) = counter.side {
        // Comparing `i1` values instead would leave the code generator's fast path, and double the compile time.
        let is_taken =
            builder.binary(Opcode::XOR, before.condition(), context.int(1).constant((!side).into()));
        counts = builder.binary(Opcode::AND, counts, is_taken);
    }
    let sum = builder.binary(Opcode::ADD, count, builder.cast(Opcode::ZEXT, counts, byte));
    // The store is volatile because a count that is kept in a register would be lost in a crash.
    hooks.store(sum, address).set_volatile(1);
}
