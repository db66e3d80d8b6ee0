//! The strings that an input is likely to need: what the code compares with, its tables of keywords and
//! its command-line options.

use std::collections::BTreeSet;

use super::classify;
use super::survey::Body;
use crate::llvm::{Module, Value};

const MAX_TOKEN_BYTES: usize = 64;
const MAX_TABLE_DEPTH: usize = 4;
/// Parts of the names of functions that compare or search, the program's own included.
const COMPARING: &[&str] = &[
    "cmp", "strstr", "casestr", "memmem", "spn", "strpbrk", "strtok", "strsep", "eq", "match", "prefix",
    "with",
];

pub(super) fn collect(module: &Module, bodies: &[Body]) -> Vec<Vec<u8>> {
    let mut tokens = BTreeSet::new();
    let instructions = bodies.iter().flat_map(|body| &body.blocks).flat_map(|block| &block.instructions);
    for &call in instructions.filter(|instruction| classify::is_real_call(**instruction)) {
        let name = call.callee().name().to_lowercase();
        if name.contains("getopt") {
            let letters = call.arguments().nth(2).and_then(text).unwrap_or_default();
            tokens.extend(
                letters.into_iter().filter(u8::is_ascii_alphanumeric).map(|letter| vec![b'-', letter]),
            );
            let long_options = call.arguments().nth(3).map(table_entries).unwrap_or_default();
            tokens.extend(long_options.into_iter().map(|name| [b"--", &name[..]].concat()));
        } else if COMPARING.iter().any(|part| name.contains(part)) {
            tokens.extend(call.arguments().filter_map(text));
        }
    }
    let tables = module.globals().filter(|global| !global.name().starts_with("llvm."));
    tokens.extend(tables.flat_map(table_entries));
    tokens.into_iter().filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len())).collect()
}

/// The string that a pointer to a global variable points to.
fn text(pointer: Value) -> Option<Vec<u8>> {
    let mut bytes = pointer.as_global_variable()?.initializer()?.string()?;
    bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(bytes.len()));
    Some(bytes)
}

fn table_entries(pointer: Value) -> Vec<Vec<u8>> {
    let mut level: Vec<Value> =
        pointer.as_global_variable().and_then(Value::initializer).into_iter().collect();
    let mut entries = Vec::new();
    for _ in 0..MAX_TABLE_DEPTH {
        let aggregates = level.iter().filter_map(|it| it.as_constant_array().or(it.as_constant_struct()));
        level = aggregates.flat_map(Value::operands).collect();
        entries.extend(level.iter().copied().filter_map(text));
    }
    entries
}
