//! Assigns each bucket the code owners of its blamed file.

use std::sync::Arc;

use inquest_bucket_engine::{BucketId, stats::DAY_SECONDS};
use inquest_platform::Result;
use inquest_proto::names::ProgramName;

use super::UnitOfWork;
use super::history::{Change, History};
use crate::Service;
use crate::classifier::Classifier;
use crate::codeowners::Owners;
use crate::records::Read;

/// Holds a program's code owners and its classifier, or nothing if the program has no CODEOWNERS file.
pub(crate) struct OwnerFinder(Option<(Arc<Owners>, Classifier)>);

impl OwnerFinder {
    pub(crate) fn load(service: &Service, store: &impl Read, program: &ProgramName) -> Result<Self> {
        let Some(owners) = service.owners.of(store, program)? else { return Ok(Self(None)) };
        Ok(Self(Some((owners, Classifier::load(&service.rules, store, program)?))))
    }

    /// Sets a bucket's owners from its first trace.
    pub(super) fn assign(&self, work: &mut UnitOfWork, store: &impl Read, id: BucketId) -> Result<()> {
        let owners = match &self.0 {
            Some((owners, classifier)) => {
                let title = work.buckets.get(store, id)?.record.title.clone();
                let trace = work.trace(store, &title)?;
                owners.of(&trace, classifier.classify(&trace).blamed_frame)
            }
            None => Vec::new(),
        };
        if work.buckets.get(store, id)?.record.owners != owners {
            work.buckets.edit(store, id)?.record.owners = owners;
        }
        Ok(())
    }

    /// Sets a bucket's owners after CODEOWNERS has changed. New owners are notified of a bucket from the last day.
    pub(crate) fn reassign(
        &self,
        work: &mut UnitOfWork,
        store: &impl Read,
        history: &mut History,
        id: BucketId,
    ) -> Result<()> {
        let before = work.buckets.get(store, id)?.record.owners.clone();
        self.assign(work, store, id)?;
        let record = &work.buckets.get(store, id)?.record;
        let is_recent = record.is_open() && record.create_time + DAY_SECONDS > work.now;
        if is_recent && record.owners.iter().any(|owner| !before.contains(owner)) {
            let summary = format!("It now belongs to {}.", record.owners.join(", "));
            history.announce(id, Change::extending("bucket.created", "", summary));
        }
        Ok(())
    }
}
