//! Compiles the library that makes a user's native test show where it crashed.

use std::path::PathBuf;
use std::{env, io};

const SOURCE: &str = "src/execute/crash_handler.c";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let library = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("crash_handler.so");
    let mut compiler = cc::Build::new().opt_level(1).debug(false).pic(true).get_compiler().to_command();
    let status = compiler.args(["-shared", SOURCE, "-o"]).arg(library).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("cannot compile {SOURCE}"))) }
}
