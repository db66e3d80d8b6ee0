//! Stores blobs in JetStream's object store. An object's description holds its expiry.
//!
//! An object is a record under one subject and its chunks under another subject. This module reads and writes both
//! directly, because the NATS client leaks chunks when two writers race, keeps a marker for each deleted object, and
//! may read from a lagging replica. Here a record is always read from the stream's leader, and is replaced only if it
//! has not changed since.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, SystemTime},
};

use async_nats::{
    header::NATS_ROLLUP,
    jetstream::{
        Context,
        consumer::push::{Ordered, OrderedConfig},
        context::PublishErrorKind,
        message::{PublishMessage, StreamMessage},
        object_store::{ObjectInfo, ObjectOptions},
        stream::{Config, DiscardPolicy, LastRawMessageErrorKind, RawMessageErrorKind, Stream},
    },
};
use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::URL_SAFE};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};

use super::backend::{Backend, MAX_BLOB_BYTES};
use crate::{
    Error, Result,
    bus::erasable::erase_message,
    ids,
    nats::{Nats, with_read_timeout},
};

const BUCKET: &str = "inquest_blobs";
const RECORDS: &str = "$O.inquest_blobs.M.";
const CHUNKS: &str = "$O.inquest_blobs.C.";
const CHUNK_BYTES: usize = 128 << 10;
/// Chunks without a record count as an upload in progress until the last chunk is this old.
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(3600);
/// If a listing receives nothing for this long, it asks the leader whether more records exist.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_IDLE_TIMEOUTS: usize = 20;

pub(super) struct Objects {
    context: Context,
    stream: Stream,
    /// The size limit. It is enforced here and not by NATS, because a full stream would also refuse to extend an
    /// expiry.
    max_bytes: Option<u64>,
}

/// An object's record, or the marker that an earlier release left for a deleted object.
struct Record {
    info: ObjectInfo,
    sequence: u64,
}

impl Objects {
    pub(super) async fn open(nats: &Nats) -> Result<Self> {
        let config = Config {
            name: format!("OBJ_{BUCKET}"),
            subjects: vec![format!("{CHUNKS}>"), format!("{RECORDS}>")],
            discard: DiscardPolicy::New,
            allow_rollup: true,
            ..Config::default()
        };
        Ok(Self {
            context: nats.context.clone(),
            stream: nats.stream(config).await?,
            max_bytes: nats.max_blob_bytes,
        })
    }

    async fn last_message(&self, subject: &str) -> Result<Option<StreamMessage>> {
        match self.stream.get_last_raw_message_by_subject(subject).await {
            Ok(message) => Ok(Some(message)),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(Error::nats("look up a blob")(error)),
        }
    }

    async fn record(&self, subject: &str) -> Result<Option<Record>> {
        self.last_message(subject).await?.map(|it| Record::decode(&it.payload, it.sequence)).transpose()
    }

    async fn live_record(&self, key: &str) -> Result<Option<Record>> {
        Ok(self.record(&record_subject(key)).await?.filter(|record| !record.info.deleted))
    }

    /// Writes a record unless another record was written after the sequence `replaced`. Returns whether it was written.
    async fn write_record(&self, info: &ObjectInfo, replaced: u64) -> Result<bool> {
        let message = PublishMessage::build()
            .payload(serde_json::to_vec(info).map_err(Error::nats("store a blob"))?.into())
            .header(NATS_ROLLUP, "sub")
            .expected_last_subject_sequence(replaced);
        let sent = self.context.send_publish(record_subject(&info.name), message).await;
        match sent.map_err(Error::nats("store a blob"))?.await {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(false),
            Err(error) => Err(Error::nats("store a blob")(error)),
        }
    }

    async fn write_chunks(&self, subject: &str, content: &Bytes) -> Result<()> {
        for chunk in content.chunks(CHUNK_BYTES) {
            let sent = self.context.publish(subject.to_owned(), content.slice_ref(chunk)).await;
            sent.map_err(Error::nats("store a blob"))?.await.map_err(Error::nats("store a blob"))?;
        }
        Ok(())
    }

    async fn read_chunks(&self, info: &ObjectInfo) -> Result<Bytes> {
        let mut content = Vec::with_capacity(info.size.min(MAX_BLOB_BYTES));
        if info.size > 0 {
            let mut chunks = self.read(format!("{CHUNKS}{}", info.nuid)).await?;
            while content.len() < info.size {
                let chunk = with_read_timeout("read a blob", chunks.next()).await?;
                let chunk = chunk.ok_or("the stream ended").map_err(Error::nats("read a blob"))?;
                content.extend_from_slice(&chunk.map_err(Error::nats("read a blob"))?.payload);
            }
        }
        Ok(content.into())
    }

