//! Feeds a log to a service's handler so that each message takes effect once.
//!
//! The handler's writes, its outgoing events and the place in the log are one transaction. A
//! message that the handler cannot use is set aside as a dead letter, and the rest go on.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::StreamExt;

use crate::{
    Error, Key, Result, Store, Txn,
    backoff::Backoff,
    blocking,
    bus::{DUPLICATE_WINDOW, Entry, Log, Message, Retention, Topic},
    outbox, telemetry,
};

/// How often a consumer checks that its log is still the same one, and gives back space.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) type Handler = Arc<dyn Fn(&mut Txn, &Message) -> Result<()> + Send + Sync>;

#[derive(Clone, Copy, PartialEq, prost::Message)]
struct Position {
    #[prost(uint64, tag = "1")]
    epoch: u64,
    #[prost(uint64, tag = "2")]
    sequence: u64,
}

/// Work that could not be done, kept for an operator.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct DeadLetter {
    /// The topic or the task queue that it came from.
    #[prost(string, tag = "1")]
    pub(crate) source: String,
    #[prost(string, tag = "2")]
    pub(crate) reason: String,
    #[prost(message, required, tag = "3")]
    pub(crate) message: Message,
}

impl DeadLetter {
    pub(crate) fn table() -> Key {
        Key::local("dead-letters")
    }

    pub(crate) fn store(&self, txn: &mut Txn) -> Result<()> {
        tracing::error!(source = self.source, subject = self.message.subject, self.reason, "set work aside");
        let number = txn.next_number()?;
        txn.put(Self::table().number(number), self);
        Ok(())
    }
}

pub(crate) struct Consumer {
    pub(crate) store: Store,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) topic: Topic,
    pub(crate) handler: Handler,
}

/// Tells the bus's errors, which pass, from the store's, which do not.
enum Interruption {
    Bus(Error),
    Store(Error),
}

impl Consumer {
    /// Ends only when the store fails or the log is damaged.
    pub(crate) async fn run(self) -> Result<()> {
        let mut backoff = Backoff::default();
        loop {
            match self.follow(&mut backoff).await {
                Ok(()) => {}
                Err(Interruption::Store(error) | Interruption::Bus(error @ Error::Corrupt(_))) => {
                    return Err(error);
                }
                Err(Interruption::Bus(error)) => {
                    tracing::warn!(%error, topic = self.topic.name, "reading again")
                }
            }
            backoff.wait().await;
        }
    }

    async fn follow(&self, backoff: &mut Backoff) -> Result<(), Interruption> {
        use Interruption::{Bus, Store};
        let extent = self.log.extent().await.map_err(Bus)?;
        let stored = self.store.get::<Position>(&position_key(self.topic)).map_err(Store)?;
        // A log that was made anew, or that lost its end, reuses sequences.
        let stored = stored.filter(|it| it.epoch == extent.epoch && it.sequence <= extent.last);
        let mut position = stored.unwrap_or(Position { epoch: extent.epoch, sequence: 0 });
        if stored.is_some() && position.sequence + 1 < extent.first {
            let lost = extent.first - position.sequence - 1;
            tracing::error!(topic = self.topic.name, lost, "messages expired before this service read them");
        }

        let mut batches = self.log.read_after(position.sequence).await.map_err(Bus)?;
        let mut upkeep = tokio::time::interval(UPKEEP_INTERVAL);
        let mut handled = VecDeque::new();
        loop {
            tokio::select! {
                batch = batches.next() => {
                    let Some(batch) = batch else { return Ok(()) };
                    position = self.handle(batch.map_err(Bus)?, position).await.map_err(Store)?;
                    *backoff = Backoff::default();
                }
                _ = upkeep.tick() => {
                    let now = self.log.extent().await.map_err(Bus)?;
                    if now.epoch != position.epoch || now.last < position.sequence {
                        return Ok(());
                    }
                    if matches!(self.topic.retention, Retention::UntilReleased) {
                        handled.push_back((Instant::now(), position.sequence));
                        let crowded = now.bytes > self.topic.max_bytes / 4;
                        if let Some(done) = releasable(&mut handled, crowded).filter(|done| *done >= now.first) {
                            self.log.release(done).await.map_err(Bus)?;
                        }
                    }
                }
            }
        }
    }

    async fn handle(&self, entries: Vec<Entry>, mut position: Position) -> Result<Position> {
        let (mut txn, handler, topic) = (self.store.begin().await, self.handler.clone(), self.topic);
        let (txn, position) = blocking(move || {
            for Entry { sequence, message } in entries {
                if sequence <= position.sequence {
                    continue;
                }
                position.sequence = sequence;
                if is_repeat(&mut txn, &message)? {
                    continue;
                }
                let span = tracing::info_span!("handle", subject = message.subject);
                telemetry::continue_trace(&span, &message.traceparent);
                match span.in_scope(|| txn.step(|txn| handler(txn, &message))) {
                    Ok(()) => {}
                    Err(error) if error.is_storage() => return Err(error),
                    Err(error) => {
                        DeadLetter { source: topic.name.into(), reason: error.to_string(), message }
                            .store(&mut txn)?;
                    }
                }
            }
            txn.put(position_key(topic), &position);
            Ok((txn, position))
        })
        .await?;
        txn.commit().await?;
        Ok(position)
    }
}

fn position_key(topic: Topic) -> Key {
    Key::local("positions").text(topic.name)
}

/// An outbox that restarts publishes again what it was not sure of, possibly long after the bus
/// has forgotten the ids.
fn is_repeat(txn: &mut Txn, message: &Message) -> Result<bool> {
    let Some((run_id, number)) = outbox::split_event_id(&message.id) else { return Ok(false) };
    let key = Key::local("publishers").text(run_id);
    let repeat = txn.get::<u64>(&key)?.is_some_and(|newest| number <= newest);
    if !repeat {
        txn.put(key, &number);
    }
    Ok(repeat)
}

/// A bus that restarts learns recent ids from the messages that it still has, so handled ones stay
/// for the duplicate window unless room is short.
fn releasable(handled: &mut VecDeque<(Instant, u64)>, crowded: bool) -> Option<u64> {
    let old = handled.partition_point(|(time, _)| crowded || time.elapsed() > DUPLICATE_WINDOW);
    handled.drain(..old).next_back().map(|(_, sequence)| sequence)
}
