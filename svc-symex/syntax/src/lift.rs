//! Finds the literals of a test that can be given to it when it runs.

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

/// In the order of the text.
pub fn liftable(file: &File) -> Vec<Liftable> {
    let mut found = Vec::new();
    file.walk(|code, field, ancestors| {
        // The first is a tuple's member, the second an array's length, and the third a macro's format.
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

/// Whether it is a field of Java that is initialised only once.
fn is_static(code: Code) -> bool {
    code.kind() == "field_declaration"
        && code.first().is_some_and(|modifiers| modifiers.text().contains("static"))
}