    async fn count_chunks(&self, info: &ObjectInfo) -> Result<usize> {
        let subjects = self.stream.info_with_subjects(format!("{CHUNKS}{}", info.nuid)).await;
        let count = subjects.map_err(Error::nats("read a blob"))?.try_next().await;
        Ok(count.map_err(Error::nats("read a blob"))?.map_or(0, |(_, count)| count))
    }

    async fn read(&self, filter_subject: String) -> Result<Ordered> {
        let deliver_subject = self.context.client().new_inbox();
        let config = OrderedConfig { deliver_subject, filter_subject, ..OrderedConfig::default() };
        let consumer = self.stream.create_consumer(config).await.map_err(Error::nats("read the blobs"))?;
        consumer.messages().await.map_err(Error::nats("read the blobs"))
    }

    async fn purge_chunks(&self, subject: &str) -> Result<()> {
        self.stream.purge().filter(subject).await.map(drop).map_err(Error::nats("remove a blob"))
    }

    /// Removes an object, unless its record has been replaced since. It writes nothing, so it works on a full disk.
    async fn remove_record(&self, Record { info, sequence }: &Record) -> Result<()> {
        let purge = self.stream.purge().filter(record_subject(&info.name)).sequence(sequence + 1);
        purge.await.map_err(Error::nats("remove a blob"))?;
        match self.live_record(&info.name).await? {
            Some(newer) if newer.info.nuid == info.nuid => Ok(()),
            _ => self.purge_chunks(&format!("{CHUNKS}{}", info.nuid)).await,
        }
    }

    /// All records and markers, by subject. They may be read from a lagging replica, so the leader is asked for the
    /// last sequence.
    async fn records(&self) -> Result<HashMap<String, Record>> {
        let all = format!("{RECORDS}>");
        let end = async || Ok::<_, Error>(self.last_message(&all).await?.map_or(0, |last| last.sequence));
        let (mut records, mut read, mut idle_timeouts, first_end) = (HashMap::new(), 0, 0, end().await?);
        if first_end == 0 {
            return Ok(records);
        }
        let mut messages = self.read(all.clone()).await?;
        while idle_timeouts < MAX_IDLE_TIMEOUTS {
            match tokio::time::timeout(IDLE_TIMEOUT, messages.next()).await {
                Ok(Some(message)) => {
                    let message = message.map_err(Error::nats("list the blobs"))?;
                    let delivery = message.info().map_err(Error::nats("list the blobs"))?;
                    (read, idle_timeouts) = (delivery.stream_sequence, 0);
                    records.insert(message.subject.to_string(), Record::decode(&message.payload, read)?);
                    if delivery.pending == 0 && read >= first_end {
                        return Ok(records);
                    }
                }
                _ if end().await? <= read => return Ok(records),
                _ => idle_timeouts += 1,
            }
        }
        Err(Error::nats("list the blobs")("the listing stopped before its end"))
    }

    async fn subjects(&self, prefix: &str) -> Result<HashSet<String>> {
        let subjects = self.stream.info_with_subjects(format!("{prefix}>")).await;
        let subjects = subjects.map_err(Error::nats("list the blobs"))?.map_ok(|(subject, _)| subject);
        subjects.try_collect().await.map_err(Error::nats("list the blobs"))
    }

