//! Creates a backup from the replicas' snapshots, the bus, the registry and the blobs.

use std::collections::{BTreeMap, VecDeque};

use futures_util::{StreamExt, stream};
use inquest_proto::{
    internal::v1::{
        Header, Item, Items, Part, Place, Record, SnapshotRequest, StoredBlob, Waiting, item::Kind,
    },
    time,
    v1::CreateBackupResponse,
};
use prost::Message;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::{
    frames::{self, Batch, FULL_FRAME_BYTES},
    item,
    tokens::RESTORED,
};
use crate::{
    Error, Platform, Replica, ResultStream, Role, TokenRecord, access, blocking,
    bus::{Topic, WORK},
    consume::{PROGRESS, Position, settled::SETTLED},
    erasure, failed_precondition,
    hosting::{PAUSES, SIZES},
    installation::InstalledService,
    nats::with_read_timeout,
    peers::{ADDRESSES, HOSTS, map_peer_error},
    secret_cipher,
    store::decode,
};

/// The prefixes of registry keys that describe one installation and not its data. Backups leave them out.
const INSTALLATION_KEYS: [&str; 10] = [
    access::SERVICE_KEY_PREFIX,
    ADDRESSES,
    HOSTS,
    PAUSES,
    PROGRESS,
    RESTORED,
    SETTLED,
    SIZES,
    secret_cipher::KEY_RECORD,
    erasure::records::LATEST_CHANGE,
];

/// One replica's snapshot.
struct Source {
    service: String,
    replica: Replica,
    frames: Streaming<Items>,
    unread: VecDeque<Item>,
}

struct Writer {
    batch: Batch,
    chunks: mpsc::Sender<Result<CreateBackupResponse, Status>>,
}

/// Streams a backup of `services`. With `is_whole`, the backup also contains the registry and the blobs.
pub(crate) async fn create(
    platform: &Platform,
    services: Vec<InstalledService>,
    is_whole: bool,
) -> Result<ResultStream<CreateBackupResponse>, Status> {
    let (mut header, mut sources) = (Header { time: Some(time::now()), parts: Vec::new() }, Vec::new());
    for service in services {
        let mut part = Part { service: service.name.clone(), pause: service.pause(), format_version: 0 };
        let size = service.size();
        for ordinal in 0..size {
            let described = service.describe(ordinal).await?;
            if described.stored_count != size {
                let problem = format!(
                    "replica {ordinal} of {} does not hold the data for a total of {size} replicas",
                    service.name
                );
                return Err(failed_precondition("SHARE_MISSING", problem));
            }
            part.format_version = described.format_version;
            part.pause = if described.pause == part.pause { described.pause } else { String::new() };
            let snapshot = service
                .replica(ordinal)
                .await?
                .snapshot(SnapshotRequest { service: service.name.clone() })
                .await;
            let frames = snapshot.map_err(map_peer_error(&service.name, ordinal))?.into_inner();
            let (service, replica) = (service.name.clone(), Replica::new(ordinal, size)?);
            sources.push(Source { service, replica, frames, unread: VecDeque::new() });
        }
        header.parts.push(part);
    }
    let ((chunks, mut written), platform) = (mpsc::channel(2), platform.clone());
    tokio::spawn(async move {
        let mut writer = Writer { batch: Batch::default(), chunks };
        let outcome =
            platform.stopping().run_until_cancelled(writer.write(&platform, header, sources, is_whole)).await;
        if let Err(status) = outcome.unwrap_or_else(|| Err(Error::Stopping.into())) {
            let _ = writer.chunks.send(Err(status)).await;
        }
    });
    Ok(stream::poll_fn(move |context| written.poll_recv(context)).boxed())
}

impl Source {
    /// The snapshot's next item, or `None` at an `end` item.
    async fn next(&mut self) -> Result<Option<Item>, Status> {
        while self.unread.is_empty() {
            let frame =
                self.frames.message().await.map_err(map_peer_error(&self.service, self.replica.ordinal()))?;
            self.unread =
                frame.ok_or_else(|| Status::unavailable("a replica stopped during the backup"))?.items.into();
        }
        Ok(self.unread.pop_front().filter(|item| !matches!(item.kind, Some(Kind::End(_)))))
    }
}

