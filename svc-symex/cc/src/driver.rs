//! Carrying out a command line as a series of clang runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::arguments::{InputFile, Invocation, Item};
use crate::error::Error;
use crate::toolchain::Toolchain;
use crate::{instrument, response_file};

const RUNTIME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libinquest_runtime.a"));
/// A longer command line goes to clang in a response file.
const MAX_COMMAND_BYTES: usize = 100_000;
/// Options that clang carries out with passes of its own, which must run after the rewrite.
const ADDS_PASSES: &[&str] = &["-fsanitize", "-fprofile", "--coverage", "-ftest-coverage", "-fpass-plugin"];

pub(crate) fn run(toolchain: &Toolchain, invocation: &Invocation) -> Result<(), Error> {
    let driver = Driver { toolchain, invocation };
    if invocation.needs_no_instrumentation() {
        let mut words: Vec<_> = invocation.items.iter().flat_map(Item::words).collect();
        words.extend(invocation.compile_only.then(|| "-c".into()));
        words.extend(driver.output_words());
        return driver.clang(words);
    }
    let scratch = tempfile::Builder::new().prefix("inquest-cc").tempdir();
    let scratch = scratch.map_err(Error::io("make a folder in", std::env::temp_dir()))?;
    if invocation.compile_only { driver.compile_all(scratch.path()) } else { driver.link(scratch.path()) }
}

struct Driver<'a> {
    toolchain: &'a Toolchain,
    invocation: &'a Invocation,
}

impl Driver<'_> {
    fn compile_all(&self, scratch: &Path) -> Result<(), Error> {
        for input in self.invocation.inputs() {
            if input.is_source() {
                self.compile(input, &self.target(input), scratch)?;
            } else if self.invocation.output.is_none() {
                self.clang(
                    [self.options(|_| true), input.words(), words(["-c", "-Qunused-arguments"])].concat(),
                )?;
            }
        }
        Ok(())
    }

    fn link(&self, scratch: &Path) -> Result<(), Error> {
        let mut command = Vec::new();
        for (index, item) in self.invocation.items.iter().enumerate() {
            match item {
                Item::Input(input) if input.is_source() => {
                    let object = scratch.join(format!("{index}-{}", input.default_object().display()));
                    self.compile(input, &object, scratch)?;
                    command.extend(["-x".into(), "none".into(), object.into()]);
                }
                _ if item.describes_source() => {}
                _ => command.extend(item.words()),
            }
        }
        // A partial link gets the runtime from the final one.
        if !self.invocation.has(&["-r", "-Wl,-r", "-Wl,--relocatable"]) {
            let runtime = scratch.join("libinquest_runtime.a");
            std::fs::write(&runtime, RUNTIME).map_err(Error::io("write", &runtime))?;
            // It comes last because it ends the counters' section on a page boundary.
            command.extend(words(["-x", "none"]));
            command.push(runtime.into());
            if self.invocation.adds_sanitizer && !self.invocation.has(&["-shared"]) {
                // A leak in a configure test or a code generator must not fail the build.
                command.extend(words([
                    "-Wl,-u,__inquest_ignore_leaks,--defsym=__lsan_is_turned_off=__inquest_ignore_leaks",
                ]));
            }
        }
        self.clang([command, words(["-Qunused-arguments"]), self.output_words()].concat())
    }

    fn compile(&self, source: &InputFile, object: &Path, scratch: &Path) -> Result<(), Error> {
        let bitcode = scratch.join("unit.bc");
        let common = [words(["-c", "-Qunused-arguments"]), self.debug_words()].concat();
        let no_passes = words(["-Xclang", "-disable-llvm-passes"]);

        let mut front = [self.options(|_| true), common.clone(), no_passes.clone(), source.words()].concat();
        front.extend(self.dependency_words(source));
        front.extend(["-emit-llvm".into(), "-o".into(), bitcode.clone().into()]);
        self.clang(front)?;

        self.toolchain.load_llvm()?;
        let original = std::fs::read(&bitcode).map_err(Error::io("read", &bitcode))?;
        let rewritten = instrument::rewrite(&original, self.invocation.optimisation())
            .map_err(|cause| Error::Instrument { file: source.path.clone(), cause })?;
        std::fs::write(&bitcode, rewritten).map_err(Error::io("write", &bitcode))?;

        let mut back = [self.options(|item| !item.describes_source()), common].concat();
        if !self.invocation.has_prefix(ADDS_PASSES) {
            back.extend(no_passes);
        }
        back.extend(["-w".into(), "-x".into(), "ir".into(), bitcode.into(), "-o".into(), object.into()]);
        self.clang(back)
    }

    fn options(&self, keep: impl Fn(&Item) -> bool) -> Vec<OsString> {
        self.invocation
            .items
            .iter()
            .filter(|item| item.is_option() && keep(item))
            .flat_map(Item::words)
            .collect()
    }

    fn debug_words(&self) -> Vec<OsString> {
        if self.invocation.has_full_debug_info() {
            return Vec::new();
        }
        // The second option keeps the full names of C++ functions.
        words(["-gline-tables-only", "-fdebug-info-for-profiling"])
    }

    /// Clang names a dependency file and its target after the output, which here is a temporary file.
    fn dependency_words(&self, source: &InputFile) -> Vec<OsString> {
        let invocation = self.invocation;
        let through_preprocessor = invocation.has_prefix(&["-Wp,-MD,", "-Wp,-MMD,"]);
        let mut added = Vec::new();
        if invocation.has(&["-MD", "-MMD"]) || through_preprocessor {
            let target = self.target(source);
            if !invocation.has_prefix(&["-MF"]) && !through_preprocessor {
                added.extend(["-MF".into(), target.with_extension("d").into()]);
            }
            if !invocation.has_prefix(&["-MT", "-MQ"]) {
                added.extend(["-MQ".into(), target.into()]);
            }
        }
        added
    }

    fn target(&self, source: &InputFile) -> PathBuf {
        self.invocation.output.clone().unwrap_or_else(|| source.default_object())
    }

    fn output_words(&self) -> Vec<OsString> {
        self.invocation.output.iter().flat_map(|path| ["-o".into(), path.into()]).collect()
    }

    fn clang(&self, words: Vec<OsString>) -> Result<(), Error> {
        let mut command = Command::new(&self.toolchain.clang);
        let response;
        if words.iter().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            response =
                tempfile::NamedTempFile::new().map_err(Error::io("make a file in", std::env::temp_dir()))?;
            std::fs::write(&response, response_file::join(&words))
                .map_err(Error::io("write", response.path()))?;
            let mut word = OsString::from("@");
            word.push(response.path());
            command.arg(word);
        } else {
            command.args(words);
        }
        let status = command.status().map_err(Error::io("run", &self.toolchain.clang))?;
        match status.code() {
            Some(0) => Ok(()),
            Some(code) => Err(Error::Rejected(code as u8)),
            None => Err(Error::Stopped(status)),
        }
    }
}

fn words<const N: usize>(texts: [&str; N]) -> Vec<OsString> {
    texts.map(OsString::from).into()
}
