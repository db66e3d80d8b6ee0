//! Runs buckets' reproducers in each newly registered build, to find out which bugs are fixed and which are back.

use std::collections::HashSet;

use inquest_bucket_engine::BucketId;
use inquest_platform::{Error, Key, Result, Store, Task, TaskQueue, Txn, blocking};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::bucket::State;
use inquest_proto::v1::check_fix_request::Bug;
use inquest_proto::v1::fix_service_client::FixServiceClient;
use inquest_proto::v1::{
    Build, CheckFixRequest, FixCheck, Investigation, Match, Replay, event::Data, fix_check, replay,
};
use tonic::{Code, Status};

use crate::buckets::history::Change;
use crate::buckets::{Followups, UnitOfWork, commit};
use crate::{Service, present};

use crate::records::{self, BUILDS, Bucket, INVESTIGATIONS};

/// A task's input is a build's name, and its id is the build's version.
pub(crate) const REPLAYS: TaskQueue<String> = TaskQueue::new("replays");
pub(crate) const WORKERS: usize = 2;
/// Only this many of the most recently investigated buckets are replayed in a build.
const MAX_BUCKETS: usize = 200;
/// A bucket stores the results of this many builds.
const KEPT_RESULTS: usize = 10;
/// How often a task is retried while another service is unreachable. The attempts take a few minutes in total.
const MAX_ATTEMPTS: u32 = 60;

/// A bucket, and the investigation that has its reproducer.
struct Due {
    bucket: Bucket,
    investigation: String,
}

pub(crate) fn queue(txn: &mut Txn, program: &ProgramName, build: &Build) -> Result<()> {
    REPLAYS.enqueue(txn, program, &build.version, &build.name)
}

/// The replay results for a build, including a pending result for each bucket that is still waiting.
pub(crate) fn list(store: &Store, program: &ProgramName, build: &Build) -> Result<Vec<Replay>> {
    let is_running = REPLAYS.is_queued(store, program, &build.version)?;
    let pending = Replay {
        version: build.version.clone(),
        result: replay::Result::Pending.into(),
        ..Replay::default()
    };
    let replay = |Due { bucket, .. }: &Due| {
        let waits = is_running && bucket.record.state() != State::Ignored;
        Some(present::replay(
            program,
            bucket,
            result_in(bucket, &build.version).or(waits.then_some(&pending))?,
        ))
    };
    Ok(due(store, program, build)?.iter().filter_map(replay).collect())
}

/// Replays the due buckets in one build. After a restart, it continues with the buckets that have no result yet.
pub(crate) async fn run(service: Service, task: Task<String>) -> Result<(), Status> {
    let (program, version) = ProgramName::parse_child(&task.input, BUILDS)?;
    let build: Build = service.store.get(&records::build(&program, &version))?.unwrap_or_default();
    let (store, name) = (service.store.clone(), program.clone());
    for Due { bucket, investigation } in blocking(move || due(&store, &name, &build)).await? {
        if bucket.record.state() == State::Ignored || result_in(&bucket, &version).is_some() {
            continue;
        }
        let request = CheckFixRequest {
            parent: program.to_string(),
            bug: Some(Bug::Investigation(investigation)),
            revision: version.clone(),
            reproducer_only: true,
            ..CheckFixRequest::default()
        };
        let check = match task.stop.run_until_cancelled(check(&service, request)).await {
            None => return Ok(()),
            Some(Ok(check)) => check,
            Some(Err(status)) if is_permanent(&status) || task.attempt >= MAX_ATTEMPTS => {
                FixCheck { summary: status.message().to_owned(), ..FixCheck::default() }
            }
            Some(Err(status)) => return Err(status),
        };
        let (program, version) = (program.clone(), version.clone());
        service
            .write(move |service, txn| record_result(service, txn, (&program, bucket.id), version, &check))
            .await?;
    }
    Ok(service.write(move |_, txn| task.finish(txn).map(drop)).await?)
}

