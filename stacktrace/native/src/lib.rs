//! Unwinds minidumps and core files, and symbolicates native traces. This crate is internal to Inquest.
//!
//! - `capture` converts a core file or a stopped process to a minidump.
//! - `dump` unwinds a minidump into a trace of addresses.
//! - `addresses` symbolicates any trace of addresses.
//! - `symbols` reads symbol files, which are matched to modules only by build id.
//!
//! Damaged input yields whatever can still be read, together with a list of problems.

mod addresses;
mod analysis;
mod bytes;
mod capture;
mod dump;
mod elf;
mod error;
mod files;
pub mod fuzz;
mod limits;
mod lock;
mod signal_frame;
mod symbols;
#[cfg(feature = "testing")]
pub mod testing;

pub use addresses::{missing, symbolicate};
pub use analysis::{Analysis, Missing};
pub use capture::{Cpu, Reason, Stopped, Thread};
pub use dump::{Content, DumpFormat, Region, Summary, inspect, portable, private_regions, unwind};
pub use error::{DumpError, SymbolError, catch_panic};
pub use files::{FileBytes, files_below, read_file, start_of};
pub use limits::{MAX_DUMP_BYTES, MAX_MAPPINGS, MAX_MODULES, MAX_NAME_BYTES, MAX_THREADS};
pub use symbols::{
    Cached, LocalSymbols, SymbolCache, SymbolFile, SymbolFormat, SymbolId, SymbolSource, Symbols,
    find_symbol_files, slices,
};
