//! Folds the stages' events into an investigation, and finishes it.

use inquest_platform::{Error, Result, Store, Txn};
use inquest_proto::names::ProgramName;
use inquest_proto::stages::Stage;
use inquest_proto::time;
use inquest_proto::v1::investigation::State;
use inquest_proto::v1::{
    Investigation, InvestigationFinished, StageOutcome, VerificationProgressed, event::Data,
};

use super::{timeline, verdict};
use crate::Service;
use crate::buckets::{Followups, UnitOfWork, commit, findings};
use crate::classifier::Classifier;
use crate::records::{self, INVESTIGATIONS, InvestigationEntry, RUNNING};

/// Folds a stage's event into its investigation. Other events change nothing.
pub(crate) fn handle_event(service: &Service, txn: &mut Txn, data: Data) -> Result<()> {
    if let Data::VerificationProgressed(VerificationProgressed { investigation: Some(received) }) = data {
        return handle_progress(txn, received);
    }
    let (Some(stage), Some(received)) = (Stage::ended_by(&data), data.investigation()) else { return Ok(()) };
    let (program, id) = ProgramName::parse_child(&received.name, INVESTIGATIONS)?;
    let key = records::row(&program, INVESTIGATIONS, &id);
    let Some(mut investigation) = txn.get::<Investigation>(&key)? else { return Ok(()) };
    let event = stage.event();
    let is_repeat =
        investigation.timeline.iter().any(|it| it.event == event && it.revision == received.revision);
    // A cancelled investigation builds nothing more, but a person's labels can still rerank its lines and commits.
    let is_cancelled = investigation.state() == State::Cancelled;
    if is_repeat || (is_cancelled && received.revision <= 1) {
        return Ok(());
    }

    // A label may start a new revision while the stages of the old one are still running. The old rankings are then out
    // of date, but what the old runs proved is still true.
    let is_current = received.revision >= investigation.revision;
    // A verification that found a culprit always wins over one that did not, whichever revision it belongs to.
    let proves = |it: &Investigation| it.verification.as_ref().is_some_and(|it| it.culprit.is_some());
    let follows_proof = stage >= Stage::Verification;
    let replaces = if follows_proof && proves(&investigation) != proves(received) {
        proves(received)
    } else {
        is_current
    };
    let is_wanted = !(is_cancelled && follows_proof);
    if is_wanted && stage.has_part(received) && (replaces || !stage.has_part(&investigation)) {
        stage.copy_part(received, &mut investigation);
    }
    if stage == Stage::Localization && is_current {
        // These lines reflect the latest labels, and the lines that were ranked by the cause do not.
        investigation.cause_localization.iter_mut().for_each(|part| part.lines.clear());
    }
    investigation.verification_progress.take_if(|_| investigation.verification.is_some());
    investigation.revision = investigation.revision.max(received.revision);
    timeline::add(&mut investigation, event, received.revision, stage.outcome(received).cloned());

    if stage == Stage::Verification {
        record_finding(service, txn, &program, &investigation)?;
    }
    if is_cancelled {
        let reason = format!("Cancelled during {}.", Stage::awaited_by(&investigation).noun());
        verdict::set_cancelled(&mut investigation, &reason);
    } else if investigation.state() != State::Running {
        verdict::set(&mut investigation);
    } else if stage == Stage::LAST {
        verdict::set(&mut investigation);
        let outcome = StageOutcome::succeeded(summary(&investigation));
        return finish(txn, investigation, outcome).map(drop);
    }
    txn.put(key, &investigation);
    Ok(())
}

fn record_finding(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    investigation: &Investigation,
) -> Result<()> {
    let (mut work, mut followups) = (UnitOfWork::open(txn, program, service.now())?, Followups::default());
    // Committing would create the record of a program that has been erased or has expired.
    if !work.program.has_traces() {
        return Ok(());
    }
    let classifier = Classifier::load(&service.rules, txn, program)?;
    findings::record(&mut work, txn, &mut followups.history, &classifier, investigation)?;
    commit(service, txn, work, followups)
}

