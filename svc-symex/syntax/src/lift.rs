//! Finds the literals of a test that can be given to it when it runs.

use std::ops::Range;

use crate::code::File;

/// The compiler needs the value of a literal inside one of these.
const CONSTANT_PLACES: [&str; 4] =
    ["array_type", "const_declaration", "field_declaration", "import_declaration"];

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
    file.walk(|code, _, _| {
        let kind = match code.kind() {
            _ if code.is(code.grammar().texts) => LiftableKind::Text,
            kind if code.is(code.grammar().numbers) && kind.contains("float") => LiftableKind::Float,
            _ if code.is(code.grammar().numbers) => LiftableKind::Integer,
            _ => return !code.is(&CONSTANT_PLACES),
        };
        found.push(Liftable { bytes: code.bytes(), kind });
        false
    });
    found
}
