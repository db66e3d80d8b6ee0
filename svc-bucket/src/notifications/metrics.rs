//! Counts messages in the metric `inquest_notifications_total`, by format and outcome.

use inquest_platform::metrics;
use inquest_proto::v1::notification::Format;

pub(super) fn count(format: Format, outcome: &str, messages: u64) {
    let format = format.as_str_name().trim_start_matches("FORMAT_").to_lowercase();
    metrics::NOTIFICATIONS.with_label_values(&[format.as_str(), outcome]).inc_by(messages);
}
