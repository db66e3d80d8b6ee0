//! Exceptions and thread dumps of the JVM.

pub(super) mod exceptions;
pub(super) mod frames;
mod heading;
pub(super) mod threads;
