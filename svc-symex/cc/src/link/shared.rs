//! Links a program's own shared libraries statically into the program.
//!
//! The runtime and the runner handle the code of only one executable. So each shared library gets a second copy of its
//! code, appended as one object, and a program that names the library links that object instead. Only the library's
//! exported symbols are global in the object. They are weak, so names bind as they would with the shared library.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSymbol, elf};

use super::inputs::{Kind, Part, library_directories};
use crate::arguments::words;
use crate::compile::Compiler;
use crate::error::Error;

/// A library with appended code ends with the object, the object's length and this marker.
const MAGIC: [u8; 8] = *b"INQUESTO";
const FOOTER_BYTES: i64 = 16;
/// The compiler's start files, which libtool names explicitly. They are left out because the program has its own.
const START_FILES: &[&str] = &["crti.o", "crtn.o", "crtbegin", "crtend", "clang_rt.crt"];
/// The linker's options that decide which code a library holds, and what it calls.
const SELECTING_OPTIONS: &[&str] =
    &["--whole-archive", "--no-whole-archive", "-whole-archive", "-no-whole-archive", "--wrap", "-wrap"];

/// Appends the code of a library that has just been linked from these parts.
pub(super) fn attach_objects(compiler: &Compiler, parts: &[Part], library: &Path) -> Result<(), Error> {
    let inputs = code_words(parts);
    if !library.is_file() || !parts.iter().any(|part| matches!(part.kind, Kind::Code(_))) {
        return Ok(());
    }
    let object = compiler.scratch.join("library.o");
    // COMDAT groups are dissolved, because a program with the same group would discard code that is local here. GNU ld
    // is chosen explicitly, because only it has all of these options.
    let start = words(["-r", "-nostdlib", "-fuse-ld=bfd", "-Wl,-d,--force-group-allocation,--start-group"]);
    let end = vec!["-Wl,--end-group".into(), "-o".into(), object.clone().into()];
    if let Some(message) = compiler.clang.attempt([start, inputs, end].concat())?.error_summary() {
        return Err(Error::Tool { tool: "joining its objects", message });
    }
    bind_as_in(library, &object, compiler.scratch)?;
    let code = read(&object)?;
    let footer = [(code.len() as u64).to_le_bytes(), MAGIC].concat();
    let file = File::options().append(true).open(library);
    file.and_then(|mut file| file.write_all(&[code, footer].concat())).map_err(Error::io("write", library))
}

fn code_words(parts: &[Part]) -> Vec<OsString> {
    let starts_with_any =
        |text: &OsStr, starts: &[&str]| starts.iter().any(|it| text.as_bytes().starts_with(it.as_bytes()));
    let mut command = Vec::new();
    let mut is_value = false;
    for part in parts {
        match &part.kind {
            Kind::Code(path) if !starts_with_any(path.file_name().unwrap_or_default(), START_FILES) => {
                command.extend(["-Xlinker".into(), path.into()]);
            }
            Kind::Linker(linker_words) => {
                for word in linker_words {
                    if is_value || starts_with_any(word, SELECTING_OPTIONS) {
                        command.extend(["-Xlinker".into(), word.clone()]);
                    }
                    is_value = word == "--wrap" || word == "-wrap";
                }
            }
            _ => {}
        }
    }
    command
}

/// Makes the object's definitions weak where the library exports them, and local elsewhere.
fn bind_as_in(library: &Path, object: &Path, scratch: &Path) -> Result<(), Error> {
    let images = [read(library)?, read(object)?];
    let (library_file, object_file) = (parse(library, &images[0])?, parse(object, &images[1])?);
    let exported: HashSet<_> = definitions(library_file.dynamic_symbols()).collect();
    let is_exported =
        |name: &&[u8]| name.split(|byte| *byte == b'@').next().is_some_and(|it| exported.contains(it));
    let (weak, local): (Vec<_>, Vec<_>) = definitions(object_file.symbols()).partition(is_exported);

    let mut objcopy = Command::new("objcopy");
    for (option, names) in [("weaken-symbols", weak), ("localize-symbols", local)] {
        if !names.is_empty() {
            let list = scratch.join(option);
            fs::write(&list, [names.join(&b'\n'), vec![b'\n']].concat())
                .map_err(Error::io("write", &list))?;
            objcopy.arg(format!("--{option}")).arg(list);
        }
    }
    let output = objcopy.arg(object).output().map_err(Error::io("run", "objcopy"))?;
    let message = String::from_utf8_lossy(&output.stderr).trim().to_owned();
    if output.status.success() { Ok(()) } else { Err(Error::Tool { tool: "objcopy", message }) }
}

fn definitions<'a>(symbols: impl Iterator<Item = impl ObjectSymbol<'a>>) -> impl Iterator<Item = &'a [u8]> {
    symbols.filter(|it| it.is_global() && !it.is_undefined()).filter_map(|it| it.name_bytes().ok())
}