/// Stores the commits that a verification has tried so far, for clients that watch or cancel the investigation.
fn handle_progress(txn: &mut Txn, received: Investigation) -> Result<()> {
    let (program, id) = ProgramName::parse_child(&received.name, INVESTIGATIONS)?;
    let key = records::row(&program, INVESTIGATIONS, &id);
    if let Some(known) = txn.get::<Investigation>(&key)?.filter(|it| it.state() == State::Running) {
        txn.put(key, &Investigation { verification_progress: received.verification_progress, ..known });
    }
    Ok(())
}

/// Stops an investigation, keeping what its stages have found.
pub(crate) fn cancel(txn: &mut Txn, mut investigation: Investigation) -> Result<Investigation> {
    if investigation.state() != State::Running {
        return Ok(investigation);
    }
    let summary = format!("Cancelled during {}.", Stage::awaited_by(&investigation).noun());
    verdict::set_cancelled(&mut investigation, &summary);
    finish(txn, investigation, StageOutcome::skipped(summary))
}

/// Finishes the investigations that have passed their deadline, with the results that they have so far.
pub(crate) async fn finish_overdue(store: &Store) -> Result<()> {
    let now = time::now().seconds;
    let running: Vec<_> = store.scan_table::<InvestigationEntry>(RUNNING).collect::<Result<_>>()?;
    for (_, listing) in running.into_iter().filter(|(_, listing)| listing.deadline.seconds < now) {
        let (program, id) = ProgramName::parse_child(&listing.investigation, INVESTIGATIONS)?;
        let mut txn = store.begin().await;
        let stored: Option<Investigation> = txn.get(&records::row(&program, INVESTIGATIONS, &id))?;
        if let Some(mut investigation) = stored.filter(|it| it.state() == State::Running) {
            let reason = format!("The deadline passed during {}.", Stage::awaited_by(&investigation).noun());
            verdict::set(&mut investigation);
            let summary = format!("{reason} {}", summary(&investigation));
            investigation.verdict.get_or_insert_default().summary = summary;
            finish(&mut txn, investigation, StageOutcome::partial(reason))?;
        }
        txn.commit().await?;
    }
    Ok(())
}

/// Stores an investigation that has just reached its final state, and publishes `investigation.finished`.
fn finish(txn: &mut Txn, mut investigation: Investigation, outcome: StageOutcome) -> Result<Investigation> {
    let (program, id) = ProgramName::parse_child(&investigation.name, INVESTIGATIONS)?;
    let revision = investigation.revision;
    timeline::add(&mut investigation, "investigation.finished", revision, Some(outcome));
    investigation.end_time = Some(time::now());
    txn.delete(records::row(&program, RUNNING, &id));
    txn.put(records::row(&program, INVESTIGATIONS, &id), &investigation);
    let event = |investigation| {
        Data::InvestigationFinished(InvestigationFinished { investigation: Some(investigation) })
    };
    match txn.emit(event(investigation.clone())) {
        // The event must be published even if the stages' parts and the verdict are too large for it.
        Err(Error::TooLarge { .. }) => txn.emit(event(abridged(investigation.clone())))?,
        emitted => emitted?,
    }
    Ok(investigation)
}

/// An investigation as lists show it: without its trace and parts, and with only the verdict's first line and commit.
pub(crate) fn abridged(mut investigation: Investigation) -> Investigation {
    if let Some(verdict) = &mut investigation.verdict {
        verdict.lines.truncate(1);
        verdict.commits.truncate(1);
    }
    Stage::ALL.iter().for_each(|stage| stage.clear_part(&mut investigation));
    Investigation { trace: None, verification_progress: None, ..investigation }
}

fn summary(investigation: &Investigation) -> &str {
    investigation.verdict.as_ref().map_or("", |verdict| &verdict.summary)
}
