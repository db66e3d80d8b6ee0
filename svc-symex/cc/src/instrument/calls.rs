//! Tracing calls.
//!
//! Shadows travel between traced functions in the runtime's variables. Only the linked program knows
//! whether a function of another unit is traced, so such calls go through the runtime, which models the
//! callee or makes it a closed box if it is not.

use inquest_symex_abi::shared::MAX_CALL_ARGUMENTS;

use super::classify::{self, scalar};
use super::survey::callee_name;
use super::tracer::Tracer;
use crate::llvm::{Opcode, Value};

impl Tracer<'_> {
    pub(super) fn receive_parameters(&mut self, function: Value) {
        let hooks = self.hooks;
        for (index, parameter) in function.parameters().take(MAX_CALL_ARGUMENTS).enumerate() {
            if scalar(parameter.type_of()).is_some() {
                self.set_shadow(parameter, hooks.load(hooks.expression_type(), hooks.passed(index)));
            }
        }
        if function.parameters().next().is_some() {
            hooks.notify("entered", &[]);
        }
    }

    pub(super) fn pass_result(&self, ret: Value) {
        if let Some(value) = ret.operands().next() {
            self.hooks.store(self.shadow(value), self.hooks.returned);
        }
    }

    pub(super) fn call(&mut self, call: Value, site: Option<Value>) {
        if classify::is_real_call(call) {
            match site {
                Some(site) if !call.is_must_tail_call() => {
                    self.call_unknown(call, site, call.callee(), callee_name(call))
                }
                _ => self.call_traced(call),
            }
        } else if let Some(name) = classify::intrinsic(call).filter(|_| call.is(Opcode::CALL)) {
            match site {
                Some(_) if classify::is_memory_intrinsic(&name) => self.transfer(call, site),
                Some(site) => {
                    self.call_unknown(call, site, site.type_of().zero(), classify::maths_function(call))
                }
                None => self.intrinsic(call, &name),
            }
        }
    }

    fn call_traced(&mut self, call: Value) {
        let hooks = self.hooks;
        for (index, argument) in call.arguments().take(MAX_CALL_ARGUMENTS).enumerate() {
            if self.may_be_symbolic(argument) {
                hooks.store(self.shadow(argument), hooks.passed(index));
            }
        }
        if scalar(call.type_of()).is_some() && !call.is_must_tail_call() {
            self.move_after(call);
            self.set_shadow(call, hooks.load(hooks.expression_type(), hooks.returned));
        }
    }

    fn call_unknown(&mut self, call: Value, site: Value, callee: Value, name: Option<String>) {
        let hooks = self.hooks;
        // A value that is no scalar has a width of zero.
        let shape = |value: Value, number: u32| {
            let (kind, width) = scalar(value.type_of()).map_or((0, 0), |it| (it.kind as u32, it.width));
            hooks.pack(&[number, kind, width])
        };
        let count = call.argument_count().min(MAX_CALL_ARGUMENTS as u32);
        for (index, argument) in (0..count).zip(call.arguments()) {
            hooks.notify("argument", &[shape(argument, index), self.shadow(argument), hooks.bits(argument)]);
        }
        let name = name.map_or(site.type_of().zero(), |name| hooks.name(name));
        let ticket = hooks.expression("before_call", &[site, callee, name, shape(call, count)]);
        if call.next_instruction().is_some_and(|next| next.is(Opcode::UNREACHABLE)) {
            return;
        }
        self.move_after(call);
        let shadow = hooks.expression("after_call", &[ticket, hooks.bits(call)]);
        if scalar(call.type_of()).is_some() {
            self.set_shadow(call, shadow);
        }
    }
}
