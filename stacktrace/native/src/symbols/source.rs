//! The interface through which the caller supplies symbol files.

use std::sync::Arc;

use inquest_stacktrace::Module;

use super::{converted::Symbols, id::SymbolId};

/// A provider of symbol files.
pub trait SymbolSource: Sync {
    /// Returns every file with this id. One file may have the names and another the unwind tables.
    fn find(&self, id: SymbolId, module: &Module) -> Vec<Arc<Symbols>>;
}

impl SymbolSource for &[Arc<Symbols>] {
    fn find(&self, id: SymbolId, _: &Module) -> Vec<Arc<Symbols>> {
        self.iter().filter(|symbols| symbols.file.id == id).cloned().collect()
    }
}
