//! Embeds symbols in a minidump, as Breakpad files that cover only the frames on its stacks. They let a server unwind
//! accurately through libraries whose symbols nobody uploads, such as each machine's C library.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    sync::Arc,
};

use super::{SymbolId, converted::Symbols, resolver::ModuleSymbols};
use crate::MAX_MODULES;

pub(crate) const MAX_BYTES: usize = 4 << 20;

/// Writes a Breakpad file that covers these offsets of a module. It is empty if none of the offsets has symbols.
pub(crate) fn write(id: SymbolId, symbols: &ModuleSymbols, offsets: &BTreeSet<u64>) -> String {
    let (mut files, mut origins) = (NameTable::default(), NameTable::default());
    let (mut functions, mut rules) = (String::new(), BTreeSet::new());
    for &offset in offsets {
        rules.extend(symbols.rules().find_map(|rules| rules.records(offset)));
        let locations = symbols.locations(offset);
        let Some(outermost) = locations.last().filter(|location| !location.function.is_empty()) else {
            continue;
        };
        let _ = writeln!(functions, "FUNC {offset:x} 1 0 {}", one_line(&outermost.function));
        for (depth, pair) in locations.windows(2).rev().enumerate() {
            let (line, file) = (pair[1].line.unwrap_or(0), files.of(&pair[1].file));
            let _ = writeln!(
                functions,
                "INLINE {depth} {line} {file} {} {offset:x} 1",
                origins.of(&pair[0].function)
            );
        }
        if !locations[0].file.is_empty() {
            let _ = writeln!(
                functions,
                "{offset:x} 1 {} {}",
                locations[0].line.unwrap_or(0),
                files.of(&locations[0].file)
            );
        }
    }
    if functions.is_empty() && rules.is_empty() {
        return String::new();
    }
    let module = format!("MODULE Linux unknown {} -\n", id.0.breakpad());
    module
        + &files.records("FILE")
        + &origins.records("INLINE_ORIGIN")
        + &functions
        + &String::from_iter(rules)
}

/// Reads the files in an embedded stream, skipping damaged ones.
pub(crate) fn read(stream: &[u8]) -> Vec<Arc<Symbols>> {
    let text = format!("\n{}", String::from_utf8_lossy(&stream[..stream.len().min(MAX_BYTES)]));
    let files = text.split("\nMODULE ").skip(1).take(MAX_MODULES).map(|rest| format!("MODULE {rest}\n"));
    let converted = files.filter_map(|file| Symbols::convert(file.as_bytes()).ok());
    converted.map(|symbols| Arc::new(Symbols { is_complete: false, ..symbols })).collect()
}

/// Assigns numbers to the names that Breakpad records refer to.
#[derive(Default)]
struct NameTable(BTreeMap<String, usize>);

impl NameTable {
    fn of(&mut self, name: &str) -> usize {
        let next = self.0.len();
        *self.0.entry(one_line(name)).or_insert(next)
    }

    fn records(&self, keyword: &str) -> String {
        self.0.iter().map(|(name, number)| format!("{keyword} {number} {name}\n")).collect()
    }
}

fn one_line(name: &str) -> String {
    if name.is_empty() { "?".into() } else { name.replace(['\n', '\r'], " ") }
}
