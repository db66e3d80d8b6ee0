//! `inquest-cc` stands in for `cc` and `c++`, and instruments what it compiles.
//!
//! Each source takes three steps: clang turns it into bitcode, this program optimises and rewrites the
//! bitcode, and clang turns that into an object. A link adds the runtime. Anything else goes to clang.

mod arguments;
mod driver;
mod error;
mod instrument;
mod llvm;
mod response_file;
mod toolchain;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use arguments::Invocation;
use error::Error;
use toolchain::Toolchain;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        // Clang has already said what is wrong.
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
    let toolchain = Toolchain::find()?;
    if words.iter().any(|word| word == "--inquest-toolchain") {
        let library = toolchain.load_llvm()?;
        println!("clang={}\nlibllvm={}", toolchain.clang.display(), library.display());
        return Ok(());
    }
    if Path::new(&name).file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b"++")) {
        words.insert(0, OsString::from("--driver-mode=g++"));
    }
    driver::run(&toolchain, &Invocation::parse(words)?)
}
