//! Merges and splits buckets, and decides which tickets, solutions and states go where.

use inquest_bucket_engine::{BucketId, VariantId};
use inquest_platform::Result;
use inquest_proto::v1::{bucket::State, event::Data};

use super::history::{Author, Change};
use super::{Followups, UnitOfWork, membership};
use crate::present;
use crate::records::{Bucket, Inherited, Read};

/// Moves all variants of `others` into a bucket, and pins them there.
pub(crate) fn merge(
    work: &mut UnitOfWork,
    store: &impl Read,
    followups: &mut Followups,
    id: BucketId,
    others: &[BucketId],
    author: &Author,
) -> Result<()> {
    for &other in others {
        for variant in work.buckets.get(store, other)?.variants.clone() {
            followups.membership.move_variant(work, store, variant, id)?;
            let variant = work.variants.edit(store, variant)?;
            variant.former_buckets.push(other);
            variant.record.reason = format!("Merged from bucket {other} on request.");
            variant.record.likeness = None;
        }
        absorb(work, store, id, other)?;
        keep_regression(work, store, id, other)?;
    }
    pin(work, store, id)?;
    let ids: Vec<String> = others.iter().map(ToString::to_string).collect();
    let change = Change::new(Data::BucketMerged, format!("Merged {} into it.", ids.join(", ")));
    followups.history.announce(id, change.involving(&work.name, others).by(author));
    Ok(())
}

/// Moves some of a bucket's variants into a new bucket, or back into the `former` bucket that they were merged from.
/// Returns the id of the bucket that receives them.
pub(crate) fn split(
    work: &mut UnitOfWork,
    store: &impl Read,
    followups: &mut Followups,
    id: BucketId,
    variants: &[VariantId],
    former: Option<BucketId>,
    author: &Author,
) -> Result<BucketId> {
    let target = match former {
        Some(former) => former,
        None => create_bucket_for(work, store, followups, variants[0])?,
    };
    let mut returning: Vec<BucketId> = Vec::new();
    for &variant in variants {
        followups.membership.move_variant(work, store, variant, target)?;
        let variant = work.variants.edit(store, variant)?;
        let earlier = variant.former_buckets.iter().position(|it| *it == target).unwrap_or(0);
        variant.former_buckets.truncate(earlier);
        returning.extend(&variant.former_buckets);
        variant.record.reason = format!("Split from bucket {id} on request.");
        variant.record.likeness = None;
    }
    // The ids of the buckets that had been merged into the restored bucket lead to it again.
    let merged_ids = &mut work.buckets.edit(store, id)?.merged_ids;
    merged_ids.retain(|merged| *merged != target);
    let returning: Vec<_> = merged_ids.extract_if(.., |merged| returning.contains(merged)).collect();
    redirect(work, store, &returning, target)?;
    let restored = work.buckets.edit(store, target)?;
    (restored.merged_into, restored.record.active_time) = (None, work.now);
    let inherited = restored.record.inherited.take().unwrap_or_default();
    give_back(work.buckets.edit(store, id)?, inherited)?;
    pin(work, store, id)?;
    pin(work, store, target)?;

    let summary = format!("Moved {} to bucket {target}.", present::counted(variants.len() as u64, "variant"));
    let change = Change::new(Data::BucketSplit, summary).involving(&work.name, &[target]);
    followups.history.announce(id, change.by(author));
    let [was_open, is_open] =
        [id, target].map(|it| work.buckets.get(store, it).map(|it| it.record.is_open()));
    let reopened =
        if !was_open? && is_open? { " It does not inherit that bucket's state, so it is open." } else { "" };
    let summary = format!("It was split from bucket {id}.{reopened}");
    followups.history.announce(target, Change::new(Data::BucketUpdated, summary).by(author));
    Ok(target)
}

/// Creates an empty bucket with the title of a variant that is about to move into it.
pub(super) fn create_bucket_for(
    work: &mut UnitOfWork,
    store: &impl Read,
    followups: &mut Followups,
    variant: VariantId,
) -> Result<BucketId> {
    let id = membership::unused_bucket_id(work, store, variant)?;
    let title = work.variants.get(store, variant)?.record.title.clone();
    followups.membership.create_bucket(work, &mut followups.history, id, title);
    followups.candidates.insert(id);
    Ok(id)
}

