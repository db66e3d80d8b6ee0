//! What keeps a program's buckets when its reports come to be classified otherwise.

use inquest_bucket_engine::OwnPackages;

use super::stored_directly;

/// What a program's reports are classified by, beside the rules.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Grouping {
    /// The packages that its repository holds.
    #[prost(string, repeated, tag = "1")]
    pub(crate) packages: Vec<String>,
    /// The packages that will count once the buckets have been prepared for them. Empty if there are no new ones.
    #[prost(string, repeated, tag = "2")]
    pub(crate) next_packages: Vec<String>,
}

/// Leads from an id that reports may have to the variant that such reports used to count for.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Alias {
    #[prost(fixed64, tag = "1")]
    pub(crate) variant: u64,
}

impl Grouping {
    /// A program has one record, under this id.
    pub(crate) const ID: u64 = 0;

    pub(crate) fn own(&self) -> OwnPackages {
        OwnPackages(self.packages.clone())
    }
}

stored_directly!(Grouping, "groupings");
stored_directly!(Alias, "aliases");
