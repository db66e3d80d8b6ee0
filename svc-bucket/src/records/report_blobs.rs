//! Records which report each blob arrived with.
//!
//! Most reports are not stored as samples. Without this record, an erasure could not find their dumps and attachments,
//! which are stored for up to 30 days.

use inquest_bucket_engine::VariantId;
use inquest_platform::Key;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Blob, Sample, attachment::Data};

use super::ReportIdentity;

pub(crate) const REPORT_BLOBS: &str = "receipts";

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ReportBlobs {
    #[prost(message, required, tag = "1")]
    pub(crate) source: ReportIdentity,
    #[prost(fixed64, tag = "2")]
    variant: u64,
    #[prost(message, repeated, tag = "3")]
    pub(crate) blobs: Vec<Blob>,
    /// When the report was counted.
    #[prost(uint64, tag = "4")]
    pub(crate) time: u64,
}

impl ReportBlobs {
    /// Returns `None` for a report without blobs.
    pub(crate) fn of(sample: &Sample, variant: VariantId, time: u64) -> Option<Self> {
        let blobs: Vec<_> = blobs_of(sample).cloned().collect();
        (!blobs.is_empty()).then(|| Self {
            source: ReportIdentity::of(sample),
            variant: variant.0,
            blobs,
            time,
        })
    }

    pub(crate) fn variant(&self) -> VariantId {
        VariantId(self.variant)
    }

    pub(crate) fn key(&self, program: &ProgramName) -> Key {
        Key::new(program, REPORT_BLOBS).text(&self.source.report_id)
    }
}

/// The blobs of a report: its attachments, its dump and its full text.
pub(crate) fn blobs_of(sample: &Sample) -> impl Iterator<Item = &Blob> {
    sample.report.iter().flat_map(|report| {
        let attached = report.attachments.iter().filter_map(|attachment| match &attachment.data {
            Some(Data::Blob(blob)) => Some(blob),
            _ => None,
        });
        attached.chain(report.dump_blob()).chain(&sample.full_text)
    })
}
