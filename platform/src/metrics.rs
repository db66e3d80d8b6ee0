//! Prometheus metrics. No metric label holds a project or any other text from users.

use std::{sync::LazyLock, time::Duration};

use prometheus::{
    Encoder, GaugeVec, HistogramVec, IntCounterVec, TextEncoder, register_gauge_vec, register_histogram_vec,
    register_int_counter_vec,
};

use crate::bus::{EVENTS, Topic};

const CALL_BUCKETS: [f64; 11] = [0.001, 0.0025, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

macro_rules! metrics {
    ($($visibility:vis $name:ident: $kind:ident = $register:ident($($argument:expr),*);)*) => {$(
        $visibility static $name: LazyLock<$kind> =
            LazyLock::new(|| $register!($($argument),*).expect("each metric has a name of its own"));
    )*};
}

metrics! {
    CALLS: IntCounterVec = register_int_counter_vec(
        "inquest_calls_total", "Calls and requests that were answered.", &["method", "code"]);
    CALL_SECONDS: HistogramVec = register_histogram_vec(
        "inquest_call_seconds", "The time until a response began.", &["method"], CALL_BUCKETS.into());
    pub ACCEPTED: IntCounterVec = register_int_counter_vec(
        "inquest_accepted_total", "Reports and crash keys that were queued.", &["kind"]);
    pub DROPS: IntCounterVec = register_int_counter_vec(
        "inquest_drops_total", "Items that were refused, skipped, lost or stored as dead letters.", &["source", "reason"]);
    pub NOTIFICATIONS: IntCounterVec = register_int_counter_vec(
        "inquest_notifications_total", "Notification messages, by outcome.", &["format", "outcome"]);
    PUBLISHED: IntCounterVec = register_int_counter_vec(
        "inquest_events_total", "Events that were published.", &["type"]);
    pub(crate) HANDLED: IntCounterVec = register_int_counter_vec(
        "inquest_handled_total", "Messages of the bus that were handled.", &["role", "log"]);
    pub(crate) LAG: GaugeVec = register_gauge_vec(
        "inquest_lag_messages", "How far a consumer is behind its log.", &["role", "log"]);
    pub(crate) LAG_SECONDS: GaugeVec = register_gauge_vec(
        "inquest_lag_seconds", "How long the oldest unhandled message has waited.", &["role", "log"]);
    pub(crate) FULLNESS: GaugeVec = register_gauge_vec(
        "inquest_log_fullness_ratio", "The share of a log's size limit that is in use.", &["log"]);
    pub(crate) BLOB_FULLNESS: GaugeVec = register_gauge_vec(
        "inquest_blob_fullness_ratio", "The share of the blob storage on NATS that is in use.", &[]);
    pub KUBERNETES_JOBS: IntCounterVec = register_int_counter_vec(
        "inquest_kubernetes_jobs_total", "Attempts to start Kubernetes Jobs, by outcome.", &["outcome"]);
    pub(crate) TASKS: GaugeVec = register_gauge_vec(
        "inquest_tasks", "Tasks that are waiting or running.", &["role", "queue"]);
    pub(crate) OUTBOX: GaugeVec = register_gauge_vec(
        "inquest_outbox_messages", "Messages that wait to be published.", &["role"]);
    pub(crate) DEAD_LETTERS: GaugeVec = register_gauge_vec(
        "inquest_dead_letters", "Messages and tasks that are stored as dead letters.", &["role"]);
    pub(crate) DAMAGED: GaugeVec = register_gauge_vec(
        "inquest_damaged_files", "Damage that was found in stored data and has not been cleared.", &["outcome"]);
    pub(crate) RESTING: GaugeVec = register_gauge_vec(
        "inquest_resting", "1 while a replica is paused or waits for a restore.", &["role"]);
    pub(crate) REPLICAS: GaugeVec = register_gauge_vec(
        "inquest_replicas", "How many replicas the service should have.", &["role"]);
    pub(crate) READY: GaugeVec = register_gauge_vec(
        "inquest_ready", "1 while the process can take calls.", &["version"]);
    pub(crate) FREE_BYTES: GaugeVec = register_gauge_vec(
        "inquest_disk_free_bytes", "The free disk space of the data directory.", &[]);
}

pub(crate) fn count_call(method: &str, code: &str, time: Duration) {
    CALLS.with_label_values(&[method, code]).inc();
    CALL_SECONDS.with_label_values(&[method]).observe(time.as_secs_f64());
}

/// Counts a published event by its type. An event's subject is `inquest.events.PROJECT.NOUN.VERB.PROGRAM`.
pub(crate) fn count_published(topic: Topic, subject: &str) {
    if topic.name == EVENTS.name {
        let noun_and_verb: Vec<_> = subject.split('.').skip(3).take(2).collect();
        PUBLISHED.with_label_values(&[noun_and_verb.join(".")]).inc();
    }
}

/// All metrics in Prometheus's text form.
pub(crate) fn render() -> Vec<u8> {
    let mut text = Vec::new();
    TextEncoder::new().encode(&prometheus::gather(), &mut text).expect("writing to memory cannot fail");
    text
}
