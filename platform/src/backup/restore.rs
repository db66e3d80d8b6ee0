//! Distributes a backup among the current replicas. No state is replaced until every replica has its share.

use std::collections::BTreeMap;

use futures_util::stream;
use inquest_proto::{
    internal::v1::{Header, Item, Part, Record, StageRequest, StoredBlob, SwitchRequest, item::Kind},
    names::ProjectName,
    time,
    v1::RestoreBackupRequest,
};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, Streaming};

use super::{
    frames::{Batch, Reader, damaged},
    item, tokens,
};
use crate::{
    MAX_BLOB_BYTES, Platform, Replica,
    consume::settled,
    erasure::records::ERASURES,
    failed_precondition,
    hosting::SIZES,
    installation::InstalledService,
    peers::map_peer_error,
    projects::{self, NUMBERS},
};

struct Restore<'p> {
    platform: &'p Platform,
    replaces: bool,
    header: Header,
    /// The projects that were erased after the backup was created.
    erased: Vec<ProjectName>,
    services: BTreeMap<String, (InstalledService, Vec<Target>)>,
    current: String,
    settings: Vec<(String, Vec<u8>)>,
    blob: Option<(StoredBlob, Vec<u8>)>,
}

/// A replica that is staging its share.
struct Target {
    replica: Replica,
    batch: Batch,
    requests: mpsc::Sender<StageRequest>,
    call: AbortOnDropHandle<Result<(), Status>>,
}

pub(crate) async fn restore(
    platform: &Platform,
    mut chunks: Streaming<RestoreBackupRequest>,
) -> Result<(), Status> {
    let (mut reader, mut next) = (Reader::default(), chunks.message().await?);
    let replaces = next.as_ref().is_some_and(|first| first.replace);
    let (header, erased, services, current, settings) = Default::default();
    let mut restore = Restore { platform, replaces, header, erased, services, current, settings, blob: None };
    while let Some(request) = next {
        reader.push(&request.chunk);
        while let Some(items) = reader.next_frame()? {
            for item in items {
                restore.restore_item(item).await?;
            }
        }
        next = chunks.message().await?;
    }
    reader.finish()?;
    restore.finish().await
}

