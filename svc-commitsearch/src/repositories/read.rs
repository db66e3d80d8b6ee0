//! Opens a repository with its index and origin, and runs work on it on a blocking thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use inquest_commitsearch_engine::Repository;
use inquest_platform::blocking;

use super::origin::ListedOrigin;
use super::{Address, Repositories};
use crate::Error;

impl Repositories {
    /// Runs `work` on a repository. The address is checked each time, because symbolic links and settings can change.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        address: &Address,
        work: impl FnOnce(&Repository) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (this, address) = (self.clone(), address.clone());
        let permit = self.readers.clone().acquire_owned().await;
        blocking(move || {
            let _permit = permit;
            // Catch panics, so that an investigation gets a result even if a repository triggers a bug in the engine.
            catch_unwind(AssertUnwindSafe(|| work(&this.open(&address)?))).unwrap_or(Err(Error::Panicked))
        })
        .await
    }

    /// Opens a repository. This function blocks, so call it only on a blocking thread, as [`Repositories::read`] does.
    pub(crate) fn open(&self, address: &Address) -> Result<Repository, Error> {
        let repository = match &address.remote {
            Some(remote) => Repository::open(&self.mirror(&address.project, remote, false)?)?,
            None => self.open_path(&address.project, &address.path)?,
        };
        let own = || self.cache.join(address.project.id()).join("index");
        let origin = Arc::new(ListedOrigin::of(self, address, &repository));
        Ok(repository
            .with_origin(origin)
            .with_index(Some(self.config.shared_index.clone().unwrap_or_else(own))))
    }
}
