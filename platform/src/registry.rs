//! The small records that all services share: projects, token hashes and the services' addresses. They are stored in a
//! NATS key-value bucket, or in a local store when the server is one process.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_nats::jetstream::{
    kv::{self, CreateErrorKind, UpdateErrorKind},
    stream::{Config, DiscardPolicy},
};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;

use crate::{
    Error, Key, Result, Store,
    backoff::Backoff,
    lock,
    nats::{Nats, with_read_timeout},
};

pub(crate) const NAME: &str = "registry";
/// How long a cached value is used. A watch normally invalidates the cache, so this matters only if the watch breaks.
const MAX_CACHE_AGE: Duration = Duration::from_secs(30);
const READS_AT_ONCE: usize = 64;

/// A cached handle to the registry. Keys are words of letters, digits and hyphens, joined by dots.
#[derive(Clone)]
pub struct Registry {
    backend: Backend,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Clone)]
enum Backend {
    /// A store, and the prefix of the registry's keys in it.
    Local(Store, Key),
    Nats(Arc<kv::Store>),
}

#[derive(Default)]
struct Cache {
    values: HashMap<String, (Instant, Bytes)>,
    /// Counts changes, so that a read that raced with a change is not cached.
    changes: u64,
}

#[derive(Clone, PartialEq, Message)]
struct LocalEntry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
    /// When the entry was written, in seconds since 1970.
    #[prost(int64, tag = "3")]
    time: i64,
}

impl LocalEntry {
    fn new(key: &str, value: Bytes) -> Self {
        Self { key: key.into(), value, time: inquest_proto::time::now().seconds }
    }
}

impl Registry {
    pub(crate) fn local(store: Store, name: &str) -> Self {
        Self { backend: Backend::Local(store, Key::local(name)), cache: Arc::default() }
    }

    /// Opens a registry on NATS. Records expire at `max_age`, unless that is zero.
    pub(crate) async fn on_nats(nats: &Nats, name: &str, max_age: Duration) -> Result<Self> {
        let bucket = format!("inquest_{name}");
        // Making the bucket's stream directly also works on NATS 2.9, where `create_key_value` fails.
        let config = Config {
            name: format!("KV_{bucket}"),
            subjects: vec![format!("$KV.{bucket}.>")],
            max_messages_per_subject: 1,
            discard: DiscardPolicy::New,
            allow_rollup: true,
            deny_delete: true,
            max_age,
            ..Config::default()
        };
        nats.stream(config).await?;
        let bucket = nats.context.get_key_value(bucket).await.map_err(Error::nats("open the registry"))?;
        Ok(Self { backend: Backend::Nats(Arc::new(bucket)), cache: Arc::default() })
    }

    /// The store that holds the registry, if the server is one process.
    pub(crate) fn store(&self) -> Option<&Store> {
        match &self.backend {
            Backend::Local(store, _) => Some(store),
            Backend::Nats(_) => None,
        }
    }

    pub async fn get<M: Message + Default>(&self, key: &str) -> Result<Option<M>> {
        let changes = {
            let cache = lock(&self.cache);
            match cache.values.get(key) {
                Some((time, value)) if time.elapsed() < MAX_CACHE_AGE => {
                    return decode(key, value.clone()).map(Some);
                }
                _ => cache.changes,
            }
        };
        let Some(value) = self.read(key).await? else { return Ok(None) };
        let mut cache = lock(&self.cache);
        if cache.changes == changes {
            cache.values.insert(key.to_owned(), (Instant::now(), value.clone()));
        }
        decode(key, value).map(Some)
    }

    /// The records whose keys start with `prefix`, sorted by key.
    pub async fn list<M: Message + Default>(&self, prefix: &str) -> Result<Vec<(String, M)>> {
        let records = self.list_encoded(prefix).await?.into_iter();
        records.map(|(key, value)| decode(&key, value).map(|record| (key, record))).collect()
    }

    pub(crate) async fn list_encoded(&self, prefix: &str) -> Result<Vec<(String, Bytes)>> {
        let mut keys: Vec<String> = match &self.backend {
            Backend::Local(store, table) => store
                .scan::<LocalEntry>(&table.clone().text_starting_with(prefix))
                .map(|entry| Ok(entry?.1.key))
                .collect::<Result<_>>()?,
            Backend::Nats(bucket) => {
                let keys = bucket.keys().await.map_err(Error::nats("list the registry"))?;
                with_read_timeout("list the registry", keys.try_collect())
                    .await?
                    .map_err(Error::nats("list the registry"))?
            }
        };
        keys.retain(|key| key.starts_with(prefix));
        keys.sort();
        keys.dedup();
        let read = stream::iter(keys).map(async |key| Ok(self.read(&key).await?.map(|value| (key, value))));
        let records: Result<Vec<_>> = read.buffered(READS_AT_ONCE).try_collect().await;
        Ok(records?.into_iter().flatten().collect())
    }

    pub async fn put(&self, key: &str, record: &impl Message) -> Result<()> {
        self.put_encoded(key, record.encode_to_vec().into()).await
    }

