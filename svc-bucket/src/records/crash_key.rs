//! Which variants have been reported with a crash key.

use inquest_bucket_engine::VariantId;
use inquest_platform::Result;
use inquest_proto::v1::Label;

use super::ids::{from_numbers, to_numbers};
use super::{CrashKeyId, Stored};

#[derive(Clone, Default)]
pub(crate) struct CrashKey {
    /// The key itself, which the API calls a `Label`.
    pub(crate) key: Label,
    /// Oldest first. Each variant's bucket has a [`CrashKeyRef`](super::CrashKeyRef) to this key.
    pub(crate) variants: Vec<VariantId>,
    /// The key was also reported with a variant for which there was no room.
    pub(crate) is_crowded: bool,
    /// The key names a location that is not to blame, such as `memcpy`, where many bugs may crash.
    pub(crate) is_vague: bool,
    /// Ingest may have advice on this key in its cache.
    pub(crate) is_advised: bool,
}

/// The stored form of a [`CrashKey`].
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct CrashKeyRecord {
    #[prost(message, required, tag = "1")]
    key: Label,
    #[prost(fixed64, repeated, tag = "2")]
    variants: Vec<u64>,
    #[prost(bool, tag = "3")]
    is_crowded: bool,
    #[prost(bool, tag = "4")]
    is_vague: bool,
    #[prost(bool, tag = "5")]
    is_advised: bool,
}

impl Stored for CrashKey {
    type Id = CrashKeyId;
    type Record = CrashKeyRecord;
    const TABLE: &str = "labels";

    fn unpack(record: CrashKeyRecord) -> Result<Self> {
        let CrashKeyRecord { key, variants, is_crowded, is_vague, is_advised } = record;
        Ok(Self { key, variants: from_numbers(variants, VariantId), is_crowded, is_vague, is_advised })
    }

    fn pack(self) -> CrashKeyRecord {
        let Self { key, variants, is_crowded, is_vague, is_advised } = self;
        CrashKeyRecord { key, variants: to_numbers(variants), is_crowded, is_vague, is_advised }
    }
}
