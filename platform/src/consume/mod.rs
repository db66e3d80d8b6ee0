//! Feeds a log to a service's handler, so that each message takes effect exactly once.
//!
//! The handler's writes, its outgoing events and the position in the log are stored in one transaction. A message that
//! the handler cannot process becomes a dead letter, and the consumer continues with the next message.

mod dead_letter;
mod group;
pub(crate) mod inbox;
mod maintenance;
mod position;
pub(crate) mod settled;

use std::{slice, sync::Arc, time::Duration};

pub(crate) use dead_letter::DeadLetter;
use futures_util::{StreamExt, stream::BoxStream};
pub(crate) use group::decode;
pub use group::{Group, TracingContext};
use inquest_proto::events::ResourceKind;
pub(crate) use maintenance::{LogMaintenance, PROGRESS};
pub(crate) use position::Position;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, timeout_at},
};

use crate::{
    Backlog, Error, Key, Result, Store, Txn,
    backoff::Backoff,
    blocking::DedicatedThread,
    bus::{Entry, Log, Message, Topic},
    erasure::MessageFilters,
    metrics, outbox,
};

/// How often a consumer checks its inbox, and checks that its log has not been recreated or stalled.
const CHECK_INTERVAL: Duration = Duration::from_secs(3);
/// The table that holds the highest handled message number of each publisher.
pub(crate) const PUBLISHERS: &str = "publishers";
const INBOX_BATCH: usize = 256;
/// How long to collect the next group, for each message after the first in the previous group. So a quiet log is
/// handled at once, and a busy log needs few syncs.
const GATHERING_PER_MESSAGE: Duration = Duration::from_millis(10);
const MAX_GATHERING: Duration = Duration::from_millis(250);
/// A group is complete once it reaches this number of messages, or `FULL_GROUP_BYTES`.
const FULL_GROUP_MESSAGES: usize = 2048;
const FULL_GROUP_BYTES: usize = 16 << 20;

