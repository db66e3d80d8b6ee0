//! The bus: durable, ordered logs of messages, in segment files or on NATS JetStream.
//!
//! A log does not track its readers. Each service keeps its place in its own store, in the same
//! transaction as the effects of what it read, so that the two cannot disagree after a crash.

mod alias;
#[cfg(test)]
mod contract;
pub(crate) mod embedded;
pub(crate) mod erasable;
pub(crate) mod jetstream;
mod released_ids;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::BoxStream;

use crate::{
    Error, Replica, Result,
    replica::{PARTITIONS, partition},
};

/// NATS takes 1 MiB by default, headers included.
const MAX_PAYLOAD_BYTES: usize = 1000 << 10;
/// The most entries that a reader gets at once.
const MAX_BATCH: usize = 256;
/// A message whose id came within this time is not stored again.
pub(crate) const DUPLICATE_WINDOW: Duration = Duration::from_secs(10 * 60);

pub(crate) const EVENTS: Topic = Topic {
    name: "INQUEST_EVENTS",
    subject_prefix: inquest_proto::events::SUBJECT_PREFIX,
    content_type: inquest_proto::events::CONTENT_TYPE,
    max_bytes: 1 << 30,
    retention: Retention::Age(Duration::from_secs(30 * 24 * 3600)),
};

pub(crate) const WORK: Topic = Topic {
    name: "INQUEST_WORK",
    subject_prefix: "inquest.work",
    content_type: "application/protobuf",
    max_bytes: 2 << 30,
    retention: Retention::UntilReleased,
};

/// What the consumer of work tells those who submit it.
pub(crate) const ADVICE: Topic = Topic {
    name: "INQUEST_ADVICE",
    subject_prefix: "inquest.advice",
    content_type: "application/protobuf",
    max_bytes: 256 << 20,
    retention: Retention::Age(Duration::from_secs(7 * 24 * 3600)),
};

/// What a service's first replica tells the others.
pub(crate) const PEERS: Topic = Topic {
    name: "INQUEST_PEERS",
    subject_prefix: "inquest.peers",
    content_type: "application/protobuf",
    max_bytes: 256 << 20,
    retention: Retention::Age(Duration::from_secs(30 * 24 * 3600)),
};

pub(crate) const TOPICS: [Topic; 4] = [EVENTS, WORK, ADVICE, PEERS];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Topic {
    pub(crate) name: &'static str,
    pub(crate) subject_prefix: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) max_bytes: u64,
    pub(crate) retention: Retention,
}

impl Topic {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let found = TOPICS.into_iter().find(|topic| topic.name == name);
        found.ok_or_else(|| Error::Corrupt(format!("there is no log {name:?}")))
    }

    /// Its name within the embedded bus, and in metrics.
    pub(crate) fn short_name(self) -> &'static str {
        self.subject_prefix.trim_start_matches("inquest.")
    }

    /// The partition of a message. One without is for every replica.
    pub(crate) fn partition_of(self, subject: &str) -> Option<u8> {
        // What has no proper subject goes to the first replica, to become its dead letter.
        let number = || subject.split('.').nth(2)?.parse().ok().filter(|number| *number < PARTITIONS);
        match self.name {
            name if name == PEERS.name => None,
            name if name == EVENTS.name => {
                Some(inquest_proto::events::program_of(subject).as_ref().map_or(0, partition))
            }
            _ => Some(number().unwrap_or(0)),
        }
    }

    pub(crate) fn is_for(self, replica: Replica, subject: &str) -> bool {
        replica.count() == 1 || self.partition_of(subject).is_none_or(|partition| replica.owns(partition))
    }

    /// Spares a replica the others' messages, where they are many.
    pub(crate) fn filter(self, replica: Replica) -> Option<String> {
        let tokens = replica.subject_filter().filter(|_| self.name == WORK.name)?;
        Some(format!("{}.{tokens}", self.subject_prefix))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Retention {
    /// The oldest messages go when they reach this age, or to make room.
    Age(Duration),
    /// Messages stay until their consumer releases them. A full log refuses new ones.
    UntilReleased,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Message {
    /// Empty when repeats need not be detected.
    #[prost(string, tag = "1")]
    pub(crate) id: String,
    #[prost(string, tag = "2")]
    pub(crate) subject: String,
    #[prost(string, tag = "3")]
    pub(crate) traceparent: String,
    #[prost(bytes = "bytes", tag = "4")]
    pub(crate) payload: Bytes,
}

impl Message {
    /// A blank message stands in for one that was lost or erased, so that the others keep their sequences.
    pub(crate) fn is_blank(&self) -> bool {
        self.subject.is_empty() && self.payload.is_empty()
    }

    pub(crate) fn checked(self) -> Result<Self> {
        match self.payload.len() {
            bytes if bytes > MAX_PAYLOAD_BYTES => {
                Err(Error::TooLarge { what: "a message", bytes, limit: MAX_PAYLOAD_BYTES })
            }
            _ => Ok(self),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Entry {
    /// Counted from 1.
    pub(crate) sequence: u64,
    /// When the log stored it, in nanoseconds since 1970.
    pub(crate) time: u64,
    pub(crate) message: Message,
}

/// What became of a message that was appended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    New,
    /// A message with its id was there already.
    Duplicate,
}

/// What a log holds now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// Differs when the log is made anew, since its sequences then start again.
    pub(crate) epoch: u64,
    /// The sequence of the oldest entry kept; `last + 1` when there is none.
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) bytes: u64,
    /// An operator may have given a stream another size than its topic has.
    pub(crate) max_bytes: u64,
}

#[async_trait]
pub(crate) trait Log: Send + Sync {
    /// Returns once the message is stored.
    async fn append(&self, message: Message) -> Result<Appended>;

    /// Stores messages in order. After an error some of the first may be stored, but none after a gap.
    async fn append_all(&self, messages: Vec<Message>) -> Result<()> {
        for message in messages {
            self.append(message).await?;
        }
        Ok(())
    }

    async fn extent(&self) -> Result<Extent>;

    /// The entries kept after `sequence`, in order and in batches, waiting for more. After an
    /// error or the stream's end, read again. A stream never goes on past a restart of the log, which
    /// may have lost its end.
    async fn read_after(&self, sequence: u64) -> Result<BoxStream<'static, Result<Vec<Entry>>>>;

    /// As [`Log::read_after`]. It may leave out the entries that are other replicas'.
    async fn read_share(&self, sequence: u64, _: Replica) -> Result<BoxStream<'static, Result<Vec<Entry>>>> {
        self.read_after(sequence).await
    }

    /// The sequence of the last entry that [`Log::read_share`] would give, or 0.
    async fn last_of_share(&self, _: Replica) -> Result<u64> {
        self.extent().await.map(|extent| if extent.first > extent.last { 0 } else { extent.last })
    }

    /// Removes these entries from the disk. Readers get blank messages in their places. The sequences must rise.
    async fn erase(&self, _sequences: Vec<u64>) -> Result<()> {
        Err(Error::Invalid("this log cannot erase messages".into()))
    }

    /// Allows the entries up to and with `sequence` to be dropped.
    async fn release(&self, sequence: u64) -> Result<()>;
}
