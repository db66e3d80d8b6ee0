//! Records each change to a bucket in the bucket's history, and publishes it as an event.

use std::collections::BTreeMap;

use inquest_bucket_engine::BucketId;
use inquest_platform::{Result, TracingContext, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{BucketChange, BucketChanged, BucketCreated, BucketSuppressed, event::Data};

use super::UnitOfWork;
use crate::records::{self, Bucket};
use crate::{Config, present};

/// How many of its latest changes a bucket's history holds.
const MAX_CHANGES: u64 = 100;

/// Who asked for a change, and why. The default is Inquest itself.
#[derive(Clone, Default)]
pub(crate) struct Author {
    pub(crate) token: String,
    /// The description of the token.
    pub(crate) description: String,
    pub(crate) note: String,
}

/// A history entry, with the constructor of the event that announces it.
pub(crate) struct Change {
    event: fn(BucketChanged) -> Data,
    pub(crate) entry: BucketChange,
}

/// The events of one unit of work. They are queued, so that each carries its bucket's final counts.
#[derive(Default)]
pub(crate) struct History {
    queue: Vec<Queued>,
    /// The buckets that were hit, each with the trace context of its latest hit.
    hits: BTreeMap<BucketId, TracingContext>,
}

struct Queued {
    bucket: BucketId,
    tracing_context: Option<TracingContext>,
    event: Event,
}

pub(super) enum Event {
    Created,
    Changed(Box<Change>),
    /// A change that enters the history but is not published.
    Unannounced(Box<Change>),
    /// The program has used up its hourly alerts.
    AlertsSuppressed,
}

impl Change {
    pub(crate) fn new(event: fn(BucketChanged) -> Data, summary: impl Into<String>) -> Self {
        Self { event, entry: BucketChange { summary: summary.into(), ..BucketChange::default() } }
    }

    /// A change that extends an earlier event to another environment or, if `environment` is empty, to a new owner.
    pub(super) fn extending(event: &str, environment: &str, summary: String) -> Self {
        let mut change = Self::new(Data::BucketUpdated, summary);
        (change.entry.extends, change.entry.environment) = (event.to_owned(), environment.to_owned());
        change
    }

    pub(crate) fn by(mut self, author: &Author) -> Self {
        (self.entry.actor, self.entry.note) = (author.token.clone(), author.note.clone());
        self.entry.actor_description.clone_from(&author.description);
        self
    }

    /// Names the other buckets that took part in a merge or a split.
    pub(super) fn involving(mut self, program: &ProgramName, others: &[BucketId]) -> Self {
        self.entry.other_buckets = others.iter().map(|id| records::bucket_name(program, *id)).collect();
        self
    }
}

impl History {
    pub(crate) fn announce(&mut self, bucket: BucketId, change: Change) {
        self.push(bucket, Event::Changed(Box::new(change)));
    }

    pub(super) fn push(&mut self, bucket: BucketId, event: Event) {
        self.queue.push(Queued { bucket, event, tracing_context: self.tracing_context(bucket) });
    }

    /// Records a hit, so that the bucket's later events continue the trace context of that hit.
    pub(super) fn record_hit(&mut self, bucket: BucketId, tracing_context: &TracingContext) {
        self.hits.insert(bucket, tracing_context.clone());
    }

    pub(super) fn hit_buckets(&self) -> Vec<BucketId> {
        self.hits.keys().copied().collect()
    }

    pub(super) fn tracing_context(&self, bucket: BucketId) -> Option<TracingContext> {
        self.hits.get(&bucket).cloned()
    }

    /// Stores the queued changes and emits their events.
    pub(super) fn publish(&mut self, work: &mut UnitOfWork, txn: &mut Txn, config: &Config) -> Result<()> {
        for Queued { bucket: id, tracing_context, event } in std::mem::take(&mut self.queue) {
            let Some(id) = work.resolve(txn, id)? else { continue };
            let bucket = work.buckets.get(txn, id)?;
            let title = bucket.record.title.clone();
            let mut bucket = present::bucket(txn, &work.name, bucket, config)?;
            bucket.trace = Some(present::head(&*work.trace(txn, &title)?));
            let bucket = Some(bucket);
            let event = match event {
                Event::Created => Data::BucketCreated(BucketCreated { bucket }),
                Event::Changed(change) => {
                    (change.event)(BucketChanged { bucket, change: Some(append(work, txn, id, *change)?) })
                }
                Event::Unannounced(change) => {
                    append(work, txn, id, *change)?;
                    continue;
                }
                Event::AlertsSuppressed => {
                    let end_time = present::time(work.program.record.alerts_end_time);
                    Data::BucketSuppressed(BucketSuppressed { bucket, end_time })
                }
            };
            match tracing_context {
                Some(tracing_context) => tracing_context.in_scope(|| txn.emit(event))?,
                None => txn.emit(event)?,
            }
        }
        Ok(())
    }
}

/// Deletes the history and the comments of a bucket.
pub(super) fn delete(txn: &mut Txn, program: &ProgramName, Bucket { id, record, .. }: &Bucket) {
    (0..record.comment_count).for_each(|number| txn.delete(records::comments(program, *id).number(number)));
    let changes = record.change_count.saturating_sub(MAX_CHANGES)..record.change_count;
    changes.for_each(|number| txn.delete(records::changes(program, *id).number(number)));
}

fn append(work: &mut UnitOfWork, txn: &mut Txn, id: BucketId, change: Change) -> Result<BucketChange> {
    let event = (change.event)(BucketChanged::default()).noun_and_verb().to_owned();
    let entry = BucketChange { event, time: present::time(work.now), ..change.entry };
    let record = &mut work.buckets.edit(txn, id)?.record;
    txn.put(records::changes(&work.name, id).number(record.change_count), &entry);
    if let Some(oldest) = record.change_count.checked_sub(MAX_CHANGES) {
        txn.delete(records::changes(&work.name, id).number(oldest));
    }
    record.change_count += 1;
    if !entry.actor.is_empty() {
        record.active_time = work.now;
    }
    Ok(entry)
}
