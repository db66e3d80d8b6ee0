//! Instruments calls.
//!
//! Traced functions pass shadows to each other in the runtime's variables. Only the linked program knows whether a
//! function of another unit is traced, so such calls go through the runtime. If the callee is not traced, the runtime
//! models it or records a black-box call.

use inquest_symex_abi::shared::MAX_CALL_ARGUMENTS;

use super::classify::{self, is_pair, scalar};
use super::survey::callee_name;
use super::tracer::Tracer;
use crate::llvm::{Opcode, Value};

impl Tracer<'_> {
    pub(super) fn receive_parameters(&mut self, function: Value) {
        let hooks = self.hooks;
        for (index, parameter) in function.parameters().take(MAX_CALL_ARGUMENTS).enumerate() {
            if scalar(parameter.type_of()).is_some() {
                self.set_shadow(parameter, hooks.load(hooks.expression_type(), hooks.passed(index)));
                hooks.store(hooks.concrete(), hooks.passed(index));
            }
        }
        // In `main`, the result of `__inquest_start` has replaced `argc`.
        let starts_run = |user: &Value| user.is_call() && user.callee().name() == "__inquest_start";
        if let Some(count) = function.parameters().next().and_then(|first| first.users().find(starts_run)) {
            self.set_shadow(count, hooks.expression("argument_count", &[hooks.bits(count)]));
        }
    }

    pub(super) fn pass_result(&self, ret: Value) {
        let Some(value) = ret.operands().next() else { return };
        let shadows = if is_pair(value.type_of()) { &self.pair(value)[..] } else { &[self.shadow(value)] };
        for (field, shadow) in shadows.iter().enumerate() {
            self.hooks.store(*shadow, self.hooks.returned(field));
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
                None if name.starts_with("va_start") => {
                    self.move_after(call);
                    let named = self.hooks.number(self.named_parameters);
                    self.hooks.notify("variadic", &[self.hooks.bits(call.operand(0)), named]);
                }
                None => self.intrinsic(call, &name),
            }
        }
    }

    fn call_traced(&mut self, call: Value) {
        let hooks = self.hooks;
        let named = call.called_type().parameter_count();
        for (index, argument) in call.arguments().take(MAX_CALL_ARGUMENTS.min(named as usize)).enumerate() {
            if self.may_be_symbolic(argument) {
                hooks.store(self.shadow(argument), hooks.passed(index));
            }
        }
        if call.argument_count() > named {
            self.describe_arguments(call);
        }
        if !call.is_must_tail_call() && (scalar(call.type_of()).is_some() || is_pair(call.type_of())) {
            self.move_after(call);
            self.receive_result(call, hooks.load(hooks.expression_type(), hooks.returned(0)));
        }
    }

    fn call_unknown(&mut self, call: Value, site: Value, callee: Value, name: Option<String>) {
        let hooks = self.hooks;
        let count = self.describe_arguments(call);
        let name = name.map_or(site.type_of().zero(), |name| hooks.name(name));
        let ticket = hooks.expression("before_call", &[site, callee, name, self.shape(call, count)]);
        if !call.next_instruction().is_some_and(|next| next.is(Opcode::UNREACHABLE)) {
            self.move_after(call);
            self.receive_result(call, hooks.expression("after_call", &[ticket, hooks.bits(call)]));
        }
    }

    /// Passes a call's arguments to the runtime, and returns how many were passed.
    fn describe_arguments(&self, call: Value) -> u32 {
        let count = call.argument_count().min(MAX_CALL_ARGUMENTS as u32);
        for (index, argument) in (0..count).zip(call.arguments()) {
            let described = [self.shape(argument, index), self.shadow(argument), self.hooks.bits(argument)];
            self.hooks.notify("argument", &described);
        }
        count
    }

    /// Packs `number` with a value's kind and width. A value that is not a scalar has a width of zero.
    fn shape(&self, value: Value, number: u32) -> Value {
        let (kind, width) = scalar(value.type_of()).map_or((0, 0), |it| (it.kind as u32, it.width));
        self.hooks.pack(&[number, kind, width])
    }

    fn receive_result(&mut self, call: Value, first: Value) {
        if is_pair(call.type_of()) {
            let second = self.hooks.load(self.hooks.expression_type(), self.hooks.returned(1));
            self.pairs.insert(call, [first, second]);
        } else if scalar(call.type_of()).is_some() {
            self.set_shadow(call, first);
        }
    }
}
