//! Emits references to the runtime's hooks and variables, which `runtime/hooks.h` declares.

use std::cell::RefCell;
use std::collections::HashMap;

use inquest_symex_abi::map::ValueKind;
use inquest_symex_abi::shared::MAX_CALL_ARGUMENTS;

use super::classify;
use crate::llvm::{Module, Opcode, Type, Value};

const NAME_SECTION: &str = "inquest_names";

pub(super) struct Hooks<'m> {
    pub(super) module: &'m Module,
    pub(super) tracing: Value,
    pub(super) current_block: Value,
    returned: Value,
    passed: Value,
    map: Value,
    counters: Value,
    names: RefCell<HashMap<String, Value>>,
}

impl<'m> Hooks<'m> {
    pub(super) fn new(module: &'m Module, map: Value, counters: Value) -> Self {
        let context = module.context;
        let tracing = module.hidden_variable("__inquest_tracing", context.int(8));
        tracing.set_thread_local(1);
        Self {
            module,
            tracing,
            current_block: module.hidden_variable("__inquest_current_block", context.pointer()),
            returned: module.hidden_variable("__inquest_returned", context.int(32).array(2)),
            passed: module
                .hidden_variable("__inquest_passed", context.int(32).array(MAX_CALL_ARGUMENTS as u64)),
            map,
            counters,
            names: RefCell::default(),
        }
    }

    pub(super) fn call(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let signature = result.function(&arguments.iter().map(|it| it.type_of()).collect::<Vec<_>>());
        let hook = self.module.hidden_function(&format!("__inquest_{name}"), signature);
        self.module.builder.call(signature, hook, arguments)
    }

    /// Calls a hook that returns an expression.
    pub(super) fn expression(&self, name: &str, arguments: &[Value]) -> Value {
        self.call(name, self.expression_type(), arguments)
    }

    /// Calls a hook that returns nothing.
    pub(super) fn notify(&self, name: &str, arguments: &[Value]) {
        self.call(name, self.module.context.void(), arguments);
    }

    pub(super) fn expression_type(&self) -> Type {
        self.module.context.int(32)
    }

    /// The expression of a value that does not depend on the input.
    pub(super) fn concrete(&self) -> Value {
        self.expression_type().zero()
    }

    /// Packs up to four small numbers into one argument, starting at the lowest byte.
    pub(super) fn pack(&self, fields: &[u32]) -> Value {
        self.module
            .context
            .int(32)
            .constant(fields.iter().rev().fold(0, |all, field| all << 8 | u64::from(*field)))
    }

    pub(super) fn number(&self, value: u64) -> Value {
        self.module.context.int(64).constant(value)
    }

    /// Converts a scalar's bits to a 64-bit integer. Any other value becomes zero.
    pub(super) fn bits(&self, value: Value) -> Value {
        let Module { context, builder, .. } = *self.module;
        let Some(scalar) = classify::scalar(value.type_of()) else { return self.number(0) };
        let value = if classify::is_extended(value.type_of()) {
            builder.cast(Opcode::FP_TRUNC, value, context.double())
        } else {
            value
        };
        let opcode = if scalar.kind == ValueKind::Pointer { Opcode::PTR_TO_INT } else { Opcode::BITCAST };
        builder.cast(Opcode::ZEXT, builder.cast(opcode, value, context.int(scalar.width)), context.int(64))
    }

    /// A site is identified by an address within its unit's map, which is unique after linking.
    pub(super) fn site(&self, index: u32) -> Value {
        self.module.context.int(8).element_address(self.map, self.number(index.into()))
    }

    pub(super) fn counter(&self, index: u32) -> Value {
        self.module.context.int(8).element_address(self.counters, self.number(index.into()))
    }

    /// The address at which a caller stores the expression of this argument.
    pub(super) fn passed(&self, index: usize) -> Value {
        self.expression_type().element_address(self.passed, self.number(index as u64))
    }

    /// The address at which a function stores the expression of its result, or of this field of a pair.
    pub(super) fn returned(&self, field: usize) -> Value {
        self.expression_type().element_address(self.returned, self.number(field as u64))
    }

    pub(super) fn name(&self, name: String) -> Value {
        *self.names.borrow_mut().entry(name).or_insert_with_key(|name| {
            let text = self.module.context.bytes(&[name.as_bytes(), b"\0"].concat());
            let variable = self.module.private_variable(NAME_SECTION, 1, text);
            variable.set_constant(1);
            variable
        })
    }

    /// Emits a load for the instrumentation itself, which sanitizers do not check.
    pub(super) fn load(&self, of: Type, address: Value) -> Value {
        self.unchecked(self.module.builder.load(of, address))
    }

    pub(super) fn store(&self, value: Value, address: Value) -> Value {
        self.unchecked(self.module.builder.store(value, address))
    }

    fn unchecked(&self, access: Value) -> Value {
        self.module.context.mark(access, c"nosanitize");
        access
    }
}
