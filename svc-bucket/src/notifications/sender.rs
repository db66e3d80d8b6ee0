//! Attempts deliveries, and decides when to retry them.

use inquest_bucket_engine::stats::HOUR_SECONDS;
use inquest_platform::outbound::Failure;
use inquest_platform::{Error, Result, Task, Txn};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::StoredNotification;
use inquest_proto::v1::{Delivery, delivery::State, notification::Format};
use tonic::Status;

use super::formats::Destination;
use super::metrics;
use super::records::{DELIVERIES, PENDING, delivery_key};
use super::{Notifier, catalog, message, queue};

/// With the backoff between them, this many attempts take about a day.
const MAX_ATTEMPTS: u32 = 33;
const FIRST_BACKOFF_SECONDS: u64 = 5;
const MAX_BACKOFF_SECONDS: u64 = HOUR_SECONDS;
const MAX_RETRY_AFTER_SECONDS: u64 = 6 * HOUR_SECONDS;

/// How an attempt ended.
pub(super) enum AttemptResult {
    /// Holds the URL of the issue, if the message went to one.
    Delivered(String),
    /// The delivery's bucket or investigation no longer exists.
    Skipped,
    Failed(Failure),
}

/// Tries a notification's due deliveries, oldest first, until none is left or the destination seems to be down.
pub(super) async fn send_due(notifier: Notifier, task: Task<String>) -> Result<(), Status> {
    let (store, name) = (&notifier.service.store, &task.input);
    let mut is_down = false;
    while !task.stop.is_cancelled() {
        // This holds the writer's lock, so nothing can be queued between the check below and the end of the task.
        let mut txn = store.begin().await;
        let next = queue::next(queue::pending_of(store, name)?, notifier.now());
        let Some(pending) = next.filter(|_| !is_down) else {
            task.finish(&mut txn)?;
            return Ok(txn.commit().await?);
        };
        let key = delivery_key(DELIVERIES, &pending.delivery)?;
        let (Some(stored), Some(delivery)) = (catalog::find(&txn, name)?, txn.get::<Delivery>(&key)?) else {
            txn.delete(delivery_key(PENDING, &pending.delivery)?);
            txn.commit().await?;
            continue;
        };
        // Committing waits for the disk. A message must not describe a change that a crash could still undo.
        txn.commit().await?;

        let outcome = notifier.attempt(&stored, &delivery).await;
        is_down = matches!(&outcome, AttemptResult::Failed(failure) if failure.is_retryable);
        if is_down && task.stop.is_cancelled() {
            break;
        }
        let (format, now) = (catalog::public(&stored).format(), notifier.now());
        // The delivery is read again, since it may have been erased meanwhile.
        let finish = move |_: &_, txn: &mut Txn| match txn.get(&key)? {
            Some(delivery) => record(txn, delivery, outcome, format, now),
            None => Ok::<_, Error>(()),
        };
        notifier.service.write(finish).await?;
    }
    Ok(())
}

impl Notifier {
    /// Sends a delivery's message once.
    pub(super) async fn attempt(&self, stored: &StoredNotification, delivery: &Delivery) -> AttemptResult {
        let attempt = async {
            let cipher = self.cipher().await.map_err(|error| Failure::temporary(error.to_string()))?;
            let notification = catalog::unseal(cipher, stored).ok_or_else(|| {
                Failure::permanent(
                    "its URL was encrypted by another installation; create the notification again, or start the server \
                     with that installation's --secrets-key",
                )
            })?;
            // The operator may have removed the host from the allowed list since the notification was created.
            let destination = Destination::of(self.config(), &notification)
                .map_err(|status| Failure::permanent(status.message()))?;
            match message::write(&self.service, delivery).await {
                Ok(Some(message)) => destination.send(self, &message).await.map(AttemptResult::Delivered),
                Ok(None) => Ok(AttemptResult::Skipped),
                Err(status) => {
                    Err(Failure::temporary(format!("its bucket cannot be read: {}", status.message())))
                }
            }
        };
        attempt.await.unwrap_or_else(AttemptResult::Failed)
    }
}

fn record(
    txn: &mut Txn,
    mut delivery: Delivery,
    outcome: AttemptResult,
    format: Format,
    now: u64,
) -> Result<()> {
    delivery.attempt_count += 1;
    delivery.last_attempt_time = Some(Timestamp { seconds: now as i64, ..inquest_proto::time::now() });
    delivery.last_error.clear();
    let word = match outcome {
        AttemptResult::Delivered(issue_uri) => {
            queue::end(txn, Delivery { issue_uri, ..delivery }, State::Delivered)?;
            "delivered"
        }
        AttemptResult::Skipped => {
            queue::end(txn, delivery, State::Skipped)?;
            "skipped"
        }
        AttemptResult::Failed(failure) => {
            tracing::warn!(
                delivery = delivery.name,
                error = failure.message,
                "a notification was not delivered"
            );
            record_failure(txn, delivery, failure, now)?
        }
    };
    txn.on_apply(move || metrics::count(format, word, 1));
    Ok(())
}

/// Fails a delivery or schedules its retry. Returns the `outcome` for the metric.
fn record_failure(txn: &mut Txn, mut delivery: Delivery, failure: Failure, now: u64) -> Result<&'static str> {
    delivery.last_error = failure.message;
    if !failure.is_retryable || delivery.attempt_count >= MAX_ATTEMPTS {
        return queue::end(txn, delivery, State::Failed).map(|()| "failed");
    }
    let backoff = MAX_BACKOFF_SECONDS.min(FIRST_BACKOFF_SECONDS << (delivery.attempt_count - 1));
    match failure.retry_after {
        // The clock counts whole seconds, so one is added to make sure that the wait is long enough.
        Some(wait) => {
            queue::pause(txn, delivery, now + 1 + wait.as_secs().clamp(backoff, MAX_RETRY_AFTER_SECONDS))
        }
        None => queue::schedule(txn, delivery, now + backoff),
    }
    .map(|()| "retried")
}
