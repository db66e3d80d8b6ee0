//! Creates stored sessions and changes their labels.

use inquest_platform::{blocking, not_found};
use inquest_proto::names::ProgramName;
use inquest_proto::time;
use inquest_proto::v1::{
    FaultLocalized, Formula, Grain, Investigation, Localization, Ranking, Session, StageOutcome,
    element_label::Judgement, event::Data, session::Method,
};
use tonic::Status;

use crate::limits::SHOWN_ROWS;
use crate::live_session::{Edit, Editor, LiveSession};
use crate::records::{BLOB_LIFETIME, ORIGINS, Origin, SESSIONS, key};
use crate::service::Localize;

impl Localize {
    pub(crate) fn session(&self, program: &ProgramName, id: &str) -> Result<Session, Status> {
        let stored = self.store.get(&key(program, SESSIONS, id))?;
        stored.ok_or_else(|| not_found("session", &program.child(SESSIONS, id)))
    }

    /// Returns a session in its first round, with the defaults filled in. The caller stores it.
    pub(crate) async fn first_round(
        &self,
        program: &ProgramName,
        origin: &Origin,
        mut session: Session,
    ) -> Result<Session, Status> {
        if session.formula() == Formula::Unspecified {
            session.set_formula(Formula::Ochiai);
        }
        if session.method() == Method::Unspecified {
            session.set_method(Method::Evidence);
        }
        if session.grain() == Grain::Unspecified {
            session.set_grain(Grain::Line);
        }
        session.create_time = Some(time::now());
        session.update_time = session.create_time;
        let live = self.load_session(program, origin, &session).await?;
        Ok(blocking(move || {
            live.fill_rows(&mut session, SHOWN_ROWS);
            session
        })
        .await)
    }

    /// Returns a session with more rows of its ranking than its record holds.
    pub(crate) async fn session_with_rows(
        &self,
        program: &ProgramName,
        id: &str,
        rows: usize,
    ) -> Result<Session, Status> {
        let mut session = self.session(program, id)?;
        let live = self.load_session(program, &self.origin(program, id)?, &session).await?;
        Ok(blocking(move || {
            live.fill_rows(&mut session, rows);
            session
        })
        .await)
    }

    fn origin(&self, program: &ProgramName, id: &str) -> Result<Origin, Status> {
        let origin: Option<Origin> = self.store.get(&key(program, ORIGINS, id))?;
        origin.ok_or_else(|| Status::data_loss("the data from which the session was created is missing"))
    }

    pub(crate) async fn edit_session(
        &self,
        program: &ProgramName,
        id: &str,
        edit: Edit,
        editor: Editor,
    ) -> Result<Session, Status> {
        let mut slot = self.session_cache.slot(&program.child(SESSIONS, id)).lock().await;
        let mut session = self.session(program, id)?;
        let mut origin = self.origin(program, id)?;
        // The session stays out of the cache until the round is stored, so a failed call cannot leave the cache ahead.
        let mut live = match slot.take() {
            Some((name, live)) if name == session.name => live,
            _ => self.load_session(program, &origin, &session).await?,
        };

        let revises = origin.investigation.is_some();
        let (live, mut session, edited) = blocking(move || {
            let edited = live.edit(&mut session, &edit, &editor);
            let edited = edited.map(|changes| (changes, revises.then(|| live.ranking())));
            (live, session, edited)
        })
        .await;
        let (changes, revised_ranking) = match edited {
            Ok((changes, ranking)) if !changes.is_empty() => (changes, ranking),
            unchanged => {
                *slot = Some((session.name.clone(), live));
                return Ok(unchanged.map(|_| session)?);
            }
        };
        session.round += 1;
        session.changes = changes;
        session.update_time = Some(time::now());

        let mut revision = None;
        if let (Some(investigation), Some(mut ranking)) = (&mut origin.investigation, revised_ranking) {
            // With no labels left, the initial ranking is restored exactly.
            if let Some(first) = origin.ranking.as_ref().filter(|_| session.labels.is_empty()) {
                ranking = self.platform.blobs().get_message(program.project(), first).await?;
            }
            let labelled = |judgement| session.labels.iter().filter(move |it| it.judgement() == judgement);
            let [faulty, clean] = [Judgement::Faulty, Judgement::Clean].map(|it| labelled(it).count());
            let outcome = StageOutcome {
                summary: format!(
                    "ranked again, with {faulty} of the lines labelled faulty and {clean} clean"
                ),
                ..investigation.localization.take().and_then(|it| it.outcome).unwrap_or_default()
            };
            let localization = self.localization(program, outcome, ranking, &session.name).await?;
            let clean_lines = labelled(Judgement::Clean).map(|label| label.element.clone()).collect();
            investigation.localization = Some(Localization { clean_lines, ..localization });
            investigation.revision += 1;
            revision = Some(fault_localized(investigation));
        }
        let mut txn = self.store.begin().await;
        // The session may have been erased or have expired in the meantime, and must not be recreated.
        self.session(program, id)?;
        txn.put(key(program, SESSIONS, id), &session);
        if let Some(event) = revision {
            txn.put(key(program, ORIGINS, id), &origin);
            txn.emit(event)?;
        }
        txn.commit().await?;
        *slot = Some((session.name.clone(), live));
        Ok(session)
    }

    /// Stores a full ranking as a blob, and returns the `Localization` that an investigation carries.
    pub(crate) async fn localization(
        &self,
        program: &ProgramName,
        outcome: StageOutcome,
        mut ranking: Ranking,
        session: &str,
    ) -> Result<Localization, Status> {
        let blob = self.platform.blobs().put_message(program.project(), &ranking, BLOB_LIFETIME).await?;
        ranking.elements.truncate(SHOWN_ROWS);
        Ok(Localization {
            outcome: Some(outcome),
            lines: ranking.elements,
            ranking: Some(blob),
            session: session.into(),
            clean_lines: Vec::new(),
        })
    }

    pub(crate) async fn load_session(
        &self,
        program: &ProgramName,
        origin: &Origin,
        session: &Session,
    ) -> Result<LiveSession, Status> {
        let matrix = self.matrix(program.project(), &origin.spectra).await?;
        let first = match &origin.ranking {
            Some(blob) => Some(self.platform.blobs().get_message(program.project(), blob).await?),
            None => None,
        };
        let session = session.clone();
        Ok(blocking(move || LiveSession::new(matrix, first, &session)).await?)
    }
}

pub(crate) fn fault_localized(investigation: &Investigation) -> Data {
    Data::FaultLocalized(FaultLocalized { investigation: Some(investigation.clone()) })
}
