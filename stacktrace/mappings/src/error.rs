//! The error for an unusable mapping.

use std::fmt::Display;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MappingError {
    #[error("this is neither a source map nor a ProGuard mapping")]
    NotAMapping,
    #[error("the {what} is damaged or cut short: {cause}")]
    Damaged { what: &'static str, cause: String },
    #[error("{0}")]
    PastLimit(String),
    #[error("cannot read it: {0}")]
    Unreadable(String),
}

impl MappingError {
    pub(crate) fn damaged(what: &'static str, cause: impl Display) -> Self {
        Self::Damaged { what, cause: cause.to_string().chars().take(200).collect() }
    }

    pub(crate) fn check_size(what: &str, bytes: u64, limit: u64) -> Result<(), Self> {
        match bytes <= limit {
            true => Ok(()),
            false => Err(Self::PastLimit(format!("{what} is larger than the limit of {} MiB", limit >> 20))),
        }
    }
}
