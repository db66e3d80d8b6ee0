//! Counts all that is refused or skipped, by protocol and reason, and logs the counts.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use inquest_ingest_engine::Skipped;
use inquest_platform::{lock, metrics};
use inquest_proto::v1::refusal::Reason;

use crate::refusal::Refusal;

/// One line for each kind of outcome in this time, so that a flood cannot fill the log.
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
enum Outcome {
    Refused(Reason),
    Skipped(Skipped),
}

#[derive(Clone, Default)]
pub(crate) struct Outcomes(Arc<Mutex<BTreeMap<(Protocol, Outcome), u64>>>);

impl Outcomes {
    pub(crate) fn refused(&self, protocol: Protocol, refusal: &Refusal) {
        tracing::debug!(?protocol, reason = refusal.name(), refusal.message, "refused");
        self.count(protocol, Outcome::Refused(refusal.reason));
    }

    pub(crate) fn skipped(&self, protocol: Protocol, parts: &[Skipped]) {
        parts.iter().for_each(|part| self.count(protocol, Outcome::Skipped(*part)));
    }

    pub(crate) async fn log_regularly(self) -> inquest_platform::Result<()> {
        loop {
            tokio::time::sleep(LOG_INTERVAL).await;
            let counts = std::mem::take(&mut *lock(&self.0));
            for ((protocol, outcome), count) in counts {
                tracing::info!(?protocol, ?outcome, count, "not stored in the last minute");
            }
        }
    }

    fn count(&self, protocol: Protocol, outcome: Outcome) {
        let reason = match outcome {
            Outcome::Refused(reason) => reason.as_str_name().replace("REASON_", ""),
            Outcome::Skipped(part) => format!("skipped_{part:?}"),
        };
        metrics::DROPS
            .with_label_values(&[format!("{protocol:?}").to_lowercase(), reason.to_lowercase()])
            .inc();
        *lock(&self.0).entry((protocol, outcome)).or_default() += 1;
    }
}