type HandleEach = dyn Fn(&mut Txn, &Message) -> Result<()> + Send + Sync;
type HandleGroup = dyn Fn(&mut Txn, &mut Group<'_>) -> Result<()> + Send + Sync;

pub(crate) enum Handler {
    /// Handles one message at a time, and skips duplicates. It is for messages that outboxes publish.
    Each(Box<HandleEach>),
    Groups(Box<HandleGroup>),
}

pub(crate) struct Consumer {
    pub(crate) store: Store,
    pub(crate) log: Arc<dyn Log>,
    pub(crate) topic: Topic,
    pub(crate) handler: Handler,
    /// Events about this kind of resource are skipped.
    pub(crate) ignored: Option<ResourceKind>,
    /// While this task queue is full, messages wait on the bus, whose size is bounded.
    pub(crate) backlog: Option<Backlog>,
    pub(crate) message_filters: MessageFilters,
    pub(crate) thread: DedicatedThread,
}

/// Why a consumer stopped reading. A bus error is temporary, and a store error is fatal.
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
            ignored: None,
            backlog: None,
            message_filters: MessageFilters::default(),
            thread: DedicatedThread::new(),
        }
    }

    /// Runs until the store fails or the log is damaged beyond repair.
    pub(crate) async fn run(self) -> Result<()> {
        let (consumer, mut backoff) = (Arc::new(self), Backoff::default());
        loop {
            match consumer.follow(&mut backoff).await {
                Ok(()) => {}
                Err(Interruption::Store(error) | Interruption::Bus(error @ Error::Corrupt(_))) => {
                    return Err(error);
                }
                Err(Interruption::Bus(error)) => {
                    tracing::warn!(%error, topic = consumer.topic.name, "reading the log failed; retrying")
                }
            }
            backoff.wait().await;
        }
    }

    async fn follow(self: &Arc<Self>, backoff: &mut Backoff) -> Result<(), Interruption> {
        use Interruption::{Bus, Store};
        let (replica, mut drained) = (self.store.replica(), inbox::key(self.topic));
        self.drain_inbox(&mut drained).await.map_err(Store)?;
        let stored = self.store.get(&Position::key(self.topic)).map_err(Store)?;
        let (mut position, mut read) =
            Position::resume(stored, &*self.log, self.topic, replica).await.map_err(Bus)?;
        if stored != Some(position) {
            let mut txn = self.store.begin().await;
            txn.put(Position::key(self.topic), &position);
            txn.commit().await.map_err(Store)?;
        }
        let mut batches = self.log.read_share(read, replica).await.map_err(Bus)?.fuse().boxed();
        let mut check = tokio::time::interval_at(Instant::now() + CHECK_INTERVAL, CHECK_INTERVAL);
        check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut stalled_at = None;
        let mut gathering_end = Instant::now();
        // One group is synced to the disk while the next group is handled.
        let mut syncing = JoinSet::<Result<()>>::new();
        loop {
            tokio::select! {
                batch = batches.next() => {
                    let Some(batch) = batch else { return Ok(()) };
                    let entries = gather(batch.map_err(Bus)?, &mut batches, gathering_end).await.map_err(Bus)?;
                    let gathering = GATHERING_PER_MESSAGE * entries.len().saturating_sub(1) as u32;
                    gathering_end = Instant::now() + gathering.min(MAX_GATHERING);
                    read = entries.last().map_or(read, |last| last.sequence);
                    position = self.handle(entries, position).await.map_err(Store)?;
                    if let Some(Ok(synced)) = syncing.join_next().await {
                        synced.map_err(Store)?;
                    }
                    syncing.spawn(self.store.sync());
                    *backoff = Backoff::default();
                }
                _ = check.tick() => {
                    self.drain_inbox(&mut drained).await.map_err(Store)?;
                    if let Some(Ok(synced)) = syncing.try_join_next() {
                        synced.map_err(Store)?;
                    }
                    let now = self.log.extent().await.map_err(Bus)?;
                    // A reader whose server has left the cluster receives neither messages nor an error.
                    let is_behind = self.log.last_of_share(replica).await.map_err(Bus)? > read;
                    let earlier = std::mem::replace(&mut stalled_at, is_behind.then_some(read));
                    if now.epoch != position.epoch || now.last < read || (is_behind && earlier == stalled_at) {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Handles the inbox from the key `drained` on. Starting there avoids scanning the tombstones of handled messages.
    async fn drain_inbox(self: &Arc<Self>, drained: &mut Key) -> Result<()> {
        loop {
            let waiting = self.store.scan_from(&inbox::key(self.topic), drained).take(INBOX_BATCH);
            let (keys, messages): (Vec<Key>, Vec<Message>) = waiting.collect::<Result<_>>()?;
            if keys.is_empty() {
                return Ok(());
            }
            let entries: Vec<_> =
                messages.into_iter().map(|message| Entry { sequence: 0, time: 0, message }).collect();
            let (mut txn, consumer) = (self.begin().await, self.clone());
            let handle = move || {
                let taken = consumer.take(&mut txn, &entries)?;
                keys[..taken].iter().for_each(|key| txn.delete(key.clone()));
                txn.apply().map(|_| keys[taken - 1].clone())
            };
            *drained = self.thread.run(handle).await?;
            self.store.sync().await?;
        }
    }

    async fn begin(&self) -> Txn {
        if let Some(Backlog { table, tasks }) = self.backlog {
            self.store.until_fewer(table, tasks).await;
        }
        self.store.begin().await
    }

    async fn handle(self: &Arc<Self>, mut entries: Vec<Entry>, mut position: Position) -> Result<Position> {
        entries.retain(|entry| position.is_before(entry));
        while !entries.is_empty() {
            let (mut txn, consumer) = (self.begin().await, self.clone());
            (entries, position) = self
                .thread
                .run(move || {
                    consumer.message_filters.blank_erased(consumer.topic, position.epoch, &mut entries);
                    let blank = entries.iter().take_while(|entry| entry.message.is_blank()).count();
                    let whole = entries.iter().take_while(|entry| !entry.message.is_blank()).count();
                    let taken = if blank > 0 { blank } else { consumer.take(&mut txn, &entries[..whole])? };
                    let position = position.at(&entries[taken - 1]);
                    entries.drain(..taken);
                    txn.put(Position::key(consumer.topic), &position);
                    txn.apply().map(|_| (entries, position))
                })
                .await?;
        }
        Ok(position)
    }

    /// Handles at least the first entry, and returns how many entries were handled.
    fn take(&self, txn: &mut Txn, entries: &[Entry]) -> Result<usize> {
        let handled = metrics::HANDLED.with_label_values(&[self.store.name(), self.topic.short_name()]);
        if let Handler::Groups(handle) = &self.handler {
            let mut group = Group { entries, taken: 0 };
            match txn.step(|txn| handle(txn, &mut group)) {
                Ok(()) if group.taken > 0 => {
                    handled.inc_by(group.taken as u64);
                    return Ok(group.taken);
                }
                Err(error) if error.is_storage() => return Err(error),
                _ => {}
            }
        }
        for entry in entries.iter().filter(|entry| !self.ignores(&entry.message)) {
            let message = &entry.message;
            handled.inc();
            let outcome = match &self.handler {
                Handler::Each(_) if is_repeat(txn, self.topic, message)? => Ok(()),
                Handler::Each(handle) => {
                    TracingContext::of(message).in_scope(|| txn.step(|txn| handle(txn, message)))
                }
                Handler::Groups(handle) => {
                    txn.step(|txn| handle(txn, &mut Group { entries: slice::from_ref(entry), taken: 0 }))
                }
            };
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_storage() => return Err(error),
                Err(error) => {
                    DeadLetter::new(self.topic.name, error.to_string(), message.clone()).store(txn)?
                }
            }
        }
        Ok(entries.len())
    }

    fn ignores(&self, message: &Message) -> bool {
        self.ignored.is_some_and(|kind| ResourceKind::of_subject(&message.subject) == Some(kind))
            || !self.topic.is_for(self.store.replica(), &message.subject)
    }
}

/// Adds incoming entries until `end`, or until the group is full.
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

/// Whether this message was already handled. After a restart, an outbox publishes its unconfirmed messages again,
/// possibly long after the bus has forgotten their ids. So the highest number from each publisher is stored. It is
/// stored per partition, so that it moves with the partition.
fn is_repeat(txn: &mut Txn, topic: Topic, message: &Message) -> Result<bool> {
    let Some((run_id, number)) = outbox::split_event_id(&message.id) else { return Ok(false) };
    let Some(partition) = topic.partition_of(&message.subject) else { return Ok(false) };
    let key = Key::in_partition(partition, PUBLISHERS).text(topic.short_name()).text(run_id);
    let repeat = txn.get::<u64>(&key)?.is_some_and(|newest| number <= newest);
    if !repeat {
        txn.put(key, &number);
    }
    Ok(repeat)
}
