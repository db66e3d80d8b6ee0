//! The hooks through which a service takes part in an erasure.

use async_trait::async_trait;
use inquest_proto::internal::ErasureScope;

use super::ErasureTxn;
use crate::Result;

/// The service-specific steps of an erasure.
#[async_trait]
pub trait Eraser: Send + Sync + 'static {
    /// The service's tables whose keys are created by [`Key::in_index`](crate::Key::in_index).
    fn index_tables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Waits until the service is ready for [`Eraser::erase`].
    async fn prepare(&self, _: &ErasureScope) -> Result<()> {
        Ok(())
    }

    /// Deletes the erasure's target. This is called until it has succeeded once, and may block.
    fn erase(&self, _: &mut ErasureTxn<'_>) -> Result<()> {
        Ok(())
    }

    /// Deletes the data of the erasure's dependents, except for records that are keyed by a dependent's id, which the
    /// platform deletes. This is called several times, and may block.
    fn erase_dependents(&self, _: &mut ErasureTxn<'_>) -> Result<()> {
        Ok(())
    }

    /// Deletes the erased data from the service's archives and caches. Returns the names of the project's blobs that
    /// the archives and caches still refer to.
    async fn scrub(&self, _: &ErasureScope) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// The eraser for a service that stores only records.
pub(super) struct RecordsOnly;

impl Eraser for RecordsOnly {}
