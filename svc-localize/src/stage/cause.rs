//! Ranks an investigation's lines again once its culprit has been narrowed to hunks, and updates its session.

use std::sync::Arc;

use inquest_platform::{Task, Txn, blocking};
use inquest_proto::stages::Stage;
use inquest_proto::time;
use inquest_proto::v1::{
    CauseLocalized, Investigation, Localization, Narrowing, Session, StageOutcome, event::Data,
};
use tonic::Status;

use super::rank;
use super::task::{identify, should_retry};
use crate::limits::SHOWN_ROWS;
use crate::records::{ORIGINS, Origin, SESSIONS, key};
use crate::service::Localize;

pub(super) async fn run(service: Arc<Localize>, task: Task<Investigation>) -> Result<(), Status> {
    let reason = match rank_again(&service, &task).await {
        Err(status) if !should_retry(&task, &status) => status.message().to_owned(),
        done => return done,
    };
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        give_up(&mut txn, task.input, &reason)?;
    }
    Ok(txn.commit().await?)
}

pub(super) fn give_up(
    txn: &mut Txn,
    investigation: Investigation,
    reason: &str,
) -> inquest_platform::Result<()> {
    publish_result(txn, investigation, rank::unranked(reason))
}

/// Ends the stage for an investigation whose verification identified no lines.
pub(super) fn skip(txn: &mut Txn, investigation: Investigation) -> inquest_platform::Result<()> {
    let outcome = match (
        investigation.narrowing(),
        investigation.verification.as_ref().and_then(|it| it.culprit.as_ref()),
    ) {
        (Some(narrowing), _) => {
            StageOutcome::partial(format!("{}, but none of those lines is left", summary(narrowing)))
        }
        (None, Some(_)) => StageOutcome::skipped("the commit could not be narrowed to hunks"),
        (None, None) => StageOutcome::skipped("no commit is verified"),
    };
    publish_result(txn, investigation, Localization { outcome: Some(outcome), ..Localization::default() })
}

async fn rank_again(service: &Localize, task: &Task<Investigation>) -> Result<(), Status> {
    let (program, id) = identify(&task.input)?;
    let (_, fresh, origin) = rank::rank(service, task, &program, &id).await?;
    let mut slot = service.session_cache.slot(&fresh.name).lock().await;
    *slot = None;
    let stored: Option<Session> = service.store.get(&key(&program, SESSIONS, &id))?;
    let earlier: Option<Origin> = service.store.get(&key(&program, ORIGINS, &id))?;
    let mut session = stored.clone().unwrap_or(fresh);
    let live = service.load_session(&program, &origin, &session).await?;
    let (mut session, ranking) = blocking(move || {
        live.fill_rows(&mut session, SHOWN_ROWS);
        (session, live.ranking())
    })
    .await;
    // Every label causes this stage to run again with the same cause, which must not start a new round.
    if earlier.as_ref().is_some_and(|earlier| earlier.ranking != origin.ranking) {
        (session.round, session.update_time) = (session.round + 1, Some(time::now()));
        session.changes =
            vec!["The ranking now takes into account the hunks that cause the failure.".to_owned()];
    }

    let narrowing = task.input.narrowing().cloned().unwrap_or_default();
    let leader = ranking.elements.first().map(|line| format!("; {} leads", line.name)).unwrap_or_default();
    let outcome = if narrowing.minimal { StageOutcome::succeeded } else { StageOutcome::partial };
    let localization = service
        .localization(&program, outcome(summary(&narrowing) + &leader), ranking, &session.name)
        .await?;
    // A label starts a revision from the investigation as it was when its lines were first ranked, so that state is
    // kept.
    let published = earlier.and_then(|earlier| earlier.investigation).unwrap_or_else(|| {
        let mut investigation = task.input.clone();
        Stage::ALL
            .iter()
            .filter(|stage| **stage > Stage::Localization)
            .for_each(|it| it.clear_part(&mut investigation));
        investigation
    });
    let mut txn = service.store.begin().await;
    if task.finish(&mut txn)? {
        // A session that was erased in the meantime must not be recreated.
        if stored.is_none() || txn.get::<Session>(&key(&program, SESSIONS, &id))?.is_some() {
            txn.put(key(&program, SESSIONS, &id), &session);
            txn.put(key(&program, ORIGINS, &id), &Origin { investigation: Some(published), ..origin });
        }
        publish_result(&mut txn, task.input.clone(), localization)?;
    }
    Ok(txn.commit().await?)
}

fn summary(narrowing: &Narrowing) -> String {
    match (narrowing.positions.len(), narrowing.commit_hunk_count) {
        (_, 1) => "the commit has one hunk".to_owned(),
        (1, all) => format!("1 of the commit's {all} hunks causes the failure"),
        (some, all) if narrowing.minimal => {
            format!("{some} of the commit's {all} hunks cause the failure together")
        }
        (some, all) => {
            format!(
                "the cause is among {some} of the commit's {all} hunks; a limit ended the narrowing early"
            )
        }
    }
}

fn publish_result(
    txn: &mut Txn,
    investigation: Investigation,
    lines: Localization,
) -> inquest_platform::Result<()> {
    let investigation = Investigation { cause_localization: Some(lines), ..investigation };
    txn.emit(Data::CauseLocalized(CauseLocalized { investigation: Some(investigation) }))
}
