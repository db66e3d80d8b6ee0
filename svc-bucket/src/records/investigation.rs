//! The small record that stands for an investigation in lists and timers.

use inquest_proto::Timestamp;

use super::{ReportIdentity, TraceId};

/// What lists and timers need to know of an investigation without loading it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct InvestigationEntry {
    #[prost(string, tag = "1")]
    pub(crate) investigation: String,
    /// A sequence number. Later investigations have higher numbers.
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    #[prost(message, required, tag = "3")]
    pub(crate) deadline: Timestamp,
    /// The reports that the investigation's trace and inputs came from.
    #[prost(message, repeated, tag = "4")]
    pub(crate) sources: Vec<ReportIdentity>,
    /// The trace that the bucket's title came from. An earlier release did not record it.
    #[prost(uint64, optional, tag = "5")]
    title_trace_id: Option<u64>,
}

impl InvestigationEntry {
    pub(crate) fn new(
        investigation: String,
        number: u64,
        deadline: Timestamp,
        sources: Vec<ReportIdentity>,
        title_trace: TraceId,
    ) -> Self {
        Self { investigation, number, deadline, sources, title_trace_id: Some(title_trace.0) }
    }

    pub(crate) fn title_trace(&self) -> Option<TraceId> {
        self.title_trace_id.map(TraceId)
    }
}
