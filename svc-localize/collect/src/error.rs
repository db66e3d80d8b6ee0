//! Mistakes in how a collection was requested.

/// A [`Collection`] that is wrong whatever the project is like.
#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("the test command is empty")]
    EmptyCommand,
    #[error("with --each, the command needs {{}} where the test's name goes")]
    NoPlaceholder,
}
