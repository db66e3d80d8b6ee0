//! Counts everything that is refused or skipped, or that clients report as discarded, and logs the counts.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use inquest_ingest_engine::{Discarded, Skipped};
use inquest_platform::{lock, metrics};
use inquest_proto::v1::refusal::Reason;

use crate::refusal::Refusal;

/// Each cause is logged at most once in this interval, so that a flood cannot fill the log.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Protocol {
    Grpc,
    Http,
    Sentry,
    Minidump,
    Otlp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DropCause {
    Refused(Reason),
    Skipped(Skipped),
    /// An SDK discarded the event for this reason.
    DiscardedBySdk(&'static str),
}

#[derive(Clone, Default)]
pub(crate) struct DropCounters(Arc<Mutex<BTreeMap<(Protocol, DropCause), Counter>>>);

struct Counter {
    count: u64,
    /// Increments the metric. The metric is looked up only once, because refusing a flood must be cheap.
    export: Box<dyn Fn(u64) + Send>,
}

impl DropCounters {
    pub(crate) fn refused(&self, protocol: Protocol, refusal: &Refusal) {
        tracing::debug!(?protocol, reason = refusal.name(), refusal.message, "refused");
        self.count(protocol, DropCause::Refused(refusal.reason), 1);
    }

    pub(crate) fn skipped(&self, protocol: Protocol, parts: &[Skipped]) {
        parts.iter().for_each(|part| self.count(protocol, DropCause::Skipped(*part), 1));
    }

    pub(crate) fn discarded(&self, protocol: Protocol, all: &[Discarded]) {
        all.iter().for_each(|it| self.count(protocol, DropCause::DiscardedBySdk(it.reason), it.count));
    }

    pub(crate) async fn log_periodically(self) -> inquest_platform::Result<()> {
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            let counts = std::mem::take(&mut *lock(&self.0));
            for ((protocol, cause), Counter { count, .. }) in counts {
                tracing::info!(?protocol, outcome = ?cause, count, "not stored in the last minute");
            }
        }
    }

    fn count(&self, protocol: Protocol, cause: DropCause, count: u64) {
        let mut counters = lock(&self.0);
        let counter = counters.entry((protocol, cause)).or_insert_with(|| {
            let reason = match cause {
                DropCause::Refused(reason) => reason.as_str_name().replace("REASON_", ""),
                DropCause::Skipped(part) => format!("skipped_{part:?}"),
                DropCause::DiscardedBySdk(reason) => format!("sdk_{reason}"),
            };
            let metric = metrics::DROPS
                .with_label_values(&[format!("{protocol:?}").to_lowercase(), reason.to_lowercase()]);
            Counter { count: 0, export: Box::new(move |count| metric.inc_by(count)) }
        });
        counter.count += count;
        (counter.export)(count);
    }
}
