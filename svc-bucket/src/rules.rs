//! Stores a project's own rules, tries them in a dry run, and applies them to existing buckets.

use std::cmp::Reverse;

use std::sync::Arc;

use inquest_bucket_engine::{BucketId, Rules};
use inquest_platform::{Error, Result, Task, TaskQueue, Txn};
use inquest_proto::internal::v1::project_change::Change;
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::v1::{RuleApplication, RuleEffect, RuleSet, TryRuleSetResponse};
use tonic::Status;

use crate::buckets::reclassify::{Reclassified, Reclassifier};
use crate::buckets::{Followups, UnitOfWork, commit};
use crate::classifier::{Classifier, load_rule_set};
use crate::ranking::Row;
use crate::{Service, peers, present, records};

const BUCKETS_PER_TRANSACTION: usize = 100;
const REASON: &str = "The rules have changed";
const MAX_TRIED_BUCKETS: usize = 10_000;
pub(crate) const MAX_EFFECTS: usize = 1000;

pub(crate) static APPLICATIONS: TaskQueue<Application> = TaskQueue::new("rule-applications");

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct Application {
    #[prost(string, tag = "1")]
    project: String,
    /// Reclassifies only the triaged buckets, so that later reports still reach them.
    #[prost(bool, tag = "2")]
    triaged_only: bool,
}

/// Stores rules that have already been validated, and stops applying the earlier ones.
pub(crate) fn update(txn: &mut Txn, project: &ProjectName, text: String, now: u64) -> Result<RuleSet> {
    let mut set = load_rule_set(txn, project)?;
    if set.text != text {
        (set.text, set.revision, set.update_time) = (text, set.revision + 1, present::time(now));
        if let Some(running) = set.application.as_mut().filter(|it| it.end_time.is_none()) {
            running.end_time = present::time(now);
        }
        publish_and_adopt(txn, project, &set)?;
    }
    Ok(set)
}

pub(crate) fn start_applying(txn: &mut Txn, project: &ProjectName, now: u64) -> Result<RuleSet> {
    let mut set = load_rule_set(txn, project)?;
    if !is_being_applied(&set) {
        let (revision, start_time) = (set.revision, present::time(now));
        set.application = Some(RuleApplication { revision, start_time, ..RuleApplication::default() });
        publish_and_adopt(txn, project, &set)?;
    }
    Ok(set)
}

fn publish_and_adopt(txn: &mut Txn, project: &ProjectName, set: &RuleSet) -> Result<()> {
    peers::publish(txn, project, Change::RuleSet(set.clone()))?;
    adopt(txn, project, set)
}

/// Stores rules, and queues this replica's task for applying them. A project has one such task, which a later one
/// replaces.
pub(crate) fn adopt(txn: &mut Txn, project: &ProjectName, set: &RuleSet) -> Result<()> {
    txn.put(records::rule_set(project), set);
    let application = Application { project: project.id().into(), triaged_only: !is_being_applied(set) };
    APPLICATIONS.enqueue_for_project(txn, project, "", &application)
}

fn is_being_applied(set: &RuleSet) -> bool {
    set.application.is_some_and(|it| it.end_time.is_none())
}

/// When two buckets become one, the first in this order keeps its id.
fn precedence(row: &Row) -> Option<impl Ord + use<>> {
    Some(Reverse((row.is_triaged, row.count)))
}

