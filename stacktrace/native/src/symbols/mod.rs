//! Symbol files of every format, converted to one form that is quick to look addresses up in.

mod cache;
pub(crate) mod embedded;
mod file;
mod id;
mod local;
mod macho;
mod names;
mod rules;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

pub use cache::{Cached, SymbolCache};
pub use file::{SymbolFile, SymbolFormat};
pub use id::SymbolId;
use inquest_stacktrace::Module;
pub(crate) use local::is_system_library;
pub use local::{LocalSymbols, find_symbol_files};
pub use macho::slices;
use names::Names;
pub(crate) use names::Place;
use rules::UnwindRules;
use symbolic_debuginfo::Object;

use crate::{SymbolError, error::contained};

/// Where symbols come from.
pub trait SymbolSource: Sync {
    /// Every file with this id. One may have the names and another the unwind tables.
    fn find(&self, id: SymbolId, module: &Module) -> Vec<Arc<Symbols>>;
}

impl SymbolSource for &[Arc<Symbols>] {
    fn find(&self, id: SymbolId, _: &Module) -> Vec<Arc<Symbols>> {
        self.iter().filter(|symbols| symbols.file.id == id).cloned().collect()
    }
}

/// One converted symbol file.
pub struct Symbols {
    file: SymbolFile,
    /// Whether it knows every function of its module.
    is_complete: bool,
    /// The address that the module was linked for, which is 0 unless it cannot be moved.
    link_address: u64,
    names: Names,
    rules: UnwindRules,
}

impl Symbols {
    pub fn convert(bytes: &[u8]) -> Result<Self, SymbolError> {
        Self::convert_with(bytes, |object| {
            Names::with_lines(object).map(|names| (names, object.has_debug_info()))
        })
    }

    /// Leaves out files, lines and inlined calls, which take most of the time.
    fn convert_without_lines(bytes: &[u8]) -> Result<Self, SymbolError> {
        Self::convert_with(bytes, |object| Ok((Names::of_symbol_table(object)?, false)))
    }

    fn convert_with(
        bytes: &[u8],
        names: impl FnOnce(&Object) -> Result<(Names, bool), SymbolError>,
    ) -> Result<Self, SymbolError> {
        file::with_object(bytes, |object, file| {
            let (names, is_complete) = names(object)?;
            // Sections that are compressed past the limit, or damaged, read as if they were empty.
            if is_complete && file.format == SymbolFormat::Elf && !names.has_lines() {
                let problem = "its debug sections cannot be read, or one unpacks to more than 1 GiB";
                return Err(SymbolError::Damaged(problem.into()));
            }
            let rules = contained(|| UnwindRules::of(object)).unwrap_or_default();
            let link_address = if file.format == SymbolFormat::Elf { object.load_address() } else { 0 };
            Ok(Self { file, is_complete, link_address, names, rules })
        })
    }

    pub fn file(&self) -> &SymbolFile {
        &self.file
    }

    /// About how much memory this takes.
    pub fn size_bytes(&self) -> usize {
        self.names.size_bytes() + self.rules.size_bytes()
    }

    /// The calls at an offset, the innermost first.
    pub(crate) fn places(&self, offset: u64) -> Vec<Place> {
        contained(|| self.names.places(offset)).unwrap_or_default()
    }
}

/// All files of one module, the best first.
#[derive(Default)]
pub(crate) struct ModuleSymbols(Vec<Arc<Symbols>>);

impl ModuleSymbols {
    pub(crate) fn is_complete(&self) -> bool {
        self.0.iter().any(|symbols| symbols.is_complete)
    }

    pub(crate) fn link_address(&self) -> u64 {
        self.0.iter().map(|symbols| symbols.link_address).max().unwrap_or(0)
    }

    /// The first answer that has a line, or else the first at all.
    pub(crate) fn places(&self, offset: u64) -> Vec<Place> {
        let answers = self.0.iter().map(|symbols| symbols.places(offset)).filter(|places| !places.is_empty());
        answers.min_by_key(|places| places[0].line.is_none()).unwrap_or_default()
    }

    /// Whether a call may return to the byte after this offset. A pointer to a function is no return address.
    pub(crate) fn may_end_call(&self, offset: u64) -> bool {
        let is_pointer = self.0.iter().any(|symbols| symbols.names.starts_function(offset.wrapping_add(1)));
        !is_pointer && (!self.is_complete() || !self.places(offset).is_empty())
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &UnwindRules> {
        self.0.iter().map(|symbols| &symbols.rules)
    }
}

/// Asks a source once for each module of a trace.
pub(crate) struct Library<'a> {
    source: &'a dyn SymbolSource,
    /// What the dump brought along.
    embedded: Vec<Arc<Symbols>>,
    found: Mutex<HashMap<SymbolId, Arc<ModuleSymbols>>>,
}

impl<'a> Library<'a> {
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

/// No holder of these locks leaves its value half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
