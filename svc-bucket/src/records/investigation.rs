//! The small record that stands for an investigation in lists and timers.

use inquest_proto::Timestamp;

use super::{Source, TraceId};

/// What lists and timers need to know of an investigation without loading it.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct InvestigationEntry {
    #[prost(string, tag = "1")]
    pub(crate) investigation: String,
    /// Higher for a later one.
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    #[prost(message, required, tag = "3")]
    pub(crate) deadline: Timestamp,
    /// The reports that its trace and its inputs came from.
    #[prost(message, repeated, tag = "4")]
    pub(crate) sources: Vec<Source>,
    /// The number of the trace that gave its bucket its title. An earlier release did not note it.
    #[prost(uint64, optional, tag = "5")]
    title_trace_id: Option<u64>,
}

impl InvestigationEntry {
    pub(crate) fn new(
        investigation: String,
        number: u64,
        deadline: Timestamp,
        sources: Vec<Source>,
        title_trace: TraceId,
    ) -> Self {
        Self { investigation, number, deadline, sources, title_trace_id: Some(title_trace.0) }
    }

    pub(crate) fn title_trace(&self) -> Option<TraceId> {
        self.title_trace_id.map(TraceId)
    }
}
