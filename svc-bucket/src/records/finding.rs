//! What investigations have established about a variant.

use super::{digest, hex, stored_directly};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Finding {
    /// The investigation's name.
    #[prost(string, tag = "1")]
    pub(crate) investigation: String,
    /// The verified commit, if there is one, and the file of its most suspicious line.
    #[prost(string, tag = "2")]
    pub(crate) culprit: String,
    #[prost(string, tag = "3")]
    pub(crate) file: String,
    /// Commits before the verified one, at which the reproducer passed.
    #[prost(string, repeated, tag = "4")]
    pub(crate) passing: Vec<String>,
    /// The id of the variant that the reproducer's own failure is classified as.
    #[prost(fixed64, optional, tag = "5")]
    pub(crate) failure: Option<u64>,
    /// That failure's signature, if a sanitizer has named the memory error behind the report.
    #[prost(string, tag = "6")]
    pub(crate) memory_error: String,
    /// The verified commit's author.
    #[prost(string, tag = "7")]
    pub(crate) author: String,
}

/// The variants whose findings have a commit or a failure in common.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct SharedFinding {
    #[prost(fixed64, repeated, tag = "1")]
    pub(crate) variants: Vec<u64>,
}

impl Finding {
    /// The ids of its [`SharedFinding`]s.
    pub(crate) fn keys(&self) -> impl Iterator<Item = u64> + use<> {
        let commit = (!self.culprit.is_empty()).then(|| digest(&["commit", &self.culprit]));
        commit.into_iter().chain(self.failure.map(Finding::key_of_failure))
    }

    pub(crate) fn key_of_failure(variant: u64) -> u64 {
        digest(&["failure", &hex(variant)])
    }
}

stored_directly!(SharedFinding, "shared-findings");
