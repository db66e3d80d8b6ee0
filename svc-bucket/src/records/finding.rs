//! What investigations have found out about a variant.

use inquest_bucket_engine::VariantId;
use inquest_platform::Result;

use super::ids::{from_numbers, to_numbers};
use super::{SharedFindingId, Stored, digest};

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
    failure_variant: Option<u64>,
    /// The signature of the reproducer's failure, if a sanitizer named a memory error that the report itself did not
    /// show.
    #[prost(string, tag = "6")]
    pub(crate) memory_error: String,
    /// The verified commit's author.
    #[prost(string, tag = "7")]
    pub(crate) author: String,
}

impl Finding {
    pub(crate) fn failure(&self) -> Option<VariantId> {
        self.failure_variant.map(VariantId)
    }

    pub(crate) fn set_failure(&mut self, variant: VariantId) {
        self.failure_variant = Some(variant.0);
    }

    /// The ids of the [`SharedFinding`]s for this finding's commit and failure.
    pub(crate) fn shared_ids(&self) -> impl Iterator<Item = SharedFindingId> + use<> {
        let commit = (!self.culprit.is_empty()).then(|| SharedFindingId(digest(&["commit", &self.culprit])));
        commit.into_iter().chain(self.failure().map(SharedFinding::id_of_failure))
    }
}

/// The variants whose findings have a commit or a failure in common.
pub(crate) struct SharedFinding {
    pub(crate) variants: Vec<VariantId>,
}

/// The stored form of a [`SharedFinding`].
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct SharedFindingRecord {
    #[prost(fixed64, repeated, tag = "1")]
    variants: Vec<u64>,
}

impl SharedFinding {
    /// The id that lists the variants whose reproducers fail like the reports of `variant`.
    pub(crate) fn id_of_failure(variant: VariantId) -> SharedFindingId {
        SharedFindingId(digest(&["failure", &variant.to_string()]))
    }
}

impl Stored for SharedFinding {
    type Id = SharedFindingId;
    type Record = SharedFindingRecord;
    const TABLE: &str = "shared-findings";

    fn unpack(record: SharedFindingRecord) -> Result<Self> {
        Ok(Self { variants: from_numbers(record.variants, VariantId) })
    }

    fn pack(self) -> SharedFindingRecord {
        SharedFindingRecord { variants: to_numbers(self.variants) }
    }
}
