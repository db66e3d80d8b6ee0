//! The task that updates buckets' owners when a build has a new CODEOWNERS file.

use std::sync::Arc;

use inquest_bucket_engine::stats::Releases;
use inquest_platform::{Error, Key, Result, Task, TaskQueue, Txn};
use inquest_proto::internal::v1::FileOwners;
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{Blob, Build};

use tonic::Status;

use crate::Service;
use crate::buckets::{owners::OwnerFinder, visit};
use crate::codeowners::{files_key, source_key};

pub(crate) static UPDATES: TaskQueue<Update> = TaskQueue::new("owner-updates");

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Update {
    #[prost(string, tag = "1")]
    program: String,
    /// `None` for a build without CODEOWNERS.
    #[prost(message, optional, tag = "2")]
    blob: Option<Blob>,
}

/// Queues the task that applies a build's owners, unless the build is a hotfix or older than the current one.
pub(crate) fn adopt_build(txn: &mut Txn, program: &ProgramName, build: &Build) -> Result<()> {
    let mut releases = Releases::default();
    let latest: Option<String> = txn.get(&version_key(program))?;
    latest.iter().chain([&build.version]).for_each(|version| releases.record(version, 0));
    if latest.is_some() && (!build.hotfix_of.is_empty() || releases.latest_first()[0] != build.version) {
        return Ok(());
    }
    txn.put(version_key(program), &build.version);
    if build.owners.is_none() && txn.get::<String>(&source_key(program))?.is_none() {
        return Ok(());
    }
    UPDATES.enqueue(txn, program, "", &Update { program: program.to_string(), blob: build.owners.clone() })
}

/// Stores the new owners and updates all buckets. After a restart the task starts from scratch, which is safe.
pub(crate) async fn update(service: Service, task: Task<Update>) -> Result<(), Status> {
    let program = ProgramName::parse(&task.input.program)?;
    let files: Option<(String, FileOwners)> = match &task.input.blob {
        Some(blob) => match service.platform.blobs().get_message(program.project(), blob).await {
            // The next build will supply the owners again.
            Err(Error::BlobMissing(_)) => {
                return Ok(service.write(move |_, txn| task.finish(txn).map(drop)).await?);
            }
            files => Some((blob.name.clone(), files?)),
        },
        None => None,
    };
    let (task, name) = (Arc::new(task), program.clone());
    let storing = task.clone();
    let store = move |_: &Service, txn: &mut Txn| {
        match files {
            _ if !storing.is_current(txn)? => {}
            Some((source, files)) => {
                txn.put(source_key(&name), &source);
                txn.put(files_key(&name), &files);
            }
            None => [source_key(&name), files_key(&name)].into_iter().for_each(|key| txn.delete(key)),
        }
        Ok::<_, Error>(())
    };
    service.write(store).await?;
    let buckets = service.ranking.lowest(Some(&Programs::One(program)), usize::MAX, |_| Some(()));
    visit(&service, buckets, |service, work, txn, followups, id| {
        OwnerFinder::load(service, txn, &work.name)?.reassign(work, txn, &mut followups.history, id)
    })
    .await?;
    Ok(service.write(move |_, txn| task.finish(txn).map(drop)).await?)
}

/// The key of the version of the build whose owners are in use.
fn version_key(program: &ProgramName) -> Key {
    Key::new(program, "owners-version")
}
