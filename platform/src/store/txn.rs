//! Transactions: records, tasks and outgoing events that are stored together or not at all.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use inquest_proto::{names::ProgramName, v1::event::Data};
use prost::Message;
use tokio::sync::OwnedMutexGuard;

use super::{Key, Store, decode, records::Writes};
use crate::{
    Error, Result,
    blocking::blocking,
    bus::{self, ADVICE, EVENTS, PEERS, Topic},
    outbox,
    replica::partition,
};

/// A write transaction. Dropping it discards its writes.
pub struct Txn {
    store: Store,
    writer_lock: OwnedMutexGuard<()>,
    /// The writes from before the current [`Txn::step`], which is a part of the transaction that can fail alone.
    earlier_writes: Writes,
    writes: Writes,
    /// See [`Txn::on_apply`].
    apply_hooks: Vec<Box<dyn FnOnce() + Send + Sync>>,
    emits: bool,
    pub(crate) changes_tasks: bool,
}

impl Store {
    /// Starts a transaction, after waiting for the current writer. Do no slow work while holding the transaction.
    pub async fn begin(&self) -> Txn {
        Txn::new(self.clone(), self.0.writer.clone().lock_owned().await)
    }
}

impl Txn {
    fn new(store: Store, writer_lock: OwnedMutexGuard<()>) -> Self {
        Self {
            store,
            writer_lock,
            earlier_writes: Writes::new(),
            writes: Writes::new(),
            apply_hooks: Vec::new(),
            emits: false,
            changes_tasks: false,
        }
    }

    /// Reads a record. Unlike the store's reads, this sees the transaction's own writes.
    pub fn get<M: Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        match self.writes.get(key).or_else(|| self.earlier_writes.get(key)) {
            Some(written) => written.as_deref().map(decode).transpose(),
            None => self.store.0.db.get_as_writer(key)?.as_deref().map(decode).transpose(),
        }
    }

    /// The records whose keys start with `prefix`, with this transaction's own writes.
    pub fn scan<M: Message + Default>(&self, prefix: &Key) -> Result<Vec<(Key, M)>> {
        let mut records = self.store.scan(prefix).collect::<Result<BTreeMap<Key, M>>>()?;
        for writes in [&self.earlier_writes, &self.writes] {
            for (key, written) in
                writes.range(prefix.clone()..).take_while(|(key, _)| key.0.starts_with(&prefix.0))
            {
                match written {
                    Some(bytes) => records.insert(key.clone(), decode(bytes)?),
                    None => records.remove(key),
                };
            }
        }
        Ok(records.into_iter().collect())
    }

    pub fn put(&mut self, key: Key, record: &impl Message) {
        self.writes.insert(key, Some(record.encode_to_vec()));
    }

    pub(crate) fn put_encoded(&mut self, key: Key, record: Vec<u8>) {
        self.writes.insert(key, Some(record));
    }

    pub fn delete(&mut self, key: Key) {
        self.writes.insert(key, None);
    }

    /// Publishes an event once this transaction is on the disk. Events keep their order.
    pub fn emit(&mut self, data: Data) -> Result<()> {
        self.post(EVENTS, |id| outbox::message(id, data))
    }

    /// Like [`Txn::emit`], for a message to the services that submit the program's work.
    pub fn advise(&mut self, program: &ProgramName, advice: &impl Message) -> Result<()> {
        let subject = format!("{}.{}", ADVICE.subject_prefix, partition(program));
        let payload = advice.encode_to_vec().into();
        self.post(ADVICE, |id| bus::Message { id, subject, payload, traceparent: String::new() }.checked())
    }

    /// Like [`Txn::emit`], for a message from the first replica to the other replicas, if there are any.
    pub fn publish_to_peers(&mut self, news: &impl Message) -> Result<()> {
        if self.store.replica().count() == 1 {
            return Ok(());
        }
        let subject = format!("{}.{}", PEERS.subject_prefix, self.store.name());
        let payload = news.encode_to_vec().into();
        self.post(PEERS, |id| bus::Message { id, subject, payload, traceparent: String::new() }.checked())
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    fn post(&mut self, topic: Topic, message: impl FnOnce(String) -> Result<bus::Message>) -> Result<()> {
        let number = self.next_number()?;
        let message = message(outbox::event_id(&self.store.0.run_id, number))?;
        self.put(outbox::key(topic).number(number), &message);
        self.emits = true;
        Ok(())
    }

    /// Runs `hook` after the writes are stored and before the next writer starts, so that in-memory state can follow
    /// the store. If the writes are discarded, the hook does not run.
    pub fn on_apply(&mut self, hook: impl FnOnce() + Send + Sync + 'static) {
        self.apply_hooks.push(Box::new(hook));
    }

    /// A number that is higher than all earlier numbers from this store, and that no other replica generates.
    pub fn next_number(&mut self) -> Result<u64> {
        let key = Key::local("counter");
        let number = self.store.replica().time_ordered_number(self.get(&key)?.unwrap_or(0));
        self.put(key, &number);
        Ok(number)
    }

    /// Runs one step. If it fails or panics, only that step's writes are discarded.
    pub(crate) fn step<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let apply_hooks = self.apply_hooks.len();
        self.earlier_writes.extend(std::mem::take(&mut self.writes));
        let result = catch_unwind(AssertUnwindSafe(|| step(self)))
            .unwrap_or_else(|_| Err(Error::Invalid("its handler panicked".into())));
        if result.is_err() {
            self.writes.clear();
            self.apply_hooks.truncate(apply_hooks);
        }
        result
    }

    /// Stores everything at once, and returns when it is on the disk.
    pub async fn commit(self) -> Result<()> {
        // Even with nothing to write, what was read may not be on the disk yet.
        blocking(|| self.apply()).await?.sync().await
    }

    /// Stores the writes so far, and keeps the writer's lock. This is for work that is too large for one transaction,
    /// and that is repeated after a crash. It may block.
    pub fn flush(&mut self) -> Result<()> {
        self.earlier_writes.append(&mut self.writes);
        if !self.earlier_writes.is_empty() {
            self.store.0.db.apply(std::mem::take(&mut self.earlier_writes))?;
        }
        self.apply_hooks.drain(..).for_each(|hook| hook());
        Ok(())
    }

    /// Stores everything at once, without waiting for the disk. It may block.
    pub(crate) fn apply(mut self) -> Result<Store> {
        self.flush()?;
        let inner = &self.store.0;
        drop(self.writer_lock);
        if self.emits {
            inner.outbox_changed.send_replace(());
        }
        if self.changes_tasks {
            inner.tasks_changed.send_replace(());
        }
        Ok(self.store)
    }
}
