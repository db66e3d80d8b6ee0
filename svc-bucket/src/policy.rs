//! Opens an investigation for a new, spiking or regressed bucket, once it has a build and the budget has room.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Mutex;
use std::time::Duration;

use inquest_bucket_engine::BucketId;
use inquest_bucket_engine::stats::{HOUR_SECONDS, Scope};
use inquest_platform::{Key, Platform, Result, Txn, ids, lock};
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{Project, investigation::Trigger};

use crate::buckets::{Followups, UnitOfWork, commit};

use crate::investigations::{self, Plan};
use crate::records::{self, Bucket, Usage};
use crate::{Service, builds, ranking};

const SETTINGS_INTERVAL: Duration = Duration::from_secs(2);

/// The buckets that may be due for an investigation. The policy looks at them when their unit of work is committed.
pub(crate) type Candidates = BTreeSet<BucketId>;

/// The projects, by their names.
#[derive(Default)]
pub(crate) struct Settings(Mutex<HashMap<String, Project>>);

impl Settings {
    /// While the registry is out of reach, the last ones hold.
    pub(crate) async fn refresh(&self, platform: &Platform) {
        if let Ok(projects) = platform.projects().list().await {
            *lock(&self.0) = projects.into_iter().map(|it| (it.name.clone(), it)).collect();
        }
    }

    /// Empty if all are watched.
    pub(crate) fn watched_environments(&self, project: &ProjectName) -> Vec<String> {
        lock(&self.0).get(&project.to_string()).map(|it| it.watched_environments.clone()).unwrap_or_default()
    }
}

pub(crate) async fn watch_settings(service: Service) -> Result<()> {
    loop {
        tokio::time::sleep(SETTINGS_INTERVAL).await;
        service.settings.refresh(&service.platform).await;
    }
}

/// What to investigate for a bucket now. A bucket that has to wait keeps its trigger.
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
    // Another look at the same build would find the same.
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
    investigations::open(service, txn, program, bucket, plan).map(drop)
}

/// Gives what room there is to the waiting buckets of one project's programs: regressions first, then
/// spikes, and of each those with most hits.
pub(crate) fn open_for_waiting(service: &Service, txn: &mut Txn, programs: &[ProgramName]) -> Result<()> {
    let Some(project) = programs.first().map(ProgramName::project) else { return Ok(()) };
    if budget_if_available(service, txn, project)?.is_none() {
        return Ok(());
    }
    let mut waiting = Vec::new();
    for program in programs {
        let names = txn.scan::<String>(&records::build_names(program))?;
        let registered: HashSet<u32> = names.iter().map(|(_, name)| ranking::hash(name)).collect();
        let waiting_rows = |rows: &ranking::Rows| {
            let has_build = |row: &ranking::Row| row.build_names().any(|name| registered.contains(&name));
            let rows = rows.iter().filter(|(_, row)| row.trigger != Trigger::Unspecified && has_build(row));
            rows.map(|(id, row)| (Reverse((row.trigger, row.count)), program, *id)).collect::<Vec<_>>()
        };
        let found = service
            .ranking
            .each(|name, rows| (name == program && !names.is_empty()).then(|| waiting_rows(rows)));
        waiting.extend(found.into_iter().flatten());
    }
    waiting.sort();
    for (_, program, id) in waiting {
        if budget_if_available(service, txn, project)?.is_none() {
            break;
        }
        let (work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
        followups.candidates.insert(id);
        commit(service, txn, work, followups)?;
    }
    Ok(())
}

/// What the project has spent within the last hour, if that leaves room for one more.
fn budget_if_available(service: &Service, txn: &Txn, project: &ProjectName) -> Result<Option<(Key, Usage)>> {
    let key = records::usage(project, "investigations");
    let mut usage: Usage = txn.get(&key)?.unwrap_or_default();
    let spent = usage.since(service.now() + 1 - HOUR_SECONDS);
    let own =
        lock(&service.settings.0).get(&project.to_string()).and_then(|it| it.quota?.investigations_per_hour);
    Ok((spent < own.unwrap_or(service.config.investigations_per_hour).into()).then_some((key, usage)))
}
