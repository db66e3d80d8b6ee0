//! Dead letters: messages and tasks that could not be processed, stored for an operator to replay or delete.

use inquest_proto::{Timestamp, time};
use prost::Message as _;

use super::inbox;
use crate::{
    Key, Result, Txn,
    bus::{Message, Topic},
    metrics,
    store::Owner,
    tasks,
};

/// The most bytes of dead letters in one store. Beyond this size, the oldest letters are dropped.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct DeadLetter {
    /// The topic or the task queue that the letter came from.
    #[prost(string, tag = "1")]
    pub(crate) source: String,
    #[prost(string, tag = "2")]
    pub(crate) reason: String,
    #[prost(message, required, tag = "3")]
    pub(crate) message: Message,
    /// The task's key, or empty if the letter is a bus message.
    #[prost(bytes = "vec", tag = "4")]
    pub(crate) task_key: Vec<u8>,
    #[prost(message, optional, tag = "5")]
    pub(crate) time: Option<Timestamp>,
    /// The last part of the letter's key.
    #[prost(uint64, tag = "6")]
    pub(crate) number: u64,
}

impl DeadLetter {
    pub(crate) fn new(source: &str, reason: String, message: Message) -> Self {
        Self { source: source.into(), reason, message, time: Some(time::now()), ..Self::default() }
    }

    pub(crate) fn table() -> Key {
        Key::local("dead-letters")
    }

    pub(crate) fn store(self, txn: &mut Txn) -> Result<()> {
        tracing::error!(
            source = self.source,
            subject = self.message.subject,
            self.reason,
            "stored a dead letter"
        );
        metrics::DROPS.with_label_values(&[txn.store().name(), "dead_letter"]).inc();
        self.insert(txn)
    }

    pub(crate) fn insert(self, txn: &mut Txn) -> Result<()> {
        let counter = Key::local("dead-letter-count");
        let number = txn.get::<u64>(&counter)?.unwrap_or(0);
        txn.put(counter, &(number + 1));
        let (letter, bytes) = (Self { number, ..self }, txn.get::<u64>(&Self::size_key())?.unwrap_or(0));
        txn.put(Self::size_key(), &(bytes + letter.encoded_len() as u64));
        txn.put(Self::table().number(number), &letter);
        let mut oldest = txn.store().scan::<Self>(&Self::table());
        while txn.get::<u64>(&Self::size_key())?.unwrap_or(0) > MAX_BYTES
            && let Some((key, letter)) = oldest.next().transpose()?
        {
            if txn.get::<()>(&key)?.is_some() {
                tracing::error!(source = letter.source, "dropped the oldest dead letter to make room");
                metrics::DROPS.with_label_values(&[txn.store().name(), "dead_letter_dropped"]).inc();
                letter.remove(txn)?;
            }
        }
        Ok(())
    }

    pub(crate) fn remove(&self, txn: &mut Txn) -> Result<()> {
        let bytes = txn.get::<u64>(&Self::size_key())?.unwrap_or(0);
        txn.put(Self::size_key(), &bytes.saturating_sub(self.encoded_len() as u64));
        txn.delete(Self::table().number(self.number));
        Ok(())
    }

    /// The key of the total size of all letters.
    fn size_key() -> Key {
        Key::local("dead-letter-bytes")
    }

    pub(crate) fn partition(&self) -> u8 {
        match Key(self.task_key.clone()).owner() {
            Owner::Partition(partition) => partition,
            _ => Topic::named(&self.source)
                .ok()
                .and_then(|it| it.partition_of(&self.message.subject))
                .unwrap_or(0),
        }
    }

    /// Puts the letter back into its topic's inbox or its task queue.
    pub(crate) fn replay(self, txn: &mut Txn) -> Result<()> {
        if self.task_key.is_empty() {
            // Clear the id, or the consumer would skip the message as a duplicate.
            inbox::add(txn, Topic::named(&self.source)?, &Message { id: String::new(), ..self.message })
        } else {
            tasks::put(txn, Key(self.task_key), self.message.payload, self.message.traceparent)
        }
    }
}