impl Writer {
    async fn write(
        &mut self,
        platform: &Platform,
        header: Header,
        mut sources: Vec<Source>,
        is_whole: bool,
    ) -> Result<(), Status> {
        self.send(frames::first_line()).await?;
        self.add(item(None, Kind::Header(header))).await?;
        // Copy the logs first. The replicas keep working after their snapshots, and the bus soon drops the messages
        // that they handle.
        for replicas in sources.chunk_by_mut(|a, b| a.service == b.service) {
            self.add(item(None, Kind::Service(replicas[0].service.clone()))).await?;
            let mut positions = BTreeMap::<String, Vec<(Replica, Position)>>::new();
            for source in replicas {
                while let Some(item) = source.next().await? {
                    match item.kind {
                        Some(Kind::Place(place)) => {
                            positions
                                .entry(place.topic)
                                .or_default()
                                .push((source.replica, decode(&place.position)?));
                        }
                        _ => self.add(item).await?,
                    }
                }
            }
            for (topic, positions) in positions {
                self.add_unhandled(platform, Topic::named(&topic)?, positions).await?;
            }
        }
        for mut source in sources {
            self.add(item(None, Kind::Service(source.service.clone()))).await?;
            while let Some(item) = source.next().await? {
                self.add(item).await?;
            }
        }
        if is_whole {
            self.add_shared(platform).await?;
        }
        self.add(item(None, Kind::End(true))).await
    }

    /// Adds the messages of a log that a service's replicas have not handled, and the position after those messages.
    async fn add_unhandled(
        &mut self,
        platform: &Platform,
        topic: Topic,
        positions: Vec<(Replica, Position)>,
    ) -> Result<(), Status> {
        let (log, mut handled) = (platform.log(topic), Vec::new());
        let extent = log.extent().await?;
        let mut end = Position { epoch: extent.epoch, ..Position::default() };
        for ordinal in 0..positions[0].0.count() {
            let place =
                positions.iter().find(|(it, place)| it.ordinal() == ordinal && place.epoch == extent.epoch);
            handled.push(place.map_or(0, |(_, place)| place.sequence));
            end = place.map(|(_, place)| *place).filter(|place| place.sequence > end.sequence).unwrap_or(end);
        }
        let mut read = handled.iter().copied().min().unwrap_or(0).max(extent.first - 1);
        let mut batches = log.read_after(read).await?;
        while read < extent.last {
            let broken = || Status::unavailable("the bus stopped during the backup");
            for entry in with_read_timeout("read a log", batches.next()).await?.ok_or_else(broken)?? {
                if entry.sequence > read + 1 && topic.name == WORK.name {
                    return Err(Status::aborted(
                        "reports left the bus before the backup had them; try again",
                    ));
                }
                (read, end) =
                    (entry.sequence, if entry.sequence > end.sequence { end.at(&entry) } else { end });
                let partition = topic.partition_of(&entry.message.subject);
                let is_handled =
                    partition.is_some_and(|it| entry.sequence <= handled[positions[0].0.owner(it) as usize]);
                if !is_handled && !entry.message.is_blank() {
                    let waiting =
                        Waiting { topic: topic.name.into(), message: entry.message.encode_to_vec() };
                    self.add(item(partition, Kind::Incoming(waiting))).await?;
                }
            }
        }
        self.add(item(None, Kind::Place(Place { topic: topic.name.into(), position: end.encode_to_vec() })))
            .await
    }

    async fn add_shared(&mut self, platform: &Platform) -> Result<(), Status> {
        for (key, value) in platform.registry().list_encoded("").await? {
            let is_own_token =
                key.starts_with(access::KEY_PREFIX) && decode::<TokenRecord>(&value)?.role() != Role::Project;
            if !is_own_token && !INSTALLATION_KEYS.iter().any(|prefix| key.starts_with(prefix)) {
                self.add(item(None, Kind::Setting(Record { key: key.into(), value: value.into() }))).await?;
            }
        }
        for (key, expiry) in
            platform.blobs().list().await?.into_iter().filter(|(key, _)| !crate::blobs::is_chunk(key))
        {
            let content = match platform.blobs().get_by_key(&key).await {
                Ok(Some(content)) => content,
                Ok(None) => continue,
                Err(Error::Corrupt(_)) => {
                    self.add(item(None, Kind::Omitted(format!("the blob {key}")))).await?;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let blob = StoredBlob {
                key,
                expire_time: Some(time::timestamp(expiry)),
                size_bytes: content.len() as u64,
            };
            self.add(item(None, Kind::Blob(blob))).await?;
            for chunk in content.chunks(FULL_FRAME_BYTES) {
                self.add(item(None, Kind::BlobChunk(chunk.into()))).await?;
            }
        }
        Ok(())
    }

    async fn add(&mut self, item: Item) -> Result<(), Status> {
        match self.batch.add(item) {
            Some(items) => self.send(blocking(|| frames::encode(items)).await?).await,
            None => Ok(()),
        }
    }

    async fn send(&self, bytes: Vec<u8>) -> Result<(), Status> {
        for chunk in bytes.chunks(FULL_FRAME_BYTES) {
            let sent = self.chunks.send(Ok(CreateBackupResponse { chunk: chunk.into() })).await;
            sent.map_err(|_| Status::cancelled("the client stopped reading the backup"))?;
        }
        Ok(())
    }
}
