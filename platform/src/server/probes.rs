//! The endpoints that need no token: liveness, readiness and metrics.

use std::time::Duration;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio_util::sync::CancellationToken;
use tonic_health::{ServingStatus, server::HealthReporter};

use crate::{
    Key, Platform, Result, blocking, bus::WORK, consume::DeadLetter, directory, metrics, shared::PROBE_KEY,
};

const BUS_TIMEOUT: Duration = Duration::from_secs(2);
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);
/// The free disk space needed for readiness. With less, the next group of writes may fail.
const MIN_FREE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub(super) struct Probes {
    platform: Platform,
    draining: CancellationToken,
    unready_reason: Option<String>,
}

impl Probes {
    pub(super) fn new(
        platform: Platform,
        draining: CancellationToken,
        unready_reason: Option<String>,
    ) -> Self {
        Self { platform, draining, unready_reason }
    }

    pub(super) fn routes(self) -> Router {
        let probes = self.clone();
        let ready = async move || match probes.problem().await {
            Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, format!("{problem}\n")),
            None => (StatusCode::OK, "ready\n".into()),
        };
        let measured =
            async move || ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], blocking(move || self.measure()).await);
        Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .route("/metrics", get(measured))
    }

    /// Keeps the status of gRPC's health service equal to `/readyz`.
    pub(super) async fn report_to(self, health: HealthReporter) -> Result<()> {
        loop {
            let is_ready = self.problem().await.is_none();
            metrics::READY.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(f64::from(is_ready));
            if let Ok(Ok(Some(share))) =
                tokio::time::timeout(BUS_TIMEOUT, self.platform.blobs().fullness()).await
            {
                metrics::BLOB_FULLNESS.with_label_values::<&str>(&[]).set(share);
            }
            let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
            health.set_service_status("", status).await;
            if self.draining.is_cancelled() {
                return Ok(());
            }
            let _ = tokio::time::timeout(HEALTH_INTERVAL, self.draining.cancelled()).await;
        }
    }

    /// Why the process is not ready, if it is not. A suspended replica is ready, because it still serves backups and
    /// forwards calls.
    async fn problem(&self) -> Option<String> {
        if self.draining.is_cancelled() {
            return Some("shutting down".into());
        }
        if !matches!(tokio::time::timeout(BUS_TIMEOUT, self.platform.log(WORK).extent()).await, Ok(Ok(_))) {
            return Some("the bus does not answer".into());
        }
        // A NATS server with a full disk still answers reads, so test a write.
        if self.platform.registry().store().is_none() {
            match tokio::time::timeout(BUS_TIMEOUT, self.platform.memos().put(PROBE_KEY, &true)).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return Some(format!("the bus does not accept writes: {error}")),
                Err(_) => return Some("the bus does not accept writes".into()),
            }
        }
        let is_full = directory::free_bytes(&self.platform.data).is_ok_and(|free| free < MIN_FREE_BYTES);
        is_full.then(|| "the disk is full".into()).or_else(|| self.unready_reason.clone())
    }

    fn measure(&self) -> Vec<u8> {
        for (service, hosted) in self.platform.hosting.all() {
            let count = |table: &Key| hosted.store.scan::<()>(table).count() as f64;
            metrics::REPLICAS.with_label_values(&[service]).set(self.platform.replica().count().into());
            metrics::RESTING.with_label_values(&[service]).set(f64::from(hosted.suspension.is_some()));
            metrics::DEAD_LETTERS.with_label_values(&[service]).set(count(&DeadLetter::table()));
            metrics::OUTBOX.with_label_values(&[service]).set(count(&crate::outbox::table()));
            for (queue, length) in hosted.store.queue_lengths() {
                metrics::TASKS.with_label_values(&[service, queue]).set(length as f64);
            }
        }
        if let Ok(notes) = self.platform.damage().list() {
            for (outcome, data_lost) in [("lost", true), ("repaired", false)] {
                let count = notes.iter().filter(|note| note.data_lost == data_lost).count();
                metrics::DAMAGED.with_label_values(&[outcome]).set(count as f64);
            }
        }
        if let Ok(free) = directory::free_bytes(&self.platform.data) {
            metrics::FREE_BYTES.with_label_values::<&str>(&[]).set(free as f64);
        }
        metrics::render()
    }
}
