//! Resolves a link's command line into files.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::arguments::{Invocation, Item};
use crate::compile::Compiler;
use crate::error::Error;

/// Where `make install` puts libraries. The system's own directories are not searched, because their libraries are not
/// instrumented.
const LOCAL_LIBRARIES: &str = "/usr/local/lib";

/// One option or input of a link.
pub(super) struct Part {
    pub(super) words: Vec<OsString>,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    /// An object or an archive.
    Code(PathBuf),
    Shared(PathBuf),
    /// Words for the linker itself.
    Linker(Vec<OsString>),
    Other,
}

impl Part {
    pub(super) fn of_file(path: PathBuf) -> Self {
        Self { words: vec!["-x".into(), "none".into(), path.clone().into()], kind: kind_of(path) }
    }

    pub(super) fn of_words(words: Vec<OsString>) -> Self {
        Self { words, kind: Kind::Other }
    }
}

/// Compiles the sources among the inputs, and looks for the libraries as the linker will.
pub(super) fn resolve(compiler: &Compiler) -> Result<Vec<Part>, Error> {
    let invocation = compiler.invocation;
    let directories = library_directories(invocation);
    let mut is_static = invocation.has(&["-static", "--static", "-static-pie"]);
    let mut parts = Vec::new();
    for (index, item) in invocation.items.iter().enumerate().filter(|(_, item)| !item.describes_source()) {
        let linker_words = item.linker_words();
        is_static = linker_words.iter().rev().find_map(|word| selects_archives(word)).unwrap_or(is_static);
        let kind = match (item, item.value_of("-l")) {
            (Item::Input(input), _) if input.is_source() => {
                let object = compiler.scratch.join(format!("{index}-{}", input.default_object().display()));
                compiler.compile(input, &object)?;
                parts.push(Part::of_file(object));
                continue;
            }
            (Item::Input(input), _) => kind_of(input.path.clone()),
            (_, Some(name)) => find_library(name, &directories, is_static).map_or(Kind::Other, kind_of),
            _ if linker_words.is_empty() => Kind::Other,
            _ => Kind::Linker(linker_words.iter().map(|word| OsStr::from_bytes(word).into()).collect()),
        };
        parts.push(Part { words: item.words(), kind });
    }
    Ok(parts)
}

pub(super) fn library_directories(invocation: &Invocation) -> Vec<PathBuf> {
    let given = invocation.items.iter().filter_map(|item| item.value_of("-L")).map(PathBuf::from);
    let inherited = std::env::var_os("LIBRARY_PATH");
    given.chain(inherited.iter().flat_map(std::env::split_paths)).chain([LOCAL_LIBRARIES.into()]).collect()
}

fn selects_archives(linker_word: &[u8]) -> Option<bool> {
    match linker_word {
        b"-Bstatic" | b"-static" | b"-dn" => Some(true),
        b"-Bdynamic" | b"-dy" => Some(false),
        _ => None,
    }
}

fn find_library(name: &OsStr, directories: &[PathBuf], is_static: bool) -> Option<PathBuf> {
    let extensions: &[&[u8]] = if is_static { &[b".a"] } else { &[b".so", b".a"] };
    let files: Vec<Vec<u8>> = match name.as_bytes() {
        [b':', exact @ ..] => vec![exact.to_vec()],
        name => extensions.iter().map(|extension| [b"lib", name, extension].concat()).collect(),
    };
    let mut paths =
        directories.iter().flat_map(|it| files.iter().map(|file| it.join(OsStr::from_bytes(file))));
    paths.find(|path| path.is_file())
}

fn kind_of(path: PathBuf) -> Kind {
    match start_of(&path) {
        Some([0x7f, b'E', b'L', b'F', .., 1, 0]) => Kind::Code(path),
        Some([0x7f, b'E', b'L', b'F', .., 3, 0]) => Kind::Shared(path),
        Some(start) if start.starts_with(b"!<arch>") || start.starts_with(b"!<thin>") => Kind::Code(path),
        _ => Kind::Other,
    }
}

/// Reads a file's header up to the ELF type field. A pipe is not read, because the linker needs its contents.
fn start_of(path: &Path) -> Option<[u8; 18]> {
    let mut start = [0; 18];
    path.is_file().then(|| File::open(path))?.ok()?.read_exact(&mut start).ok()?;
    Some(start)
}