    pub(crate) async fn put_encoded(&self, key: &str, value: Bytes) -> Result<()> {
        match &self.backend {
            Backend::Local(store, table) => {
                let mut txn = store.begin().await;
                txn.put(table.clone().text(key), &LocalEntry::new(key, value));
                txn.commit().await?;
            }
            Backend::Nats(bucket) => {
                _ = bucket.put(key, value).await.map_err(Error::nats("write the registry"))?
            }
        }
        self.forget(key);
        Ok(())
    }

    /// Stores the record unless the key exists. Returns whether it was stored.
    pub async fn create(&self, key: &str, record: &impl Message) -> Result<bool> {
        let value = Bytes::from(record.encode_to_vec());
        match &self.backend {
            Backend::Local(store, table) => {
                let mut txn = store.begin().await;
                let vacant = txn.get::<LocalEntry>(&table.clone().text(key))?.is_none();
                if vacant {
                    txn.put(table.clone().text(key), &LocalEntry::new(key, value));
                }
                txn.commit().await?;
                Ok(vacant)
            }
            Backend::Nats(bucket) => match bucket.create(key, value).await {
                Ok(_) => Ok(true),
                Err(error) if error.kind() == CreateErrorKind::AlreadyExists => Ok(false),
                Err(error) => Err(Error::nats("write the registry")(error)),
            },
        }
    }

    /// Changes a record atomically, so that another process's concurrent change is not lost. A missing record starts as
    /// the default. `change` may run several times.
    pub async fn update<M: Message + Default, T>(
        &self,
        key: &str,
        change: impl Fn(&mut M) -> T,
    ) -> Result<T> {
        let apply = |old: Option<Bytes>| {
            let mut record = decode(key, old.unwrap_or_default())?;
            let answer = change(&mut record);
            Result::<_>::Ok((Bytes::from(record.encode_to_vec()), answer))
        };
        let answer = match &self.backend {
            Backend::Local(store, table) => {
                let (mut txn, stored_key) = (store.begin().await, table.clone().text(key));
                let (value, answer) = apply(txn.get::<LocalEntry>(&stored_key)?.map(|entry| entry.value))?;
                txn.put(stored_key, &LocalEntry::new(key, value));
                txn.commit().await.map(|()| answer)?
            }
            Backend::Nats(bucket) => loop {
                let entry = bucket.entry(key).await.map_err(Error::nats("read the registry"))?;
                let revision = entry.as_ref().map_or(0, |entry| entry.revision);
                let (value, answer) = apply(entry.map(|entry| entry.value))?;
                match bucket.update(key, value, revision).await {
                    Ok(_) => break answer,
                    Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => {}
                    Err(error) => return Err(Error::nats("write the registry")(error)),
                }
            },
        };
        self.forget(key);
        Ok(answer)
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        match &self.backend {
            Backend::Local(store, table) => {
                let mut txn = store.begin().await;
                txn.delete(table.clone().text(key));
                txn.commit().await?;
            }
            Backend::Nats(bucket) => bucket.delete(key).await.map_err(Error::nats("write the registry"))?,
        }
        self.forget(key);
        Ok(())
    }

    /// Invalidates the cache whenever another process changes a record, until shutdown.
    pub(crate) async fn watch_changes(self) -> Result<()> {
        let Backend::Nats(bucket) = &self.backend else { return Ok(()) };
        let mut backoff = Backoff::default();
        loop {
            if let Ok(mut changes) = bucket.watch_all().await {
                lock(&self.cache).values.clear();
                while let Some(Ok(entry)) = changes.next().await {
                    self.forget(&entry.key);
                }
            }
            backoff.wait().await;
        }
    }

    /// Deletes the records that are older than `max_age` from a local store. NATS does this by itself.
    pub(crate) async fn remove_older(&self, max_age: Duration) -> Result<()> {
        let Backend::Local(store, table) = &self.backend else { return Ok(()) };
        let (mut txn, oldest) =
            (store.begin().await, inquest_proto::time::now().seconds - max_age.as_secs() as i64);
        for entry in store.scan::<LocalEntry>(table) {
            let (key, entry) = entry?;
            if entry.time < oldest {
                txn.delete(key);
            }
        }
        txn.commit().await
    }

    /// Reads an encoded record, bypassing the cache.
    pub(crate) async fn read(&self, key: &str) -> Result<Option<Bytes>> {
        match &self.backend {
            Backend::Local(store, table) => {
                Ok(store.get::<LocalEntry>(&table.clone().text(key))?.map(|entry| entry.value))
            }
            Backend::Nats(bucket) => bucket.get(key).await.map_err(Error::nats("read the registry")),
        }
    }

    fn forget(&self, key: &str) {
        let mut cache = lock(&self.cache);
        cache.values.remove(key);
        cache.changes += 1;
    }
}

pub(crate) fn decode<M: Message + Default>(key: &str, value: Bytes) -> Result<M> {
    M::decode(value).map_err(|error| Error::Corrupt(format!("the registry's {key}: {error}")))
}
