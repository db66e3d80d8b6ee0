//! Links the build's inputs, followed by the runtime.

mod fuzzer;
mod inputs;
mod shared;
mod symbols;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::arguments::{Item, words};
use crate::clang::warn;
use crate::compile::Compiler;
use crate::error::Error;
use inputs::{Kind, Part};
use shared::EmbeddedLibraries;
use symbols::Contents;

const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libinquest_runtime.a"));

pub(crate) fn link(compiler: &Compiler) -> Result<(), Error> {
    let invocation = compiler.invocation;
    let parts = inputs::resolve(compiler)?;
    let is_partial =
        |item: &Item| item.linker_words().iter().any(|it| matches!(*it, b"-r" | b"--relocatable"));
    if invocation.has(&["-r"]) || invocation.items.iter().any(is_partial) {
        // A partial link gets the runtime later, from the final link.
        let trailing_words = [words(["-Qunused-arguments"]), invocation.output_words()].concat();
        compiler.clang.run([words_of(&parts), trailing_words].concat())
    } else if invocation.has(&["-shared", "--shared"]) {
        link_library(compiler, &parts)
    } else {
        link_program(compiler, &parts)
    }
}

fn link_library(compiler: &Compiler, parts: &[Part]) -> Result<(), Error> {
    let invocation = compiler.invocation;
    let mut command = [Contents::of(code_of(parts)).language_words(), words_of(parts)].concat();
    if invocation.adds_sanitizer {
        // The sanitizer's runtime is in the program, even if the build forbids undefined symbols.
        command.push("-Wl,--unresolved-symbols=ignore-all".into());
    }
    compiler.clang.run([command, trailing_words(compiler)?].concat())?;
    let library = invocation.output.as_deref().unwrap_or(Path::new("a.out"));
    if !invocation.keeps_shared
        && let Err(cause) = shared::attach_objects(compiler, parts, library)
    {
        warn(format_args!("no tests will be generated for the code of {library:?}, since {cause}"));
    }
    Ok(())
}

fn link_program(compiler: &Compiler, parts: &[Part]) -> Result<(), Error> {
    let as_asked = || compiler.clang.run(program_words(compiler, &Vec::from_iter(parts))?);
    let embedded = if compiler.invocation.keeps_shared {
        EmbeddedLibraries::default()
    } else {
        EmbeddedLibraries::of(compiler, parts)?
    };
    if embedded.libraries.is_empty() {
        return as_asked();
    }
    let attempt = compiler.clang.attempt(program_words(compiler, &embedded.replace_in(parts))?)?;
    let Some(error_summary) = attempt.error_summary() else { return attempt.show() };
    as_asked()?;
    warn(format_args!(
        "{:?} cannot be linked into the program, so no tests will be generated for that code; \
         build static libraries to change that. The linker said: {error_summary}",
        embedded.libraries
    ));
    Ok(())
}

fn program_words(compiler: &Compiler, parts: &[&Part]) -> Result<Vec<OsString>, Error> {
    let contents = Contents::of(code_of(parts.iter().copied()));
    let mut command = contents.language_words();
    let needs_main = contents.needs_fuzzer_main(compiler.invocation.wants_fuzzer);
    if needs_main {
        // This object comes first, so that the linker takes the entry point from archives but not their `main`.
        command.push(fuzzer::compile_main(compiler)?.into());
    }
    command.extend(words_of(parts.iter().copied()));
    // Fuzz targets rely on libFuzzer linking the maths library.
    command.extend(needs_main.then(|| "-lm".into()));
    if compiler.invocation.adds_sanitizer {
        // A leak in a configure test or a code generator must not fail the build.
        command.push(
            "-Wl,-u,__inquest_ignore_leaks,--defsym=__lsan_is_turned_off=__inquest_ignore_leaks".into(),
        );
    }
    Ok([command, trailing_words(compiler)?].concat())
}

/// The last words of a link command. The runtime must be last, because it ends the counters' section on a page
/// boundary.
fn trailing_words(compiler: &Compiler) -> Result<Vec<OsString>, Error> {
    // The name has no `.a`, because CMake would record such a file as an implicit library of the compiler and link it
    // later.
    let runtime = compiler.scratch.join("inquest-runtime");
    std::fs::write(&runtime, RUNTIME).map_err(Error::io("write", &runtime))?;
    let options = words(["-Qunused-arguments", "-x", "none"]);
    Ok([options, vec![runtime.into()], compiler.invocation.output_words()].concat())
}

fn words_of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> Vec<OsString> {
    parts.into_iter().flat_map(|part| part.words.clone()).collect()
}

fn code_of<'a>(parts: impl IntoIterator<Item = &'a Part>) -> impl Iterator<Item = &'a PathBuf> {
    parts.into_iter().filter_map(|part| match &part.kind {
        Kind::Code(path) => Some(path),
        _ => None,
    })
}
