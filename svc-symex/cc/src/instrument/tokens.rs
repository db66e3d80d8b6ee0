//! Collects the strings that an input is likely to need: strings that the code compares with, words that it passes to
//! functions, its keyword tables and its command-line options.

use std::collections::HashMap;

use super::classify;
use crate::llvm::{Module, Value};

const MAX_TOKEN_BYTES: usize = 64;
const MAX_TABLE_DEPTH: usize = 4;
const MAX_TOKENS_PER_INSTRUCTION: usize = 256;
/// Parts of the names of functions that compare or search, the program's own included.
const COMPARING: &[&str] = &[
    "cmp", "strstr", "casestr", "memmem", "spn", "strpbrk", "strtok", "strsep", "eq", "match", "prefix",
    "with", "chr",
];
/// Parts of the names of functions that print messages.
const PRINTING: &[&str] = &["print", "put", "err", "warn", "assert", "log", "text", "usage", "write"];

#[derive(Default)]
pub(super) struct Tokens {
    list: Vec<Vec<u8>>,
    numbers: HashMap<Vec<u8>, u32>,
    tables: HashMap<Value, Vec<u32>>,
}

impl Tokens {
    /// The numbers of the tokens that an instruction uses.
    pub(super) fn used_by(&mut self, instruction: Value) -> Vec<u32> {
        let name = classify::is_real_call(instruction).then(|| instruction.callee().name().to_lowercase());
        let name = name.unwrap_or_default();
        if name.contains("getopt") {
            let letters = instruction.arguments().nth(2).and_then(text).unwrap_or_default();
            let short =
                letters.into_iter().filter(u8::is_ascii_alphanumeric).map(|letter| vec![b'-', letter]);
            let long = instruction.arguments().nth(3).map(table_entries).unwrap_or_default();
            return self.number(short.chain(long.into_iter().map(|name| [b"--", &name[..]].concat())));
        }
        let is_named = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let mut used = Vec::new();
        for global in instruction.operands().filter_map(Value::as_global_variable) {
            match text(global) {
                Some(text) if is_named(COMPARING) || (is_word(&text) && !is_named(PRINTING)) => {
                    used.extend(self.number([text]));
                }
                Some(_) => {}
                None => used.extend(self.table(global).iter().take(MAX_TOKENS_PER_INSTRUCTION)),
            }
        }
        used
    }

    /// Returns all tokens, indexed by number, including those in tables that no instruction refers to.
    pub(super) fn finish(mut self, module: &Module) -> Vec<Vec<u8>> {
        for global in module.globals().filter(|global| !global.name().starts_with("llvm.")) {
            self.table(global);
        }
        self.list
    }

    fn table(&mut self, global: Value) -> &[u32] {
        if !self.tables.contains_key(&global) {
            let numbers = self.number(table_entries(global));
            self.tables.insert(global, numbers);
        }
        &self.tables[&global]
    }

    fn number(&mut self, tokens: impl IntoIterator<Item = Vec<u8>>) -> Vec<u32> {
        let number = |token| {
            *self.numbers.entry(token).or_insert_with_key(|token| {
                self.list.push(token.clone());
                self.list.len() as u32 - 1
            })
        };
        tokens.into_iter().filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len())).map(number).collect()
    }
}

fn is_word(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'%')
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
