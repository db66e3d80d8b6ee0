//! The last stage of an investigation, which searches for a patch that passes the checks.

use inquest_platform::{Result, Task, Txn, blocking};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{FixProposal, FixProposed, Investigation, StageOutcome, event::Data};
use tonic::Status;

use super::jobs::retry_if_temporary;
use super::{KnownBug, SymexJobs};
use crate::{Error, Service, fix};

/// The reason to skip this stage, or `None` if it should run.
pub(super) fn skip_reason(investigation: &Investigation) -> Option<&'static str> {
    if investigation.options.as_ref().is_some_and(|options| options.skip_fix) {
        Some("no patch was asked for")
    } else if investigation.narrowing().is_none() {
        Some("a patch needs a verified commit and its hunks")
    } else {
        None
    }
}

pub(super) async fn run(service: Service, task: Task<Investigation>) -> Result<(), Status> {
    let address = service.repository(&ProgramName::of(&task.input.name)?).await;
    let (known, investigation) = (KnownBug::of(&service, &task.input).await?, task.input.clone());
    let mut jobs = SymexJobs::for_stage(&service, &task)?;
    let _stop_with_task = jobs.stopped.clone().drop_guard();
    let (proposal, failed_call) = blocking(move || {
        let propose = || -> Result<FixProposal, Error> {
            let repository = jobs.service.repositories.open(&address?)?;
            let bad = repository.resolve(investigation.build.as_ref().map_or("", |build| &build.commit))?;
            Ok(fix::propose(known.bug(&repository, bad), &investigation, &mut jobs)?)
        };
        (propose(), jobs.failed_call)
    })
    .await;
    retry_if_temporary(&task, failed_call)?;
    let proposal = proposal.unwrap_or_else(|error| from_outcome(StageOutcome::failed(error.explain())));
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        publish(&mut txn, task.input, proposal)?;
    }
    Ok(txn.commit().await?)
}

pub(super) fn from_outcome(outcome: StageOutcome) -> FixProposal {
    FixProposal { outcome: Some(outcome), ..FixProposal::default() }
}

pub(super) fn publish(txn: &mut Txn, investigation: Investigation, proposal: FixProposal) -> Result<()> {
    let investigation = Investigation { fix_proposal: Some(proposal), ..investigation };
    txn.emit(Data::FixProposed(FixProposed { investigation: Some(investigation) }))
}
