//! Internal to Inquest: reads and rewrites the code that generated tests are made of. It does no I/O.
//!
//! | Item | Gives |
//! |---|---|
//! | [`Snippet`] | The statements, arguments and values of a generated test, which a search can change |
//! | [`harvest`] | A project's tests, cut into short scripts that stand alone |
//! | [`outline`] | The functions of a file, with their parameters |
//! | [`rust_items`], [`rust_imports`], [`rust_gates`] | The names of a module of Rust, and the features that they need |
//! | [`instrument`] | A file with calls that record its statements and comparisons |
//! | [`liftable`] | The literals of a test that it can be given when it runs, so that it is compiled only once |
//!
//! The grammars of tree-sitter name most things alike. `grammar` has the kinds of node in which they differ.

mod bindings;
mod code;
mod grammar;
pub mod harvest;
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
