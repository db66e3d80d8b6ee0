//! A log on a JetStream stream.

use std::{future::ready, sync::atomic::Ordering, time::Duration};

use async_nats::{
    HeaderMap,
    connection::State,
    header::NATS_MESSAGE_ID,
    jetstream::{
        self, Context,
        consumer::{DeliverPolicy, pull::OrderedConfig},
        publish::PublishAck,
        stream::{Config, DiscardPolicy, LastRawMessageErrorKind, Stream},
    },
};
use async_trait::async_trait;
use futures_util::{StreamExt, stream::BoxStream};

use super::{
    Appended, DUPLICATE_WINDOW, Entry, Extent, Log, MAX_BATCH, Message, Retention, Topic,
    alias::{alias, original_id},
    released_ids::ReleasedIds,
};
use crate::{Error, Replica, Result, ids, nats::Nats, telemetry::TRACEPARENT};

const CONNECTION_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const MAX_ALIASES: usize = 16;
/// An upper bound on the bytes that NATS adds to a stored message's payload.
const OVERHEAD_BYTES: u64 = 512;

pub(crate) struct JetStreamLog {
    context: Context,
    stream: Stream,
    topic: Topic,
    /// The ids of released messages. It is set if messages may be released within the duplicate window.
    released: Option<ReleasedIds>,
}

impl JetStreamLog {
    /// Opens or creates the stream. An existing stream keeps its settings, so that an operator can size and replicate
    /// it.
    pub(crate) async fn open(nats: &Nats, topic: Topic) -> Result<Self> {
        let (max_age, discard) = match topic.retention {
            Retention::Age(age) => (age, DiscardPolicy::Old),
            Retention::UntilReleased => (Default::default(), DiscardPolicy::New),
        };
        let config = Config {
            name: topic.name.into(),
            subjects: vec![format!("{}.>", topic.subject_prefix)],
            description: Some(format!("Log {} of Inquest, which knows it by this text", ids::random())),
            max_bytes: topic.max_bytes as i64,
            duplicate_window: DUPLICATE_WINDOW,
            max_age,
            discard,
            ..Config::default()
        };
        let stream = nats.stream(config).await?;
        let released = match topic.retention {
            Retention::Age(_) => None,
            Retention::UntilReleased => Some(ReleasedIds::open(nats).await?),
        };
        Ok(Self { context: nats.context.clone(), stream, topic, released })
    }

    /// Saves the ids of the messages up to `sequence`, which are about to be deleted.
    pub(super) async fn save_ids(&self, sequence: u64) -> Result<()> {
        match &self.released {
            Some(released) => released.save_up_to(&self.stream, sequence).await,
            None => Ok(()),
        }
    }

    async fn publish(&self, message: &Message, id: &str) -> Result<PublishAck> {
        let mut headers = HeaderMap::new();
        headers.insert("Content-Type", self.topic.content_type);
        if !id.is_empty() {
            headers.insert(NATS_MESSAGE_ID, id);
        }
        if !message.traceparent.is_empty() {
            headers.insert(TRACEPARENT, message.traceparent.as_str());
        }
        let sent =
            self.context.publish_with_headers(message.subject.clone(), headers, message.payload.clone());
        match sent.await.map_err(Error::nats("publish"))?.await {
            Ok(ack) => Ok(ack),
            // NATS uses one error code for all storage failures, so only the text identifies a full stream.
            Err(error) if error.to_string().contains("maximum bytes exceeded") => Err(Error::Full),
            Err(error) => Err(Error::nats("publish")(error)),
        }
    }

    /// Publishes a message under `id`. Returns `None` if the server treats the id as a duplicate although it has stored
    /// no such message.
    ///
    /// A cluster of NATS 2.10 records an id with the sequence 0 before it stores the message, and keeps that record if
    /// storing fails. So a duplicate with the sequence 0 is either still being stored, or was refused.
    async fn publish_once(&self, message: &Message, id: &str) -> Result<Option<Appended>> {
        let mut ack = self.publish(message, id).await?;
        if ack.duplicate && ack.sequence == 0 {
            // This purge deletes nothing. Its response shows that the cluster has stored or refused every earlier
            // message.
            let unused = format!("{}.none", self.topic.subject_prefix);
            self.stream.purge().filter(unused).await.map_err(Error::nats("publish"))?;
            ack = self.publish(message, id).await?;
        }
        Ok((ack.sequence > 0).then_some(if ack.duplicate { Appended::Duplicate } else { Appended::New }))
    }

    /// Stores a message whose id the server no longer accepts. Every retry tries the same aliases in the same order, so
    /// only one copy is stored.
    async fn publish_under_alias(&self, message: &Message) -> Result<Appended> {
        let Extent { bytes, max_bytes, .. } = self.extent().await?;
        if self.released.is_some() && bytes + message.payload.len() as u64 + OVERHEAD_BYTES > max_bytes {
            return Err(Error::Full);
        }
        for number in 1..=MAX_ALIASES {
            let alias = alias(&message.id, number);
            let Some(appended) = self.publish_once(message, &alias).await? else { continue };
            // Only the current leader knows the original id, so a new leader would store a retry under that id.
            if let Some(released) = &self.released {
                released.save_one(&message.id).await?;
            }
            return Ok(appended);
        }
        Err(Error::nats("publish")("the stream has refused this message many times"))
    }
}

