//! `inquest-cc` is a replacement for `cc` and `c++` that instruments what it compiles.
//!
//! Each source takes three steps: clang compiles it to bitcode, this program optimises and instruments the bitcode, and
//! clang compiles the result to an object. A link adds the runtime. Any other command goes to clang.

mod adapt;
mod arguments;
mod cache;
mod clang;
mod compile;
mod error;
mod instrument;
mod link;
mod llvm;
mod response_file;
mod toolchain;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use arguments::{Invocation, Item};
use clang::Clang;
use compile::Compiler;
use error::Error;
use toolchain::Toolchain;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        // Clang has already printed the error.
        Err(Error::Rejected(code)) => ExitCode::from(code),
        Err(error) => {
            eprintln!("inquest-cc: error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Error> {
    let mut words = std::env::args_os();
    let name = words.next().unwrap_or_default();
    let mut words = response_file::expand(words)?;
    // The option may name the oldest acceptable LLVM version, as in `--inquest-toolchain=22`.
    let query = words.iter().find_map(|word| word.to_str()?.strip_prefix("--inquest-toolchain"));
    let toolchain = Toolchain::find(query.and_then(|it| it.strip_prefix('=')?.parse().ok()).unwrap_or(0))?;
    if query.is_some() {
        let library = toolchain.load_llvm()?;
        println!("clang={}\nlibllvm={}", toolchain.clang.display(), library.display());
        return Ok(());
    }
    if Path::new(&name)
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().windows(2).any(|it| it == b"++"))
    {
        words.insert(0, OsString::from("--driver-mode=g++"));
    }
    let mut invocation = Invocation::parse(words);
    adapt::adapt(&mut invocation)?;
    execute(&Clang::new(&toolchain, !adapt::is_probe(&invocation)), &invocation)
}

fn execute(clang: &Clang, invocation: &Invocation) -> Result<(), Error> {
    if invocation.needs_no_instrumentation() {
        let mut words: Vec<_> = invocation.items.iter().flat_map(Item::words).collect();
        words.extend(invocation.compile_only.then(|| "-c".into()));
        words.extend(invocation.output_words());
        return clang.run(words);
    }
    let scratch = tempfile::Builder::new().prefix("inquest-cc").tempdir();
    let scratch = scratch.map_err(Error::io("create a directory in", std::env::temp_dir()))?;
    let compiler = Compiler { clang, invocation, scratch: scratch.path() };
    if invocation.compile_only { compiler.compile_all() } else { link::link(&compiler) }
}
