//! Runs the follow-ups of a unit of work, and writes its rows.

use inquest_platform::{Result, Txn};

use super::history::History;
use super::membership::{self, MembershipChanges};
use super::owners::OwnerFinder;
use super::{Followups, UnitOfWork, alerts, expiry};
use crate::investigations::policy::{self, BucketsToInvestigate};
use crate::ranking::Row;
use crate::{Service, symbols};

/// The order matters: each step may queue work for a later one.
pub(crate) fn commit(
    service: &Service,
    txn: &mut Txn,
    mut work: UnitOfWork,
    followups: Followups,
) -> Result<()> {
    let Followups { mut history, mut advice, mut candidates, membership } = followups;
    for &id in &membership.rearranged {
        membership::recount(&mut work, txn, id)?;
        advice.refresh_bucket(&mut work, txn, id)?;
    }
    assign_owners(service, &mut work, txn, &membership)?;
    for id in history.hit_buckets() {
        alerts::check_spike(service, &mut work, txn, &mut history, &mut candidates, id)?;
    }
    expiry::trim_edited(service, &mut work, txn, &mut history, &mut advice)?;
    advice.publish(&mut work, txn, &mut history, service.samples.start())?;
    history.publish(&mut work, txn, &service.config)?;
    work.save_traces(txn);
    open_investigations(service, &mut work, txn, &history, candidates)?;
    for (old, new) in membership.renamed {
        symbols::follow(txn, &work.name, old, Some(new))?;
    }
    // A record must not refer to a sample that a power loss could destroy. Losing a profile does no harm.
    service.samples.sync()?;

    let (service, name, mut rows) = (service.clone(), work.name.clone(), Vec::new());
    work.save(txn, |id, bucket| {
        rows.push((id, bucket.and_then(|it| Row::of(it, &service.config.retention))))
    });
    txn.on_apply(move || service.ranking.update(&name, rows));
    Ok(())
}

/// Finds the owners of the buckets whose first trace may have changed.
fn assign_owners(
    service: &Service,
    work: &mut UnitOfWork,
    txn: &Txn,
    changes: &MembershipChanges,
) -> Result<()> {
    if changes.rearranged.is_empty() && changes.created.is_empty() {
        return Ok(());
    }
    let finder = OwnerFinder::load(service, txn, &work.name)?;
    for &id in changes.rearranged.union(&changes.created) {
        if work.resolve(txn, id)? == Some(id) {
            finder.assign(work, txn, id)?;
        }
    }
    Ok(())
}

fn open_investigations(
    service: &Service,
    work: &mut UnitOfWork,
    txn: &mut Txn,
    history: &History,
    candidates: BucketsToInvestigate,
) -> Result<()> {
    for id in candidates {
        let bucket = work.buckets.edit(txn, id)?;
        let Some(plan) = policy::plan_for(service, txn, &work.name, bucket)? else { continue };
        let tracing_context = history.tracing_context(id).unwrap_or_default();
        tracing_context.in_scope(|| policy::open(service, txn, &work.name, bucket, plan))?;
    }
    Ok(())
}
