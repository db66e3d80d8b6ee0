//! Extends the lifetime of samples' blobs, which ingest stores for only a day. When a project's quota for them is full,
//! its oldest blobs are deleted early.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use inquest_bucket_engine::stats::day_of;
use inquest_platform::{Error, Key, Result, Task, TaskQueue, Txn, ids};
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::{Timestamp, time, v1::Blob};
use tonic::Status;

use crate::Service;
use crate::config::days;
use crate::records::{self, Usage};

pub(crate) static EXTENSIONS: TaskQueue<Extension> = TaskQueue::new("blob-extensions");
pub(crate) static EVICTIONS: TaskQueue<String> = TaskQueue::new("blob-evictions");
/// The table with a [`Kept`] for each blob, by name.
const KEPT: &str = "kept-blobs";
/// An eviction frees an extra one part in this many of the quota, so that the next eviction is not needed immediately.
const HEADROOM_SHARE: u64 = 20;

/// A task's input: blobs that samples refer to, and that ingest has stored only for a short time.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Extension {
    #[prost(string, tag = "1")]
    program: String,
    #[prost(message, repeated, tag = "2")]
    blobs: Vec<Blob>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Kept {
    #[prost(message, required, tag = "1")]
    blob: Blob,
    /// The blob's samples do not need it after this time.
    #[prost(message, required, tag = "2")]
    expiry: Timestamp,
    /// The start of the day on which the blob's lifetime was last extended, in seconds since 1970.
    #[prost(uint64, tag = "3")]
    day: u64,
}

/// The blobs that one transaction wants to keep for as long as samples live.
#[derive(Default)]
pub(crate) struct KeptBlobs(Vec<Blob>);

impl KeptBlobs {
    pub(crate) fn add(&mut self, blob: &Blob) {
        if !self.0.contains(blob) {
            self.0.push(blob.clone());
        }
    }

    /// Queues the task that extends the blobs' lifetimes.
    pub(crate) fn enqueue(self, service: &Service, txn: &mut Txn, program: &ProgramName) -> Result<()> {
        let Self(mut blobs) = self;
        blobs.retain(|blob| blob.size_bytes <= service.config.retention.attachment_bytes);
        if blobs.is_empty() {
            return Ok(());
        }
        EXTENSIONS.enqueue(txn, program, &ids::random(), &Extension { program: program.to_string(), blobs })
    }
}

