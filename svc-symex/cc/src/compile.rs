//! Turning a source into an instrumented object.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::arguments::{InputFile, Invocation, words};
use crate::cache::CachedObject;
use crate::clang::Clang;
use crate::error::Error;
use crate::{adapt, instrument};

/// Options that clang implements with its own passes, which must run after the instrumentation.
const ADDS_PASSES: &[&str] = &["-fsanitize", "-fprofile", "--coverage", "-ftest-coverage", "-fpass-plugin"];

#[derive(Clone, Copy)]
pub(crate) struct Compiler<'a> {
    pub(crate) clang: &'a Clang<'a>,
    pub(crate) invocation: &'a Invocation,
    pub(crate) scratch: &'a Path,
}

impl Compiler<'_> {
    pub(crate) fn compile_all(&self) -> Result<(), Error> {
        for input in self.invocation.inputs() {
            if input.is_source() {
                self.compile(input, &self.target(input))?;
            } else if self.invocation.output.is_none() {
                let options = self.invocation.options(|_| true);
                self.clang.run([options, input.words(), words(["-c", "-Qunused-arguments"])].concat())?;
            }
        }
        Ok(())
    }

    pub(crate) fn compile(&self, source: &InputFile, object: &Path) -> Result<(), Error> {
        self.compile_with(source, object, self.debug_words())
    }

    /// Compiles without line tables. Such code is traced as usual, but is never counted, ranked or shown in a stack.
    pub(crate) fn compile_without_lines(&self, source: &InputFile, object: &Path) -> Result<(), Error> {
        self.compile_with(source, object, words(["-g0"]))
    }

    fn compile_with(&self, source: &InputFile, object: &Path, debug: Vec<OsString>) -> Result<(), Error> {
        let Self { clang, invocation, scratch } = *self;
        let bitcode = scratch.join("unit.bc");
        let common = [words(["-c", "-Qunused-arguments"]), debug].concat();
        if adapt::is_configure_test(source) {
            // A configure step may compile hundreds of test programs, and none needs instrumentation.
            let output = vec!["-o".into(), object.into()];
            return clang.run(
                [invocation.options(|_| true), common, source.words(), self.dependency_words(source), output]
                    .concat(),
            );
        }
        let no_passes = words(["-Xclang", "-disable-llvm-passes"]);

        let mut front =
            [invocation.options(|_| true), common.clone(), no_passes.clone(), source.words()].concat();
        front.extend(self.dependency_words(source));
        front.extend(["-emit-llvm".into(), "-o".into(), bitcode.clone().into()]);
        clang.run(front)?;

        let original = std::fs::read(&bitcode).map_err(Error::io("read", &bitcode))?;
        let mut back = [invocation.options(|item| !item.describes_source()), common].concat();
        if !invocation.has_prefix(ADDS_PASSES) {
            back.extend(no_passes);
        }
        let cached = CachedObject::of(&clang.toolchain.clang, &original, &back);
        if cached.as_ref().is_some_and(|cached| cached.restore(object)) {
            return Ok(());
        }

        clang.toolchain.load_llvm()?;
        // Another compiler's bitcode may hold its whole standard library.
        let prunes = source.language.as_ref().is_some_and(|language| language == "ir");
        let rewritten = instrument::rewrite(&original, invocation.optimisation(), prunes)
            .map_err(|cause| Error::Instrument { file: source.path.clone(), cause })?;
        std::fs::write(&bitcode, rewritten).map_err(Error::io("write", &bitcode))?;
        back.extend(["-w".into(), "-x".into(), "ir".into(), bitcode.into(), "-o".into(), object.into()]);
        clang.run(back)?;
        cached.inspect(|cached| cached.store(object));
        Ok(())
    }

    fn debug_words(&self) -> Vec<OsString> {
        if self.invocation.has_full_debug_info() {
            return Vec::new();
        }
        // The second option keeps the full names of C++ functions.
        words(["-gline-tables-only", "-fdebug-info-for-profiling"])
    }

    /// Names the dependency file and its target explicitly. Clang would derive them from the output, which here is a
    /// temporary file.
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
}