impl Restore<'_> {
    async fn restore_item(&mut self, item: Item) -> Result<(), Status> {
        match item.kind.ok_or_else(damaged)? {
            Kind::Header(header) => {
                for part in &header.parts {
                    let service = InstalledService::find(self.platform, &part.service).await?;
                    let targets = self.begin(&service, part).await?;
                    self.services.insert(part.service.clone(), (service, targets));
                }
                settled::forget(self.platform.registry()).await?;
                self.erased = self.platform.erasures().projects_erased_after(header.time).await?;
                self.header = header;
            }
            Kind::Service(service) => self.current = service,
            Kind::Setting(Record { key, value }) => {
                self.settings.push((String::from_utf8(key).map_err(|_| damaged())?, value))
            }
            Kind::Blob(blob) => self.blob = Some((blob, Vec::new())),
            Kind::BlobChunk(chunk) => self.blob.as_mut().ok_or_else(damaged)?.1.extend(chunk),
            Kind::End(_) | Kind::Omitted(_) => {}
            kind => {
                let (_, targets) = self.services.get_mut(&self.current).ok_or_else(damaged)?;
                let item = Item { partition: item.partition, kind: Some(kind) };
                for target in
                    targets.iter_mut().filter(|it| item.partition.is_none_or(|at| it.replica.owns(at as u8)))
                {
                    target.send(item.clone()).await?;
                }
            }
        }
        let is_whole = |(blob, content): &mut (StoredBlob, Vec<u8>)| {
            content.len() >= MAX_BLOB_BYTES.min(blob.size_bytes as usize)
        };
        if let Some((blob, content)) = self.blob.take_if(is_whole)
            && !self.erased.iter().any(|project| blob.key.split('.').next() == Some(project.id()))
        {
            let expiry = blob.expire_time.and_then(time::system_time).ok_or_else(damaged)?;
            self.platform.blobs().restore(&blob.key, content.into(), expiry).await?;
        }
        Ok(())
    }

    async fn begin(&self, service: &InstalledService, part: &Part) -> Result<Vec<Target>, Status> {
        let (name, count, mut targets) = (&service.name, service.configured_count().await?, Vec::new());
        // A backup that was created during the current pause contains all of the service's data.
        let loses_nothing = !part.pause.is_empty() && part.pause == service.pause();
        for ordinal in 0..count {
            let described = service.describe(ordinal).await?;
            let (reason, problem) = if service.pause().is_empty() || described.pause != service.pause() {
                ("NOT_PAUSED", format!("pause {name} first, and wait until all its replicas have paused"))
            } else if described.configured_count != count {
                (
                    "RESIZING",
                    format!(
                        "the replicas of {name} disagree on the number of replicas; wait for the rollout"
                    ),
                )
            } else if part.format_version > described.format_version {
                let found = part.format_version;
                ("NEWER_FORMAT", format!("the backup has {name} in format version {found}; upgrade Inquest"))
            } else if described.has_data && !loses_nothing && !self.replaces {
                (
                    "HAS_DATA",
                    format!("{name} holds data that the backup may lack; to discard it, give --replace"),
                )
            } else {
                targets.push(Target::begin(service, Replica::new(ordinal, count)?, part.clone()).await?);
                continue;
            };
            return Err(failed_precondition(reason, problem));
        }
        Ok(targets)
    }

    async fn finish(mut self) -> Result<(), Status> {
        let registry = self.platform.registry();
        for target in self.services.values_mut().flat_map(|(_, targets)| targets) {
            target.send(item(None, Kind::End(true))).await?;
            target.outcome().await?;
        }
        self.settings
            .retain(|(key, value)| !self.erased.iter().any(|it| projects::is_record_of(it, key, value)));
        for (key, value) in self.settings.iter().filter(|(key, _)| key.starts_with(NUMBERS)) {
            if registry.read(key).await?.is_some_and(|present| present != value) {
                let number = &key[NUMBERS.len()..];
                let problem = format!(
                    "the number {number} belongs to another project in this installation; restore into a new installation"
                );
                return Err(failed_precondition("PROJECT_NUMBER_TAKEN", problem));
            }
        }
        let erasures = self.settings.extract_if(.., |(key, _)| key.starts_with(ERASURES)).collect();
        self.platform.erasures().restore(&self.header, erasures).await?;
        tokens::restore_settings(self.platform, &self.header, self.settings).await?;
        for (name, (service, targets)) in self.services {
            for ordinal in 0..targets.len() as u32 {
                let switched =
                    service.replica(ordinal).await?.switch(SwitchRequest { service: name.clone() }).await;
                switched.map_err(map_peer_error(&name, ordinal))?;
            }
            registry.put(&format!("{SIZES}{name}"), &(targets.len() as u32)).await?;
        }
        Ok(())
    }
}

impl Target {
    async fn begin(service: &InstalledService, replica: Replica, part: Part) -> Result<Self, Status> {
        let (requests, mut waiting) = mpsc::channel(2);
        let (mut client, name) = (service.replica(replica.ordinal()).await?, service.name.clone());
        let _ = requests.send(StageRequest { part: Some(part), items: Vec::new() }).await;
        let call = tokio::spawn(async move {
            let staged = client.stage(stream::poll_fn(move |context| waiting.poll_recv(context))).await;
            staged.map(drop).map_err(map_peer_error(&name, replica.ordinal()))
        });
        Ok(Self { replica, batch: Batch::default(), requests, call: AbortOnDropHandle::new(call) })
    }

    async fn send(&mut self, item: Item) -> Result<(), Status> {
        let Some(items) = self.batch.add(item) else { return Ok(()) };
        match self.requests.send(StageRequest { part: None, items }).await {
            Ok(()) => Ok(()),
            Err(_) => self.outcome().await.and(Err(Status::aborted("a replica ended the restore"))),
        }
    }

    async fn outcome(&mut self) -> Result<(), Status> {
        (&mut self.call).await.unwrap_or_else(|error| Err(Status::internal(error.to_string())))
    }
}