    /// Deletes the chunks of uploads that failed or were interrupted.
    async fn remove_orphans(&self, records: &HashMap<String, Record>, now: SystemTime) -> Result<()> {
        let mut orphans = self.subjects(CHUNKS).await?;
        let mut claim = |Record { info, .. }: &Record| {
            if !info.deleted {
                orphans.remove(&format!("{CHUNKS}{}", info.nuid));
            }
        };
        records.values().for_each(&mut claim);
        // The listing may have missed a record, whose chunks must not be deleted.
        for subject in self.subjects(RECORDS).await?.iter().filter(|it| !records.contains_key(*it)) {
            self.record(subject).await?.iter().for_each(&mut claim);
        }
        for subject in orphans {
            let last = self.last_message(&subject).await?;
            if last.is_some_and(|last| SystemTime::from(last.time) + MAX_UPLOAD_TIME < now) {
                self.purge_chunks(&subject).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Objects {
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        if self.extend(key, expiry).await? {
            return Ok(());
        }
        if self.usage().await?.is_some_and(|(used, limit)| used + content.len() as u64 > limit) {
            return Err(Error::NoRoomForBlob);
        }
        let info = new_object(key, content.len(), expiry);
        let chunks = format!("{CHUNKS}{}", info.nuid);
        if let Err(error) = self.write_chunks(&chunks, &content).await {
            // If this fails too, a sweep finds the chunks.
            let _ = self.purge_chunks(&chunks).await;
            return Err(error);
        }
        loop {
            match self.record(&record_subject(key)).await? {
                Some(other) if !other.info.deleted => {
                    if self.extend(key, expiry).await? {
                        return self.purge_chunks(&chunks).await;
                    }
                }
                marker => {
                    if self.write_record(&info, marker.map_or(0, |it| it.sequence)).await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool> {
        while let Some(record) = self.live_record(key).await? {
            let is_late_enough = record.expiry().is_some_and(|current| current >= expiry);
            let info = ObjectInfo { description: description(expiry), ..record.info };
            if is_late_enough || self.write_record(&info, record.sequence).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let Some(record) = self.live_record(key).await? else { return Ok(None) };
        match self.read_chunks(&record.info).await {
            Err(_) if self.live_record(key).await?.is_none() => Ok(None),
            // A read times out if NATS has lost a chunk. Empty content fails the hash check, which reports the damage.
            Err(_) if self.count_chunks(&record.info).await? < record.info.chunks => Ok(Some(Bytes::new())),
            content => content.map(Some),
        }
    }

    /// A purge only marks chunks as deleted, so each chunk is overwritten first.
    async fn erase(&self, key: &str) -> Result<()> {
        if let Some(Record { info, .. }) = self.live_record(key).await? {
            let chunks = format!("{CHUNKS}{}", info.nuid);
            loop {
                match self.stream.get_first_raw_message_by_subject(&chunks, 1).await {
                    Ok(chunk) => erase_message(&self.stream, chunk.sequence).await?,
                    Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => break,
                    Err(error) => return Err(Error::nats("erase a blob")(error)),
                }
            }
        }
        self.remove(key).await
    }

    async fn remove(&self, key: &str) -> Result<()> {
        while let Some(record) = self.record(&record_subject(key)).await? {
            self.remove_record(&record).await?;
        }
        Ok(())
    }

    async fn remove_expired(&self, now: SystemTime) -> Result<()> {
        let records = self.records().await?;
        for record in records.values() {
            if record.info.deleted || record.expiry().is_some_and(|expiry| expiry < now) {
                self.remove_record(record).await?;
            }
        }
        self.remove_orphans(&records, now).await
    }

    async fn usage(&self) -> Result<Option<(u64, u64)>> {
        let Some(limit) = self.max_bytes else { return Ok(None) };
        let info = self.stream.get_info().await.map_err(Error::nats("measure the blobs"))?;
        Ok(Some((info.state.bytes, limit)))
    }

    async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let live = self.records().await?.into_values().filter(|record| !record.info.deleted);
        Ok(live.filter_map(|record| record.expiry().map(|expiry| (record.info.name, expiry))).collect())
    }
}

impl Record {
    fn decode(payload: &[u8], sequence: u64) -> Result<Self> {
        let damaged =
            |error| Error::Corrupt(format!("message {sequence} of the stream OBJ_{BUCKET}: {error}"));
        Ok(Self { info: serde_json::from_slice(payload).map_err(damaged)?, sequence })
    }

    fn expiry(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(self.info.description.as_deref()?).ok()
    }
}

/// Creates an object's record. Its digest, which other clients of the object store check, is taken from the key.
fn new_object(key: &str, size: usize, expiry: SystemTime) -> ObjectInfo {
    let digest = key.rsplit('.').next().and_then(|digits| hex::decode(digits).ok());
    ObjectInfo {
        name: key.to_owned(),
        description: description(expiry),
        metadata: HashMap::new(),
        headers: None,
        options: Some(ObjectOptions { link: None, max_chunk_size: Some(CHUNK_BYTES) }),
        bucket: BUCKET.into(),
        nuid: hex::encode(ids::random_bytes::<11>()),
        size,
        chunks: size.div_ceil(CHUNK_BYTES),
        modified: Some(SystemTime::now().into()),
        digest: digest.map(|digest| format!("SHA-256={}", URL_SAFE.encode(digest))),
        deleted: false,
    }
}

fn record_subject(key: &str) -> String {
    format!("{RECORDS}{}", URL_SAFE.encode(key))
}

fn description(expiry: SystemTime) -> Option<String> {
    Some(humantime::format_rfc3339(expiry).to_string())
}

#[cfg(test)]
mod tests {
    use async_nats::jetstream::object_store::{self, ObjectMetadata};
    use futures_util::future::try_join_all;
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::testing::NatsServer;

    fn in_hours(hours: u64) -> SystemTime {
        SystemTime::now() + Duration::from_hours(hours)
    }

    fn key(content: &[u8]) -> String {
        format!("shop.{}", ids::sha256_hex(content))
    }

    async fn messages(objects: &Objects) -> u64 {
        objects.stream.get_info().await.unwrap().state.messages
    }

    #[tokio::test]
    async fn racing_writers_leave_one_copy_and_a_removal_leaves_nothing() {
        let server = NatsServer::start();
        let objects = Objects::open(&server.connect().await).await.unwrap();
        let content = Bytes::from(vec![7; 8 * CHUNK_BYTES]);
        let key = key(&content);
        try_join_all((1..=10).map(|hours| objects.put(&key, content.clone(), in_hours(hours))))
            .await
            .unwrap();
        assert_eq!(messages(&objects).await, 9);
        objects.remove_expired(in_hours(9)).await.unwrap();
        assert_eq!(objects.get(&key).await.unwrap(), Some(content));
        objects.remove(&key).await.unwrap();
        assert_eq!(messages(&objects).await, 0);
    }

    #[tokio::test]
    async fn a_blob_that_has_lost_a_chunk_is_noted_as_damage_and_can_be_stored_again() {
        let (server, data) = (NatsServer::start(), tempfile::tempdir().unwrap());
        let (nats, damage) = (server.connect().await, crate::DamageLog::of(data.path()));
        let (objects, blobs) =
            (Objects::open(&nats).await.unwrap(), crate::Blobs::on_nats(&nats, &damage).await.unwrap());
        let content = Bytes::from(vec![7; 3 * CHUNK_BYTES]);
        objects.put(&key(&content), content.clone(), in_hours(1)).await.unwrap();
        erase_message(&objects.stream, 2).await.unwrap();

        assert!(matches!(blobs.get_by_key(&key(&content)).await, Err(Error::Corrupt(_))));
        assert_eq!(damage.list().unwrap().len(), 1);
        objects.put(&key(&content), content.clone(), in_hours(1)).await.unwrap();
        assert_eq!(blobs.get_by_key(&key(&content)).await.unwrap(), Some(content));
    }

    #[tokio::test]
    async fn a_removal_skips_a_blob_whose_expiry_was_extended_meanwhile() {
        let server = NatsServer::start();
        let (objects, key) = (Objects::open(&server.connect().await).await.unwrap(), key(b"log"));
        objects.put(&key, "log".into(), in_hours(1)).await.unwrap();
        let listed = objects.live_record(&key).await.unwrap().unwrap();
        objects.extend(&key, in_hours(5)).await.unwrap();
        objects.remove_record(&listed).await.unwrap();
        assert_eq!(objects.get(&key).await.unwrap().unwrap(), "log");
    }

    #[tokio::test]
    async fn objects_of_the_standard_client_are_read_and_its_leaked_chunks_are_swept() {
        let server = NatsServer::start();
        let nats = server.connect().await;
        let config = object_store::Config { bucket: BUCKET.into(), ..Default::default() };
        let client = nats.context.create_object_store(config).await.unwrap();
        for content in ["kept", "deleted", "stored again"].map(str::as_bytes) {
            let (name, description) = (key(content), description(in_hours(9)));
            client
                .put(ObjectMetadata { name, description, ..Default::default() }, &mut &*content)
                .await
                .unwrap();
        }
        client.delete(key(b"deleted")).await.unwrap();
        client.delete(key(b"stored again")).await.unwrap();
        let objects = Objects::open(&nats).await.unwrap();
        objects.write_chunks(&format!("{CHUNKS}orphan"), &"half of an upload".into()).await.unwrap();
        objects.put(&key(b"stored again"), "stored again".into(), in_hours(9)).await.unwrap();

        objects.remove_expired(in_hours(0)).await.unwrap();
        assert_eq!(messages(&objects).await, 5, "a new orphan may be an upload in progress");
        objects.remove_expired(in_hours(2)).await.unwrap();
        assert_eq!((messages(&objects).await, objects.list().await.unwrap().len()), (4, 2));
        assert_eq!(objects.get(&key(b"kept")).await.unwrap().unwrap(), "kept");
        let mut text = String::new();
        client.get(key(b"stored again")).await.unwrap().read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "stored again");
    }
}
