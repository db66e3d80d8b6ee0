//! Erases data for good.
//!
//! An erasure is a record in the registry (`records`). One process is the `coordinator`: it has each `replica` remove
//! its records, takes the `messages` off the bus, has the replicas rewrite their files, and deletes the blobs that only
//! erased data referred to. Every step can be repeated, so after any failure the coordinator starts over.
//!
//! What lies under a program's keys is removed here. A service adds the rest with an [`Eraser`].

mod coordinator;
mod eraser;
mod messages;
pub(crate) mod records;
pub(crate) mod replica;
mod state;
mod transaction;

use std::sync::Arc;

pub use eraser::Eraser;
pub(crate) use messages::MessageFilters;
pub use records::Erasures;
pub(crate) use state::ErasureState;
pub use transaction::{Erasing, blob_names};

use crate::{Platform, Result, Store, bus::WORK, consume::settled, lock};

impl Platform {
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
