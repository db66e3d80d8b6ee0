//! A symbol file of any format, converted for fast address lookups.

use symbolic_debuginfo::Object;

use super::{
    file::{self, SymbolFile, SymbolFormat},
    names::{Location, Names},
    rules::UnwindRules,
};
use crate::{SymbolError, error::catch_panic};

/// One converted symbol file.
pub struct Symbols {
    pub(super) file: SymbolFile,
    /// Whether it knows every function of its module.
    pub(super) is_complete: bool,
    /// The address that the module was linked for, which is 0 unless it cannot be moved.
    pub(super) link_address: u64,
    pub(super) names: Names,
    pub(super) rules: UnwindRules,
}

impl Symbols {
    pub fn convert(bytes: &[u8]) -> Result<Self, SymbolError> {
        Self::convert_with(bytes, |object| {
            Names::with_lines(object).map(|names| (names, object.has_debug_info()))
        })
    }

    /// Leaves out files, lines and inlined calls, which take most of the time.
    pub(super) fn convert_without_lines(bytes: &[u8]) -> Result<Self, SymbolError> {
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
            let rules = catch_panic(|| UnwindRules::of(object)).unwrap_or_default();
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
    pub(crate) fn locations(&self, offset: u64) -> Vec<Location> {
        catch_panic(|| self.names.locations(offset)).unwrap_or_default()
    }
}
