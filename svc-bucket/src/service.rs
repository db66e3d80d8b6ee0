//! The state that all parts of the service share.

use std::{ops::Deref, sync::Arc};

use inquest_platform::{Archive, Error, Platform, Result, Store, Txn, blocking};

use crate::classifier::RuleCache;
use crate::codeowners::OwnerCache;
use crate::config::Config;
use crate::program_summaries::ProgramLists;
use crate::project_settings::ProjectSettings;
use crate::ranking::Ranking;
use crate::symbols::SymbolCaches;

/// Profiles get one part in this many of the disk space for samples.
const PROFILE_SHARE: u64 = 8;

/// A cheap handle to the shared state.
#[derive(Clone)]
pub(crate) struct Service(Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) platform: Platform,
    pub(crate) store: Store,
    pub(crate) config: Config,
    pub(crate) samples: Archive,
    pub(crate) profiles: Archive,
    pub(crate) ranking: Ranking,
    pub(crate) program_lists: ProgramLists,
    pub(crate) rules: RuleCache,
    pub(crate) symbols: SymbolCaches,
    pub(crate) owners: OwnerCache,
    pub(crate) settings: ProjectSettings,
}

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Service {
    /// Opens the archives of the service with this name.
    pub(crate) fn open(name: &'static str, platform: Platform, store: Store, config: Config) -> Result<Self> {
        let (bytes, now) = (config.retention.sample_bytes, config.clock.now());
        Ok(Self(Arc::new(Shared {
            samples: platform.open_archive(name, "samples", bytes - bytes / PROFILE_SHARE, now)?,
            profiles: platform.open_archive(name, "profiles", bytes / PROFILE_SHARE, now)?,
            ranking: Ranking::default(),
            program_lists: ProgramLists::default(),
            rules: RuleCache::default(),
            symbols: SymbolCaches::default(),
            owners: OwnerCache::default(),
            settings: ProjectSettings::default(),
            platform,
            store,
            config,
        })))
    }

    /// The time in seconds since 1970.
    pub(crate) fn now(&self) -> u64 {
        self.config.clock.now()
    }

    /// Runs one transaction on a blocking thread, and returns once it is on the disk.
    pub(crate) async fn write<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Service, &mut Txn) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (service, mut txn) = (self.clone(), self.store.begin().await);
        let (txn, value) = blocking(move || work(&service, &mut txn).map(|value| (txn, value))).await?;
        txn.commit().await?;
        Ok(value)
    }
}
