//! The hooks through which a service takes part in an erasure.

use async_trait::async_trait;
use inquest_proto::internal::Reach;

use super::Erasing;
use crate::Result;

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
pub(super) struct RecordsOnly;

impl Eraser for RecordsOnly {}
