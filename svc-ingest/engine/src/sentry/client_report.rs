//! Reads a client report, which is an SDK's own count of the events that it did not send.

use serde_json::Value;

use crate::{Discarded, json};

/// The reasons that Sentry's protocol defines for discarding an error. They become metric labels, so the set is fixed.
const REASONS: [&str; 11] = [
    "backpressure",
    "before_send",
    "buffer_overflow",
    "cache_overflow",
    "event_processor",
    "internal_sdk_error",
    "network_error",
    "queue_overflow",
    "ratelimit_backoff",
    "sample_rate",
    "send_error",
];
/// The categories of errors and of messages. Inquest would have skipped events of the other categories anyway.
const CATEGORIES: [&str; 2] = ["error", "default"];
/// This cap keeps one client with a wrong count from swamping the metric.
const MAX_COUNT: u64 = 1_000_000;

/// Adds a client report's counts to `all`, which has one entry for each reason.
pub(super) fn add_discarded(report: &Value, all: &mut Vec<Discarded>) {
    for entry in json::items(&report["discarded_events"]) {
        let count = json::number(&entry["quantity"]).unwrap_or(0).min(MAX_COUNT);
        if count == 0 || !CATEGORIES.iter().any(|category| entry["category"] == *category) {
            continue;
        }
        let reason = REASONS.into_iter().find(|reason| entry["reason"] == *reason).unwrap_or("other");
        match all.iter_mut().find(|known| known.reason == reason) {
            Some(known) => known.count = MAX_COUNT.min(known.count + count),
            None => all.push(Discarded { reason, count }),
        }
    }
}
