//! Completes clap's help with examples and groups of commands. The tests also render it as the command reference.

mod examples;
mod groups;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

pub(crate) use examples::with_examples;
pub(crate) use groups::with_groups;
