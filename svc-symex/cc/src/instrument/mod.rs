//! Instruments one translation unit.
//!
//! Every function gets two bodies. The fast body only counts blocks. The traced body also reports each operation to the
//! runtime, which builds expressions. A flag selects the body on entry. Both bodies are in the same function, which
//! therefore keeps its address, its variadic arguments and its debug information.

mod calls;
mod classify;
mod counters;
mod duplicate;
mod hooks;
mod intrinsics;
mod lines;
mod memory;
mod survey;
mod tokens;
mod tracer;

use std::collections::HashMap;

use inquest_symex_abi::map::{COUNTER_SECTION, FUNCTION_SECTION, MAP_SECTION, UNIT_ALIGNMENT, Unit};

use crate::error::RewriteError;
use crate::llvm::{IntPredicate, Module, Value};
use duplicate::Duplicate;
use hooks::Hooks;
use survey::{Body, Survey};

/// Optimises bitcode at a level such as `O2`, and instruments it. If `prunes` is set, unused code is removed first.
pub(crate) fn rewrite(bitcode: &[u8], level: &str, prunes: bool) -> Result<Vec<u8>, RewriteError> {
    let module = Module::parse(bitcode)?;
    if prunes {
        abort_on_panic(&module);
    }
    module.optimise(level, prunes)?;
    let Survey { unit, bodies, sites } = Survey::of(&module);
    if !bodies.is_empty() {
        let hooks = add_tables(&module, &unit, &bodies)?;
        for body in &bodies {
            instrument(&hooks, body, &sites);
        }
    }
    module.write()
}

/// Makes Rust panics abort. The code that prints a panic and its stack is most of a small program, and can then be
/// removed.
fn abort_on_panic(module: &Module) {
    let handlers = ["rust_begin_unwind", "handle_alloc_error"];
    let abort = module.declared_function("abort", module.context.void().function(&[]));
    let functions =
        module.functions().filter(|function| handlers.iter().any(|it| function.name().ends_with(it)));
    functions.for_each(|function| function.replace_uses(abort));
}

/// Adds the counters, the map, and the list by which the runtime distinguishes traced functions from black boxes.
fn add_tables<'m>(module: &'m Module, unit: &Unit, bodies: &[Body]) -> Result<Hooks<'m>, RewriteError> {
    let context = module.context;
    let counters =
        module.private_variable(COUNTER_SECTION, 1, context.int(8).array(unit.blocks.len() as u64).zero());

    let description = context.bytes(&unit.encode()?);
    let map = module.private_variable(
        MAP_SECTION,
        UNIT_ALIGNMENT,
        context.packed_struct(&[context.int(32).zero(), description]),
    );
    let [to, from] = [counters, map].map(|variable| variable.constant_to_integer(context.int(64)));
    let distance = to.constant_minus(from).constant_truncated(context.int(32));
    map.set_initializer(context.packed_struct(&[distance, description]));
    map.set_constant(1);

    // The linker may discard a local function together with its COMDAT group, so the list must not refer to such a
    // function.
    let traced = bodies.iter().filter(|body| body.is_traced).map(|body| body.function);
    let listed: Vec<_> = traced.filter(|function| !(function.is_local() && function.has_comdat())).collect();
    let functions = module.private_variable(
        FUNCTION_SECTION,
        size_of::<u64>(),
        context.pointer().constant_array(&listed),
    );

    module.retain(&[counters, map, functions]);
    Ok(Hooks::new(module, map, counters))
}

fn instrument(hooks: &Hooks, body: &Body, sites: &HashMap<Value, u32>) {
    let Module { context, builder, .. } = *hooks.module;
    remove_purity_attributes(body);
    let fast_entry = body.blocks[0].block;
    let entry = context.insert_block(fast_entry);
    builder.move_to_end(entry);
    for &variable in &body.variables {
        variable.detach();
        builder.insert(variable);
    }
    if body.function.name() == "main" && !body.function.is_local() {
        start_fork_server(hooks, body.function);
    }
    if body.is_traced {
        let duplicate = Duplicate::of(hooks.module, body);
        counters::count_traced(hooks, body, &duplicate);
        tracer::trace(hooks, body, &duplicate, sites, entry);
        builder.move_to_end(entry);
        let flag = hooks.load(context.int(8), hooks.tracing);
        let is_tracing = builder.compare(IntPredicate::NE, flag, context.int(8).zero());
        builder.branch(is_tracing, duplicate.block(fast_entry), fast_entry);
    } else {
        builder.jump(fast_entry);
    }
    counters::count_fast(hooks, body);
}

/// Removes attributes that declare functions pure, because instrumented functions always write to memory.
fn remove_purity_attributes(body: &Body) {
    let instructions = body.blocks.iter().flat_map(|block| block.instructions.iter().copied());
    let calls: Vec<_> = instructions.filter(|it| classify::is_real_call(*it)).collect();
    let callees = calls.iter().filter_map(|call| call.callee().as_function());
    for value in callees.chain(calls.iter().copied()).chain([body.function]) {
        value.remove_attribute(c"memory");
        value.remove_attribute(c"speculatable");
    }
}

/// Makes `main` start the fork server. Under a runner, `main` then continues only in the server's children, each with
/// its own arguments.
fn start_fork_server(hooks: &Hooks, main: Value) {
    let context = hooks.module.context;
    let (int, pointer) = (context.int(32), context.pointer());
    let count = main.parameters().next().filter(|count| count.type_of() == int);
    let vector = main.parameters().nth(1).filter(|vector| count.is_some() && vector.type_of() == pointer);
    let start = hooks.call("start", int, &[int.zero(), pointer.zero()]);
    if let Some(count) = count {
        count.replace_uses(start);
        start.set_operand(0, count);
    }
    if let Some(vector) = vector {
        let replacement = hooks.call("argument_vector", pointer, &[pointer.zero()]);
        vector.replace_uses(replacement);
        replacement.set_operand(0, vector);
        start.set_operand(1, vector);
    }
}
