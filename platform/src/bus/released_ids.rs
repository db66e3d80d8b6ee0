//! Remembers the ids of released messages, which NATS may forget while a retry can still arrive.
//!
//! After a restart, NATS rebuilds its recent ids from the messages that it still has. But under load, handled messages
//! are released early. So their ids are first saved to a separate stream, which every publisher follows. Each message
//! in that stream holds a time in seconds since 1970, as eight little-endian bytes, and then fingerprints.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use async_nats::{
    header::NATS_MESSAGE_ID,
    jetstream::{
        Context,
        consumer::{DeliverPolicy, pull::OrderedConfig},
        stream::{Config, RawMessageErrorKind, Stream},
    },
};
use futures_util::StreamExt;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use super::{DUPLICATE_WINDOW, alias::original_id};
use crate::{
    Error, RecentIds, Result,
    backoff::Backoff,
    lock,
    nats::{Nats, with_read_timeout},
    recent_ids::{Fingerprint, GENERATION_SECONDS, fingerprint},
};

const STREAM: &str = "INQUEST_IDS";
const SUBJECT: &str = "inquest.ids";
const IDS_PER_MESSAGE: usize = 16_384;
/// How often a publisher looks for newly released ids.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct ReleasedIds {
    context: Context,
    stream: Stream,
    known: Arc<Mutex<RecentIds>>,
    /// The task that follows the stream. It starts when this process first publishes.
    follower: OnceCell<AbortOnDropHandle<()>>,
}

impl ReleasedIds {
    pub(super) async fn open(nats: &Nats) -> Result<Self> {
        let config = Config {
            name: STREAM.into(),
            subjects: vec![SUBJECT.into()],
            max_age: DUPLICATE_WINDOW,
            ..Config::default()
        };
        let (context, stream) = (nats.context.clone(), nats.stream(config).await?);
        Ok(Self { context, stream, known: Arc::default(), follower: OnceCell::new() })
    }

    pub(super) async fn contains(&self, id: &str) -> Result<bool> {
        let start = async || {
            let (stream, known, mut read) = (self.stream.clone(), self.known.clone(), 0);
            catch_up(&stream, &known, &mut read).await?;
            Ok::<_, Error>(AbortOnDropHandle::new(tokio::spawn(follow(stream, known, read))))
        };
        self.follower.get_or_try_init(start).await?;
        Ok(lock(&self.known).contains(id, now()))
    }

    /// Saves the recent ids of a stream's messages up to and including `last`.
    pub(super) async fn save_up_to(&self, source: &Stream, last: u64) -> Result<()> {
        const ACTION: &str = "read the ids of handled messages";
        let state = source.get_info().await.map_err(Error::nats(ACTION))?.state;
        let last = last.min(state.last_sequence);
        if state.messages == 0 || last < state.first_sequence {
            return Ok(());
        }
        let is_recent = |time: i64| time + DUPLICATE_WINDOW.as_secs() as i64 >= now() as i64;
        // This lookup fails if the message was erased. The ages are then checked while the stream is read.
        if source.get_raw_message(last).await.is_ok_and(|newest| !is_recent(newest.time.unix_timestamp())) {
            return Ok(());
        }
        let config = OrderedConfig { headers_only: true, ..OrderedConfig::default() };
        let consumer = source.create_consumer(config).await.map_err(Error::nats(ACTION))?;
        let (mut messages, mut batch) = (consumer.messages().await.map_err(Error::nats(ACTION))?, Vec::new());
        let mut batch_time = 0;
        loop {
            let message = with_read_timeout(ACTION, messages.next()).await?;
            let message = message.ok_or("the stream ended").map_err(Error::nats(ACTION))?;
            let message = message.map_err(Error::nats(ACTION))?;
            let info = message.info().map_err(Error::nats(ACTION))?;
            let id = message.headers.as_ref().and_then(|headers| headers.get(NATS_MESSAGE_ID));
            let time = info.published.unix_timestamp() as u64;
            if batch.len() == IDS_PER_MESSAGE || time / GENERATION_SECONDS != batch_time / GENERATION_SECONDS
            {
                self.save(batch_time, &std::mem::take(&mut batch)).await?;
            }
            batch.extend(
                id.filter(|_| is_recent(time as i64)).map(|id| fingerprint(original_id(id.as_str()))),
            );
            batch_time = time;
            if info.stream_sequence >= last
                || (info.pending == 0 && self.has_ended(source, info.stream_sequence).await?)
            {
                return self.save(batch_time, &batch).await;
            }
        }
    }

    /// Whether a stream has no message after `sequence`. The replica that is read may lag, so the leader is asked.
    async fn has_ended(&self, source: &Stream, sequence: u64) -> Result<bool> {
        let next = source.raw_message_builder().sequence(sequence + 1).next_by_subject(">").send().await;
        match next {
            Ok(_) => Ok(false),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(true),
            Err(error) => Err(Error::nats("read a stream's end")(error)),
        }
    }

    pub(super) async fn save_one(&self, id: &str) -> Result<()> {
        self.save(now(), &[fingerprint(id)]).await
    }

    async fn save(&self, time: u64, fingerprints: &[Fingerprint]) -> Result<()> {
        if !fingerprints.is_empty() {
            let payload = [&time.to_le_bytes(), fingerprints.as_flattened()].concat();
            let sent = self.context.publish(SUBJECT, payload.into()).await;
            sent.map_err(Error::nats("save ids"))?.await.map_err(Error::nats("save ids"))?;
        }
        Ok(())
    }
}

async fn follow(stream: Stream, known: Arc<Mutex<RecentIds>>, mut read: u64) {
    let mut backoff = Backoff::default();
    loop {
        match catch_up(&stream, &known, &mut read).await {
            Ok(()) => {
                backoff = Backoff::default();
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            Err(error) => {
                tracing::debug!(%error, "released ids could not be read");
                backoff.wait().await;
            }
        }
    }
}

/// Loads the ids from the messages after the sequence `read`, and advances `read`.
async fn catch_up(stream: &Stream, known: &Mutex<RecentIds>, read: &mut u64) -> Result<()> {
    const ACTION: &str = "read released ids";
    let state = stream.get_info().await.map_err(Error::nats(ACTION))?.state;
    // A stream that has lost its newest messages reuses their sequences.
    if state.last_sequence < *read {
        *read = 0;
    }
    if state.messages == 0 || state.last_sequence == *read {
        return Ok(());
    }
    let deliver_policy = DeliverPolicy::ByStartSequence { start_sequence: *read + 1 };
    let consumer = stream.create_consumer(OrderedConfig { deliver_policy, ..OrderedConfig::default() }).await;
    let mut messages =
        consumer.map_err(Error::nats(ACTION))?.messages().await.map_err(Error::nats(ACTION))?;
    while *read < state.last_sequence {
        let message = with_read_timeout(ACTION, messages.next()).await?;
        let message = message.ok_or("the stream ended").map_err(Error::nats(ACTION))?;
        let message = message.map_err(Error::nats(ACTION))?;
        let info = message.info().map_err(Error::nats(ACTION))?;
        if let Some((time, fingerprints)) = message.payload.split_first_chunk() {
            let (mut known, time) = (lock(known), u64::from_le_bytes(*time));
            fingerprints.as_chunks().0.iter().for_each(|it| known.insert_fingerprint(*it, time));
        }
        *read = info.stream_sequence;
    }
    Ok(())
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
