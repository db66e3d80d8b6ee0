//! The last two stages of an investigation: ranking commits, and verifying the culprit.
//!
//! Each is a durable task, so that a ranking never waits behind another investigation's builds.
//! Both publish their event whatever happens, with the reason when they cannot help.

mod evidence;
mod trial;
mod verify;

use inquest_platform::{Result, Task, TaskQueue, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::investigation::State;
use inquest_proto::v1::{CommitRanking, CommitsRanked, Investigation, StageOutcome, VerificationFinished};
use tonic::Status;

use crate::{Error, Service, commit_ranking};

const RANKINGS: TaskQueue<Investigation> = TaskQueue::new("rankings");
const VERIFICATIONS: TaskQueue<Investigation> = TaskQueue::new("verifications");
const RANKING_WORKERS: usize = 2;
/// A verification mostly waits for the symex service.
const VERIFICATION_WORKERS: usize = 8;
/// How many suspects an investigation carries.
const SUSPECTS: usize = 20;

pub(crate) fn start(service: &Service) {
    let Service { platform, store, .. } = service;
    platform.consume_events(store, hear);
    let ranker = service.clone();
    platform.run_tasks(store, &RANKINGS, RANKING_WORKERS, move |task| rank(ranker.clone(), task));
    let verifier = service.clone();
    platform
        .run_tasks(store, &VERIFICATIONS, VERIFICATION_WORKERS, move |task| verify(verifier.clone(), task));
}

fn hear(txn: &mut Txn, event: Data) -> Result<()> {
    let Some(investigation) = event.investigation() else { return Ok(()) };
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations")?;
    match &event {
        Data::FaultLocalized(_) => RANKINGS.enqueue(txn, &program, &id, investigation)?,
        Data::InvestigationFinished(_) if investigation.state() == State::Cancelled => {
            RANKINGS.cancel(txn, &program, &id);
            VERIFICATIONS.cancel(txn, &program, &id);
        }
        _ => {}
    }
    Ok(())
}

async fn rank(service: Service, task: Task<Investigation>) -> Result<(), Status> {
    let mut investigation = task.input.clone();
    let (program, id) = ProgramName::parse_child(&investigation.name, "investigations")?;
    let good = investigation.options.as_ref().map_or("", |options| &options.good);
    investigation.commit_ranking =
        Some(match evidence::weigh(&service, &program, &investigation, good).await {
            Ok(case) => commit_ranking(&case.range, &case.ranking, SUSPECTS),
            Err(Error::Platform(error)) => return Err(error.into()),
            Err(error) => CommitRanking {
                outcome: Some(StageOutcome::failed(error.explain())),
                ..CommitRanking::default()
            },
        });
    investigation.verification = None;

    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        VERIFICATIONS.enqueue(&mut txn, &program, &id, &investigation)?;
        txn.emit(Data::CommitsRanked(CommitsRanked { investigation: Some(investigation) }))?;
    }
    Ok(txn.commit().await?)
}

async fn verify(service: Service, task: Task<Investigation>) -> Result<(), Status> {
    let mut investigation = task.input.clone();
    investigation.verification = Some(verify::run(&service, &task).await?);
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        txn.emit(Data::VerificationFinished(VerificationFinished { investigation: Some(investigation) }))?;
    }
    Ok(txn.commit().await?)
}
