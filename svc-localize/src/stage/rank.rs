//! Ranks an investigation's lines, and opens the session in which people label them.

use std::ops::Deref;
use std::sync::Arc;

use inquest_platform::{Task, TaskQueue, Txn, blocking};
use inquest_proto::internal::restore_snapshot;
use inquest_proto::names::{ProgramName, ProjectName};
use inquest_proto::v1::{
    Build, Investigation, Localization, Session, SpectraSet, StageOutcome, session::Method,
};
use tonic::Status;

use super::lines;
use super::task::{identify, should_retry};
use crate::records::{ORIGINS, Origin, SESSIONS, key};
use crate::service::Localize;
use crate::sessions::fault_localized;

pub(super) const RANKINGS: TaskQueue<Investigation> = TaskQueue::new("rankings").on_giving_up(give_up);

pub(super) async fn run(service: Arc<Localize>, task: Task<Investigation>) -> Result<(), Status> {
    let (program, id) = identify(&task.input)?;
    let (localization, opened) = match rank(&service, &task, &program, &id).await {
        Ok((localization, session, origin)) => (localization, Some((session, origin))),
        Err(status) if should_retry(&task, &status) => return Err(status),
        Err(status) => (unranked(status.message()), None),
    };
    let mut txn = service.store.begin().await;
    // If the triggering event arrives twice, the labels that were given in between must be kept.
    if task.finish(&mut txn)? && txn.get::<Session>(&key(&program, SESSIONS, &id))?.is_none() {
        let investigation = Investigation { localization: Some(localization), ..task.input };
        txn.emit(fault_localized(&investigation))?;
        if let Some((session, origin)) = opened {
            txn.put(key(&program, SESSIONS, &id), &session);
            txn.put(key(&program, ORIGINS, &id), &Origin { investigation: Some(investigation), ..origin });
        }
    }
    Ok(txn.commit().await?)
}

pub(super) fn give_up(
    txn: &mut Txn,
    investigation: Investigation,
    reason: &str,
) -> inquest_platform::Result<()> {
    txn.emit(fault_localized(&Investigation { localization: Some(unranked(reason)), ..investigation }))
}

pub(super) fn unranked(cause: &str) -> Localization {
    let outcome = StageOutcome::failed(format!("no lines were ranked: {cause}"));
    Localization { outcome: Some(outcome), ..Localization::default() }
}

/// Computes the ranking before any label. It includes the cause if the investigation has one.
pub(super) async fn rank(
    service: &Localize,
    task: &Task<Investigation>,
    program: &ProgramName,
    id: &str,
) -> Result<(Localization, Session, Origin), Status> {
    let (project, investigation) = (program.project(), task.input.clone());
    let archive = snapshot(service, project, investigation.build.as_ref()).await;
    let archive = match archive {
        Err(status) if should_retry(task, &status) => return Err(status),
        archive => archive,
    };
    let set = investigation.spectra_collection.as_ref().and_then(|collection| collection.spectra_set.clone());
    let SpectraSet { name: spectra_set, content, investigation: generator, failing_count, .. } =
        set.unwrap_or_default();
    let stored = match &content {
        Some(blob) => Some(service.matrix(project, blob).await?),
        None => None,
    };
    let (spectra, outcome, ranking) = match (stored, content) {
        (Some(spectra), Some(blob)) if !generator.is_empty() && failing_count > 0 => {
            let given = spectra.clone();
            let ranked =
                blocking(move || lines::from_spectra(&investigation, given, archive.as_deref().ok()));
            let (ranked, outcome, ranking) = ranked.await;
            let blob = if Arc::ptr_eq(&ranked, &spectra) {
                blob
            } else {
                service.put_matrix(project, ranked).await?
            };
            (blob, outcome, ranking)
        }
        (uploaded, _) => {
            let ranked = blocking(move || lines::from_stack(&investigation, uploaded.as_deref(), &archive?));
            let (spectra, outcome, ranking) = ranked.await?;
            (service.put_matrix(project, spectra).await?, outcome, ranking)
        }
    };

    let name = program.child(SESSIONS, id);
    let localization = service.localization(program, outcome, ranking, &name).await?;
    let origin = Origin { spectra, ranking: localization.ranking.clone(), investigation: None };
    let (investigation, method) = (task.input.name.clone(), Method::Evidence.into());
    let title = task.input.bucket.as_ref().map(|bucket| bucket.signature.clone()).unwrap_or_default();
    let session = Session { name, spectra_set, investigation, method, title, ..Session::default() };
    Ok((localization, service.first_round(program, &origin, session).await?, origin))
}

/// Loads a build's source snapshot, and has it recreated if it has expired.
async fn snapshot(
    service: &Localize,
    project: &ProjectName,
    build: Option<&Build>,
) -> Result<impl Deref<Target = [u8]> + use<>, Status> {
    let Some((build, blob)) = build.and_then(|build| Some((build, build.snapshot.as_ref()?))) else {
        return Err(Status::not_found("the build has no source snapshot"));
    };
    let blobs = service.platform.blobs();
    match blobs.get(project, blob).await {
        Err(inquest_platform::Error::BlobMissing(_)) => {
            let restored = restore_snapshot(service.platform.connection(), build).await?;
            Ok(blobs.get(project, &restored).await?)
        }
        read => Ok(read?),
    }
}
