//! Creates stored sessions and changes their labels.

use std::hash::{DefaultHasher, Hash, Hasher};

use inquest_platform::{blocking, not_found};
use inquest_proto::names::ProgramName;
use inquest_proto::time;
use inquest_proto::v1::{
    FaultLocalized, Formula, Grain, Investigation, Localization, Ranking, Session, StageOutcome,
    element_label::Judgement, event::Data, session::Method,
};
use tokio::sync::Mutex;
use tonic::Status;

use crate::Localize;
use crate::board::{Board, Edit, Editor, SHOWN_ROWS};
use crate::records::{BLOB_LIFETIME, ORIGINS, Origin, SESSIONS, key};

/// So many sessions can be in memory, and be changed at the same moment.
const DESKS: usize = 8;

/// A session is always changed at the same desk, one call at a time, so no label overwrites
/// another. The desk keeps its latest session's board, which saves replaying the labels.
#[derive(Default)]
pub(crate) struct Desks([Mutex<Option<(String, Board)>>; DESKS]);

impl Desks {
    /// Drops the boards that are in memory.
    pub(crate) async fn clear(&self) {
        for desk in &self.0 {
            *desk.lock().await = None;
        }
    }

    pub(crate) fn of(&self, session: &str) -> &Mutex<Option<(String, Board)>> {
        let mut hasher = DefaultHasher::new();
        session.hash(&mut hasher);
        &self.0[hasher.finish() as usize % DESKS]
    }
}

impl Localize {
    pub(crate) fn session(&self, program: &ProgramName, id: &str) -> Result<Session, Status> {
        let stored = self.store.get(&key(program, SESSIONS, id))?;
        stored.ok_or_else(|| not_found("session", &program.child(SESSIONS, id)))
    }

    /// A session in its first round, with the defaults filled in. The caller stores it.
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
        let board = self.board(program, origin, &session).await?;
        Ok(blocking(move || {
            board.show(&mut session, SHOWN_ROWS);
            session
        })
        .await)
    }

    /// A session with more of its list than is stored.
    pub(crate) async fn longer_session(
        &self,
        program: &ProgramName,
        id: &str,
        rows: usize,
    ) -> Result<Session, Status> {
        let mut session = self.session(program, id)?;
        let board = self.board(program, &self.origin(program, id)?, &session).await?;
        Ok(blocking(move || {
            board.show(&mut session, rows);
            session
        })
        .await)
    }

    fn origin(&self, program: &ProgramName, id: &str) -> Result<Origin, Status> {
        let origin: Option<Origin> = self.store.get(&key(program, ORIGINS, id))?;
        origin.ok_or_else(|| Status::data_loss("the session's origin is lost"))
    }

    pub(crate) async fn edit_session(
        &self,
        program: &ProgramName,
        id: &str,
        edit: Edit,
        editor: Editor,
    ) -> Result<Session, Status> {
        let mut desk = self.desks.of(&program.child(SESSIONS, id)).lock().await;
        let mut session = self.session(program, id)?;
        let mut origin = self.origin(program, id)?;
        // The board leaves the desk until the round is stored, so a failed call leaves none that is ahead.
        let mut board = match desk.take() {
            Some((name, board)) if name == session.name => board,
            _ => self.board(program, &origin, &session).await?,
        };

        let revises = origin.investigation.is_some();
        let (board, mut session, edited) = blocking(move || {
            let edited = board.edit(&mut session, &edit, &editor);
            let edited = edited.map(|changes| (changes, revises.then(|| board.ranking())));
            (board, session, edited)
        })
        .await;
        let (changes, revised_ranking) = match edited {
            Ok((changes, ranking)) if !changes.is_empty() => (changes, ranking),
            unchanged => {
                *desk = Some((session.name.clone(), board));
                return Ok(unchanged.map(|_| session)?);
            }
        };
        session.round += 1;
        session.changes = changes;
        session.update_time = Some(time::now());

        let mut revision = None;
        if let (Some(investigation), Some(mut ranking)) = (&mut origin.investigation, revised_ranking) {
            // With no labels left, the verdict is exactly the first one.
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
        // It may have been erased or have expired meanwhile, and must not come back.
        self.session(program, id)?;
        txn.put(key(program, SESSIONS, id), &session);
        if let Some(event) = revision {
            txn.put(key(program, ORIGINS, id), &origin);
            txn.emit(event)?;
        }
        txn.commit().await?;
        *desk = Some((session.name.clone(), board));
        Ok(session)
    }

    /// Stores a whole ranking as a blob, and describes it for an investigation.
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

    pub(crate) async fn board(
        &self,
        program: &ProgramName,
        origin: &Origin,
        session: &Session,
    ) -> Result<Board, Status> {
        let matrix = self.matrix(program.project(), &origin.spectra).await?;
        let first = match &origin.ranking {
            Some(blob) => Some(self.platform.blobs().get_message(program.project(), blob).await?),
            None => None,
        };
        let session = session.clone();
        Ok(blocking(move || Board::new(matrix, first, &session)).await?)
    }
}

pub(crate) fn fault_localized(investigation: &Investigation) -> Data {
    Data::FaultLocalized(FaultLocalized { investigation: Some(investigation.clone()) })
}
