//! The services of this process, and whether each works or rests.
//!
//! A replica rests while its service is paused, and while the state was dealt out for another number of
//! replicas than it was told. It then only gives and takes backups. The process starts anew to change between
//! the two, and that is also when restored state replaces the old.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use inquest_proto::v1::replica::RestReason;

use crate::{Archive, DamageLog, Registry, Replica, Result, Store, directory, lock, store, value_file};

/// For each service, the number of replicas that its state is dealt out to.
pub(crate) const SIZES: &str = "sizes.";
/// For each paused service, an id of the pause.
pub(crate) const PAUSES: &str = "pauses.";
/// Says whose partitions a service's directory holds.
const SHARE_FILE: &str = "SHARE";

#[derive(Clone, Default)]
pub(crate) struct Hosting(Arc<Mutex<BTreeMap<&'static str, Hosted>>>);

#[derive(Clone)]
pub(crate) struct Hosted {
    pub(crate) store: Store,
    pub(crate) directory: PathBuf,
    pub(crate) options: store::Options,
    pub(crate) archives: Vec<Archive>,
    /// What it was started under. A service that keeps only a cache has none, and is not backed up.
    pub(crate) desired: Option<DesiredState>,
    /// Why it rests, if it does.
    pub(crate) suspension: Option<Suspension>,
}

/// Why a replica does no work.
#[derive(Clone)]
pub(crate) struct Suspension {
    pub(crate) reason: RestReason,
    /// The cause and what to do about it, for people.
    pub(crate) message: String,
}

/// What the registry says of a service.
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

    /// Why a replica must rest, if it must, and whose partitions its directory holds.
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
        let resize = "go back to that, or resize with a backup and a restore";
        let suspension = if self.pause.is_some() {
            let message = format!("{service} is paused; end that with `inquest services resume {service}`");
            Some(Suspension { reason: RestReason::Paused, message })
        } else if size != configured.count() {
            let message = format!(
                "the state of {service} is dealt out to {size} replicas, not {}; {resize}",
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

    /// Lets go of the stores, and so of their locks.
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

/// Marks a staging directory as whole.
pub(crate) fn seal(staged: &Path, replica: Replica) -> Result<()> {
    value_file::write(&staged.join(SHARE_FILE), replica)
}

/// Has the sealed state replace the old at the next start, and says whether there is any.
pub(crate) fn switch(directory: &Path) -> Result<bool> {
    let (staged, restored) = (staging_directory(directory), directory.with_extension("restored"));
    if !staged.join(SHARE_FILE).exists() {
        return Ok(false);
    }
    directory::remove(&restored)?;
    directory::rename(&staged, &restored).map(|()| true)
}

/// A crash at any point leaves this to be done again.
pub(crate) fn activate_restored(directory: &Path) -> Result<()> {
    let restored = directory.with_extension("restored");
    if restored.exists() {
        directory::remove(directory)?;
        directory::rename(&restored, directory)?;
    }
    Ok(())
}
