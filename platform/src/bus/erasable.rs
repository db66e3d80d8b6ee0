//! A log on JetStream from which single messages can be erased.
//!
//! JetStream leaves a gap for an erased message, and readers take a gap for expiry or loss. So each gap within the
//! log is filled with blank messages, as the embedded log has them.

use std::ops::Range;

use async_nats::jetstream::stream::{LastRawMessageErrorKind, RawMessageErrorKind, Stream};
use async_trait::async_trait;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{Appended, Entry, Extent, Log, MAX_BATCH, Message, Topic, jetstream::JetStreamLog};
use crate::{Error, Replica, Result, nats::Nats};

const ERASED_AT_ONCE: usize = 32;

type Batches = BoxStream<'static, Result<Vec<Entry>>>;

pub(crate) struct ErasableLog {
    log: JetStreamLog,
    stream: Stream,
    topic: Topic,
}

impl ErasableLog {
    pub(crate) async fn open(nats: &Nats, topic: Topic) -> Result<Self> {
        let log = JetStreamLog::open(nats, topic).await?;
        let stream = nats.context.get_stream(topic.name).await.map_err(Error::nats("open a stream"))?;
        Ok(Self { log, stream, topic })
    }

    /// The sequences at the log's end that have been erased. No later message tells a reader of that gap.
    async fn erased_end(&self) -> Result<Range<u64>> {
        let extent = self.log.extent().await?;
        let all = format!("{}.>", self.topic.subject_prefix);
        let last_kept = match self.stream.get_last_raw_message_by_subject(&all).await {
            Ok(message) => message.sequence,
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => extent.last,
            Err(error) => return Err(Error::nats("read a stream's end")(error)),
        };
        Ok(last_kept + 1..extent.last + 1)
    }
}

#[async_trait]
impl Log for ErasableLog {
    async fn append(&self, message: Message) -> Result<Appended> {
        self.log.append(message).await
    }

    async fn append_all(&self, messages: Vec<Message>) -> Result<()> {
        self.log.append_all(messages).await
    }

    async fn extent(&self) -> Result<Extent> {
        self.log.extent().await
    }

    async fn read_after(&self, sequence: u64) -> Result<Batches> {
        let (end, batches) = (self.erased_end().await?, self.log.read_after(sequence).await?);
        let start = (batches, self.stream.clone(), end, sequence + 1);
        let filled = stream::try_unfold(start, async |(mut batches, stream, end, mut next)| {
            let mut filled = Vec::new();
            if end.contains(&next) {
                filled.extend((next..end.end).take(MAX_BATCH).map(blank));
            } else {
                let Some(entries) = batches.try_next().await? else { return Ok(None) };
                let mut first_kept = None;
                for entry in entries {
                    if entry.sequence > next {
                        // What lies before the stream's first message has expired, and readers must notice that.
                        let first = match first_kept {
                            Some(first) => first,
                            None => *first_kept.insert(first_sequence(&stream).await?),
                        };
                        filled.extend((next.max(first)..entry.sequence).map(blank));
                    }
                    next = entry.sequence + 1;
                    filled.push(entry);
                }
            }
            let next = filled.last().map_or(next, |last| last.sequence + 1);
            Ok(Some((filled, (batches, stream, end, next))))
        });
        Ok(filled.boxed())
    }

    async fn read_share(&self, sequence: u64, replica: Replica) -> Result<Batches> {
        match self.topic.filter(replica) {
            Some(_) => self.log.read_share(sequence, replica).await,
            None => self.read_after(sequence).await,
        }
    }

    async fn last_of_share(&self, replica: Replica) -> Result<u64> {
        self.log.last_of_share(replica).await
    }

    async fn erase(&self, sequences: Vec<u64>) -> Result<()> {
        let erasing = stream::iter(sequences).map(|sequence| erase_message(&self.stream, sequence));
        erasing.buffered(ERASED_AT_ONCE).try_collect().await
    }

    async fn release(&self, sequence: u64) -> Result<()> {
        self.log.release(sequence).await
    }
}

/// Has NATS overwrite a message in its files. One that is gone already is no error.
pub(crate) async fn erase_message(stream: &Stream, sequence: u64) -> Result<()> {
    let Err(error) = stream.delete_message(sequence).await else { return Ok(()) };
    match stream.get_raw_message(sequence).await {
        Err(absent) if absent.kind() == RawMessageErrorKind::NoMessageFound => Ok(()),
        _ => Err(Error::nats("erase a message")(error)),
    }
}

async fn first_sequence(stream: &Stream) -> Result<u64> {
    Ok(stream.get_info().await.map_err(Error::nats("read a stream's state"))?.state.first_sequence)
}

fn blank(sequence: u64) -> Entry {
    Entry { sequence, time: 0, message: Message::default() }
}
