//! The records that preserve a program's buckets when the way its reports are classified changes.

use inquest_bucket_engine::VariantId;
use inquest_platform::Result;

use super::Stored;

/// What a program's reports are classified by, in addition to the rules.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Grouping {
    /// The packages in the program's repository.
    #[prost(string, repeated, tag = "1")]
    pub(crate) packages: Vec<String>,
    /// The packages that will apply once the buckets have been prepared for them. Empty if there are no new ones.
    #[prost(string, repeated, tag = "2")]
    pub(crate) next_packages: Vec<String>,
}

impl Grouping {
    /// A program has one record, under this id.
    pub(crate) const ID: u64 = 0;
}

impl Stored for Grouping {
    type Id = u64;
    type Record = Self;
    const TABLE: &str = "groupings";

    fn unpack(record: Self) -> Result<Self> {
        Ok(record)
    }

    fn pack(self) -> Self {
        self
    }
}

/// Leads from the id that reports now classify as to the variant that such reports used to count for.
pub(crate) struct Alias {
    pub(crate) variant: VariantId,
}

/// The stored form of an [`Alias`].
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct AliasRecord {
    #[prost(fixed64, tag = "1")]
    variant: u64,
}

impl Stored for Alias {
    type Id = VariantId;
    type Record = AliasRecord;
    const TABLE: &str = "aliases";

    fn unpack(record: AliasRecord) -> Result<Self> {
        Ok(Self { variant: VariantId(record.variant) })
    }

    fn pack(self) -> AliasRecord {
        AliasRecord { variant: self.variant.0 }
    }
}
