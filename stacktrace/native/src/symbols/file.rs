//! Identifies a symbol file's format and the build that it belongs to.

use std::borrow::Cow;

use inquest_text::decode;
use symbolic_debuginfo::{Object, ParseObjectOptions};

use super::{SymbolId, macho};
use crate::{
    DumpFormat, SymbolError, elf,
    error::{catch_panic, damaged},
};

const MAX_SECTION_BYTES: usize = 1 << 30;
const MAX_INLINE_DEPTH: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolFormat {
    /// An executable, a library or a split debug file.
    Elf,
    /// A Windows executable or library, which has the unwind tables that its PDB lacks.
    Pe,
    Pdb,
    /// An Apple executable or library, or the file inside a dSYM directory.
    MachO,
    Breakpad,
}

/// The information in a symbol file's headers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolFile {
    pub id: SymbolId,
    /// An ELF build id, a PE code id or a Mach-O UUID, in hex. Empty if the file has none.
    pub build_id: String,
    pub format: SymbolFormat,
    pub cpu: &'static str,
    /// Whether the file has source files, lines and inlined calls.
    pub has_debug_info: bool,
    pub has_unwind_tables: bool,
}

impl SymbolFormat {
    /// Detects the format from a file's first bytes.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(elf::MAGIC) {
            DumpFormat::of(bytes).is_none().then_some(Self::Elf)
        } else if macho::is_macho(bytes) {
            Some(Self::MachO)
        } else if bytes.starts_with(b"MZ") {
            Some(Self::Pe)
        } else if bytes.starts_with(b"Microsoft C/C++ MSF 7.00") {
            Some(Self::Pdb)
        } else {
            decode(&bytes[..bytes.len().min(64)])
                .trim_start()
                .starts_with("MODULE ")
                .then_some(Self::Breakpad)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Elf => "elf",
            Self::Pe => "pe",
            Self::Pdb => "pdb",
            Self::MachO => "macho",
            Self::Breakpad => "breakpad",
        }
    }
}

impl SymbolFile {
    /// Reads only a file's headers, which is fast.
    pub fn inspect(bytes: &[u8]) -> Result<Self, SymbolError> {
        with_object(bytes, |_, file| Ok(file))
    }
}

pub(super) fn with_object<T>(
    bytes: &[u8],
    read: impl FnOnce(&Object, SymbolFile) -> Result<T, SymbolError>,
) -> Result<T, SymbolError> {
    let format = SymbolFormat::of(bytes).ok_or(SymbolError::NotSymbols)?;
    if macho::is_universal(bytes) {
        return Err(SymbolError::Universal);
    }
    let bytes = if format == SymbolFormat::Breakpad { plain_text(bytes) } else { Cow::Borrowed(bytes) };
    let mut options = ParseObjectOptions::default();
    options.max_decompressed_section_size = Some(MAX_SECTION_BYTES);
    options.max_inline_depth = Some(MAX_INLINE_DEPTH);
    let parse = || {
        let object = Object::parse_with_opts(&bytes, options).map_err(damaged)?;
        read(&object, describe(&object, format)?)
    };
    catch_panic(parse).unwrap_or_else(|| Err(SymbolError::Damaged("its numbers are out of range".into())))
}

fn describe(object: &Object, format: SymbolFormat) -> Result<SymbolFile, SymbolError> {
    if object.is_malformed() {
        return Err(SymbolError::Damaged("its headers point past its end".into()));
    }
    let build_id = object.code_id().map(|id| id.to_string()).unwrap_or_default();
    // Without a build id, symbolic would use a hash of the first code page, which many builds share.
    let id = SymbolId::new(object.debug_id()).filter(|_| format != SymbolFormat::Elf || !build_id.is_empty());
    let option = match format {
        SymbolFormat::Elf => "-Wl,--build-id",
        SymbolFormat::MachO => "a UUID, which -no_uuid leaves out",
        _ => "/DEBUG",
    };
    let file = SymbolFile {
        id: id.ok_or(SymbolError::NoBuildId(option))?,
        build_id,
        format,
        cpu: object.arch().name(),
        has_debug_info: object.has_debug_info(),
        has_unwind_tables: object.has_unwind_info(),
    };
    let is_useful = file.has_debug_info || file.has_unwind_tables || object.has_symbols();
    if is_useful { Ok(file) } else { Err(SymbolError::Empty) }
}

/// Normalizes the encoding and whitespace of a Breakpad file, which an editor or a shell redirection may have changed.
fn plain_text(bytes: &[u8]) -> Cow<'_, [u8]> {
    let text = decode(bytes);
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    if bytes.starts_with(b"MODULE ") && lines().map(|line| line.len() + 1).sum::<usize>() == bytes.len() {
        return Cow::Borrowed(bytes);
    }
    Cow::Owned(lines().flat_map(|line| [line, "\n"]).collect::<String>().into_bytes())
}
