//! The policy that opens an investigation automatically for a new, spiking or regressed bucket, once the bucket has a
//! registered build and the hourly budget allows it.

use std::collections::BTreeSet;

use inquest_bucket_engine::BucketId;
use inquest_bucket_engine::stats::{HOUR_SECONDS, Scope};
use inquest_platform::{Key, Result, Txn, ids};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::investigation::Trigger;

use super::opening::{self, Plan};
use crate::records::{self, Bucket, Usage};
use crate::{Service, builds};

/// The buckets that may be due for an investigation. The policy looks at them when their unit of work is committed.
pub(crate) type BucketsToInvestigate = BTreeSet<BucketId>;

/// The investigation to open for a bucket now, if any. A bucket that has to wait keeps its trigger.
pub(crate) fn plan_for(
    service: &Service,
    txn: &Txn,
    program: &ProgramName,
    bucket: &mut Bucket,
) -> Result<Option<Plan>> {
    let Bucket { record, counts, merged_into, .. } = bucket;
    let trigger = record.trigger();
    if record.title.has_misleading_stack
        || (trigger == Trigger::NewBucket && !record.investigation.is_empty())
    {
        record.set_trigger(Trigger::Unspecified);
    }
    if record.trigger() == Trigger::Unspecified || !record.is_open() || merged_into.is_some() {
        return Ok(None);
    }
    let watched = service.settings.watched_environments(program.project());
    let is_watched = |version: &str| {
        let scope =
            |environment| Scope { version: Some(version), environment: Some(environment), since: None };
        let mut environments = watched.iter().map(String::as_str).chain([""]);
        watched.is_empty()
            || environments.any(|it| counts.tally.details.breakdown.last_seen(scope(it)).is_some())
    };
    let failed = counts.tally.builds.iter().filter(|build| {
        build.count > 0
            && is_watched(&build.version)
            && (trigger != Trigger::Regression || build.version == record.regressed_version)
    });
    let Some((seen, build)) = builds::latest_match(txn, program, failed)? else { return Ok(None) };
    // Investigating the same build again would give the same result.
    if build.version == record.investigated_version {
        record.set_trigger(Trigger::Unspecified);
        return Ok(None);
    }
    if budget_if_available(service, txn, program.project())?.is_none() {
        return Ok(None);
    }
    let (id, budget) = (ids::random(), service.config.budget);
    Ok(Some(Plan {
        id,
        trigger,
        build,
        seen: Some(seen.clone()),
        variant: None,
        budget,
        good: String::new(),
        test: None,
        random_seed: None,
        skip_fix: false,
        inputs: Vec::new(),
    }))
}

/// Opens an investigation, and counts it against the project's hourly budget.
pub(crate) fn open(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    bucket: &mut Bucket,
    plan: Plan,
) -> Result<()> {
    let Some((key, mut usage)) = budget_if_available(service, txn, program.project())? else { return Ok(()) };
    *usage.amounts.entry(service.now()).or_default() += 1;
    txn.put(key, &usage);
    opening::open(service, txn, program, bucket, plan).map(drop)
}

/// The project's usage in the last hour and its key, or `None` if the budget allows no more investigations.
pub(super) fn budget_if_available(
    service: &Service,
    txn: &Txn,
    project: &ProjectName,
) -> Result<Option<(Key, Usage)>> {
    let key = records::usage(project, "investigations");
    let mut usage: Usage = txn.get(&key)?.unwrap_or_default();
    let spent = usage.since(service.now() + 1 - HOUR_SECONDS);
    let own = service.settings.investigations_per_hour(project);
    Ok((spent < own.unwrap_or(service.config.investigations_per_hour).into()).then_some((key, usage)))
}
