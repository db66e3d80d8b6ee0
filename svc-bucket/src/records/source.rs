//! Which report a piece of data came from, so that it can be erased with that report.

use inquest_bucket_engine::stats::Occurrence;
use inquest_proto::Timestamp;
use inquest_proto::v1::{Report, Sample, report::Origin};

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Source {
    #[prost(string, tag = "1")]
    pub(crate) report_id: String,
    /// The keyed hash of its user, or 0 for none.
    #[prost(fixed64, tag = "2")]
    pub(crate) user: u64,
    #[prost(message, optional, tag = "3")]
    pub(crate) receive_time: Option<Timestamp>,
    #[prost(bool, tag = "4")]
    pub(crate) is_generated: bool,
}

impl Source {
    pub(crate) fn new(report_id: &str, report: &Report, receive_time: Option<Timestamp>) -> Self {
        Self {
            report_id: report_id.to_owned(),
            user: u64::from_str_radix(&report.user, 16).unwrap_or(0),
            receive_time,
            is_generated: report.origin() == Origin::Generated,
        }
    }

    /// Who sent it, as the index of attributes knows them.
    pub(crate) fn sender(&self) -> u32 {
        Occurrence::sender((self.user != 0).then_some(self.user), &self.report_id)
    }

    /// For a sample as the archive has it, whose name is its report's id.
    pub(crate) fn of(sample: &Sample) -> Self {
        Self::new(&sample.name, sample.report.as_ref().unwrap_or(&Report::default()), sample.receive_time)
    }
}
