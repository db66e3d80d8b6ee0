//! Erases data for good.
//!
//! An erasure is a record in the registry (`records`). One process is the `coordinator`: it has each `replica` remove
//! its records, takes the `messages` off the bus, has the replicas rewrite their files, and deletes the blobs that only
//! erased data referred to. Every step can be repeated, so after any failure the coordinator starts over.
//!
//! What lies under a program's keys is removed here. A service adds the rest with an [`Eraser`].

mod coordinator;
mod erasing;
mod messages;
pub(crate) mod records;
pub(crate) mod replica;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
pub use erasing::{Erasing, blob_names};
use inquest_proto::internal::Reach;
pub(crate) use messages::Screens;
pub use records::Erasures;
use tokio_util::sync::CancellationToken;

use crate::{Error, Platform, Result, Store, bus::WORK, consume::settled, lock};

/// A service's own part in an erasure.
#[async_trait]
pub trait Eraser: Send + Sync + 'static {
    /// Its tables whose keys are made by [`Key::in_index`](crate::Key::in_index).
    fn index_tables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Waits until the service is ready for [`Eraser::erase`].
    async fn prepare(&self, _: &Reach) -> Result<()> {
        Ok(())
    }

    /// Removes the erasure's target. It is called until it has succeeded once, and may block.
    fn erase(&self, _: &mut Erasing<'_>) -> Result<()> {
        Ok(())
    }

    /// Removes what belongs to the erasure's dependents, beside the records that have their ids as keys. It is
    /// called several times, and may block.
    fn erase_dependents(&self, _: &mut Erasing<'_>) -> Result<()> {
        Ok(())
    }

    /// Removes what is erased from the service's archives and caches. It returns the names of the project's blobs that
    /// the remaining content of those refers to.
    async fn scrub(&self, _: &Reach) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// For a service that keeps nothing but records.
struct RecordsOnly;

impl Eraser for RecordsOnly {}

/// What a process knows of erasures.
#[derive(Clone, Default)]
pub(crate) struct Local {
    erasers: Arc<Mutex<BTreeMap<&'static str, Arc<dyn Eraser>>>>,
    pub(crate) screens: Screens,
    /// Fires once the process has applied the erasures that it missed. Consumers, tasks and outboxes wait for that,
    /// so that they neither spread erased data nor store new data that would then be erased.
    pub(crate) caught_up: CancellationToken,
    /// Fires once the process answers calls, and its services are in the registry.
    pub(crate) serving: CancellationToken,
}

impl Platform {
    fn eraser(&self, service: &str) -> Result<Arc<dyn Eraser>> {
        let eraser = lock(&self.erasure.erasers).get(service).cloned();
        match self.stopping().is_cancelled() {
            true => Err(Error::Stopping),
            false => Ok(eraser.unwrap_or_else(|| Arc::new(RecordsOnly))),
        }
    }

    /// Starts `work` once this process has applied the erasures that it missed.
    pub(crate) fn after_erasures<F: Future<Output = Result<()>>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<()>> + use<F> {
        let (caught_up, stopping) = (self.erasure.caught_up.clone(), self.stopping().clone());
        async move {
            match stopping.run_until_cancelled(caught_up.cancelled()).await {
                Some(()) => work.await,
                None => Ok(()),
            }
        }
    }

    pub fn erasures(&self) -> Erasures {
        Erasures(self.clone())
    }

    /// Call this before the server serves.
    pub fn add_eraser(&self, service: &'static str, eraser: impl Eraser) {
        lock(&self.erasure.erasers).insert(service, Arc::new(eraser));
        // An eraser holds its service's store, whose lock must be given up at the end.
        let (erasers, stopping) = (self.erasure.erasers.clone(), self.stopping().clone());
        self.track(async move {
            stopping.cancelled().await;
            lock(&erasers).remove(service);
        });
    }

    /// Has the first replica of this service carry out the installation's erasures. One service must call this.
    pub fn coordinate_erasures(&self, store: &Store) {
        if self.replica().is_first() {
            self.spawn("the erasures", coordinator::run(self.clone(), store.clone()));
        }
    }

    /// Returns once the work that waits now has been handled, and the tasks that it has led to are done.
    pub async fn until_work_is_settled(&self, store: &Store) -> Result<()> {
        settled::until_settled(store, &**self.log(WORK)).await
    }
}
