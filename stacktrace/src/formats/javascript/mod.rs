//! JavaScript stacks. `node` reads the format of V8, and `browser` reads all others.

pub(super) mod browser;
mod heading;
pub(super) mod node;
