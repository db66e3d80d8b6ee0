//! Three stages of an investigation: ranking commits, verifying the culprit and proposing a fix.
//!
//! Each stage is a durable task with its own queue, so that a ranking never waits for another investigation's builds.
//! Each stage always publishes its event, which gives the reason if the stage has no result.

mod evidence;
mod fix;
mod jobs;
mod known_bug;
mod verify;

use inquest_platform::{Key, Result, Task, TaskQueue, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::investigation::State;
use inquest_proto::v1::{
    BucketCreated, CommitRanking, CommitsRanked, Investigation, StageOutcome, Verification,
    VerificationFinished,
};
use inquest_stacktrace::Trace;
use tonic::Status;

pub(crate) use self::jobs::SymexJobs;
pub(crate) use self::known_bug::KnownBug;
use crate::present::no_ranking;
use crate::proof::from_outcome;
use crate::{Error, Service, knowledge};

const RANKINGS: TaskQueue<Investigation> =
    TaskQueue::new("rankings").on_giving_up(|txn, investigation, reason| {
        publish_ranking(txn, investigation, no_ranking(format!("no commits were ranked: {reason}")))
    });
const VERIFICATIONS: TaskQueue<Investigation> =
    TaskQueue::new("verifications").on_giving_up(|txn, investigation, reason| {
        let outcome = StageOutcome::failed(format!("no commit is verified: {reason}"));
        publish_verification(txn, investigation, from_outcome(outcome))
    });
const FIXES: TaskQueue<Investigation> = TaskQueue::new("fixes").on_giving_up(|txn, investigation, reason| {
    fix::publish(
        txn,
        investigation,
        fix::from_outcome(StageOutcome::failed(format!("no patch was found: {reason}"))),
    )
});
/// The table of cancelled investigations. Nothing more is built for them, although a new label may still rank their
/// commits again.
const CANCELLED: &str = "cancelled-investigations";
const RANKING_WORKERS: usize = 2;
/// The number of workers for verifications, and for fix searches. Both mostly wait for the symex service.
const VERIFICATION_WORKERS: usize = 8;
/// The most suspects in an investigation.
const SUSPECTS: usize = 20;

pub(crate) fn start(service: &Service) {
    let Service { platform, store, .. } = service;
    platform.consume_events(store, handle_event);
    let ranker = service.clone();
    platform.run_tasks(store, &RANKINGS, RANKING_WORKERS, move |task| rank(ranker.clone(), task));
    let verifier = service.clone();
    platform
        .run_tasks(store, &VERIFICATIONS, VERIFICATION_WORKERS, move |task| verify(verifier.clone(), task));
    let fixer = service.clone();
    platform.run_tasks(store, &FIXES, VERIFICATION_WORKERS, move |task| fix::run(fixer.clone(), task));
}

fn handle_event(txn: &mut Txn, event: Data) -> Result<()> {
    if let Data::BucketCreated(BucketCreated { bucket: Some(bucket) }) = &event {
        let (program, trace) = (ProgramName::of(&bucket.name)?, bucket.trace.as_ref().map(Trace::from));
        return knowledge::record_symptom(txn, &program, &bucket.signature, trace.as_ref());
    }
    let Some(investigation) = event.investigation() else { return Ok(()) };
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations")?;
    match &event {
        Data::FaultLocalized(_) => RANKINGS.enqueue(txn, &program, &id, investigation)?,
        Data::CauseLocalized(_) => {
            let is_cancelled = txn.get::<bool>(&Key::new(&program, CANCELLED).text(&id))?.is_some();
            match fix::skip_reason(investigation)
                .or(is_cancelled.then_some("the investigation was cancelled"))
            {
                Some(reason) => fix::publish(
                    txn,
                    investigation.clone(),
                    fix::from_outcome(StageOutcome::skipped(reason)),
                )?,
                None => FIXES.enqueue(txn, &program, &id, investigation)?,
            }
        }
        Data::InvestigationFinished(_) if investigation.state() == State::Cancelled => {
            RANKINGS.cancel(txn, &program, &id);
            VERIFICATIONS.cancel(txn, &program, &id);
            FIXES.cancel(txn, &program, &id);
            txn.put(Key::new(&program, CANCELLED).text(&id), &true);
        }
        _ => {}
    }
    Ok(())
}

async fn rank(service: Service, task: Task<Investigation>) -> Result<(), Status> {
    let program = ProgramName::of(&task.input.name)?;
    let ranking = match evidence::rank_commits(&service, &program, &task.input).await {
        Ok((found, _)) => found.present(SUSPECTS),
        Err(Error::Platform(error)) => return Err(error.into()),
        Err(error) => no_ranking(error.explain()),
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        publish_ranking(&mut txn, task.input, ranking)?;
    }
    Ok(txn.commit().await?)
}

fn publish_ranking(txn: &mut Txn, investigation: Investigation, ranking: CommitRanking) -> Result<()> {
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations")?;
    let investigation = Investigation { commit_ranking: Some(ranking), verification: None, ..investigation };
    VERIFICATIONS.enqueue(txn, &program, &id, &investigation)?;
    txn.emit(Data::CommitsRanked(CommitsRanked { investigation: Some(investigation) }))
}

async fn verify(service: Service, task: Task<Investigation>) -> Result<(), Status> {
    let (program, id) = ProgramName::parse_child(&task.input.name, "investigations")?;
    let verification = match service.store.get::<bool>(&Key::new(&program, CANCELLED).text(&id))? {
        Some(_) => from_outcome(StageOutcome::skipped("the investigation was cancelled")),
        None => verify::run(&service, &task).await?,
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        if let Some(culprit) = &verification.culprit {
            knowledge::record_culprit(&mut txn, &program, &culprit.sha, true)?;
        }
        publish_verification(&mut txn, task.input, verification)?;
    }
    Ok(txn.commit().await?)
}

fn publish_verification(
    txn: &mut Txn,
    investigation: Investigation,
    verification: Verification,
) -> Result<()> {
    let investigation = Investigation { verification: Some(verification), ..investigation };
    txn.emit(Data::VerificationFinished(VerificationFinished { investigation: Some(investigation) }))
}
