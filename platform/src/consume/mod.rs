//! Feeds a log to a service's handler so that each message takes effect once.
//!
//! The handler's writes, its outgoing events and the place in the log are one transaction. A
//! message that the handler cannot use is set aside as a dead letter, and the rest go on.

mod dead_letter;
mod group;
mod position;

use std::{collections::VecDeque, slice, sync::Arc, time::Duration};

pub(crate) use dead_letter::DeadLetter;
use futures_util::{StreamExt, stream::BoxStream};
pub(crate) use group::decode;
pub use group::{Cause, Group};
use position::Position;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout_at},
};

use crate::{
    Backlog, Error, Key, Result, Store, Txn,
    backoff::Backoff,
    blocking::OwnThread,
    bus::{DUPLICATE_WINDOW, Entry, Log, Message, Retention, Topic},
    outbox,
};

/// How often a consumer checks that its log is still the same one, and gives back space.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// After a group of several messages, the next gathers for this long for each of them. So a quiet
/// log is handled at once, and a busy one with few syncs.
const GATHERING_PER_MESSAGE: Duration = Duration::from_millis(10);
const MAX_GATHERING: Duration = Duration::from_millis(250);
/// A group that has reached either of these gathers no more.
const FULL_GROUP_MESSAGES: usize = 2048;
const FULL_GROUP_BYTES: usize = 16 << 20;

type HandleEach = dyn Fn(&mut Txn, &Message) -> Result<()> + Send + Sync;
type HandleGroup = dyn Fn(&mut Txn, &mut Group<'_>) -> Result<()> + Send + Sync;

pub(crate) enum Handler {
    /// For what outboxes publish.
    Each(Box<HandleEach>),
    Groups(Box<HandleGroup>),
}

pub(crate) struct Consumer {
    pub(crate) store: Store,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) topic: Topic,
    pub(crate) handler: Handler,
    /// Events with this noun in their subject are passed over.
    pub(crate) ignored_noun: &'static str,
    /// While this is reached, messages wait on the bus, which has a bound.
    pub(crate) backlog: Option<Backlog>,
    pub(crate) thread: OwnThread,
}

/// Tells the bus's errors, which pass, from the store's, which do not.
enum Interruption {
    Bus(Error),
    Store(Error),
}

impl Consumer {
    pub(crate) fn new(store: &Store, log: &Arc<dyn Log>, topic: Topic, handler: Handler) -> Self {
        Self {
            store: store.clone(),
            log: log.clone(),
            topic,
            handler,
            ignored_noun: "",
            backlog: None,
            thread: OwnThread::new(),
        }
    }

    /// Ends only when the store fails or the log is damaged.
    pub(crate) async fn run(self) -> Result<()> {
        let (consumer, mut backoff) = (Arc::new(self), Backoff::default());
        loop {
            match consumer.follow(&mut backoff).await {
                Ok(()) => {}
                Err(Interruption::Store(error) | Interruption::Bus(error @ Error::Corrupt(_))) => {
                    return Err(error);
                }
                Err(Interruption::Bus(error)) => {
                    tracing::warn!(%error, topic = consumer.topic.name, "reading again")
                }
            }
            backoff.wait().await;
        }
    }

    async fn follow(self: &Arc<Self>, backoff: &mut Backoff) -> Result<(), Interruption> {
        use Interruption::{Bus, Store};
        let stored = self.store.get(&Position::key(self.topic)).map_err(Store)?;
        let mut position = Position::resume(stored, &*self.log, self.topic).await.map_err(Bus)?;
        let mut batches = self.log.read_after(position.sequence).await.map_err(Bus)?.fuse().boxed();
        let mut upkeep = tokio::time::interval(UPKEEP_INTERVAL);
        let mut handled = VecDeque::new();
        let mut gathering_end = Instant::now();
        // A group goes to the disk while the next is handled.
        let mut syncing = JoinSet::<Result<()>>::new();
        loop {
            tokio::select! {
                batch = batches.next() => {
                    let Some(batch) = batch else { return Ok(()) };
                    let entries = gather(batch.map_err(Bus)?, &mut batches, gathering_end).await.map_err(Bus)?;
                    let gathering = GATHERING_PER_MESSAGE * entries.len().saturating_sub(1) as u32;
                    gathering_end = Instant::now() + gathering.min(MAX_GATHERING);
                    position = self.handle(entries, position).await.map_err(Store)?;
                    if let Some(Ok(synced)) = syncing.join_next().await {
                        synced.map_err(Store)?;
                    }
                    syncing.spawn(self.store.sync());
                    *backoff = Backoff::default();
                }
                _ = upkeep.tick() => {
                    self.store.sync().await.map_err(Store)?;
                    let now = self.log.extent().await.map_err(Bus)?;
                    if now.epoch != position.epoch || now.last < position.sequence {
                        return Ok(());
                    }
                    if matches!(self.topic.retention, Retention::UntilReleased) {
                        handled.push_back((Instant::now(), position.sequence));
                        let crowded = now.bytes > now.max_bytes / 4;
                        if let Some(done) = releasable(&mut handled, crowded).filter(|done| *done >= now.first) {
                            self.log.release(done).await.map_err(Bus)?;
                        }
                    }
                }
            }
        }
    }

