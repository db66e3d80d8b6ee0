//! Dumps of processes that really failed, and symbol files from real toolchains.

mod addresses;
mod apple;
mod cores;
mod failures;
mod robustness;
mod symbols;
mod windows;

use std::{
    fs,
    path::Path,
    process::Command,
    sync::{Arc, LazyLock},
};

use inquest_native::{
    Analysis, LocalSymbols, Symbols,
    testing::{NULL_WRITE, Program, run},
};
use inquest_stacktrace::{Frame, file_name};

/// The stack on which `NULL_WRITE` crashes.
const NULL_WRITE_STACK: &str = "store crasher.c:4 inlined, update crasher.c:7, main crasher.c:11";

/// A crash that many tests share. Its program's files have been deleted.
struct Sample {
    minidump: Vec<u8>,
    core: Vec<u8>,
    executable: Vec<u8>,
    build_id: String,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| {
    let program = Program::of_c(NULL_WRITE);
    let (arguments, environment) = (["--password=opensesame"], [("API_TOKEN", "correct-horse")]);
    Sample {
        minidump: program.minidump(&arguments, &environment),
        core: program.core(&arguments, &environment),
        executable: fs::read(&program.path).unwrap(),
        build_id: build_id(&program.path),
    }
});

fn build_id(path: &Path) -> String {
    let notes = run(Command::new("readelf").arg("-n").arg(path));
    notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap().to_owned()
}

fn convert(files: &[&[u8]]) -> Vec<Arc<Symbols>> {
    files.iter().map(|file| Arc::new(Symbols::convert(file).unwrap())).collect()
}

/// Unwinds as a server would, with only these symbol files.
fn unwind(dump: &[u8], files: &[&[u8]]) -> Analysis {
    inquest_native::unwind(dump, &convert(files).as_slice()).unwrap()
}

/// Returns the symbols from these paths and from this machine's libraries.
fn local(paths: &[&Path]) -> LocalSymbols {
    let mut symbols = LocalSymbols::default();
    paths.iter().for_each(|path| symbols.add(path).unwrap());
    symbols
}

/// Formats the frames that have a line.
fn lines(frames: &[Frame]) -> String {
    let line = |frame: &Frame| {
        let inlined = if frame.inlined { " inlined" } else { "" };
        Some(format!("{} {}:{}{inlined}", frame.function, file_name(&frame.file), frame.line?))
    };
    frames.iter().filter_map(line).collect::<Vec<_>>().join(", ")
}

fn missing(analysis: &Analysis) -> Vec<&str> {
    analysis.missing.iter().map(|missing| file_name(&missing.module.path)).collect()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

/// Finds an LLVM tool of any version.
fn llvm(tool: &str) -> Command {
    let mut names =
        ["-19", "-20", "-21", "-22", "-18", ""].map(|version| format!("{tool}{version}")).into_iter();
    let found = names.find(|name| Command::new(name).arg("--version").output().is_ok());
    Command::new(found.unwrap_or_else(|| panic!("{tool} is missing; run scripts/install-tools test")))
}
