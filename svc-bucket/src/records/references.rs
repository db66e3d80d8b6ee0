//! A bucket's references to its samples, inputs and crash keys. Each belongs to one variant, and moves with it.

use inquest_bucket_engine::VariantId;
use inquest_platform::{Archive, ArchivePosition, Error, Result};
use inquest_proto::v1::{Attachment, Sample};
use prost::Message;

use super::{CrashKeyId, ReportIdentity};

/// A reference to a report that is stored in full in the archive.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct SampleRef {
    #[prost(uint64, tag = "1")]
    pub(crate) position: ArchivePosition,
    #[prost(fixed64, tag = "2")]
    variant: u64,
    /// The digest of the report's build. `None` once new symbols have made the stored trace out of date.
    #[prost(fixed32, optional, tag = "3")]
    pub(crate) build: Option<u32>,
    #[prost(uint64, tag = "4")]
    pub(crate) time: u64,
    /// The report has data that a developer requested.
    #[prost(bool, tag = "5")]
    pub(crate) is_requested: bool,
}

/// An input that came with a report, for investigations to try.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct InputRef {
    #[prost(message, required, tag = "1")]
    pub(crate) attachment: Attachment,
    #[prost(fixed64, tag = "2")]
    variant: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) time: u64,
    #[prost(message, optional, tag = "4")]
    pub(crate) source: Option<ReportIdentity>,
}

/// Links a crash key to a variant. With this, most reports do not need to load the key's own row.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct CrashKeyRef {
    #[prost(fixed64, tag = "1")]
    key: u64,
    #[prost(fixed64, tag = "2")]
    variant: u64,
    #[prost(fixed32, tag = "3")]
    pub(crate) build: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) last_day: u32,
    /// The hits that were counted by this key while it seemed to match only this bucket.
    #[prost(uint64, tag = "5")]
    pub(crate) counted: u64,
    /// Whether the bucket wanted full reports in the last advice on this key, and when that advice was given.
    #[prost(bool, tag = "6")]
    pub(crate) wanted_report: bool,
    #[prost(uint64, tag = "7")]
    pub(crate) advice_time: u64,
}

impl SampleRef {
    pub(crate) fn new(
        position: ArchivePosition,
        variant: VariantId,
        build: u32,
        time: u64,
        is_requested: bool,
    ) -> Self {
        Self { position, variant: variant.0, build: Some(build), time, is_requested }
    }

    pub(crate) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }

    pub(crate) fn set_variant(&mut self, variant: VariantId) {
        self.variant = variant.0;
    }

    /// Reads the sample, whose `name` is just the report's id. Returns `None` once it has expired.
    pub(crate) fn read(&self, archive: &Archive) -> Result<Option<Sample>> {
        let damaged = |error| Error::Corrupt(format!("a sample: {error}"));
        archive.read(self.position)?.map(|bytes| Sample::decode(&bytes[..]).map_err(damaged)).transpose()
    }
}

impl InputRef {
    pub(crate) fn new(attachment: Attachment, variant: VariantId, time: u64, source: ReportIdentity) -> Self {
        Self { attachment, variant: variant.0, time, source: Some(source) }
    }

    pub(crate) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }

    pub(crate) fn set_variant(&mut self, variant: VariantId) {
        self.variant = variant.0;
    }
}

impl CrashKeyRef {
    pub(crate) fn new(key: CrashKeyId, variant: VariantId, build: u32, last_day: u32) -> Self {
        Self { key: key.0, variant: variant.0, build, last_day, ..Self::default() }
    }

    pub(crate) fn key(&self) -> CrashKeyId {
        CrashKeyId(self.key)
    }

    pub(crate) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }

    pub(crate) fn set_variant(&mut self, variant: VariantId) {
        self.variant = variant.0;
    }

    /// Whether this reference links that key to that variant.
    pub(crate) fn links(&self, key: CrashKeyId, variant: VariantId) -> bool {
        self.key() == key && self.variant() == variant
    }
}
