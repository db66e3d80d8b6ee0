//! A log in append-only segment files, for a server that runs as one process.

mod recent;
mod repair;
mod segment;
mod state;
#[cfg(test)]
mod tests;
mod writer;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use segment::{Marker, Segment};
use state::State;
use tokio::sync::{mpsc, oneshot, watch};
use writer::Writer;

use super::{Appended, Entry, Extent, Log, MAX_BATCH, Message, Topic};
use crate::{DamageLog, Error, Result, blocking, directory, ids, lock, value_file};

pub(crate) const FORMAT_VERSION: u32 = 2;
const MAX_BATCH_BYTES: u64 = 4 << 20;
/// The most messages that share one sync.
const MAX_GROUP: usize = 1024;

type Request = (Message, oneshot::Sender<Result<Appended>>);

pub(crate) struct EmbeddedLog {
    epoch: u64,
    max_bytes: u64,
    requests: mpsc::Sender<Request>,
    writer: Arc<Mutex<Writer>>,
    state: watch::Receiver<State>,
}

impl EmbeddedLog {
    pub(crate) fn open(path: &Path, topic: Topic, damage: &DamageLog) -> Result<Self> {
        directory::set_format(path, FORMAT_VERSION)?;
        let epoch_file = path.join("EPOCH");
        let epoch =
            value_file::read(&epoch_file, damage)?.unwrap_or_else(|| u64::from_le_bytes(ids::random_bytes()));
        value_file::write(&epoch_file, epoch)?;
        let writer = Writer::recover(path, topic, Marker::of(epoch), damage)?;
        let state = writer.state.subscribe();
        let writer = Arc::new(Mutex::new(writer));
        let (requests, waiting) = mpsc::channel(MAX_GROUP);
        tokio::spawn(write_in_groups(writer.clone(), waiting));
        Ok(Self { epoch, max_bytes: topic.max_bytes, requests, writer, state })
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    async fn append(&self, message: Message) -> Result<Appended> {
        let (reply, outcome) = oneshot::channel();
        self.requests.send((message, reply)).await.map_err(|_| Error::Stopping)?;
        outcome.await.map_err(|_| Error::Stopping)?
    }

    async fn append_all(&self, messages: Vec<Message>) -> Result<()> {
        let writer = self.writer.clone();
        blocking(move || lock(&writer).append(messages)).await.map(drop)
    }

    async fn extent(&self) -> Result<Extent> {
        let state = self.state.borrow();
        Ok(Extent {
            epoch: self.epoch,
            first: state.segments[0].first,
            last: state.last,
            bytes: state.bytes(),
            max_bytes: self.max_bytes,
        })
    }

    async fn read_after(&self, sequence: u64) -> Result<BoxStream<'static, Result<Vec<Entry>>>> {
        let cursor = Cursor { wanted: sequence + 1, segment: (0, 0), sequence: 0, offset: 0 };
        let start = (self.state.clone(), Arc::downgrade(&self.writer), cursor);
        let batches = stream::try_unfold(start, |(mut state, writer, cursor)| async move {
            loop {
                let segment = match state.wait_for(|state| state.last >= cursor.wanted).await {
                    Ok(state) => state.holding(cursor.wanted).clone(),
                    Err(_) => return Ok(None),
                };
                let (outcome, segment) = blocking(move || (cursor.read(&segment), segment)).await;
                // If the file was replaced during the read, the result is invalid.
                if state.borrow().holding(cursor.wanted).id() != segment.id() {
                    continue;
                }
                match (outcome, writer.upgrade()) {
                    (Ok((entries, cursor)), _) => return Ok(Some((entries, (state, writer, cursor)))),
                    (Err(Error::Damaged { .. }), Some(writer)) => {
                        blocking(move || lock(&writer).repair(&segment)).await?
                    }
                    (Err(error), _) => return Err(error),
                }
            }
        });
        Ok(batches.boxed())
    }

    async fn erase(&self, sequences: Vec<u64>) -> Result<()> {
        let (writer, segments) = (self.writer.clone(), self.state.borrow().segments.clone());
        // The lock is released between segments, so that appends can continue.
        blocking(move || {
            segments.iter().try_for_each(|segment| lock(&writer).erase(segment.first, &sequences))
        })
        .await
    }

    async fn release(&self, sequence: u64) -> Result<()> {
        let writer = self.writer.clone();
        blocking(move || lock(&writer).release(sequence)).await
    }
}

/// A reader's position in the log.
#[derive(Clone, Copy)]
struct Cursor {
    /// The next sequence to return.
    wanted: u64,
    /// The id of the segment that `offset` refers to.
    segment: (u64, u64),
    /// The sequence of the record at `offset`.
    sequence: u64,
    offset: u64,
}

impl Cursor {
    fn read(mut self, segment: &Segment) -> Result<(Vec<Entry>, Self)> {
        if self.segment != segment.id() {
            let first = segment.first;
            self = Self { wanted: self.wanted.max(first), segment: segment.id(), sequence: first, offset: 0 };
        }
        let mut records = segment.records_from(self.offset)?;
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while entries.len() < MAX_BATCH && bytes < MAX_BATCH_BYTES {
            let Some(record) = records.read()? else { break };
            if self.sequence == self.wanted {
                bytes += record.message.payload.len() as u64;
                let time = record.time * 1_000_000_000 + u64::from(record.nanos);
                entries.push(Entry { sequence: self.sequence, time, message: record.message });
                self.wanted += 1;
            }
            self.sequence += 1;
        }
        if entries.is_empty() && (segment.bytes > 0 || self.wanted > segment.first) {
            return Err(Error::damaged(&segment.path, format!("message {} is missing", self.wanted)));
        }
        Ok((entries, Self { offset: records.offset(), ..self }))
    }
}

async fn write_in_groups(writer: Arc<Mutex<Writer>>, mut waiting: mpsc::Receiver<Request>) {
    let mut group = Vec::new();
    while waiting.recv_many(&mut group, MAX_GROUP).await > 0 {
        let (messages, replies): (Vec<_>, Vec<_>) = group.drain(..).unzip();
        let writer = writer.clone();
        let outcomes = blocking(move || lock(&writer).append(messages)).await;
        for (index, reply) in replies.into_iter().enumerate() {
            let _ = reply.send(match &outcomes {
                Ok(outcomes) => Ok(outcomes[index]),
                Err(Error::Full) => Err(Error::Full),
                Err(error) => Err(Error::Io {
                    action: "store a message".into(),
                    cause: std::io::Error::other(error.to_string()),
                }),
            });
        }
    }
}
