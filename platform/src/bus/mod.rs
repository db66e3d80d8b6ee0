//! The bus: durable, ordered logs of messages, in segment files or on NATS JetStream.
//!
//! A log does not track its readers. Each service stores its position in its own store, in the same transaction as the
//! effects of the messages that it read. So position and effects agree after a crash.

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

/// NATS accepts 1 MiB by default, including headers.
const MAX_PAYLOAD_BYTES: usize = 1000 << 10;
/// The most entries that a reader gets at once.
const MAX_BATCH: usize = 256;
/// A message is not stored if a message with the same id was stored within this time.
pub(crate) const DUPLICATE_WINDOW: Duration = Duration::from_secs(10 * 60);

/// The public events of all projects.
pub(crate) const EVENTS: Topic = Topic {
    name: "INQUEST_EVENTS",
    subject_prefix: inquest_proto::events::SUBJECT_PREFIX,
    content_type: inquest_proto::events::CONTENT_TYPE,
    max_bytes: 1 << 30,
    retention: Retention::Age(Duration::from_secs(30 * 24 * 3600)),
};

/// The queue of submitted work, such as accepted reports.
pub(crate) const WORK: Topic = Topic {
    name: "INQUEST_WORK",
    subject_prefix: "inquest.work",
    content_type: "application/protobuf",
    max_bytes: 2 << 30,
    retention: Retention::UntilReleased,
};

/// Messages from the service that consumes work to the services that submit work.
pub(crate) const ADVICE: Topic = Topic {
    name: "INQUEST_ADVICE",
    subject_prefix: "inquest.advice",
    content_type: "application/protobuf",
    max_bytes: 256 << 20,
    retention: Retention::Age(Duration::from_secs(7 * 24 * 3600)),
};

/// Messages from a service's first replica to its other replicas.
pub(crate) const PEERS: Topic = Topic {
    name: "INQUEST_PEERS",
    subject_prefix: "inquest.peers",
    content_type: "application/protobuf",
    max_bytes: 256 << 20,
    retention: Retention::Age(Duration::from_secs(30 * 24 * 3600)),
};

pub(crate) const TOPICS: [Topic; 4] = [EVENTS, WORK, ADVICE, PEERS];

/// The name and settings of one log.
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

    /// The topic's name in the embedded bus and in metrics.
    pub(crate) fn short_name(self) -> &'static str {
        self.subject_prefix.trim_start_matches("inquest.")
    }

    /// The partition of a message, or `None` if the message is for every replica.
    pub(crate) fn partition_of(self, subject: &str) -> Option<u8> {
        // A message with a malformed subject goes to the first replica, where it becomes a dead letter.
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

    /// A subject filter that selects only this replica's messages. Only the work topic is large enough to need one.
    pub(crate) fn filter(self, replica: Replica) -> Option<String> {
        let tokens = replica.subject_filter().filter(|_| self.name == WORK.name)?;
        Some(format!("{}.{tokens}", self.subject_prefix))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Retention {
    /// The oldest messages are dropped when they reach this age, or when the log is full.
    Age(Duration),
    /// Messages stay until their consumer releases them. A full log refuses new messages.
    UntilReleased,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Message {
    /// The id for detecting duplicates. It is empty if they need not be detected.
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
    /// Whether this message replaces a lost or erased message, so that the other messages keep their sequences.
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
    /// The entry's number in the log, counted from 1.
    pub(crate) sequence: u64,
    /// When the log stored the message, in nanoseconds since 1970.
    pub(crate) time: u64,
    pub(crate) message: Message,
}

/// The result of appending a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Appended {
    New,
    /// A message with the same id was already stored.
    Duplicate,
}

/// The range and size of a log's current contents.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// Changes when the log is recreated, because its sequences then start again from 1.
    pub(crate) epoch: u64,
    /// The sequence of the oldest entry kept; `last + 1` when there is none.
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) bytes: u64,
    /// The actual size limit. It differs from the topic's limit if an operator has resized the stream.
    pub(crate) max_bytes: u64,
}

/// A durable, ordered log of messages.
#[async_trait]
pub(crate) trait Log: Send + Sync {
    /// Returns once the message is stored.
    async fn append(&self, message: Message) -> Result<Appended>;

    /// Stores messages in order. After an error, some leading messages may have been stored, but without gaps.
    async fn append_all(&self, messages: Vec<Message>) -> Result<()> {
        for message in messages {
            self.append(message).await?;
        }
        Ok(())
    }

    async fn extent(&self) -> Result<Extent>;

    /// Streams the entries after `sequence` in order and in batches, and waits for new entries. After an error or the
    /// end of the stream, call this again. The stream ends when the log restarts, because the log may have lost its
    /// newest entries.
    async fn read_after(&self, sequence: u64) -> Result<BoxStream<'static, Result<Vec<Entry>>>>;

    /// Like [`Log::read_after`], but may omit the entries that belong to other replicas.
    async fn read_share(&self, sequence: u64, _: Replica) -> Result<BoxStream<'static, Result<Vec<Entry>>>> {
        self.read_after(sequence).await
    }

    /// The sequence of the last entry that [`Log::read_share`] would return, or 0.
    async fn last_of_share(&self, _: Replica) -> Result<u64> {
        self.extent().await.map(|extent| if extent.first > extent.last { 0 } else { extent.last })
    }

    /// Erases these entries from the disk. Readers receive blank messages instead. The sequences must be sorted.
    async fn erase(&self, _sequences: Vec<u64>) -> Result<()> {
        Err(Error::Invalid("this log cannot erase messages".into()))
    }

    /// Allows the entries up to and including `sequence` to be dropped.
    async fn release(&self, sequence: u64) -> Result<()>;
}
