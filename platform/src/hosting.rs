//! The services that this process hosts, and whether each is active or suspended.
//!
//! A replica is suspended while its service is paused, or while its state is partitioned for a different number of
//! replicas than is configured. The API and the metrics call this state "resting". A suspended replica only takes part
//! in backups and restores. The process restarts to switch between the two states, and restored state replaces the old
//! state at that restart.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use inquest_proto::v1::replica::RestReason;

use crate::{Archive, DamageLog, Registry, Replica, Result, Store, directory, lock, store, value_file};

/// The registry prefix for the number of replicas that each service's state is partitioned for.
pub(crate) const SIZES: &str = "sizes.";
/// The registry prefix for the id of each paused service's pause.
pub(crate) const PAUSES: &str = "pauses.";
/// The file that records which replica's partitions a service's directory holds.
const SHARE_FILE: &str = "SHARE";

#[derive(Clone, Default)]
pub(crate) struct Hosting(Arc<Mutex<BTreeMap<&'static str, Hosted>>>);

/// One service that this process hosts.
#[derive(Clone)]
pub(crate) struct Hosted {
    pub(crate) store: Store,
    pub(crate) directory: PathBuf,
    pub(crate) options: store::Options,
    pub(crate) archives: Vec<Archive>,
    /// The desired state when the service started. It is `None` for a service that only keeps a cache, which is not
    /// backed up.
    pub(crate) desired: Option<DesiredState>,
    /// Set while the replica is suspended.
    pub(crate) suspension: Option<Suspension>,
}

/// Why a replica is suspended.
#[derive(Clone)]
pub(crate) struct Suspension {
    pub(crate) reason: RestReason,
    /// The cause and the remedy, for an operator.
    pub(crate) message: String,
}

/// A service's replica count and pause, as stored in the registry.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct DesiredState {
    pub(crate) size: Option<u32>,
    pub(crate) pause: Option<String>,
}

impl DesiredState {
    pub(crate) async fn of(registry: &Registry, service: &str) -> Result<Self> {
        let size = registry.get(&format!("{SIZES}{service}")).await?;
        Ok(Self { size, pause: registry.get(&format!("{PAUSES}{service}")).await? })
    }

    pub(crate) async fn of_all(registry: &Registry) -> Result<BTreeMap<String, Self>> {
        let mut all = BTreeMap::new();
        for (key, _) in registry.list_encoded(SIZES).await? {
            let service = &key[SIZES.len()..];
            all.insert(service.to_owned(), Self::of(registry, service).await?);
        }
        Ok(all)
    }

    /// Returns the reason to suspend a replica, if any, and the replica whose partitions its directory holds.
    pub(crate) fn check_replica(
        &self,
        service: &str,
        directory: &Path,
        configured: Replica,
        damage: &DamageLog,
    ) -> Result<(Option<Suspension>, Replica)> {
        let (path, size) = (directory.join(SHARE_FILE), self.size.unwrap_or(configured.count()));
        let stored = value_file::read(&path, damage)?;
        if stored.is_none() && size == configured.count() {
            value_file::write(&path, configured)?;
        }
        let held = stored.unwrap_or(configured);
        let resize = "go back to the previous replica settings, or resize with a backup and a restore";
        let suspension = if self.pause.is_some() {
            let message = format!("{service} is paused; resume it with `inquest services resume {service}`");
            Some(Suspension { reason: RestReason::Paused, message })
        } else if size != configured.count() {
            let message = format!(
                "the state of {service} is partitioned for {size} replicas, not {}; {resize}",
                configured.count()
            );
            Some(Suspension { reason: RestReason::ResizeNeeded, message })
        } else if held != configured {
            let message =
                format!("replica {configured} of {service} has the data of replica {held}; {resize}");
            Some(Suspension { reason: RestReason::ResizeNeeded, message })
        } else {
            None
        };
        Ok((suspension, held))
    }
}

impl Hosting {
    pub(crate) fn add(&self, service: &'static str, hosted: Hosted) {
        lock(&self.0).insert(service, hosted);
    }

    pub(crate) fn add_archive(&self, service: &str, archive: &Archive) {
        lock(&self.0).get_mut(service).into_iter().for_each(|hosted| hosted.archives.push(archive.clone()));
    }

    pub(crate) fn get(&self, service: &str) -> Option<Hosted> {
        lock(&self.0).get(service).cloned()
    }

    pub(crate) fn all(&self) -> BTreeMap<&'static str, Hosted> {
        lock(&self.0).clone()
    }

    /// Syncs and closes the stores, which releases their locks.
    pub(crate) fn close(&self) -> Result<()> {
        let all = std::mem::take(&mut *lock(&self.0));
        all.values().flat_map(|hosted| &hosted.archives).try_for_each(Archive::sync)?;
        all.values().try_for_each(|hosted| hosted.store.close())
    }
}

/// Where a restore writes a service's new state.
pub(crate) fn staging_directory(directory: &Path) -> PathBuf {
    directory.with_extension("staged")
}

/// Marks a staging directory as complete.
pub(crate) fn seal(staged: &Path, replica: Replica) -> Result<()> {
    value_file::write(&staged.join(SHARE_FILE), replica)
}

/// Schedules the staged state to replace the old state at the next start. Returns false if nothing complete is staged.
pub(crate) fn switch(directory: &Path) -> Result<bool> {
    let (staged, restored) = (staging_directory(directory), directory.with_extension("restored"));
    if !staged.join(SHARE_FILE).exists() {
        return Ok(false);
    }
    directory::remove(&restored)?;
    directory::rename(&staged, &restored).map(|()| true)
}

/// Replaces a service's state with its restored state, if there is any. After a crash, the next start repeats this.
pub(crate) fn activate_restored(directory: &Path) -> Result<()> {
    let restored = directory.with_extension("restored");
    if restored.exists() {
        directory::remove(directory)?;
        directory::rename(&restored, directory)?;
    }
    Ok(())
}
