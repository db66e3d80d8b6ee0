//! Finds the literals of a test that can be lifted: passed in at run time instead of being compiled in.

use std::ops::Range;

use crate::code::{Code, File};

#[derive(Clone, Debug)]
pub struct Liftable {
    pub bytes: Range<usize>,
    pub kind: LiftableKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiftableKind {
    Text,
    Integer,
    Float,
}

/// Returns the liftable literals in source order.
pub fn liftable(file: &File) -> Vec<Liftable> {
    let mut found = Vec::new();
    file.walk(|code, field, ancestors| {
        // A tuple index, an array length and a macro's format string must remain literals.
        let is_fixed = ["field", "length"].contains(&field)
            || (code.is(code.grammar().texts)
                && ancestors.iter().rev().nth(1).is_some_and(|it| is_format_macro(*it)));
        let kind = match code.kind() {
            _ if is_fixed => return false,
            _ if code.is(code.grammar().texts) => LiftableKind::Text,
            kind if code.is(code.grammar().numbers) && kind.contains("float") => LiftableKind::Float,
            _ if code.is(code.grammar().numbers) => LiftableKind::Integer,
            _ => return !code.is(code.grammar().constant_contexts) && !is_static(code),
        };
        found.push(Liftable { bytes: code.bytes(), kind });
        false
    });
    found
}

fn is_format_macro(call: Code) -> bool {
    call.is_macro_call() && !call.text().starts_with("vec!")
}

/// Whether the node is a static Java field, which is initialised only once.
fn is_static(code: Code) -> bool {
    code.kind() == "field_declaration"
        && code.first().is_some_and(|modifiers| modifiers.text().contains("static"))
}
