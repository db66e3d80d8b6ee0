//! Internal to Inquest: parses and rewrites the code of generated tests. It does no I/O.
//!
//! | Item | Result |
//! |---|---|
//! | [`Snippet`] | The statements, arguments and values of a generated test, which a search can change |
//! | [`extract`] | Short, self-contained scripts from a project's tests |
//! | [`outline`] | The functions of a file, with their parameters |
//! | [`rust_items`], [`rust_imports`], [`rust_gates`] | A Rust module's names, and the features that they need |
//! | [`instrument`] | A file with calls that record its statements and comparisons |
//! | [`liftable`] | The literals of a test that can be passed in at run time, so that it is compiled only once |
//!
//! The tree-sitter grammars name most nodes alike. `grammar.rs` lists the node kinds that differ between languages.

mod bindings;
mod code;
pub mod extract;
mod grammar;
mod instrument;
mod lift;
mod macros;
mod outline;
mod rust_items;
mod rust_probes;
mod snippet;

pub use code::File;
pub use instrument::{Probes, Site, instrument};
pub use lift::{Liftable, LiftableKind, liftable};
pub use outline::{Outline, OutlinedFunction, OutlinedParameter, outline};
pub use rust_items::{RustGate, RustImport, RustItem, rust_gates, rust_imports, rust_items};
pub use snippet::{CallSpan, ItemSpan, ListSpan, Snippet, StatementSpan, ValueKind, ValueSpan};
