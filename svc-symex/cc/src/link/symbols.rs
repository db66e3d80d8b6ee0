//! Inspects the symbols of a link's inputs, to detect C++, `main` and libFuzzer's entry point.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::arguments::is_cxx_source;

const FUZZ_TARGET: &[u8] = b"LLVMFuzzerTestOneInput";

#[derive(Default)]
pub(super) struct Contents {
    has_cxx: bool,
    has_fuzz_target: bool,
    object_has_main: bool,
    archive_has_main: bool,
}

impl Contents {
    /// Inspects the files. Unreadable files are skipped, because the linker will report them.
    pub(super) fn of<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Self {
        let mut contents = Self::default();
        for path in files {
            let image = std::fs::read(path).unwrap_or_default();
            let Ok(archive) = ArchiveFile::parse(&*image) else {
                contents.object_has_main |= contents.add_object(&image);
                continue;
            };
            for member in archive.members().map_while(Result::ok) {
                contents.archive_has_main |= if member.is_thin() {
                    let file = path.with_file_name(OsStr::from_bytes(member.name()));
                    contents.add_object(&std::fs::read(file).unwrap_or_default())
                } else {
                    contents.add_object(member.data(&*image).unwrap_or_default())
                };
            }
        }
        contents
    }

    /// Inspects one object, and returns whether it defines `main`.
    fn add_object(&mut self, image: &[u8]) -> bool {
        let Ok(file) = object::File::parse(image) else { return false };
        let mut has_main = false;
        for symbol in file.symbols() {
            let name = symbol.name_bytes().unwrap_or_default();
            let is_offered = symbol.is_global() && !symbol.is_undefined();
            has_main |= is_offered && name == b"main";
            self.has_fuzz_target |= is_offered && name == FUZZ_TARGET;
            self.has_cxx |= match symbol.kind() {
                SymbolKind::File => is_cxx_source(Path::new(OsStr::from_bytes(name))),
                _ => symbol.is_undefined() && (name.starts_with(b"_Z") || name == b"__gxx_personality_v0"),
            };
        }
        has_main
    }

    /// Links the C++ library if there is C++ code, so that the name `inquest-cc` works for both languages.
    pub(super) fn language_words(&self) -> Vec<OsString> {
        Vec::from_iter(self.has_cxx.then(|| "--driver-mode=g++".into()))
    }

    /// Whether to add the fuzz driver's `main`. An explicit request for libFuzzer overrides a `main` in an archive.
    pub(super) fn needs_fuzzer_main(&self, is_asked_for: bool) -> bool {
        !self.object_has_main && (is_asked_for || (self.has_fuzz_target && !self.archive_has_main))
    }
}
