//! Extracts short, self-contained scripts from a project's tests.
//!
//! A test becomes a list of steps. An assertion is replaced by the calls inside it, a loop over a table is unrolled,
//! and a helper that asserts is inlined. Each step with a call then yields one script, which includes the earlier steps
//! that it depends on. Each language implements `Conventions` to describe how its tests are written.

mod conventions;
mod extractor;
mod go;
mod java;
mod javascript;
mod print;
mod rust;
mod scope;
mod steps;

pub use self::extractor::Example;
pub use self::go::{GoPackage, go_imports};
pub use self::java::{JavaClass, java_imports};
pub use self::javascript::{Import, JavaScriptFile};
pub use self::rust::{RustFile, rust_documentation_tests};
use crate::code::File;

/// The string literals of a file, as they are written.
pub fn texts(file: &File) -> Vec<&str> {
    let mut found = Vec::new();
    file.walk(|code, _, _| {
        let is_text = code.is(code.grammar().texts) || code.kind() == "template_string";
        found.extend(is_text.then(|| code.text()));
        !is_text && !code.is(&["import_declaration", "import_statement"])
    });
    found
}
