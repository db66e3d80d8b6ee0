//! Erases data permanently.
//!
//! An erasure is a record in the registry (`records`). One process is the `coordinator`. It asks each `replica` to
//! delete its records, erases the `messages` from the bus, asks the replicas to rewrite their files, and deletes the
//! blobs that only erased data referred to. Every step is idempotent, so after any failure the coordinator starts
//! again.
//!
//! This module deletes the records under a program's keys. A service deletes its other data with an [`Eraser`].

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
pub use transaction::{ErasureTxn, blob_names};

use crate::{Platform, Result, Store, bus::WORK, consume::settled, lock};

impl Platform {
    /// Registers a service's eraser. Call this before the server starts serving.
    pub fn add_eraser(&self, service: &'static str, eraser: impl Eraser) {
        lock(&self.erasure.erasers).insert(service, Arc::new(eraser));
        // An eraser holds its service's store, whose lock must be released at shutdown.
        let (erasers, stopping) = (self.erasure.erasers.clone(), self.stopping().clone());
        self.track(async move {
            stopping.cancelled().await;
            lock(&erasers).remove(service);
        });
    }

    /// Makes this service's first replica the coordinator of all erasures. Exactly one service must call this.
    pub fn coordinate_erasures(&self, store: &Store) {
        if self.replica().is_first() {
            self.spawn("the erasures", coordinator::run(self.clone(), store.clone()));
        }
    }

    /// Returns once the work that is waiting now has been handled, and the resulting tasks have finished.
    pub async fn until_work_is_settled(&self, store: &Store) -> Result<()> {
        settled::until_settled(store, &**self.log(WORK)).await
    }
}
