//! Opens the bus, the blobs and the registry: embedded for a single process, or on NATS for several processes.

use std::{
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;

use crate::{
    Blobs, DamageLog, Error, Key, Memos, NatsConfig, Registry, Result, Store, access,
    backoff::Backoff,
    blobs,
    bus::{
        Log, TOPICS, Topic,
        embedded::{self, EmbeddedLog},
        erasable::ErasableLog,
    },
    directory, memos,
    nats::Nats,
    registry, store,
};

const REGISTRY_FORMAT_VERSION: u32 = 2;
/// How long to keep retrying after connecting, because a cluster may still be electing its leaders.
const ELECTION_TIME: Duration = Duration::from_secs(60);
/// A key that is written only to check that NATS accepts writes.
pub(crate) const PROBE_KEY: &str = "probe";

pub(crate) struct Shared {
    /// One log for each topic, in the order of [`TOPICS`].
    logs: Vec<Arc<dyn Log>>,
    pub(crate) blobs: Blobs,
    pub(crate) registry: Registry,
    pub(crate) memos: Memos,
}

impl Shared {
    pub(crate) fn log(&self, topic: Topic) -> &Arc<dyn Log> {
        let position = TOPICS.iter().position(|known| known.name == topic.name);
        &self.logs[position.expect("every topic has a log")]
    }

    pub(crate) fn embedded(data: &Path, stopping: &CancellationToken) -> Result<Self> {
        let buses = TOPICS.map(|topic| format!("bus/{}", topic.short_name()));
        let mut parts = vec![(registry::NAME, REGISTRY_FORMAT_VERSION), ("blobs", blobs::FORMAT_VERSION)];
        parts.extend(buses.iter().map(|bus| (bus.as_str(), embedded::FORMAT_VERSION)));
        directory::refuse_newer(data, &parts)?;
        // Open the registry first, because its lock keeps a second process away from the bus's files.
        let damage = DamageLog::of(data);
        let options = store::Options {
            drop_after_loss: Some(Key::local(registry::NAME).text_starting_with(access::KEY_PREFIX)),
            ..store::Options::new(REGISTRY_FORMAT_VERSION, &damage, stopping)
        };
        let store = Store::open(&data.join(registry::NAME), &options)?;
        let mut logs = Vec::<Arc<dyn Log>>::new();
        for (topic, bus) in TOPICS.into_iter().zip(&buses) {
            logs.push(Arc::new(EmbeddedLog::open(&data.join(bus), topic, &damage)?));
        }
        Ok(Self {
            logs,
            blobs: Blobs::in_directory(&data.join("blobs"), &damage)?,
            registry: Registry::local(store.clone(), registry::NAME),
            memos: Memos(Registry::local(store, memos::NAME)),
        })
    }

    async fn on_nats(nats: &Nats, damage: &DamageLog) -> Result<Self> {
        let mut logs = Vec::<Arc<dyn Log>>::new();
        for topic in TOPICS {
            logs.push(Arc::new(ErasableLog::open(nats, topic).await?));
        }
        let shared = Self {
            logs,
            blobs: Blobs::on_nats(nats, damage).await?,
            registry: Registry::on_nats(nats, registry::NAME, Duration::ZERO).await?,
            memos: Memos(Registry::on_nats(nats, memos::NAME, memos::LIFETIME).await?),
        };
        // A stream that another process has just created can be opened before it accepts messages, so test a write.
        shared.registry.delete(PROBE_KEY).await.map(|()| shared)
    }

    pub(crate) async fn connect_with_retries(config: &NatsConfig, damage: &DamageLog) -> Result<Self> {
        let (started, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let (opened, timeout) = match config.connect().await {
                Ok(nats) => (Self::on_nats(&nats, damage).await, config.startup_timeout.max(ELECTION_TIME)),
                Err(error) => (Err(error), config.startup_timeout),
            };
            match opened {
                Err(error @ Error::Nats { .. }) if started.elapsed() < timeout => {
                    tracing::warn!(%error, "waiting for NATS");
                    backoff.wait().await;
                }
                opened => return opened,
            }
        }
    }
}
