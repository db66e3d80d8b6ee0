//! Analyzes source code. This crate is internal to Inquest, and does no I/O.
//!
//! | Item | Provides | Based on |
//! |---|---|---|
//! | [`Language`] | The language of a file | The file's name |
//! | [`ParsedFile`] | Functions, literals, and what each line reads, writes and calls | tree-sitter |
//! | [`compare`] | The definitions, conditions and references in which two versions differ | tree-sitter |
//! | [`shell_commands`] | The simple commands of a shell script | tree-sitter |
//! | [`Source`], [`Lexed`] | The code without layout, a rough list of functions, the lines to parse | A lexer |
//!
//! The lexer is many times faster than a parser, so callers that read thousands of files use it as a filter. It is also
//! the fallback for languages without a grammar. Line numbers start at 0 everywhere in this crate.
//!
//! Commit search stores [`Function`] and [`SyntaxChange`] in its index. A change to their fields, or to what the lexer
//! or [`compare`] finds, needs a new version of that index.

mod construct;
mod diff;
mod language;
mod lexical;
mod parsed;
mod shell;
mod visit;

pub use construct::Construct;
pub use diff::{Action, SyntaxChange, SyntaxDiff, compare, has_keys};
pub use language::Language;
pub use lexical::{Function, Lexed, Source, has_functions, is_same_code, is_word};
pub use parsed::{Definition, Literal, LiteralKind, Name, ParsedFile, Statement, globals};
pub use shell::{ShellCommand, ShellInput, shell_commands};
pub use visit::visit;