async fn check(service: &Service, request: CheckFixRequest) -> Result<FixCheck, Status> {
    let mut checks =
        FixServiceClient::new(service.platform.connection()).check_fix(request).await?.into_inner();
    loop {
        let check =
            checks.message().await?.ok_or_else(|| Status::unavailable("commit search has stopped"))?;
        if check.result() != fix_check::Result::Unspecified {
            return Ok(check);
        }
    }
}

fn is_permanent(status: &Status) -> bool {
    matches!(status.code(), Code::FailedPrecondition | Code::InvalidArgument | Code::NotFound)
}

fn result_in<'b>(bucket: &'b Bucket, version: &str) -> Option<&'b Replay> {
    bucket.record.replays.iter().find(|replay| replay.version == version)
}

/// The buckets that were investigated in another build before this one was registered, each with its latest
/// investigation that can be replayed.
fn due(store: &Store, program: &ProgramName, build: &Build) -> Result<Vec<Due>> {
    let order = |time: Option<inquest_proto::Timestamp>| time.map(|time| (time.seconds, time.nanos));
    let mut usable = Vec::new();
    for entry in store.scan::<Investigation>(&Key::new(program, INVESTIGATIONS)) {
        let it = entry?.1;
        let is_earlier = order(it.create_time) < order(build.create_time)
            && it.build.as_ref().is_some_and(|own| own.version != build.version);
        let bucket = it.bucket.as_ref().and_then(|bucket| records::parse_bucket_id(&bucket.id));
        if let Some(bucket) = bucket.filter(|_| is_earlier && it.can_check_fixes()) {
            usable.push((std::cmp::Reverse(order(it.create_time)), bucket, it.name));
        }
    }
    usable.sort();
    let (mut due, mut seen) = (Vec::new(), HashSet::new());
    for (_, id, investigation) in usable {
        let Some(bucket) = Bucket::load_following_merge(store, program, id)? else { continue };
        due.extend(seen.insert(bucket.id).then_some(Due { bucket, investigation }));
        if due.len() == MAX_BUCKETS {
            break;
        }
    }
    Ok(due)
}

/// Stores a result, and announces it if it differs from the previous one.
fn record_result(
    service: &Service,
    txn: &mut Txn,
    (program, bucket): (&ProgramName, BucketId),
    version: String,
    check: &FixCheck,
) -> Result<(), Error> {
    let (mut work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
    let Some(id) = work.resolve(txn, bucket)? else { return Ok(()) };
    let Bucket { record, fix, .. } = work.buckets.edit(txn, id)?;
    let has_fix = |fix| work.program.releases.would_have_fix(fix, &version);
    let should_pass = record.state() == State::Resolved && fix.as_ref().is_some_and(has_fix);
    let (result, summary) = match check.result() {
        fix_check::Result::Accepted => {
            (replay::Result::Fixed, format!("Its reproducer passes in version {version}."))
        }
        fix_check::Result::Rejected if check.r#match() == Match::Same && should_pass => (
            replay::Result::Back,
            format!("It is resolved, but its reproducer fails as reported in version {version}."),
        ),
        fix_check::Result::Rejected if check.r#match() == Match::Same => {
            (replay::Result::StillFails, format!("Its reproducer still fails in version {version}."))
        }
        _ => (
            replay::Result::Unknown,
            format!("Its reproducer says nothing about version {version}. {}", check.summary),
        ),
    };
    let earlier = record.replays.iter().map(Replay::result).rfind(|it| *it != replay::Result::Unknown);
    record.replays.push(Replay {
        version: version.clone(),
        result: result.into(),
        summary: summary.clone(),
        ..Replay::default()
    });
    record.replays.drain(..record.replays.len().saturating_sub(KEPT_RESULTS));
    if earlier.unwrap_or(replay::Result::StillFails) != result && result != replay::Result::Unknown {
        let mut change = Change::new(Data::BucketReplayed, summary);
        change.entry.version = version;
        followups.history.announce(id, change);
    }
    commit(service, txn, work, followups)
}
