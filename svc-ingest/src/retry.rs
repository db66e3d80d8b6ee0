//! Retries during a short outage of NATS, such as a leader election or a restart. Sentry's SDKs and Crashpad drop a
//! refused report, so ingest retries on their behalf.

use std::time::Duration;

use inquest_proto::v1::refusal::Reason;
use tokio::time::Instant;

use crate::{intake::Intake, refusal::Refusal};

/// How long to retry. This is longer than an election takes, and shorter than most SDKs and proxies wait.
const RETRY_TIMEOUT: Duration = Duration::from_secs(20);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

impl Intake {
    /// Runs an idempotent step, and retries it while NATS is unavailable.
    pub(crate) async fn with_retries<T, E: Into<Refusal>, F: Future<Output = Result<T, E>>>(
        &self,
        mut step: impl FnMut() -> F,
    ) -> Result<T, Refusal> {
        let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let attempted = Instant::now();
            let refusal = match step().await.map_err(Into::into) {
                Err(refusal) if self.is_on_nats && refusal.reason == Reason::Unavailable => refusal,
                outcome => return outcome,
            };
            self.admission.note_bus_failure(attempted);
            if started.elapsed() >= RETRY_TIMEOUT {
                return Err(refusal);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
