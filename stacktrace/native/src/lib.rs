//! Dumps, core files and addresses, turned into named frames. This crate is internal to Inquest.
//!
//! A core file or a stopped process becomes a minidump (`capture`). A minidump is unwound into a trace of
//! addresses (`dump`). Any trace of addresses is then named (`addresses`) from files that are found by
//! build id alone (`symbols`). Damaged input gives what can be read, with a list of problems.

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