pub(crate) async fn extend(service: Service, task: Task<Extension>) -> Result<(), Status> {
    let program = ProgramName::parse(&task.input.program)?;
    // Samples expire at the end of their last day.
    let lifetime = Duration::from_secs(days(service.config.retention.sample_days + 1));
    let (mut kept, day) = (Vec::new(), days(day_of(service.now())));
    for blob in &task.input.blobs {
        match service.platform.blobs().extend(program.project(), blob, lifetime).await {
            Ok(()) => kept.push(Kept {
                blob: blob.clone(),
                expiry: time::timestamp(SystemTime::now() + lifetime),
                day,
            }),
            Err(Error::BlobMissing(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let finish = move |service: &Service, txn: &mut Txn| match task.finish(txn)? {
        true => record(service, txn, &program, &kept),
        false => Ok(()),
    };
    Ok(service.write(finish).await?)
}

/// Records the kept blobs, and queues an eviction if they may have exceeded the quota.
fn record(service: &Service, txn: &mut Txn, program: &ProgramName, kept: &[Kept]) -> Result<()> {
    let (project, key) = (program.project(), records::usage(program.project(), "blobs"));
    let mut usage: Usage = txn.get(&key)?.unwrap_or_default();
    for kept in kept {
        txn.put(Key::new(program, KEPT).text(&kept.blob.name), kept);
        *usage.amounts.entry(kept.day).or_default() += kept.blob.size_bytes;
    }
    // A blob is counted each time that it is kept, so the sum may be too high until the eviction corrects it. Queuing
    // the task again would cancel it, so a running eviction is left to finish.
    if usage.since(first_day(service)) > service.config.retention.attachment_bytes
        && !EVICTIONS.is_queued_for_project(txn, project, "room")?
    {
        EVICTIONS.enqueue_for_project(txn, project, "room", &project.id().to_owned())?;
    }
    txn.put(key, &usage);
    Ok(())
}

/// Deletes a project's oldest blobs until the rest fit its quota.
pub(crate) async fn evict(service: Service, task: Task<String>) -> Result<(), Status> {
    let project = ProjectName::new(&task.input)?;
    let programs = Programs::All(project.clone());
    let rows = service.store.scan_programs::<Kept>(&programs, KEPT).collect::<Result<Vec<_>>>()?;
    let (surplus, _) = split(&service, rows.iter().map(|(_, kept)| kept));
    let expiries =
        surplus.iter().filter_map(|kept| Some((kept.blob.clone(), time::system_time(kept.expiry)?)));
    service.platform.blobs().delete_unless_kept_longer(&project, expiries.collect()).await?;

    let gone: HashMap<_, _> = surplus.into_iter().map(|kept| (kept.blob.name.clone(), order(kept))).collect();
    let finish = move |service: &Service, txn: &mut Txn| {
        let mut left = Vec::new();
        for row in service.store.scan_programs::<Kept>(&programs, KEPT) {
            match row? {
                (key, kept) if gone.get(&kept.blob.name).is_some_and(|last| order(&kept) <= *last) => {
                    txn.delete(key)
                }
                (_, kept) => left.push(kept),
            }
        }
        let (surplus, usage) = split(service, left.iter());
        txn.put(records::usage(&project, "blobs"), &usage);
        // Blobs that arrived meanwhile may have exceeded the quota again.
        match task.finish(txn)? && !surplus.is_empty() {
            true => EVICTIONS.enqueue_for_project(txn, &project, "room", &task.input),
            false => Ok(()),
        }
    };
    Ok(service.write(finish).await?)
}

/// Deletes the record of a blob that an erasure is about to delete.
pub(crate) fn forget(txn: &mut Txn, program: &ProgramName, blob: &str) {
    txn.delete(Key::new(program, KEPT).text(blob));
}

/// Deletes the records of the blobs that have expired.
pub(crate) fn forget_expired(service: &Service, txn: &mut Txn) -> Result<()> {
    for row in service.store.scan_table::<Kept>(KEPT) {
        let (key, kept) = row?;
        if kept.day < first_day(service) {
            txn.delete(key);
        }
    }
    Ok(())
}

/// Returns the blobs that do not fit the quota, and the usage of the newer ones that do. A blob that several programs
/// keep counts once.
fn split<'k>(service: &Service, rows: impl Iterator<Item = &'k Kept>) -> (Vec<&'k Kept>, Usage) {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|kept| Reverse(order(kept)));
    let mut seen = HashSet::new();
    rows.retain(|kept| seen.insert(&kept.blob.name));

    let quota = service.config.retention.attachment_bytes;
    let (mut bytes, mut usage) = (0, Usage::default());
    let fitting = rows.iter().take_while(|kept| {
        bytes += kept.blob.size_bytes;
        bytes <= quota - quota / HEADROOM_SHARE || bytes == kept.blob.size_bytes
    });
    let surplus = rows.split_off(fitting.count());
    rows.iter().for_each(|kept| *usage.amounts.entry(kept.day).or_default() += kept.blob.size_bytes);
    (surplus, usage)
}

fn order(kept: &Kept) -> (i64, i32) {
    (kept.expiry.seconds, kept.expiry.nanos)
}

/// The start of the oldest day whose samples have not expired.
fn first_day(service: &Service) -> u64 {
    days(day_of(service.now()).saturating_sub(service.config.retention.sample_days))
}
