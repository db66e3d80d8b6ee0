//! The option that names symbol files and mappings on this machine.

use std::path::PathBuf;

use anyhow::Result;
use inquest_local::symbolizer::Symbolizer;

use crate::output::PROGRESS;

#[derive(clap::Args)]
pub(crate) struct SymbolArgs {
    /// Symbols for resolving frames: an unstripped executable, a debug file, a PDB, a dSYM, a Breakpad file, a source
    /// map, a ProGuard mapping, or a directory of such files. May be repeated
    #[arg(long, value_name = "PATH")]
    symbols: Vec<PathBuf>,
}

impl SymbolArgs {
    pub(crate) fn open(&self) -> Result<Symbolizer<'static>> {
        Symbolizer::open(&self.symbols, PROGRESS)
    }
}
