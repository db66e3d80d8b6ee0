//! Lets the blobs of samples outlive the day for which ingest stores them. When a project's room for them is full,
//! its oldest ones go early.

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
/// A [`Kept`] for each blob, by its name.
const KEPT: &str = "kept-blobs";
/// An eviction frees this part of the room besides, so that the next one is not due at once.
const HEADROOM_SHARE: u64 = 20;

/// Blobs that samples refer to, and that ingest has stored for a short time only.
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
    /// Its samples need it no longer than this.
    #[prost(message, required, tag = "2")]
    expiry: Timestamp,
    /// The start of the day on which it was last kept, in seconds since 1970.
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
    // Samples go at the end of their last day.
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

/// Notes blobs as kept, and has room made if they may have filled it.
fn record(service: &Service, txn: &mut Txn, program: &ProgramName, kept: &[Kept]) -> Result<()> {
    let (project, key) = (program.project(), records::usage(program.project(), "blobs"));
    let mut usage: Usage = txn.get(&key)?.unwrap_or_default();
    for kept in kept {
        txn.put(Key::new(program, KEPT).text(&kept.blob.name), kept);
        *usage.amounts.entry(kept.day).or_default() += kept.blob.size_bytes;
    }
    // This counts a blob each time that it is kept. The eviction sets the sum right.
    // Queuing the task again would cancel it, so one that is under way is left to finish.
    if usage.since(first_day(service)) > service.config.retention.attachment_bytes
        && !EVICTIONS.is_queued_for_project(txn, project, "room")?
    {
        EVICTIONS.enqueue_for_project(txn, project, "room", &project.id().to_owned())?;
    }
    txn.put(key, &usage);
    Ok(())
}

/// Removes a project's oldest blobs until the rest fit its room.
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
        // Blobs that came meanwhile may have filled the room again.
        match task.finish(txn)? && !surplus.is_empty() {
            true => EVICTIONS.enqueue_for_project(txn, &project, "room", &task.input),
            false => Ok(()),
        }
    };
    Ok(service.write(finish).await?)
}

/// Forgets a blob that an erasure is about to remove.
pub(crate) fn forget(txn: &mut Txn, program: &ProgramName, blob: &str) {
    txn.delete(Key::new(program, KEPT).text(blob));
}

/// Forgets the blobs that have expired.
pub(crate) fn forget_expired(service: &Service, txn: &mut Txn) -> Result<()> {
    for row in service.store.scan_table::<Kept>(KEPT) {
        let (key, kept) = row?;
        if kept.day < first_day(service) {
            txn.delete(key);
        }
    }
    Ok(())
}

/// The blobs that do not fit the room, and what the newer ones take. A blob that several programs keep counts once.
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

/// The start of the first day whose samples are still kept.
fn first_day(service: &Service) -> u64 {
    days(day_of(service.now()).saturating_sub(service.config.retention.sample_days))
}