    async fn handle(self: &Arc<Self>, mut entries: Vec<Entry>, mut position: Position) -> Result<Position> {
        entries.retain(|entry| entry.sequence > position.sequence);
        if let Some(Backlog { table, tasks }) = self.backlog {
            self.store.until_fewer(table, tasks).await;
        }
        while !entries.is_empty() {
            let (mut txn, consumer) = (self.store.begin().await, self.clone());
            (entries, position) = self
                .thread
                .run(move || {
                    let taken = consumer.take(&mut txn, &entries)?;
                    let position = position.at(&entries[taken - 1]);
                    entries.drain(..taken);
                    txn.put(Position::key(consumer.topic), &position);
                    txn.apply().map(|_| (entries, position))
                })
                .await?;
        }
        Ok(position)
    }

    /// Handles the first of the entries or more, and says how many.
    fn take(&self, txn: &mut Txn, entries: &[Entry]) -> Result<usize> {
        if let Handler::Groups(handle) = &self.handler {
            let mut group = Group { entries, taken: 0 };
            match txn.step(|txn| handle(txn, &mut group)) {
                Ok(()) if group.taken > 0 => return Ok(group.taken),
                Err(error) if error.is_storage() => return Err(error),
                _ => {}
            }
        }
        for entry in entries {
            let message = &entry.message;
            let outcome = match &self.handler {
                Handler::Each(_) if self.ignores(message) || is_repeat(txn, message)? => Ok(()),
                Handler::Each(handle) => Cause::of(message).in_scope(|| txn.step(|txn| handle(txn, message))),
                Handler::Groups(handle) => {
                    txn.step(|txn| handle(txn, &mut Group { entries: slice::from_ref(entry), taken: 0 }))
                }
            };
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_storage() => return Err(error),
                Err(error) => {
                    let (source, reason) = (self.topic.name.into(), error.to_string());
                    DeadLetter { source, reason, message: message.clone() }.store(txn)?;
                }
            }
        }
        Ok(entries.len())
    }

    /// An event's subject is `inquest.events.PROJECT.NOUN.VERB.PROGRAM`.
    fn ignores(&self, message: &Message) -> bool {
        message.subject.split('.').nth(3) == Some(self.ignored_noun)
    }
}

/// Adds what comes until `end`, or until the group is full.
async fn gather(
    mut entries: Vec<Entry>,
    batches: &mut BoxStream<'static, Result<Vec<Entry>>>,
    end: Instant,
) -> Result<Vec<Entry>> {
    let size = |entries: &[Entry]| entries.iter().map(|entry| entry.message.payload.len()).sum::<usize>();
    let mut bytes = size(&entries);
    while entries.len() < FULL_GROUP_MESSAGES && bytes < FULL_GROUP_BYTES && Instant::now() < end {
        let Ok(Some(batch)) = timeout_at(end, batches.next()).await else { break };
        let batch = batch?;
        bytes += size(&batch);
        entries.extend(batch);
    }
    Ok(entries)
}

/// An outbox that restarts publishes again what it was not sure of, possibly long after the bus
/// has forgotten the ids.
fn is_repeat(txn: &mut Txn, message: &Message) -> Result<bool> {
    let Some((run_id, number)) = outbox::split_event_id(&message.id) else { return Ok(false) };
    let topic = message.subject.split('.').nth(1).unwrap_or_default();
    let key = Key::local("publishers").text(topic).text(run_id);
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
