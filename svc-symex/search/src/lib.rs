//! Internal to Inquest: the language-independent parts of a search for inputs.
//!
//! An [`Executor`] runs a program on an [`Input`] and returns an [`Outcome`]. A [`Mutator`] creates new inputs,
//! [`shrink`] makes an input smaller, and the [`clock`] can make a whole search repeatable.

pub mod clock;
mod examples;
mod executor;
mod input;
mod limits;
mod mutate;
mod outline;
mod shrink;
mod weighted;

pub use examples::{Document, Examples, extension};
pub use executor::{Executor, ExecutorError, Outcome, Run};
pub use input::{
    FILE_NAME, FILLER, Input, MAX_ARGS, MAX_FILES, MAX_INPUT_BYTES, MAX_VARIABLE_BYTES, MAX_VARIABLES, Stream,
};
pub use limits::Limits;
pub use mutate::{Dictionary, Mutator};
pub use outline::outer_statements;
pub use shrink::{cut, shrink};
pub use weighted::draw;
