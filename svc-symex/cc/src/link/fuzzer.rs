//! Compiles a `main` for a program that has only libFuzzer's entry point.

use std::path::PathBuf;

use crate::arguments::{Invocation, Item, words};
use crate::compile::Compiler;
use crate::error::Error;

const SOURCE: &str = include_str!("fuzzer_main.c");
/// The link options that select the target machine and its headers.
const TARGET_OPTIONS: &[&str] = &["--target", "-target", "--sysroot", "--gcc-toolchain"];

/// Compiles the `main`. It is instrumented like the user's code, so that the input and its length are traced.
pub(super) fn compile_main(compiler: &Compiler) -> Result<PathBuf, Error> {
    let source = compiler.scratch.join("fuzzer_main.c");
    std::fs::write(&source, SOURCE).map_err(Error::io("write", &source))?;
    let is_target = |item: &Item| TARGET_OPTIONS.iter().any(|option| item.value_of(option).is_some());
    let command =
        [compiler.invocation.options(is_target), words(["-O1", "-fPIE"]), vec![source.clone().into()]];
    let invocation = Invocation::parse(command.concat());
    let object = source.with_extension("o");
    for input in invocation.inputs() {
        Compiler { invocation: &invocation, ..*compiler }.compile_without_lines(input, &object)?;
    }
    Ok(object)
}
