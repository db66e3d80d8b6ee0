//! Periodic work: expiry, the search for correlations, and opening the investigations that were waiting for budget.

use std::collections::HashMap;
use std::time::Duration;

use inquest_bucket_engine::stats::HOUR_SECONDS;
use inquest_platform::{Error, Result, Txn};
use inquest_proto::names::{Programs, ProjectName};

use crate::buckets::{expiry, visit};
use crate::config::days;
use crate::ranking::{Ids, Row};
use crate::records::{Program, Stored};
use crate::{Service, correlations, investigations, sample_blobs};

const INTERVAL: Duration = Duration::from_secs(60);
/// Without this limit, a client that names a new program in every report would leave a record of each for months.
const MAX_EMPTY_PROGRAMS: usize = 1000;

pub(crate) async fn run(service: Service) -> Result<()> {
    let (mut clock_changes, mut next_sweep) = (service.config.clock.clock_changes(), 0);
    loop {
        match run_round(&service, &mut next_sweep).await {
            // Corruption may have destroyed a record that others refer to. Reports must still be counted.
            Err(error @ Error::Corrupt(_)) => tracing::error!(%error, "a round of maintenance stopped early"),
            result => result?,
        }
        let _ = tokio::time::timeout(INTERVAL, clock_changes.changed()).await;
    }
}

async fn run_round(service: &Service, next_sweep: &mut u64) -> Result<()> {
    let now = service.now();
    let due = service.ranking.lowest(None, usize::MAX, |row| (row.next_expiry <= now).then_some(()));
    visit(service, due, |service, work, txn, followups, id| {
        expiry::expire_if_idle(work, txn, &mut followups.advice, &service.config, id)
    })
    .await?;
    visit(service, surplus(service), |service, work, txn, followups, id| {
        let summary = "It was removed to make room for buckets that were hit later.".into();
        expiry::expire(work, txn, &mut followups.advice, &service.config, id, summary)
    })
    .await?;
    if now >= *next_sweep {
        *next_sweep = now + HOUR_SECONDS;
        service.write(move |service, txn| sweep(service, txn, now)).await?;
    }
    correlations::compare_due(service).await?;
    service.settings.refresh(&service.platform).await;
    let programs = service.ranking.each(|program, _| Some(program.clone()));
    for of_project in
        programs.chunk_by(|a, b| a.project() == b.project()).map(<[_]>::to_vec).collect::<Vec<_>>()
    {
        service
            .write(move |service, txn| investigations::open_for_waiting(service, txn, &of_project))
            .await?;
    }
    Ok(())
}

/// Deletes old samples, old investigations, and programs that have had no bucket for a long time.
fn sweep(service: &Service, txn: &mut Txn, now: u64) -> Result<()> {
    let retention = &service.config.retention;
    service.samples.expire(now, days(retention.sample_days))?;
    service.profiles.expire(now, days(retention.sample_days))?;
    sample_blobs::forget_expired(service, txn)?;
    let oldest = now.saturating_sub(days(retention.bucket_days));
    let empty = service.ranking.each(|name, rows| rows.is_empty().then(|| name.clone()));
    let by_project = empty.chunk_by(|a, b| a.project() == b.project());
    for (position, name) in by_project.flat_map(|names| names.iter().cloned().enumerate()) {
        let seen = Program::require(txn, &name, Program::ID)?.tally.seen;
        if position >= MAX_EMPTY_PROGRAMS || seen.is_none_or(|(_, last)| last < oldest) {
            txn.delete(Program::key(&name, Program::ID));
            let service = service.clone();
            txn.on_apply(move || service.ranking.forget(&name));
        }
    }
    investigations::remove_older(&service.store, txn, oldest)
}

/// The buckets to delete to stay within the limit, taken from the projects that have most. Those idle longest go first,
/// and triaged buckets go last.
fn surplus(service: &Service) -> Ids {
    let mut counts: HashMap<ProjectName, usize> = HashMap::new();
    for (project, count) in service.ranking.each(|name, rows| Some((name.project().clone(), rows.len()))) {
        *counts.entry(project).or_default() += count;
    }
    let share = fair_share(counts.values().copied().collect(), service.config.retention.max_buckets);
    let oldest = |(project, count): (ProjectName, usize)| {
        let rank = |row: &Row| Some((row.is_triaged, row.active_time, row.count));
        service.ranking.lowest(Some(&Programs::All(project)), count.saturating_sub(share), rank)
    };
    counts.into_iter().flat_map(oldest).collect()
}

/// The most buckets that any project may keep, given that projects with fewer keep all of theirs.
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