/// The link inputs that replace the shared libraries which have appended code.
#[derive(Default)]
pub(super) struct EmbeddedLibraries {
    pub(super) libraries: Vec<PathBuf>,
    /// The libraries' objects, each after its dependencies, because constructors run in this order.
    objects: Vec<Part>,
    /// The other libraries that those objects depend on.
    needs: Vec<Part>,
}

impl EmbeddedLibraries {
    pub(super) fn of(compiler: &Compiler, parts: &[Part]) -> Result<Self, Error> {
        let mut embedded = Self::default();
        for part in parts {
            if let Kind::Shared(path) = &part.kind {
                embedded.add(compiler, path)?;
            }
        }
        // A plug-in that the program loads must bind to this copy of a library, and not to a second copy.
        embedded.needs.push(Part::of_words(words(["-Wl,--export-dynamic"])));
        Ok(embedded)
    }

    pub(super) fn replace_in<'a>(&'a self, parts: &'a [Part]) -> Vec<&'a Part> {
        let stays = |part: &&Part| !matches!(&part.kind, Kind::Shared(path) if self.holds(path));
        self.objects.iter().chain(parts.iter().filter(stays)).chain(&self.needs).collect()
    }

    fn holds(&self, library: &Path) -> bool {
        library.canonicalize().is_ok_and(|real| self.libraries.contains(&real))
    }

    /// Adds a library and its dependencies. Returns whether the library has appended code.
    fn add(&mut self, compiler: &Compiler, library: &Path) -> Result<bool, Error> {
        if self.holds(library) {
            return Ok(true);
        }
        let Some(code) = attached_code(library) else { return Ok(false) };
        let library = library.canonicalize().map_err(Error::io("find", library))?;
        let name = library.file_name().unwrap_or_default().display();
        let object = compiler.scratch.join(format!("{}-{name}.o", self.libraries.len()));
        fs::write(&object, code).map_err(Error::io("write", &object))?;
        self.libraries.push(library.clone());

        let Dependencies { names, run_path } = Dependencies::of(&library)?;
        let beside = library.parent().map(Path::to_owned);
        let directories =
            [run_path.clone(), Vec::from_iter(beside), library_directories(compiler.invocation)].concat();
        for name in names {
            match directories
                .iter()
                .map(|directory| (directory, directory.join(&name)))
                .find(|(_, path)| path.is_file())
            {
                Some((_, path)) if self.add(compiler, &path)? => {}
                Some((directory, path)) => {
                    self.needs.push(Part::of_file(path));
                    if run_path.contains(directory) {
                        let option =
                            vec!["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), directory.into()];
                        self.needs.push(Part::of_words(option));
                    }
                }
                None => self.needs.push(Part::of_words(vec![["-l:".into(), name].join(OsStr::new(""))])),
            }
        }
        self.objects.push(Part::of_file(object));
        Ok(true)
    }
}

fn attached_code(library: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(library).ok()?;
    let end = file.seek(SeekFrom::End(-FOOTER_BYTES)).ok()?;
    let mut footer = [[0; 8]; 2];
    file.read_exact(footer.as_flattened_mut()).ok()?;
    let length = (footer[1] == MAGIC).then(|| u64::from_le_bytes(footer[0]))?;
    file.seek(SeekFrom::Start(end.checked_sub(length)?)).ok()?;
    let mut code = vec![0; length as usize];
    file.read_exact(&mut code).ok()?;
    Some(code)
}

/// The libraries that a library needs, and where it tells the loader to look for them.
#[derive(Default)]
struct Dependencies {
    names: Vec<OsString>,
    run_path: Vec<PathBuf>,
}

impl Dependencies {
    fn of(library: &Path) -> Result<Self, Error> {
        let image = read(library)?;
        let file = parse(library, &image)?;
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let damaged = |cause| Error::Symbols { path: library.into(), cause };
        let mut dependencies = Self::default();
        let Some((entries, index)) = sections.dynamic(endian, &*image).map_err(damaged)? else {
            return Ok(dependencies);
        };
        let strings = sections.strings(endian, &*image, index).map_err(damaged)?;
        let origin = library.parent().unwrap_or(library).to_string_lossy();
        for entry in entries {
            let text = || entry.string(endian, strings).map(OsStr::from_bytes).map_err(damaged);
            match entry.tag(endian) {
                elf::DT_NEEDED => dependencies.names.push(text()?.into()),
                elf::DT_RUNPATH | elf::DT_RPATH => {
                    let list =
                        text()?.to_string_lossy().replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
                    dependencies
                        .run_path
                        .extend(list.split(':').filter(|it| !it.is_empty()).map(PathBuf::from));
                }
                _ => {}
            }
        }
        Ok(dependencies)
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(Error::io("read", path))
}

fn parse<'a>(path: &Path, image: &'a [u8]) -> Result<ElfFile64<'a, Endianness>, Error> {
    ElfFile64::parse(image).map_err(|cause| Error::Symbols { path: path.into(), cause })
}
