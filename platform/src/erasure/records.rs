//! The erasure records in the registry. They are kept forever, so that erasures can be repeated after a restore.

use std::sync::Arc;

use inquest_proto::{
    Timestamp,
    internal::{
        ErasureScope,
        v1::{Cut, ErasureRecord, Header},
    },
    names::ProjectName,
    time,
    v1::{Erasure, erasure::Kind},
};
use tonic::Status;

use crate::{
    Result,
    bus::{Topic, WORK},
    ids, newest_first, not_found,
    shared::Shared,
    store::decode,
};

/// The prefix of the registry keys `erasures.PROJECT.ID`.
pub(crate) const ERASURES: &str = "erasures.";
/// A registry key whose value changes whenever the coordinator has new work.
pub(crate) const LATEST_CHANGE: &str = "latest-erasure";
const COLLECTION: &str = "erasures";

/// The installation's erasures.
#[derive(Clone)]
pub struct Erasures(pub(crate) Arc<Shared>);

impl Erasures {
    /// Stores a request. The coordinator then runs the erasure in the background.
    pub async fn request(
        &self,
        project: &ProjectName,
        kind: Kind,
        target: String,
        actor: &str,
    ) -> Result<Erasure> {
        let erasure = Erasure {
            name: project.child(COLLECTION, &ids::random()),
            kind: kind.into(),
            target,
            actor: actor.into(),
            create_time: Some(time::now()),
            ..Erasure::default()
        };
        let cuts = [(WORK.name.to_owned(), self.end_of(WORK).await?)].into();
        let record = ErasureRecord { erasure: Some(erasure.clone()), cuts, ..ErasureRecord::default() };
        ErasureScope::of(&record)?;
        self.put(&record).await?;
        self.wake_coordinator().await.map(|()| erasure)
    }

    pub async fn get(&self, name: &str) -> Result<Erasure, Status> {
        self.find(name).await?.and_then(|record| record.erasure).ok_or_else(|| not_found("erasure", name))
    }

    /// A project's erasures, newest first.
    pub async fn list(&self, project: &ProjectName) -> Result<Vec<Erasure>> {
        let records = self.0.registry.list::<ErasureRecord>(&format!("{ERASURES}{}.", project.id())).await?;
        let mut erasures: Vec<_> = records.into_iter().filter_map(|(_, record)| record.erasure).collect();
        erasures.sort_by_key(|erasure| newest_first(erasure.create_time));
        Ok(erasures)
    }

    /// The erasures that have not ended, oldest first.
    pub(crate) async fn pending(&self) -> Result<Vec<ErasureRecord>> {
        let mut all = self.all().await?;
        all.retain(|record| end_time(record).is_none());
        all.sort_by_key(|record| record.erasure.as_ref().and_then(|it| it.create_time).map(order));
        Ok(all)
    }

    pub(crate) async fn projects_erased_after(&self, time: Option<Timestamp>) -> Result<Vec<ProjectName>> {
        let later = self.all().await?.into_iter().filter(|record| has_ended_after(record, time));
        let scopes = later.filter_map(|record| ErasureScope::of(&record).ok());
        Ok(scopes.filter(ErasureScope::is_whole_project).map(|scope| scope.project).collect())
    }

    /// Imports a backup's erasures. Each erasure that ended after the backup was created is scheduled to run again on
    /// the restored services.
    pub(crate) async fn restore(&self, header: &Header, records: Vec<(String, Vec<u8>)>) -> Result<()> {
        let mut pending_in_backup = Vec::new();
        for (key, record) in records {
            let record: ErasureRecord = decode(&record)?;
            self.0.registry.create(&key, &record).await?;
            pending_in_backup.extend(end_time(&record).is_none().then(|| record.name().to_owned()));
        }
        for mut record in self.all().await? {
            let is_repetition = end_time(&record).is_none() && !record.services.is_empty();
            let has_ended_since = has_ended_after(&record, header.time)
                || (end_time(&record).is_some() && pending_in_backup.iter().any(|it| it == record.name()));
            if !is_repetition && !has_ended_since {
                continue;
            }
            if !is_repetition {
                record.services.clear();
            }
            record.services.extend(header.parts.iter().map(|part| part.service.clone()));
            record.erasure.get_or_insert_default().end_time = None;
            // Restored reports are counted before they are erased. That publishes new events about them, so the old
            // cuts no longer apply.
            if ErasureScope::of(&record)?.whole().is_none() {
                record.cuts.retain(|topic, _| topic == WORK.name);
            }
            self.put(&record).await?;
        }
        self.wake_coordinator().await
    }

    /// Reads a record, bypassing the registry's cache.
    pub(super) async fn find(&self, name: &str) -> Result<Option<ErasureRecord>> {
        let Some(key) = key(name)? else { return Ok(None) };
        self.0.registry.read(&key).await?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(super) async fn put(&self, record: &ErasureRecord) -> Result<()> {
        self.0.registry.put(&key(record.name())?.unwrap_or_default(), record).await
    }

    pub(super) async fn end_of(&self, topic: Topic) -> Result<Cut> {
        self.0.log(topic).extent().await.map(|extent| Cut { epoch: extent.epoch, sequence: extent.last })
    }

    async fn all(&self) -> Result<Vec<ErasureRecord>> {
        Ok(self.0.registry.list(ERASURES).await?.into_iter().map(|(_, record)| record).collect())
    }

    async fn wake_coordinator(&self) -> Result<()> {
        self.0.registry.put(LATEST_CHANGE, &ids::random()).await
    }
}

fn end_time(record: &ErasureRecord) -> Option<Timestamp> {
    record.erasure.as_ref()?.end_time
}

/// Whether the erasure first ended after `time`. Repetitions do not count, because data that arrived after the first
/// end is new.
fn has_ended_after(record: &ErasureRecord, time: Option<Timestamp>) -> bool {
    record.first_end_time.map(order) > time.map(order)
}

fn order(time: Timestamp) -> (i64, i32) {
    (time.seconds, time.nanos)
}

/// The registry key of an erasure, or `None` if the id is malformed.
fn key(name: &str) -> Result<Option<String>> {
    let (project, id) = ProjectName::parse_child(name, COLLECTION)?;
    Ok(id.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| format!("{ERASURES}{}.{id}", project.id())))
}
