//! Reads symbol files of every format, and converts them to one form that allows fast address lookups.

mod cache;
mod converted;
pub(crate) mod embedded;
mod file;
mod id;
mod local;
mod macho;
mod names;
mod resolver;
mod rules;
mod source;
mod system;

pub use cache::{Cached, SymbolCache};
pub use converted::Symbols;
pub use file::{SymbolFile, SymbolFormat};
pub use id::SymbolId;
pub use local::{LocalSymbols, find_symbol_files};
pub use macho::slices;
pub(crate) use names::Location;
pub(crate) use resolver::{ModuleSymbols, SymbolResolver};
pub use source::SymbolSource;
pub(crate) use system::is_system_library;
