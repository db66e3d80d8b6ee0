//! Mistakes in how a collection was requested.

/// A mistake in a [`Collection`] that does not depend on the project.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("the test command is empty")]
    EmptyCommand,
    #[error("with --each, the command needs {{}} where the test's name goes")]
    NoPlaceholder,
}
