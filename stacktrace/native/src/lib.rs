//! Dumps, core files and addresses, turned into named frames. This crate is internal to Inquest.
//!
//! A core file or a stopped process becomes a minidump (`capture`). A minidump is unwound into a trace of
//! addresses (`dump`). Any trace of addresses is then named (`addresses`) from files that are found by
//! build id alone (`symbols`). Damaged input gives what can be read, with a list of problems.

mod addresses;
mod bytes;
mod capture;
mod dump;
mod elf;
mod error;
mod files;
pub mod fuzz;
mod signal_frame;
mod symbols;
#[cfg(feature = "testing")]
pub mod testing;

use std::collections::BTreeMap;

pub use addresses::{Missing, missing, symbolicate};
pub use capture::{Cpu, Reason, Stopped, Thread};
pub use dump::{Content, DumpFormat, Region, Summary, inspect, portable, private_regions, unwind};
pub use error::{DumpError, SymbolError, contained};
pub use files::{FileBytes, files_below, read_file, start_of};
use inquest_stacktrace::Trace;
pub use symbols::{
    Cached, LocalSymbols, SymbolCache, SymbolFile, SymbolFormat, SymbolId, SymbolSource, Symbols,
    find_symbol_files, slices,
};

/// The largest dump or symbol file that is sent, or unpacked from gzip. A file on the disk may be larger.
pub const MAX_DUMP_BYTES: usize = 512 << 20;
pub const MAX_THREADS: usize = 8192;
pub const MAX_MODULES: usize = 8192;
pub const MAX_MAPPINGS: usize = 1 << 18;
/// The longest path or name of a thread, as a minidump stores it.
pub const MAX_NAME_BYTES: usize = 4096;

/// A trace, named as far as the symbols at hand allow.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Analysis {
    pub trace: Trace,
    /// The processor and the operating system, under OpenTelemetry's names.
    pub attributes: BTreeMap<String, String>,
    pub missing: Vec<Missing>,
    /// What was wrong with the input.
    pub problems: Vec<String>,
}
