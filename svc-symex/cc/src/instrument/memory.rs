//! Instruments loads, stores and address computations.

use super::classify::{is_extended, is_pair, scalar};
use super::tracer::Tracer;
use crate::llvm::{Opcode, TypeKind, Value};

impl Tracer<'_> {
    /// Gives each variable that never escapes a local shadow. Most variables of unoptimised code then need no runtime
    /// calls.
    pub(super) fn add_shadow_variables(&mut self, variables: &[Value]) {
        for &variable in variables.iter().filter(|variable| never_escapes(**variable)) {
            self.shadow_variables.insert(variable, self.builder.alloca(self.hooks.expression_type()));
        }
    }

    pub(super) fn clear_shadow_variables(&self, variables: &[Value]) {
        for &shadow in variables.iter().filter_map(|variable| self.shadow_variables.get(variable)) {
            self.hooks.store(self.hooks.concrete(), shadow);
        }
    }

    pub(super) fn load(&mut self, load: Value, site: Option<Value>) {
        let (hooks, address) = (self.hooks, load.operand(0));
        self.move_after(load);
        if let Some(&variable) = self.shadow_variables.get(&address) {
            self.set_shadow(load, hooks.load(hooks.expression_type(), variable));
        } else if is_extended(load.type_of()) {
            self.set_shadow(
                load,
                hooks.expression("load_extended", &[hooks.bits(address), hooks.bits(load)]),
            );
        } else if is_pair(load.type_of()) {
            self.load_pair(load);
        } else if let Some(access_arguments) = self.access_arguments(site, address)
            && let Some(scalar) = scalar(load.type_of()).filter(|scalar| scalar.width % 8 == 0)
        {
            let (hook, arguments) =
                self.sized("load", access_arguments, hooks.bits(load), (scalar.width / 8).into());
            self.set_shadow(load, hooks.expression(&hook, &arguments));
        }
    }

    fn load_pair(&mut self, load: Value) {
        let hooks = self.hooks;
        let Some([no_site, address, _]) = self.access_arguments(None, load.operand(0)) else { return };
        let sizes = [0, 1].map(|field| hooks.module.stored_bytes(load.type_of().field(field)));
        let offsets = [0, sizes[0].next_multiple_of(sizes[1])];
        let shadows = [0, 1].map(|field| {
            let address = self.builder.binary(Opcode::ADD, hooks.bits(address), hooks.number(offsets[field]));
            let address = self.builder.cast(Opcode::INT_TO_PTR, address, no_site.type_of());
            let value = hooks.bits(self.builder.field(load, field as u32));
            let (hook, arguments) =
                self.sized("load", [no_site, address, hooks.concrete()], value, sizes[field]);
            hooks.expression(&hook, &arguments)
        });
        self.pairs.insert(load, shadows);
    }

    pub(super) fn store(&mut self, store: Value, site: Option<Value>) {
        let (hooks, value, address) = (self.hooks, store.operand(0), store.operand(1));
        self.move_after(store);
        if let Some(&variable) = self.shadow_variables.get(&address) {
            hooks.store(self.shadow(value), variable);
        } else if is_extended(value.type_of()) {
            hooks.notify("store_extended", &[hooks.bits(address), self.shadow(value)]);
        } else if let Some(access_arguments) = self.access_arguments(site, address) {
            let size = hooks.module.stored_bytes(value.type_of());
            let (hook, arguments) = self.sized("store", access_arguments, self.shadow(value), size);
            hooks.notify(&hook, &arguments);
        }
    }

    /// Returns the hook for an access of this size, and its arguments. Common sizes have their own faster hooks.
    fn sized(
        &self,
        hook: &str,
        access_arguments: [Value; 3],
        content: Value,
        size: u64,
    ) -> (String, Vec<Value>) {
        match size {
            1 | 2 | 4 | 8 => (format!("{hook}{size}"), [&access_arguments[..], &[content]].concat()),
            _ => (hook.to_owned(), [&access_arguments[..], &[content, self.hooks.number(size)]].concat()),
        }
    }

    /// Traces `memcpy`, `memmove` and `memset`.
    pub(super) fn transfer(&mut self, call: Value, site: Option<Value>) {
        let hooks = self.hooks;
        let [to, source, size] = [0, 1, 2].map(|index| call.operand(index));
        let Some(access_arguments) = self.access_arguments(site, to) else { return };
        self.move_after(call);
        let hook = if source.type_of().kind() == TypeKind::POINTER { "copy" } else { "fill" };
        let rest = [hooks.bits(size), self.shadow(size), hooks.bits(source), self.shadow(source)];
        hooks.notify(hook, &[&access_arguments[..], &rest].concat());
    }

    /// Returns the hook arguments that describe an access: its site, its address and the address's shadow.
    fn access_arguments(&self, site: Option<Value>, address: Value) -> Option<[Value; 3]> {
        scalar(address.type_of())?;
        Some([site.unwrap_or(address.type_of().zero()), address, self.shadow(address)])
    }

    /// Traces a `getelementptr`. An address is its base, plus each index times its stride, plus a constant that the
    /// runtime computes. A field address that is only used by loads and stores keeps its base's shadow, because their
    /// hooks add the constant.
    pub(super) fn element_address(&mut self, gep: Value, site: Option<Value>) {
        let (hooks, base) = (self.hooks, gep.operand(0));
        if scalar(gep.type_of()).is_none() || !gep.operands().any(|operand| self.may_be_symbolic(operand)) {
            return;
        }
        if site.is_none() && gep.users().all(|user| only_accesses(user, gep)) {
            return self.set_shadow(gep, self.shadow(base));
        }
        self.move_after(gep);
        let mut offset = hooks.concrete();
        let mut indexed = gep.indexed_type();
        for (position, index) in gep.operands().skip(1).enumerate() {
            let mut count = 0;
            if position > 0 {
                indexed = match indexed.kind() {
                    TypeKind::STRUCT => indexed.field(index.integer().unwrap_or(0) as u32),
                    // An array of one element gets no bound, because that is the old way to write a flexible array
                    // member.
                    TypeKind::ARRAY if indexed.array_length() > 1 => {
                        count = indexed.array_length();
                        indexed.element()
                    }
                    _ => indexed.element(),
                };
            }
            if let Some(site) = site.filter(|_| self.may_be_symbolic(index)) {
                let index = self.convert(Opcode::SEXT, index, 64);
                let layout = [hooks.module.stride(indexed), count].map(|number| hooks.number(number));
                offset = hooks
                    .expression("index", &[site, offset, self.shadow(index), index, layout[0], layout[1]]);
            }
        }
        let shadow =
            hooks.expression("address", &[self.shadow(base), hooks.bits(base), offset, hooks.bits(gep)]);
        self.set_shadow(gep, shadow);
    }
}

fn only_accesses(user: Value, address: Value) -> bool {
    user.is(Opcode::LOAD) || (user.is(Opcode::STORE) && user.operand(0) != address)
}

fn never_escapes(variable: Value) -> bool {
    let held = variable.allocated_type();
    scalar(held).is_some()
        && variable.users().all(|user| match user.opcode() {
            Opcode::LOAD => user.type_of() == held,
            Opcode::STORE => user.operand(0) != variable && user.operand(0).type_of() == held,
            _ => false,
        })
}
