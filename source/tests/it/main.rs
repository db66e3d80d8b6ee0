//! Tests of the parsed view of a file. Commit search's tests cover the lexer and the comparison of two versions.

mod functions;
mod nesting;
mod statements;
