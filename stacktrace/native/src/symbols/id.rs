//! The id that links a module to its symbol files.

use std::{fmt, str::FromStr};

use inquest_stacktrace::Module;
use symbolic_common::{DebugId, Uuid};

/// A debug id: a PDB's signature and age, the UUID of a Mach-O file or a mapping, or the first 16 bytes of an ELF build
/// id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub(super) DebugId);

impl SymbolId {
    pub fn of(module: &Module) -> Option<Self> {
        let debug_id = module.debug_id.trim().parse().ok().and_then(Self::new);
        debug_id.or_else(|| Self::of_build_id(&module.build_id))
    }

    /// Reads a UUID, with or without its hyphens.
    pub fn of_uuid(text: &str) -> Option<Self> {
        Self::new(DebugId::from_uuid(text.trim().parse().ok()?))
    }

    pub(super) fn new(id: DebugId) -> Option<Self> {
        (!id.is_nil()).then_some(Self(id))
    }

    fn of_build_id(text: &str) -> Option<Self> {
        let mut bytes = hex::decode(text.trim()).ok()?;
        bytes.resize(16, 0);
        Self::new(DebugId::from_uuid(Uuid::from_slice_le(&bytes).ok()?))
    }
}

impl FromStr for SymbolId {
    type Err = String;

    /// Reads an ELF build id, or a debug id as Sentry or Breakpad writes it.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // A Breakpad id has 32 digits followed by the age. No common build id has 33 to 39 digits.
        let is_debug_id = text.contains('-') || (33..40).contains(&text.len());
        let id = if is_debug_id { text.parse().ok().and_then(Self::new) } else { Self::of_build_id(text) };
        id.ok_or_else(|| format!("{text:?} is neither a build id in hex nor a debug id"))
    }
}

impl fmt::Display for SymbolId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
