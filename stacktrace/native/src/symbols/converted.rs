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
    /// Whether the file covers every function of its module.
    pub(super) is_complete: bool,
    /// The address that the module was linked for. It is 0 for a relocatable module.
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

    /// Converts a file without its source files, lines and inlined calls, which take most of the time.
    pub(super) fn convert_without_lines(bytes: &[u8]) -> Result<Self, SymbolError> {
        Self::convert_with(bytes, |object| Ok((Names::of_symbol_table(object)?, false)))
    }

    fn convert_with(
        bytes: &[u8],
        names: impl FnOnce(&Object) -> Result<(Names, bool), SymbolError>,
    ) -> Result<Self, SymbolError> {
        file::with_object(bytes, |object, file| {
            let (names, is_complete) = names(object)?;
            // A section that is damaged or unpacks to more than the limit appears to be empty.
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

    /// Returns the approximate memory use.
    pub fn size_bytes(&self) -> usize {
        self.names.size_bytes() + self.rules.size_bytes()
    }

    /// Returns the function at an offset and the calls inlined there, innermost first.
    pub(crate) fn locations(&self, offset: u64) -> Vec<Location> {
        catch_panic(|| self.names.locations(offset)).unwrap_or_default()
    }
}