/// Redirects a bucket that has lost all its variants to `survivor`, which also gets its tickets and any setting that
/// the survivor does not have. The emptied record stays, so that the merge can be undone.
pub(super) fn absorb(
    work: &mut UnitOfWork,
    store: &impl Read,
    survivor: BucketId,
    emptied: BucketId,
) -> Result<()> {
    let source = work.buckets.edit(store, emptied)?;
    let mut ids = std::mem::take(&mut source.merged_ids);
    let source = source.record.clone();
    ids.push(emptied);
    redirect(work, store, &ids, survivor)?;
    let survivor = &mut work.buckets.edit(store, survivor)?.record;
    let inherited = Inherited {
        tickets: source.tickets.into_iter().filter(|it| !survivor.tickets.contains(it)).collect(),
        solution: source.solution.filter(|_| survivor.solution.is_none()),
        data_request: source.data_request.filter(|_| survivor.data_request.is_none()),
        decision: None,
    };
    if survivor.assignee.is_empty() {
        survivor.assignee = source.assignee;
    }
    survivor.tickets.extend_from_slice(&inherited.tickets);
    survivor.solution = survivor.solution.take().or(inherited.solution.clone());
    survivor.data_request = survivor.data_request.take().or(inherited.data_request.clone());
    if survivor.investigation.is_empty() {
        (survivor.investigation, survivor.investigated_version) =
            (source.investigation, source.investigated_version);
    }
    work.buckets.edit(store, emptied)?.record.inherited = Some(inherited);
    Ok(())
}

/// Copies the state of `source` to the bucket that received its variants, if that bucket is open. Between an open and
/// an ignored bucket, the one with more hits decides: ignoring a few hits must not silence many.
pub(super) fn inherit_state(
    work: &mut UnitOfWork,
    store: &impl Read,
    target: BucketId,
    source: BucketId,
) -> Result<()> {
    let Bucket { record, fix, counts, .. } = work.buckets.get(store, source)?;
    let decision = (record.state, record.ignore_end_time, fix.clone());
    let (state, hits) = (record.state(), counts.tally.count);
    let target = work.buckets.edit(store, target)?;
    let inherits = match (target.record.state(), state) {
        (State::Open, State::Ignored) => target.counts.tally.count <= hits,
        (State::Ignored, State::Open) => target.counts.tally.count < hits,
        (own, _) => own == State::Open,
    };
    if inherits {
        (target.record.state, target.record.ignore_end_time, target.fix) = decision;
    }
    Ok(())
}

/// Keeps a regression visible when it is merged into a bucket that is ignored or resolved.
fn keep_regression(
    work: &mut UnitOfWork,
    store: &impl Read,
    survivor: BucketId,
    source: BucketId,
) -> Result<()> {
    let Bucket { record, fix, .. } = work.buckets.get(store, source)?;
    let (is_regressed, version, fix) =
        (record.state() == State::Regressed, record.regressed_version.clone(), fix.clone());
    let survivor = work.buckets.edit(store, survivor)?;
    if is_regressed && !survivor.record.is_open() {
        let decision = Some(survivor.decision());
        survivor.record.set_state(State::Regressed);
        (survivor.record.regressed_version, survivor.record.ignore_end_time, survivor.fix) =
            (version, None, fix);
        work.buckets.edit(store, source)?.record.inherited.get_or_insert_default().decision = decision;
    }
    Ok(())
}

/// Removes from a bucket what it got from a merge that is being undone.
fn give_back(bucket: &mut Bucket, inherited: Inherited) -> Result<()> {
    if let Some(decision) = inherited.decision.filter(|_| bucket.record.state() == State::Regressed) {
        bucket.restore_decision(decision)?;
    }
    let record = &mut bucket.record;
    record.tickets.retain(|ticket| !inherited.tickets.contains(ticket));
    record.solution.take_if(|own| Some(&*own) == inherited.solution.as_ref());
    record
        .data_request
        .take_if(|own| inherited.data_request.is_some_and(|it| it.expire_time == own.expire_time));
    Ok(())
}

fn redirect(work: &mut UnitOfWork, store: &impl Read, ids: &[BucketId], to: BucketId) -> Result<()> {
    for &id in ids {
        work.buckets.edit(store, id)?.merged_into = Some(to);
    }
    work.buckets.edit(store, to)?.merged_ids.extend(ids);
    Ok(())
}

/// Pins a bucket's variants, so that reclassifying does not move them.
fn pin(work: &mut UnitOfWork, store: &impl Read, id: BucketId) -> Result<()> {
    let bucket = work.buckets.edit(store, id)?;
    bucket.record.has_pins = true;
    for &variant in &bucket.variants {
        work.variants.edit(store, variant)?.record.is_pinned = true;
    }
    Ok(())
}
