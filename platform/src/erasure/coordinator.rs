//! Runs the steps of each pending erasure, and restarts an erasure if a step fails.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use inquest_proto::{
    internal::v1::{EraseRequest, ErasureRecord, Findings, ScrubRequest},
    names::{ProgramName, id_of},
    time,
    v1::{DataErased, Erasure, Removal, event::Data},
};
use tonic::Status;

use super::{
    ErasureTxn, blob_names,
    messages::{self, MessageFilter},
    records::LATEST_CHANGE,
    replica::drop_old_findings,
    transaction::{add, add_findings},
};
use crate::{
    Platform, Result, Store,
    bus::{ADVICE, EVENTS, PEERS, TOPICS, Topic, WORK},
    ids,
    installation::InstalledService,
    outbox,
    peers::map_peer_error,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The registry is listed this often even if nothing seems to have changed.
const IDLE_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// An attempt blocks writers, so the pause after a failed attempt is this many times as long as the attempt.
const RETRY_FACTOR: u32 = 4;
const MAX_ANNOUNCED_RESOURCES: usize = 1000;

/// For each erasure that this process has started, the reasons why replicas were unavailable at the last attempt.
type Attempts = HashMap<String, Vec<String>>;

/// Runs erasures until shutdown. `store` holds the findings from the bus.
pub(super) async fn run(platform: Platform, store: Store) -> Result<()> {
    // Wait until this process serves calls, because the coordinator calls its services too.
    platform.erasure.serving.cancelled().await;
    let latest_change = async || platform.registry().get::<String>(LATEST_CHANGE).await.ok().flatten();
    let mut attempts = Attempts::new();
    loop {
        let (seen, started) = (latest_change().await, Instant::now());
        let interval = match execute_all(&platform, &store, &mut attempts).await {
            Ok(true) => IDLE_INTERVAL,
            Ok(false) => {
                started.elapsed() + (started.elapsed() * RETRY_FACTOR).clamp(RETRY_INTERVAL, IDLE_INTERVAL)
            }
            Err(error) if error.is_storage() => return Err(error),
            Err(error) => {
                tracing::debug!(%error, "the erasures cannot be read");
                started.elapsed() + RETRY_INTERVAL
            }
        };
        while started.elapsed() < interval && latest_change().await == seen {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// Attempts every pending erasure, and returns whether all have ended.
async fn execute_all(platform: &Platform, store: &Store, attempts: &mut Attempts) -> Result<bool> {
    let (pending, mut have_all_ended) = (platform.erasures().pending().await?, true);
    drop_old_findings(store, &pending).await?;
    attempts.retain(|name, _| pending.iter().any(|record| record.name() == name));
    for record in pending {
        let mut run = Run { platform, store, stored: record.clone(), record };
        if let Err(status) = run.execute(attempts).await {
            have_all_ended = false;
            if run.erasure().waiting_for != status.message() {
                tracing::warn!(
                    erasure = run.erasure().name,
                    reason = status.message(),
                    "an erasure has to wait"
                );
                run.erasure().waiting_for = status.message().into();
                // If this fails, the next attempt saves the reason again.
                let _ = run.save().await;
            }
        }
    }
    Ok(have_all_ended)
}

/// One attempt at one erasure.
struct Run<'a> {
    platform: &'a Platform,
    store: &'a Store,
    record: ErasureRecord,
    /// The record as it was last read or saved, for detecting a concurrent change.
    stored: ErasureRecord,
}

impl Run<'_> {
    async fn execute(&mut self, attempts: &mut Attempts) -> Result<(), Status> {
        let (platform, scope) = (self.platform, MessageFilter::of(&self.record)?.scope);
        let name = self.record.name().to_owned();
        // A repeated erasure keeps the project, because a new project with the same name may have been created since.
        let removes_project = scope.is_whole_project() && self.record.services.is_empty();
        if !attempts.contains_key(&name) {
            if removes_project {
                platform.access().revoke_all(&scope.project).await?;
            }
            // This step needs no service, so the reports are erased before a paused service can read them.
            self.erase_messages(WORK, false).await?;
        }
        // An attempt blocks the replicas' writers, so it is skipped if it would fail for the same reasons as before.
        let obstacles = self.obstacles().await?;
        if attempts.insert(name.clone(), obstacles.clone()).as_ref() == Some(&obstacles)
            && let Some(reason) = obstacles.first()
        {
            return Err(Status::unavailable(reason));
        }

        while self.erase_records().await?.is_none() {}
        if !self.record.cuts.contains_key(EVENTS.name) {
            // The replicas no longer publish erased data, so messages after this point are new data. The cut in the
            // work log moves too, because jobs may have generated reports from erased inputs after the request.
            let has_later_work = scope.whole().is_none() && self.record.services.is_empty();
            for topic in [EVENTS, ADVICE, PEERS].into_iter().chain(has_later_work.then_some(WORK)) {
                self.record.cuts.insert(topic.name.into(), platform.erasures().end_of(topic).await?);
            }
            self.save().await?;
        }
        let mut found = loop {
            if let Some(found) = self.erase_records().await? {
                break found;
            }
        };

        let mut in_use = HashSet::new();
        for topic in TOPICS {
            in_use.extend(self.erase_messages(topic, true).await?);
        }
        add_findings(self.store, &bus_findings(&name), &mut found)?;
        let mut blobs: BTreeSet<_> = found.blobs.drain(..).filter(|blob| !in_use.contains(blob)).collect();
        for (service, ordinal) in self.replicas().await? {
            let (record, candidates) = (Some(self.record.clone()), blobs.iter().cloned().collect());
            let request = ScrubRequest { service: service.name.clone(), record, blobs: candidates };
            let answer = service.replica(ordinal).await?.scrub(request).await;
            for blob in answer.map_err(map_peer_error(&service.name, ordinal))?.into_inner().blobs_in_use {
                blobs.remove(&blob);
            }
        }

        let prefix = format!("{}.", scope.project.id());
        let keys = match removes_project {
            true => platform.blobs().list().await?.into_iter().map(|(key, _)| key).collect::<Vec<_>>(),
            false => blobs.iter().map(|blob| format!("{prefix}{}", id_of(blob))).collect(),
        };
        for key in keys.iter().filter(|key| key.starts_with(&prefix)) {
            platform.blobs().erase(key).await?;
            found.count += 1;
        }
        if removes_project {
            platform.access().revoke_all(&scope.project).await?;
            platform.projects().remove(&scope.project).await?;
            if let Some(registry) = platform.registry().store() {
                registry.compact().await?;
            }
        }
        self.end(found).await
    }

    /// Asks every replica to erase its records, even if some replicas fail. Returns `None` if they found more
    /// resources, in which case all replicas must be asked again.
    async fn erase_records(&mut self) -> Result<Option<Findings>, Status> {
        let (mut found, mut failure) = (Findings::default(), None);
        for (service, ordinal) in self.replicas().await? {
            let request = EraseRequest { service: service.name.clone(), record: Some(self.record.clone()) };
            let erase = async { service.replica(ordinal).await?.erase(request).await };
            match erase.await.map_err(map_peer_error(&service.name, ordinal)) {
                Ok(answer) => add(&mut found, answer.into_inner()),
                Err(status) => failure = failure.or(Some(status)),
            }
        }
        let has_grown = join(&mut self.record.dependents, &found.dependents)
            | join(&mut self.record.changed, &found.changed);
        if has_grown {
            self.save().await?;
        }
        failure.map_or(Ok((!has_grown).then_some(found)), Err)
    }

    /// Erases the matching messages of a log, and returns the project's blobs that the remaining messages refer to.
    async fn erase_messages(&self, topic: Topic, is_handled: bool) -> Result<HashSet<String>> {
        let (filter, log) = (MessageFilter::of(&self.record)?, self.platform.log(topic));
        let (mut erased, mut in_use) = (Vec::new(), HashSet::new());
        messages::read_all(&**log, |epoch, entry| {
            let blobs = blob_names(&filter.scope.project, &entry.message.payload);
            match filter.covers_entry(topic, epoch, &entry, is_handled) {
                true => erased.push((entry.sequence, blobs)),
                false => in_use.extend(blobs),
            }
        })
        .await?;
        // Record the blobs first, because these messages may be the only references to them.
        let (mut txn, name) = (self.store.begin().await, bus_findings(self.record.name()));
        let note = move || {
            let mut erasing = ErasureTxn::new(&mut txn, &filter.scope, &name);
            for (_, blobs) in &erased {
                erasing.note_removed(blobs.concat().as_bytes())?;
                erasing.flush_if_large()?;
            }
            txn.apply().map(|_| erased.into_iter().map(|(sequence, _)| sequence).collect())
        };
        let sequences = crate::blocking(note).await?;
        self.store.sync().await?;
        log.erase(sequences).await.map(|()| in_use)
    }

    /// Publishes `data.erased` events, and marks the erasure as ended.
    async fn end(&mut self, found: Findings) -> Result<(), Status> {
        let is_repetition = !self.record.services.is_empty();
        let erased_count = found.count + if is_repetition { self.erasure().erased_count } else { 0 };
        let (end_time, waiting_for) = (Some(time::now()), String::new());
        let erasure = Erasure { end_time, waiting_for, erased_count, ..self.erasure().clone() };
        for name in BTreeSet::from_iter(found.programs).into_iter().filter(|_| !is_repetition) {
            let is_own =
                |resource: &&String| ProgramName::of(resource).is_ok_and(|it| it.to_string() == name);
            let resources = self.record.changed.iter().chain(&self.record.dependents).filter(is_own);
            let resources = resources.take(MAX_ANNOUNCED_RESOURCES).cloned().collect();
            let id = ids::derived(&[&erasure.name, &name]);
            let removal = Some(Removal { name, erasure: Some(erasure.clone()), resources });
            self.platform
                .log(EVENTS)
                .append(outbox::message(id, Data::DataErased(DataErased { removal }))?)
                .await?;
        }
        let unfinished = self.record.clone();
        self.record.first_end_time = self.record.first_end_time.or(end_time);
        self.record.erasure = Some(erasure);
        self.save().await.inspect_err(|_| self.record = unfinished)
    }

    /// For each replica that is suspended or unreachable, the reason.
    async fn obstacles(&self) -> Result<Vec<String>, Status> {
        let mut reasons = Vec::new();
        for (service, ordinal) in self.replicas().await? {
            let described = service.describe(ordinal).await.map(|it| it.replica.unwrap_or_default().problem);
            reasons.push(described.unwrap_or_else(|status| status.message().to_owned()));
        }
        reasons.retain(|reason| !reason.is_empty());
        Ok(reasons)
    }

    async fn replicas(&self) -> Result<Vec<(InstalledService, u32)>, Status> {
        let mut replicas = Vec::new();
        for service in InstalledService::all(self.platform).await? {
            let count = service.configured_count().await?.max(service.size());
            replicas.extend((0..count).map(|ordinal| (service.clone(), ordinal)));
        }
        Ok(replicas)
    }

    async fn save(&mut self) -> Result<(), Status> {
        let erasures = self.platform.erasures();
        if erasures.find(self.record.name()).await?.as_ref() != Some(&self.stored) {
            return Err(Status::aborted("a restore has restarted the erasure"));
        }
        erasures.put(&self.record).await?;
        self.stored.clone_from(&self.record);
        Ok(())
    }

    fn erasure(&mut self) -> &mut Erasure {
        self.record.erasure.get_or_insert_default()
    }
}

/// The name under which findings from the bus are stored, separately from those of the coordinator's own service.
fn bus_findings(erasure: &str) -> String {
    format!("{erasure}/bus")
}

/// Adds the new names to `known`, and returns whether there were any.
fn join(known: &mut Vec<String>, found: &[String]) -> bool {
    let (all, before): (BTreeSet<_>, _) = (known.iter().chain(found).cloned().collect(), known.len());
    *known = all.into_iter().collect();
    known.len() > before
}
