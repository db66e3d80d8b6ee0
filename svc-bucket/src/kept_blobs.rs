//! Lets the blobs of samples outlive the day for which ingest stores them.

use std::time::Duration;

use inquest_bucket_engine::stats::day_of;
use inquest_platform::{Error, Result, Task, TaskQueue, Txn, ids};
use inquest_proto::{names::ProgramName, v1::Blob};
use tonic::Status;

use crate::Service;
use crate::config::days;
use crate::records::{self, Spending};

pub(crate) static EXTENSIONS: TaskQueue<Extension> = TaskQueue::new("blob-extensions");

/// Blobs that samples refer to, and that ingest has stored for a short time only.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Extension {
    #[prost(string, tag = "1")]
    program: String,
    #[prost(message, repeated, tag = "2")]
    blobs: Vec<Blob>,
}

/// Lets the blobs of new samples live as long as those do, as far as the project has room for them.
pub(crate) fn keep(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    mut blobs: Vec<Blob>,
) -> Result<()> {
    if blobs.is_empty() {
        return Ok(());
    }
    let (retention, today) = (&service.config.retention, days(day_of(service.config.clock.now())));
    let key = records::spending(program.project(), "blobs");
    let mut spending: Spending = txn.get(&key)?.unwrap_or_default();
    let mut room = retention
        .attachment_bytes
        .saturating_sub(spending.since(today.saturating_sub(days(retention.sample_days))));
    blobs.retain(|blob| room.checked_sub(blob.size_bytes).map(|left| room = left).is_some());
    *spending.amounts.entry(today).or_default() += blobs.iter().map(|blob| blob.size_bytes).sum::<u64>();
    txn.put(key, &spending);
    EXTENSIONS.enqueue(txn, program, &ids::random(), &Extension { program: program.to_string(), blobs })
}

pub(crate) async fn extend(service: Service, task: Task<Extension>) -> Result<(), Status> {
    let program = ProgramName::parse(&task.input.program)?;
    // Samples go at the end of their last day.
    let lifetime = Duration::from_secs(days(service.config.retention.sample_days + 1));
    for blob in &task.input.blobs {
        match service.platform.blobs().extend(program.project(), blob, lifetime).await {
            Ok(()) | Err(Error::BlobMissing(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(service.write(move |_, txn| task.finish(txn).map(drop)).await?)
}
