//! Selects the messages that an erasure applies to, both on the bus and after a consumer has read them.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
};

use futures_util::StreamExt;
use inquest_proto::{
    events::{SUBJECT_PREFIX, program_of},
    internal::{
        ErasureScope,
        v1::{Cut, ErasureRecord},
    },
    v1::Event,
};

use crate::{
    Error, Result,
    bus::{ADVICE, EVENTS, Entry, Log, Message, Topic, WORK},
    lock,
    nats::with_read_timeout,
};

/// Selects the messages of one erasure.
pub(super) struct MessageFilter {
    pub(super) scope: ErasureScope,
    /// The resources whose events are erased.
    resources: HashSet<String>,
    cuts: BTreeMap<String, Cut>,
}

impl MessageFilter {
    pub(super) fn of(record: &ErasureRecord) -> Result<Self> {
        let resources = record.dependents.iter().chain(&record.changed).cloned().collect();
        Ok(Self { scope: ErasureScope::of(record)?, resources, cuts: record.cuts.clone() })
    }

    /// Whether the erasure applies to a message. A message that also holds other data is erased only if `is_handled`.
    pub(super) fn covers(&self, topic: Topic, message: &Message, is_handled: bool) -> bool {
        match topic.name {
            name if name == WORK.name => self.scope.covers_work(&message.payload, is_handled),
            name if name == ADVICE.name => self.scope.covers_advice(&message.payload, is_handled),
            name if name == EVENTS.name => self.covers_event(message),
            _ => self.scope.covers_project_change(&message.payload),
        }
    }

    pub(super) fn covers_entry(&self, topic: Topic, epoch: u64, entry: &Entry, is_handled: bool) -> bool {
        let is_early = |cut: &Cut| cut.epoch == epoch && entry.sequence <= cut.sequence;
        self.cuts.get(topic.name).is_none_or(is_early) && self.covers(topic, &entry.message, is_handled)
    }

    fn covers_event(&self, message: &Message) -> bool {
        match self.scope.whole() {
            Some(programs) => program_of(&message.subject).is_some_and(|program| programs.contains(&program)),
            None => {
                !self.resources.is_empty()
                    && message.subject.starts_with(&format!("{SUBJECT_PREFIX}.{}.", self.scope.project.id()))
                    && Event::from_cloud_event(&message.payload)
                        .is_ok_and(|it| self.resources.contains(&it.subject))
            }
        }
    }
}

/// The filters of the erasures that this process has taken part in. Consumers skip the matching messages, because they
/// may have read a message before it was erased from the bus.
#[derive(Clone, Default)]
pub(crate) struct MessageFilters(Arc<Mutex<BTreeMap<String, Arc<MessageFilter>>>>);

impl MessageFilters {
    pub(super) fn set(&self, record: &ErasureRecord) -> Result<Arc<MessageFilter>> {
        let filter = Arc::new(MessageFilter::of(record)?);
        lock(&self.0).insert(record.name().to_owned(), filter.clone());
        Ok(filter)
    }

    /// Blanks the entries that an erasure applies to. `entries` must be in order, and from the log with this epoch.
    pub(crate) fn blank_erased(&self, topic: Topic, epoch: u64, entries: &mut [Entry]) {
        let first = entries.first().map_or(0, |entry| entry.sequence);
        let may_apply = |filter: &&Arc<MessageFilter>| {
            filter.cuts.get(topic.name).is_none_or(|cut| first <= cut.sequence)
        };
        let message_filters: Vec<_> = lock(&self.0).values().filter(may_apply).cloned().collect();
        for entry in entries {
            if message_filters.iter().any(|filter| filter.covers_entry(topic, epoch, entry, false)) {
                entry.message = Message::default();
            }
        }
    }
}

/// Calls `visit` with the log's epoch for each message that the log holds now.
pub(super) async fn read_all(log: &dyn Log, mut visit: impl FnMut(u64, Entry)) -> Result<()> {
    let extent = log.extent().await?;
    let mut read = extent.first - 1;
    let mut batches = log.read_after(read).await?;
    while read < extent.last {
        let interrupted = || Error::Invalid("the bus stopped while its log was read".into());
        for entry in with_read_timeout("read a log", batches.next()).await?.ok_or_else(interrupted)?? {
            read = entry.sequence;
            if !entry.message.is_blank() {
                visit(extent.epoch, entry);
            }
        }
    }
    Ok(())
}
