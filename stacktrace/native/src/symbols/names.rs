//! Maps an offset in a module to functions, files and lines.

use inquest_stacktrace::function_name;
use symbolic_common::{Name, NameMangling};
use symbolic_debuginfo::Object;
use symbolic_demangle::{Demangle, DemangleOptions};
use symbolic_symcache::{SourceLocation, SymCache, SymCacheConverter};

use crate::{SymbolError, error::damaged};

/// The maximum number of inlined calls at one address.
const MAX_INLINED_CALLS: usize = 64;
/// Suffixes that compilers append to the name of a cloned or split function.
const CLONE_SUFFIXES: [&str; 8] =
    [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm.", ".specialized.", ".localalias"];

/// A function and a source line in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(crate) function: String,
    pub(crate) file: String,
    pub(crate) line: Option<u32>,
}

/// A serialized SymCache, which is symbolic's lookup table.
pub(super) struct Names(Vec<u8>);

impl Names {
    pub(super) fn with_lines(object: &Object) -> Result<Self, SymbolError> {
        let mut converter = SymCacheConverter::new();
        converter.process_object(object).map_err(damaged)?;
        Self::finish(converter)
    }

    pub(super) fn of_symbol_table(object: &Object) -> Result<Self, SymbolError> {
        let mut converter = SymCacheConverter::new();
        object.symbol_map().iter().for_each(|symbol| converter.process_symbolic_symbol(symbol));
        Self::finish(converter)
    }

    fn finish(converter: SymCacheConverter) -> Result<Self, SymbolError> {
        let mut cache = Vec::new();
        converter.serialize(&mut cache).map_err(damaged)?;
        cache.shrink_to_fit();
        Ok(Self(cache))
    }

    pub(super) fn size_bytes(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has_lines(&self) -> bool {
        SymCache::parse(&self.0).is_ok_and(|cache| cache.files().next().is_some())
    }

    pub(super) fn starts_function(&self, offset: u64) -> bool {
        let Ok(cache) = SymCache::parse(&self.0) else { return false };
        let outermost = cache.lookup(offset).take(MAX_INLINED_CALLS).last();
        outermost.is_some_and(|location| u64::from(location.function().entry_pc()) == offset)
    }

    pub(super) fn locations(&self, offset: u64) -> Vec<Location> {
        let Ok(cache) = SymCache::parse(&self.0) else { return Vec::new() };
        cache.lookup(offset).take(MAX_INLINED_CALLS).map(|location| to_location(&location)).collect()
    }
}

fn to_location(location: &SourceLocation) -> Location {
    let file = location.file().map(|file| file.full_path()).unwrap_or_default();
    let line = Some(location.line()).filter(|line| *line > 0 && !file.is_empty());
    Location { function: readable(location.function().name()), file, line }
}

/// Demangles a symbol to the name that a text trace of the same crash would have.
fn readable(symbol: &str) -> String {
    let end = CLONE_SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix)).min().unwrap_or(symbol.len());
    let symbol = &symbol[..end];
    let symbol = symbol.find("@@GLIB").or_else(|| symbol.find("@GLIB")).map_or(symbol, |at| &symbol[..at]);
    let name = Name::new(symbol, NameMangling::Unknown, Default::default());
    match name.demangle(DemangleOptions::name_only()) {
        Some(demangled) => demangled,
        None if symbol == "?" => String::new(),
        // Objective-C, as in `-[Cart(Tax) total]`.
        None if symbol.starts_with("-[") || symbol.starts_with("+[") => symbol.to_owned(),
        // PDBs and Breakpad files contain full declarations.
        None => function_name(symbol),
    }
}