#[async_trait]
impl Log for JetStreamLog {
    async fn append(&self, message: Message) -> Result<Appended> {
        // While disconnected, the client would buffer the message and make the caller wait for the whole timeout.
        if self.context.client().connection_state() != State::Connected {
            return Err(Error::nats("publish")("there is no connection"));
        }
        if let Some(released) = &self.released
            && !message.id.is_empty()
            && released.contains(&message.id).await?
        {
            return Ok(Appended::Duplicate);
        }
        match self.publish_once(&message, &message.id).await? {
            Some(appended) => Ok(appended),
            None => self.publish_under_alias(&message).await,
        }
    }

    async fn extent(&self) -> Result<Extent> {
        let info = self.stream.get_info().await.map_err(Error::nats("read a stream's state"))?;
        let last = info.state.last_sequence;
        Ok(Extent {
            // The creation time cannot be the epoch, because it differs between the servers of a cluster.
            epoch: crc32fast::hash(info.config.description.unwrap_or_default().as_bytes()).into(),
            first: if info.state.messages == 0 { last + 1 } else { info.state.first_sequence },
            last,
            bytes: info.state.bytes,
            max_bytes: info.config.max_bytes.try_into().unwrap_or(self.topic.max_bytes),
        })
    }

    async fn read_after(&self, sequence: u64) -> Result<BoxStream<'static, Result<Vec<Entry>>>> {
        self.read_share(sequence, Replica::SINGLE).await
    }

    async fn read_share(
        &self,
        sequence: u64,
        replica: Replica,
    ) -> Result<BoxStream<'static, Result<Vec<Entry>>>> {
        let statistics = self.context.client().statistics();
        let connection = statistics.connects.load(Ordering::Relaxed);
        let is_same_connection = move || statistics.connects.load(Ordering::Relaxed) == connection;
        let config = OrderedConfig {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: sequence + 1 },
            filter_subject: self.topic.filter(replica).unwrap_or_default(),
            ..OrderedConfig::default()
        };
        let consumer = self.stream.create_consumer(config).await.map_err(Error::nats("create a consumer"))?;
        let messages = consumer.messages().await.map_err(Error::nats("read a stream"))?;
        // End the stream at a reconnect. The client would continue after its last sequence, but a restarted server may
        // reuse sequences.
        let reconnected = {
            let is_same_connection = is_same_connection.clone();
            async move {
                while is_same_connection() {
                    tokio::time::sleep(CONNECTION_CHECK_INTERVAL).await;
                }
            }
        };
        Ok(messages
            .take_while(move |_| ready(is_same_connection()))
            .take_until(reconnected)
            .map(|message| entry(message.map_err(Error::nats("read a stream"))?))
            .ready_chunks(MAX_BATCH)
            .map(|entries| entries.into_iter().collect())
            .boxed())
    }

    async fn last_of_share(&self, replica: Replica) -> Result<u64> {
        let Some(filter) = self.topic.filter(replica) else {
            return self
                .extent()
                .await
                .map(|extent| if extent.first > extent.last { 0 } else { extent.last });
        };
        match self.stream.get_last_raw_message_by_subject(&filter).await {
            Ok(message) => Ok(message.sequence),
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(0),
            Err(error) => Err(Error::nats("read a stream's end")(error)),
        }
    }

    async fn release(&self, sequence: u64) -> Result<()> {
        // Trimming is how a full disk recovers, so it must continue even if the ids cannot be saved.
        if let Err(error) = self.save_ids(sequence).await
            // Another replica may have saved the ids and trimmed the stream meanwhile.
            && self.extent().await?.first <= sequence
        {
            tracing::warn!(%error, "a retry after a restart of NATS may count twice");
        }
        self.stream.purge().sequence(sequence + 1).await.map_err(Error::nats("trim a stream"))?;
        Ok(())
    }
}

fn entry(received: jetstream::Message) -> Result<Entry> {
    let info = received.info().map_err(Error::nats("read a message's sequence"))?;
    let (sequence, time) = (info.stream_sequence, info.published.unix_timestamp_nanos() as u64);
    let message = received.message;
    let headers = message.headers.unwrap_or_default();
    Ok(Entry {
        sequence,
        time,
        message: Message {
            id: headers
                .get(NATS_MESSAGE_ID)
                .map(|id| original_id(id.as_str()).to_owned())
                .unwrap_or_default(),
            subject: message.subject.to_string(),
            traceparent: headers.get(TRACEPARENT).map(ToString::to_string).unwrap_or_default(),
            payload: message.payload,
        },
    })
}
