//! Blobs in JetStream's object store. An object's description is its expiry.

use std::time::SystemTime;

use async_nats::jetstream::object_store::{
    Config, GetErrorKind, InfoErrorKind, ObjectInfo, ObjectMetadata, ObjectStore, UpdateMetadata,
};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryStreamExt;
use tokio::io::AsyncReadExt;

use super::Shelf;
use crate::{
    Error, Result,
    nats::{Nats, patiently},
};

const BUCKET: &str = "inquest_blobs";

pub(super) struct Objects(ObjectStore);

impl Objects {
    pub(super) async fn open(Nats { context, copies }: &Nats) -> Result<Self> {
        if let Ok(store) = context.get_object_store(BUCKET).await {
            return Ok(Self(store));
        }
        let created = context
            .create_object_store(Config { bucket: BUCKET.into(), num_replicas: *copies, ..Config::default() })
            .await;
        // Services that start together race to make it.
        let store = match created {
            Ok(store) => store,
            Err(error) => {
                context.get_object_store(BUCKET).await.map_err(|_| Error::nats("open the blobs")(error))?
            }
        };
        Ok(Self(store))
    }

    async fn info(&self, key: &str) -> Result<Option<ObjectInfo>> {
        match self.0.info(key).await {
            Ok(info) => Ok(Some(info).filter(|info| !info.deleted)),
            Err(error) if error.kind() == InfoErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::nats("look up a blob")(error)),
        }
    }
}

#[async_trait]
impl Shelf for Objects {
    async fn put(&self, key: &str, content: Bytes, expiry: SystemTime) -> Result<()> {
        if !self.extend(key, expiry).await? {
            let metadata = ObjectMetadata {
                name: key.to_owned(),
                description: description(expiry),
                ..Default::default()
            };
            self.0.put(metadata, &mut content.as_ref()).await.map_err(Error::nats("store a blob"))?;
        }
        Ok(())
    }

    async fn extend(&self, key: &str, expiry: SystemTime) -> Result<bool> {
        let Some(info) = self.info(key).await? else { return Ok(false) };
        if expiry_of(&info).is_none_or(|current| current < expiry) {
            let metadata = UpdateMetadata {
                name: key.to_owned(),
                description: description(expiry),
                ..Default::default()
            };
            self.0.update_metadata(key, metadata).await.map_err(Error::nats("extend a blob's life"))?;
        }
        Ok(true)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let mut object = match self.0.get(key).await {
            Ok(object) => object,
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Error::nats("read a blob")(error)),
        };
        let mut content = Vec::new();
        while content.len() < object.info().size {
            content.reserve(object.info().size - content.len());
            let read = patiently("read a blob", object.read_buf(&mut content)).await?;
            if read.map_err(Error::nats("read a blob"))? == 0 {
                break;
            }
        }
        Ok(Some(content.into()))
    }

    async fn remove(&self, key: &str) -> Result<()> {
        if self.info(key).await?.is_some() {
            self.0.delete(key).await.map_err(Error::nats("remove a blob"))?;
        }
        Ok(())
    }

    async fn remove_expired(&self, now: SystemTime) -> Result<()> {
        for (key, _) in self.list().await?.into_iter().filter(|(_, expiry)| *expiry < now) {
            // Another process may have extended its life since the list was made.
            if self.info(&key).await?.as_ref().and_then(expiry_of).is_some_and(|expiry| expiry < now) {
                self.0.delete(&key).await.map_err(Error::nats("remove a blob"))?;
            }
        }
        Ok(())
    }

    async fn list(&self) -> Result<Vec<(String, SystemTime)>> {
        let objects = self.0.list().await.map_err(Error::nats("list the blobs"))?;
        let listed =
            objects.try_filter_map(async |info| Ok(expiry_of(&info).map(|expiry| (info.name, expiry))));
        patiently("list the blobs", listed.try_collect()).await?.map_err(Error::nats("list the blobs"))
    }
}

fn description(expiry: SystemTime) -> Option<String> {
    Some(humantime::format_rfc3339(expiry).to_string())
}

fn expiry_of(info: &ObjectInfo) -> Option<SystemTime> {
    humantime::parse_rfc3339(info.description.as_deref()?).ok()
}
