//! What time brings about: retention, the search for correlations, and the budget of investigations.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use inquest_bucket_engine::stats::{HOUR_SECONDS, day_of};
use inquest_platform::{Error, Result, Task, TaskQueue, Txn, blocking, ids};
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::v1::Blob;
use tonic::Status;

use crate::config::days;
use crate::correlations::Baseline;
use crate::desk::Desk;
use crate::ranking::{Ids, Row};
use crate::records::{self, Bucket, Program, Spending, Stored};
use crate::{Service, investigations, policy};

const INTERVAL: Duration = Duration::from_secs(60);
const BUCKETS_PER_TRANSACTION: usize = 200;
/// Bounds the time that one round spends on correlations.
const COMPARISONS_PER_ROUND: usize = 20;

pub(crate) static EXTENSIONS: TaskQueue<Extension> = TaskQueue::new("blob-extensions");

/// Blobs that samples refer to, and that ingest has stored for a short time only.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Extension {
    #[prost(string, tag = "1")]
    program: String,
    #[prost(message, repeated, tag = "2")]
    blobs: Vec<Blob>,
}

pub(crate) async fn run(service: Service) -> Result<()> {
    let (mut jumps, mut next_sweep) = (service.config.clock.jumps(), 0);
    loop {
        let now = service.config.clock.now();
        if now >= next_sweep {
            next_sweep = now + HOUR_SECONDS;
            service.write(move |service, txn| sweep(service, txn, now)).await?;
        }
        let due = service.ranking.lowest(None, usize::MAX, |row| (row.next_expiry <= now).then_some(()));
        visit(&service, due, Desk::age).await?;
        visit(&service, surplus(&service), |desk, txn, id| {
            desk.remove_bucket(txn, id, "It was removed to make room for buckets that were hit later.".into())
        })
        .await?;
        compare(&service).await?;
        let programs = service.ranking.each(|program, _| Some(program.clone()));
        for of_project in
            programs.chunk_by(|a, b| a.project() == b.project()).map(<[_]>::to_vec).collect::<Vec<_>>()
        {
            service.write(move |service, txn| policy::open_for_waiting(service, txn, &of_project)).await?;
        }
        let _ = tokio::time::timeout(INTERVAL, jumps.changed()).await;
    }
}

/// Removes old samples, programs that have long had no bucket, and old investigations.
fn sweep(service: &Service, txn: &mut Txn, now: u64) -> Result<()> {
    let retention = &service.config.retention;
    service.samples.expire(now, days(retention.sample_days))?;
    service.profiles.expire(now, days(retention.sample_days))?;
    let oldest = now.saturating_sub(days(retention.bucket_days));
    for name in service.ranking.each(|name, rows| rows.is_empty().then(|| name.clone())) {
        if Program::require(txn, &name, Program::ID)?.tally.seen.is_none_or(|(_, last)| last < oldest) {
            txn.delete(Program::key(&name, Program::ID));
            let service = service.clone();
            txn.on_apply(move || service.ranking.forget(&name));
        }
    }
    investigations::remove_older(&service.store, txn, oldest)
}

/// Works on those of the buckets that are still there, a few at a time, so that reports need not wait.
async fn visit(
    service: &Service,
    buckets: Ids,
    work: fn(&mut Desk, &mut Txn, u64) -> Result<()>,
) -> Result<()> {
    for (program, ids) in buckets {
        for ids in ids.chunks(BUCKETS_PER_TRANSACTION) {
            let (program, ids) = (program.clone(), ids.to_vec());
            let visit = move |service: &Service, txn: &mut Txn| {
                let mut desk = Desk::open(service, txn, &program)?;
                for id in ids {
                    if desk.resolve(txn, id)? == Some(id) {
                        work(&mut desk, txn, id)?;
                    }
                }
                desk.close(txn)
            };
            service.write(visit).await?;
        }
    }
    Ok(())
}

/// The buckets beyond the limit, from the projects that have most: those idle longest, and last those that a
/// person has decided on.
fn surplus(service: &Service) -> Ids {
    let mut counts: HashMap<ProjectName, usize> = HashMap::new();
    for (project, count) in service.ranking.each(|name, rows| Some((name.project().clone(), rows.len()))) {
        *counts.entry(project).or_default() += count;
    }
    let share = fair_share(counts.values().copied().collect(), service.config.retention.max_buckets);
    let oldest = |(project, count): (ProjectName, usize)| {
        let rank = |row: &Row| Some((row.is_decided, row.active_time, row.count));
        service.ranking.lowest(Some(&Programs::All(project)), count.saturating_sub(share), rank)
    };
    counts.into_iter().flat_map(oldest).collect()
}

/// The most that any project may keep, if those with fewer keep all of theirs.
fn fair_share(mut counts: Vec<usize>, mut room: usize) -> usize {
    counts.sort_unstable();
    for (served, count) in counts.iter().enumerate() {
        let share = room / (counts.len() - served);
        if *count > share {
            return share;
        }
        room -= count;
    }
    usize::MAX
}

async fn compare(service: &Service) -> Result<()> {
    let due = service
        .ranking
        .lowest(None, COMPARISONS_PER_ROUND, |row| row.awaits_comparison.then_some(Reverse(row.count)));
    for (program, ids) in due {
        let (reader, name) = (service.clone(), program.clone());
        let comparisons = blocking(move || {
            let baseline = Baseline::load(&reader, &name)?;
            let compare = |id| {
                let bucket = Bucket::load(&reader.store, &name, id)?.unwrap_or_default();
                Ok((id, baseline.compare(&reader, &bucket)?))
            };
            ids.into_iter().map(compare).collect::<Result<Vec<_>>>()
        })
        .await?;
        let note = move |service: &Service, txn: &mut Txn| {
            let mut desk = Desk::open(service, txn, &program)?;
            for (id, comparison) in comparisons {
                // With no budget left, a finding waits for a later round.
                let may_tell = desk.may_alert() || service.config.alerts_per_hour == 0;
                if may_tell && desk.resolve(txn, id)? == Some(id) {
                    desk.note_comparison(txn, id, &comparison)?;
                }
            }
            desk.close(txn)
        };
        service.write(note).await?;
    }
    Ok(())
}

/// Lets the blobs of new samples live as long as those do, as far as the project has room for them.
pub(crate) fn keep_blobs(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    mut blobs: Vec<Blob>,
) -> Result<()> {
    if blobs.is_empty() {
        return Ok(());
    }
    let (retention, today) = (&service.config.retention, days(day_of(service.config.clock.now())));
    let key = records::spending(program.project(), "blobs")?;
    let mut spending: Spending = txn.get(&key)?.unwrap_or_default();
    let mut room = retention
        .attachment_bytes
        .saturating_sub(spending.since(today.saturating_sub(days(retention.sample_days))));
    blobs.retain(|blob| room.checked_sub(blob.size_bytes).map(|left| room = left).is_some());
    *spending.amounts.entry(today).or_default() += blobs.iter().map(|blob| blob.size_bytes).sum::<u64>();
    txn.put(key, &spending);
    EXTENSIONS.enqueue(txn, program, &ids::random(), &Extension { program: program.to_string(), blobs })
}

pub(crate) async fn extend_blobs(service: Service, task: Task<Extension>) -> Result<(), Status> {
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
