//! Each change to a bucket is an entry in its history, and an event.

use inquest_platform::{Cause, Result, Txn};
use inquest_proto::v1::{BucketChange, BucketChanged, BucketCreated, BucketSuppressed, event::Data};

use super::Desk;
use crate::{present, records};

pub(super) const MAX_CHANGES: u64 = 100;

/// Who asked for a change, and why. The default is Inquest itself.
#[derive(Clone, Default)]
pub(crate) struct Author {
    pub(crate) token: String,
    /// The token's.
    pub(crate) description: String,
    pub(crate) note: String,
}

pub(crate) struct Change {
    pub(crate) event: fn(BucketChanged) -> Data,
    pub(crate) entry: BucketChange,
}

/// An event that waits until the bucket has its final counts.
pub(super) struct News {
    bucket: u64,
    cause: Option<Cause>,
    kind: Kind,
}

pub(super) enum Kind {
    Created,
    Changed(Box<Change>),
    /// For the history alone.
    Unannounced(Box<Change>),
    BucketSuppressed,
}

impl Change {
    pub(crate) fn new(event: fn(BucketChanged) -> Data, summary: impl Into<String>) -> Self {
        Self { event, entry: BucketChange { summary: summary.into(), ..BucketChange::default() } }
    }

    /// Says that an earlier event holds for another environment too, or with none for a new owner.
    pub(crate) fn extending(event: &str, environment: &str, summary: String) -> Self {
        let mut change = Self::new(Data::BucketUpdated, summary);
        (change.entry.extends, change.entry.environment) = (event.to_owned(), environment.to_owned());
        change
    }

    pub(crate) fn by(mut self, author: &Author) -> Self {
        (self.entry.actor, self.entry.note) = (author.token.clone(), author.note.clone());
        self.entry.actor_description.clone_from(&author.description);
        self
    }
}

impl Desk {
    pub(crate) fn announce(&mut self, bucket: u64, change: Change) {
        self.tell(bucket, Kind::Changed(Box::new(change)));
    }

    pub(super) fn tell(&mut self, bucket: u64, kind: Kind) {
        self.pending.news.push(News { bucket, kind, cause: self.pending.hit.get(&bucket).cloned() });
    }

    pub(super) fn publish_news(&mut self, txn: &mut Txn) -> Result<()> {
        for News { bucket: id, cause, kind } in std::mem::take(&mut self.pending.news) {
            let Some(id) = self.resolve(txn, id)? else { continue };
            let bucket = self.buckets.get(txn, id)?;
            let title = bucket.record.title.clone();
            let mut bucket = present::bucket(txn, &self.name, bucket, &self.service.config)?;
            bucket.trace = Some(match self.traces.get(&title.trace) {
                Some(Some(trace)) => present::head(trace),
                _ => present::head(&title.load_trace(txn, &self.name)?),
            });
            let bucket = Some(bucket);
            let event = match kind {
                Kind::Created => Data::BucketCreated(BucketCreated { bucket }),
                Kind::Changed(change) => (change.event)(BucketChanged {
                    bucket,
                    change: Some(self.record_change(txn, id, *change)?),
                }),
                Kind::Unannounced(change) => {
                    self.record_change(txn, id, *change)?;
                    continue;
                }
                Kind::BucketSuppressed => {
                    let end_time = present::time(self.program.record.alerts_end_time);
                    Data::BucketSuppressed(BucketSuppressed { bucket, end_time })
                }
            };
            match cause {
                Some(cause) => cause.in_scope(|| txn.emit(event))?,
                None => txn.emit(event)?,
            }
        }
        Ok(())
    }

    fn record_change(&mut self, txn: &mut Txn, id: u64, change: Change) -> Result<BucketChange> {
        let event = (change.event)(BucketChanged::default()).noun_and_verb().to_owned();
        let entry = BucketChange { event, time: present::time(self.now), ..change.entry };
        let record = &mut self.buckets.edit(txn, id)?.record;
        txn.put(records::changes(&self.name, id).number(record.change_count), &entry);
        if let Some(oldest) = record.change_count.checked_sub(MAX_CHANGES) {
            txn.delete(records::changes(&self.name, id).number(oldest));
        }
        record.change_count += 1;
        if !entry.actor.is_empty() {
            record.active_time = self.now;
        }
        Ok(entry)
    }
}
