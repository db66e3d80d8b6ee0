//! A log on JetStream from which single messages can be erased.
//!
//! JetStream leaves a gap for an erased message, and readers would mistake a gap for expiry or loss. So each gap within
//! the log is filled with blank messages, as in the embedded log.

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

    /// The erased sequences at the end of the log. A reader cannot detect this gap, because no message follows it.
    async fn erased_end(&self) -> Result<Range<u64>> {
        let extent = self.log.extent().await?;
        Ok(match self.last_matching(&format!("{}.>", self.topic.subject_prefix)).await? {
            0 => 0..0,
            last_kept => last_kept + 1..extent.last + 1,
        })
    }

    /// The sequence of the last message that matches a filter, or 0.
    async fn last_matching(&self, filter: &str) -> Result<u64> {
        const ACTION: &str = "read a stream's end";
        match self.stream.get_last_raw_message_by_subject(filter).await {
            Ok(message) => return Ok(message.sequence),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {}
            Err(error) => return Err(Error::nats(ACTION)(error)),
        }
        // NATS 2.9 also finds no message if the last match has been erased. A binary search then finds the previous
        // match.
        let first_from = async |start| match self.stream.get_first_raw_message_by_subject(filter, start).await
        {
            Ok(message) => Ok(Some(message.sequence)),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(Error::nats(ACTION)(error)),
        };
        let Some(mut found) = first_from(1).await? else { return Ok(0) };
        let mut limit = self.log.extent().await?.last;
        while found < limit {
            let middle = (found + 1).midpoint(limit);
            match first_from(middle).await? {
                Some(later) => found = later,
                None => limit = middle - 1,
            }
        }
        Ok(found)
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
                        // Sequences before the stream's first message have expired. That gap is left, because readers
                        // must notice it.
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
        match (self.log.last_of_share(replica).await?, self.topic.filter(replica)) {
            (0, Some(filter)) => self.last_matching(&filter).await,
            (last, _) => Ok(last),
        }
    }

    async fn erase(&self, sequences: Vec<u64>) -> Result<()> {
        if let Some(last) = sequences.iter().max() {
            self.log.save_ids(*last).await?;
        }
        let erasing = stream::iter(sequences).map(|sequence| erase_message(&self.stream, sequence));
        erasing.buffered(ERASED_AT_ONCE).try_collect().await
    }

    async fn release(&self, sequence: u64) -> Result<()> {
        self.log.release(sequence).await
    }
}

/// Makes NATS overwrite a message in its files. It is not an error if the message is already gone.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        DamageLog,
        bus::{WORK, embedded::EmbeddedLog},
        replica::subject_tokens,
        testing::{NatsServer, TEST_TIMEOUT},
    };

    async fn append(log: &dyn Log, text: &str) {
        let subject = format!("{}.{}", WORK.subject_prefix, subject_tokens(0));
        log.append(Message { subject, payload: text.to_owned().into(), ..Message::default() }).await.unwrap();
    }

    /// The payloads of the next messages, which must have no gaps.
    async fn read(batches: &mut Batches, sequences: Range<u64>) -> Vec<String> {
        let mut entries = Vec::new();
        while entries.len() < sequences.clone().count() {
            entries
                .extend(tokio::time::timeout(TEST_TIMEOUT, batches.next()).await.unwrap().unwrap().unwrap());
        }
        assert!(entries.iter().map(|entry| entry.sequence).eq(sequences));
        entries.iter().map(|entry| String::from_utf8_lossy(&entry.message.payload).into()).collect()
    }

    async fn readers_get_blanks_in_the_middle_and_at_the_end(log: &dyn Log) {
        for text in ["a", "b", "c", "d", "e"] {
            append(log, text).await;
        }
        for _ in 0..2 {
            log.erase(vec![2, 4, 5]).await.unwrap();
        }
        assert!(log.last_of_share(Replica::new(0, 2).unwrap()).await.unwrap() >= 3);
        let mut batches = log.read_after(0).await.unwrap();
        assert_eq!(read(&mut batches, 1..6).await, ["a", "", "c", "", ""]);
        assert_eq!(read(&mut log.read_after(4).await.unwrap(), 5..6).await, [""]);
        append(log, "f").await;
        assert_eq!(read(&mut batches, 6..7).await, ["f"]);
    }

    #[tokio::test]
    async fn erased_messages_keep_their_sequences_on_both_buses() {
        let (nats, directory) = (NatsServer::start(), tempfile::tempdir().unwrap());
        let on_nats = ErasableLog::open(&nats.connect().await, WORK).await.unwrap();
        readers_get_blanks_in_the_middle_and_at_the_end(&on_nats).await;
        let embedded =
            EmbeddedLog::open(&directory.path().join("bus"), WORK, &DamageLog::of(directory.path())).unwrap();
        readers_get_blanks_in_the_middle_and_at_the_end(&embedded).await;
    }
}
