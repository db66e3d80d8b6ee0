//! Identifies the report that a piece of data came from, so that the data can be erased with that report.

use inquest_bucket_engine::stats::Occurrence;
use inquest_proto::Timestamp;
use inquest_proto::v1::{Report, Sample, report::Origin};

/// A report's id, user and time of arrival.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct ReportIdentity {
    #[prost(string, tag = "1")]
    pub(crate) report_id: String,
    /// The keyed hash of the report's user, or 0 if it has none.
    #[prost(fixed64, tag = "2")]
    pub(crate) user: u64,
    #[prost(message, optional, tag = "3")]
    pub(crate) receive_time: Option<Timestamp>,
    #[prost(bool, tag = "4")]
    pub(crate) is_generated: bool,
}

impl ReportIdentity {
    pub(crate) fn new(report_id: &str, report: &Report, receive_time: Option<Timestamp>) -> Self {
        Self {
            report_id: report_id.to_owned(),
            user: u64::from_str_radix(&report.user, 16).unwrap_or(0),
            receive_time,
            is_generated: report.origin() == Origin::Generated,
        }
    }

    /// The hash by which the term index knows the report's sender.
    pub(crate) fn sender(&self) -> u32 {
        Occurrence::sender((self.user != 0).then_some(self.user), &self.report_id)
    }

    /// The source of a sample from the archive, whose `name` is the report's id.
    pub(crate) fn of(sample: &Sample) -> Self {
        Self::new(&sample.name, sample.report.as_ref().unwrap_or(&Report::default()), sample.receive_time)
    }
}
