//! A log in append-only segment files, for a server that runs as one process.

mod recent;
mod segment;
mod writer;

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::{SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use segment::Segment;
use tokio::sync::{mpsc, oneshot, watch};
use writer::Writer;

use super::{Appended, Entry, Extent, Log, MAX_BATCH, Message, Topic};
use crate::{Error, Result, blocking, folder, ids, lock};

pub(crate) const FORMAT_VERSION: u32 = 1;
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

/// What is on the disk and may be read. There is always a segment.
struct State {
    segments: Vec<Segment>,
    last: u64,
}

impl State {
    fn newest(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }
}

impl EmbeddedLog {
    pub(crate) fn open(path: &Path, topic: Topic) -> Result<Self> {
        folder::open(path, FORMAT_VERSION)?;
        let epoch = folder::value_in(&path.join("EPOCH"), u64::from_le_bytes(ids::random_bytes()))?;
        let writer = Writer::recover(path, topic)?;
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
        let start = (self.state.clone(), Place { wanted: sequence + 1, segment: 0, sequence: 0, offset: 0 });
        let batches = stream::try_unfold(start, |(mut state, place)| async move {
            let segment = {
                let Ok(state) = state.wait_for(|state| state.last >= place.wanted).await else {
                    return Ok(None);
                };
                let after = state.segments.partition_point(|segment| segment.first <= place.wanted);
                state.segments[after.saturating_sub(1)].clone()
            };
            let (entries, place) = blocking(move || place.read(&segment)).await?;
            Ok(Some((entries, (state, place))))
        });
        Ok(batches.boxed())
    }

    async fn release(&self, sequence: u64) -> Result<()> {
        let writer = self.writer.clone();
        blocking(move || lock(&writer).release(sequence)).await
    }
}

/// Where a reader is.
#[derive(Clone, Copy)]
struct Place {
    /// The next sequence to hand out.
    wanted: u64,
    /// The first sequence of the segment that `offset` lies in.
    segment: u64,
    /// The sequence of the record at `offset`.
    sequence: u64,
    offset: u64,
}

impl Place {
    fn read(mut self, segment: &Segment) -> Result<(Vec<Entry>, Self)> {
        if self.segment != segment.first {
            let first = segment.first;
            self = Self { wanted: self.wanted.max(first), segment: first, sequence: first, offset: 0 };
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
        if entries.is_empty() && segment.bytes > 0 {
            return Err(Error::Corrupt(format!(
                "message {} is missing after {}",
                self.wanted,
                segment.path.display()
            )));
        }
        Ok((entries, Self { offset: records.offset, ..self }))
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

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
