//! Finds and combines the symbol files for each module of a trace.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use inquest_stacktrace::Module;

use super::{converted::Symbols, id::SymbolId, names::Location, rules::UnwindRules, source::SymbolSource};
use crate::lock::lock;

/// All symbol files of one module, with the complete ones first.
#[derive(Default)]
pub(crate) struct ModuleSymbols(Vec<Arc<Symbols>>);

impl ModuleSymbols {
    pub(crate) fn is_complete(&self) -> bool {
        self.0.iter().any(|symbols| symbols.is_complete)
    }

    pub(crate) fn link_address(&self) -> u64 {
        self.0.iter().map(|symbols| symbols.link_address).max().unwrap_or(0)
    }

    /// Looks up an offset in each file. Returns the first result that has a line, or else the first non-empty result.
    pub(crate) fn locations(&self, offset: u64) -> Vec<Location> {
        let answers =
            self.0.iter().map(|symbols| symbols.locations(offset)).filter(|locations| !locations.is_empty());
        answers.min_by_key(|locations| locations[0].line.is_none()).unwrap_or_default()
    }

    /// Whether the byte after this offset can be a return address. The start of a function cannot.
    pub(crate) fn may_end_call(&self, offset: u64) -> bool {
        let is_pointer = self.0.iter().any(|symbols| symbols.names.starts_function(offset.wrapping_add(1)));
        !is_pointer && (!self.is_complete() || !self.locations(offset).is_empty())
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &UnwindRules> {
        self.0.iter().map(|symbols| &symbols.rules)
    }
}

/// Finds the symbols for the modules of one trace, and queries the source only once for each module.
pub(crate) struct SymbolResolver<'a> {
    source: &'a dyn SymbolSource,
    /// The symbols that were embedded in the dump.
    embedded: Vec<Arc<Symbols>>,
    found: Mutex<HashMap<SymbolId, Arc<ModuleSymbols>>>,
}

impl<'a> SymbolResolver<'a> {
    pub(crate) fn new(source: &'a dyn SymbolSource, embedded: Vec<Arc<Symbols>>) -> Self {
        Self { source, embedded, found: Mutex::default() }
    }

    pub(crate) fn of(&self, module: &Module) -> Arc<ModuleSymbols> {
        let Some(id) = SymbolId::of(module) else { return Arc::default() };
        let mut found = lock(&self.found);
        let find = || {
            let mut files = self.source.find(id, module);
            files.extend(self.embedded.as_slice().find(id, module));
            files.sort_by_key(|symbols| !symbols.is_complete);
            Arc::new(ModuleSymbols(files))
        };
        found.entry(id).or_insert_with(find).clone()
    }
}