/// Applies a project's rules to its buckets. After a restart the task starts from scratch, which is safe.
pub(crate) async fn apply(service: Service, task: Task<Application>) -> Result<(), Status> {
    let (project, triaged_only) = (ProjectName::new(&task.input.project)?, task.input.triaged_only);
    let programs = Programs::All(project.clone());
    let buckets = service.ranking.lowest(Some(&programs), usize::MAX, precedence);
    let (task, mut examined) = (Arc::new(task), 0);
    for (program, ids) in buckets {
        for ids in ids.chunks(BUCKETS_PER_TRANSACTION) {
            examined += ids.len() as u64;
            let (task, program, ids) = (task.clone(), program.clone(), ids.to_vec());
            let step = move |service: &Service, txn: &mut Txn| {
                let is_current = task.is_current(txn)?;
                if is_current {
                    let changed = reclassify(service, txn, &program, &ids, triaged_only)?;
                    record_progress(txn, &task.input, |it| {
                        (it.examined_count, it.changed_count) = (examined, it.changed_count + changed)
                    })?;
                }
                Ok::<_, Error>(is_current)
            };
            if !service.write(step).await? {
                return Ok(());
            }
        }
    }
    let finish = move |service: &Service, txn: &mut Txn| match task.finish(txn)? {
        true => record_progress(txn, &task.input, |it| it.end_time = present::time(service.now())),
        false => Ok(()),
    };
    Ok(service.write(finish).await?)
}

/// Reclassifies buckets by the stored rules. Returns how many of them have changed.
fn reclassify(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    ids: &[BucketId],
    triaged_only: bool,
) -> Result<u64> {
    let (mut work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
    let classifier = &Classifier::load(&service.rules, txn, program)?;
    let mut reclassifier =
        Reclassifier { work: &mut work, store: &*txn, followups: &mut followups, classifier, reason: REASON };
    let mut changed = 0;
    for &id in ids {
        if triaged_only && !reclassifier.work.buckets.find(txn, id)?.is_some_and(|it| it.record.is_triaged())
        {
            reclassifier.drop_outdated_crash_keys(id)?;
        } else {
            changed += u64::from(reclassifier.reclassify(id)?.iter().any(|it| it.is_visible_from(id)));
        }
    }
    commit(service, txn, work, followups).map(|()| changed)
}

fn record_progress(
    txn: &mut Txn,
    task: &Application,
    change: impl FnOnce(&mut RuleApplication),
) -> Result<()> {
    let project = ProjectName::new(&task.project)?;
    let mut set = load_rule_set(txn, &project)?;
    if let Some(application) = set.application.as_mut().filter(|_| !task.triaged_only) {
        change(application);
        txn.put(records::rule_set(&project), &set);
    }
    Ok(())
}

/// Reports what applying the rules would do, using units of work that are never committed.
pub(crate) fn dry_run(service: &Service, programs: &Programs, rules: Rules) -> Result<TryRuleSetResponse> {
    let (rules, store, mut response) = (Arc::new(rules), &service.store, TryRuleSetResponse::default());
    for (program, ids) in service.ranking.lowest(Some(programs), MAX_TRIED_BUCKETS, precedence) {
        let work = &mut UnitOfWork::open(store, &program, service.now())?;
        let classifier = &Classifier::load(&service.rules, store, &program)?.with_rules(rules.clone());
        let followups = &mut Followups::default();
        let mut reclassifier = Reclassifier { work, store, followups, classifier, reason: REASON };
        let name = |id| records::bucket_name(&program, id);
        for id in ids {
            let mut effects: Vec<RuleEffect> = Vec::new();
            for result in reclassifier.reclassify(id)?.into_iter().filter(|it| it.is_visible_from(id)) {
                let Reclassified {
                    old_signature: signature, signature: new_signature, count, bucket, ..
                } = result;
                let effect = RuleEffect {
                    bucket: name(id),
                    signature,
                    new_signature,
                    new_bucket: name(bucket),
                    count: 0,
                };
                match effects.iter_mut().find(|known| RuleEffect { count: 0, ..(*known).clone() } == effect) {
                    Some(known) => known.count += count,
                    None => effects.push(RuleEffect { count, ..effect }),
                }
            }
            response.examined_count += 1;
            response.changed_count += u64::from(!effects.is_empty());
            response.effects.extend(effects);
        }
    }
    response.effects.sort_by_key(|effect| Reverse(effect.count));
    response.effects.truncate(MAX_EFFECTS);
    Ok(response)
}
