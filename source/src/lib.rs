//! Reads source code. This crate is internal to Inquest, and does no I/O.
//!
//! | Type | Gives | By |
//! |---|---|---|
//! | [`Language`] | The language of a file | Its name |
//! | [`ParsedFile`] | Functions, what each line reads, writes and calls, and literals | tree-sitter |
//! | [`compare`] | The definitions, conditions and references in which two versions differ | tree-sitter |
//! | [`shell_commands`] | The simple commands of a shell script | tree-sitter |
//! | [`Source`], [`Lexed`] | The code without layout, a rough list of functions, and the lines worth parsing | A lexer |
//!
//! The lexer is many times faster than a parser, so callers that read thousands of files use it as a filter. It
//! also stands in for languages without a grammar. Lines count from 0 everywhere in this crate.
//!
//! Commit search stores [`Function`] and [`SyntaxChange`] in its index. A change to their fields, or to what the
//! lexer or [`compare`] finds, needs a new version of that index.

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
