//! Implements `LocalizeService`. It validates each call's names and permissions, and delegates the work.

use std::cmp::Reverse;
use std::sync::Arc;

use inquest_platform::{Caller, Page, ResultStream, blocking, ids, invalid_field, not_found};
use inquest_proto::Timestamp;
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{
    CreateSessionRequest, Formula, GetSessionRequest, GetSpectraSetRequest, Grain, LabelElementsRequest,
    ListSessionsRequest, ListSessionsResponse, ListSpectraSetsRequest, ListSpectraSetsResponse,
    RankElementsRequest, RankElementsResponse, Session, SpectraSet, UndoLabelRequest, UploadSpectraRequest,
    WatchSessionRequest, localize_service_server::LocalizeService, session::Method, token::Scope,
};
use tonic::{Request, Response, Status, Streaming};

use crate::error::Error;
use crate::limits::SHOWN_ROWS;
use crate::live_session::{Edit, Editor};
use crate::messages;
use crate::records::{Named, ORIGINS, Origin, SESSIONS, SPECTRA_SETS, UPLOADS, key};
use crate::service::Localize;
use crate::spectra_sets::{build_matrix, receive};

const MAX_ELEMENTS: usize = 2000;
const MAX_CLIENT_ID_BYTES: usize = 64;

type RpcResult<T> = Result<Response<T>, Status>;

pub(crate) struct Api(pub(crate) Arc<Localize>);

#[tonic::async_trait]
impl LocalizeService for Api {
    type WatchSessionStream = ResultStream<Session>;

    async fn upload_spectra(
        &self,
        request: Request<Streaming<UploadSpectraRequest>>,
    ) -> RpcResult<SpectraSet> {
        let (caller, mut parts) = Caller::of(request)?;
        let first = parts.message().await?.ok_or_else(|| invalid_field("parent", "no message was sent"))?;
        let program = ProgramName::parse(&first.parent)?;
        caller.authorize(Scope::Write, program.project())?;
        if !first.build.is_empty() {
            child_of(&program, "build", &first.build, "builds")?;
        }
        let id = ids::for_request(&first.parent, &first.request_id);
        let matrix = build_matrix(receive(first.part, parts).await?).await?;
        let set = self.0.store_matrix(&program, &id, first.build, matrix).await?;

        let mut txn = self.0.store.begin().await;
        let earlier = txn.get(&key(&program, SPECTRA_SETS, &id))?;
        if earlier.is_none() {
            txn.put(key(&program, SPECTRA_SETS, &id), &set);
            txn.put(key(&program, UPLOADS, &set.build), &set);
        }
        let set = earlier.unwrap_or(set);
        txn.commit().await?;
        Ok(Response::new(set))
    }

    async fn get_spectra_set(&self, request: Request<GetSpectraSetRequest>) -> RpcResult<SpectraSet> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Read, &request.name, SPECTRA_SETS).await?;
        Ok(Response::new(self.0.spectra_set(&program, &id)?))
    }

    async fn list_spectra_sets(
        &self,
        request: Request<ListSpectraSetsRequest>,
    ) -> RpcResult<ListSpectraSetsResponse> {
        let (caller, request) = Caller::of(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let sets = self
            .newest_first(&caller, &request.parent, SPECTRA_SETS, |set: SpectraSet| (set.create_time, set));
        let (spectra_sets, next_page_token) = page.cut(sets.await?);
        Ok(Response::new(ListSpectraSetsResponse { spectra_sets, next_page_token }))
    }

    async fn rank_elements(&self, request: Request<RankElementsRequest>) -> RpcResult<RankElementsResponse> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Read, &request.name, SPECTRA_SETS).await?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (formula, grain) =
            (known_value("formula", request.formula)?, known_value("grain", request.grain)?);
        let method = messages::plain_method(formula, known_value("method", request.method)?);
        let content = self.0.spectra_set(&program, &id)?.content.unwrap_or_default();
        let matrix = self.0.matrix(program.project(), &content).await?;
        let (elements, next_page_token) = blocking(move || {
            let spectra = messages::to_rank(matrix, grain).map_err(Error::from)?;
            let session = inquest_localize_engine::Session::new(spectra, messages::formula(formula), method);
            let rows: Vec<_> = session.top(page.end().saturating_add(1)).into_iter().enumerate().collect();
            page.cut_with(&rows, |(at, row)| Ok::<_, Status>(messages::ranked_element(&session, *at, row)))
        })
        .await?;
        Ok(Response::new(RankElementsResponse { elements, next_page_token }))
    }

    async fn create_session(&self, request: Request<CreateSessionRequest>) -> RpcResult<Session> {
        let (caller, request) = Caller::of(request)?;
        let program = ProgramName::parse(&request.parent)?;
        caller.authorize(Scope::Write, program.project())?;
        let Session { spectra_set, formula, method, grain, .. } = request.session.unwrap_or_default();
        known_value::<Formula>("session.formula", formula)?;
        known_value::<Method>("session.method", method)?;
        known_value::<Grain>("session.grain", grain)?;
        let set = self
            .0
            .spectra_set(&program, &child_of(&program, "session.spectra_set", &spectra_set, SPECTRA_SETS)?)?;

        let id = ids::for_request(&request.parent, &request.request_id);
        let origin = Origin { spectra: set.content.unwrap_or_default(), ..Origin::default() };
        let name = program.child(SESSIONS, &id);
        let session = Session { name, spectra_set: set.name, formula, method, grain, ..Session::default() };
        let mut session = self.0.first_round(&program, &origin, session).await?;

        let mut txn = self.0.store.begin().await;
        match txn.get(&key(&program, SESSIONS, &id))? {
            Some(earlier) => session = earlier,
            None => {
                txn.put(key(&program, SESSIONS, &id), &session);
                txn.put(key(&program, ORIGINS, &id), &origin);
            }
        }
        txn.commit().await?;
        Ok(Response::new(session))
    }

    async fn get_session(&self, request: Request<GetSessionRequest>) -> RpcResult<Session> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Read, &request.name, SESSIONS).await?;
        let rows = (request.max_elements as usize).min(MAX_ELEMENTS);
        if rows > SHOWN_ROWS {
            return Ok(Response::new(self.0.session_with_rows(&program, &id, rows).await?));
        }
        let mut session = self.0.session(&program, &id)?;
        session.elements.truncate(if rows == 0 { SHOWN_ROWS } else { rows });
        Ok(Response::new(session))
    }

    async fn list_sessions(&self, request: Request<ListSessionsRequest>) -> RpcResult<ListSessionsResponse> {
        let (caller, request) = Caller::of(request)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let brief = |session: Session| (session.create_time, Session { elements: Vec::new(), ..session });
        let (sessions, next_page_token) =
            page.cut(self.newest_first(&caller, &request.parent, SESSIONS, brief).await?);
        Ok(Response::new(ListSessionsResponse { sessions, next_page_token }))
    }

    async fn watch_session(
        &self,
        request: Request<WatchSessionRequest>,
    ) -> RpcResult<Self::WatchSessionStream> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Read, &request.name, SESSIONS).await?;
        self.0.session(&program, &id)?;
        Ok(Response::new(self.0.store.watch(key(&program, SESSIONS, &id), |_| false)))
    }

    async fn label_elements(&self, request: Request<LabelElementsRequest>) -> RpcResult<Session> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Write, &request.name, SESSIONS).await?;
        if request.labels.is_empty() {
            return Err(invalid_field("labels", "give at least one"));
        }
        let editor = editor(&caller, request.client_id)?;
        Ok(Response::new(self.0.edit_session(&program, &id, Edit::Label(request.labels), editor).await?))
    }

    async fn undo_label(&self, request: Request<UndoLabelRequest>) -> RpcResult<Session> {
        let (caller, request) = Caller::of(request)?;
        let (program, id) = self.find(&caller, Scope::Write, &request.name, SESSIONS).await?;
        let editor = editor(&caller, request.client_id)?;
        let edit = if request.element.is_empty() { Edit::UndoOwn } else { Edit::Undo(request.element) };
        Ok(Response::new(self.0.edit_session(&program, &id, edit, editor).await?))
    }
}

impl Api {
    /// Resolves a resource name to its program and id, and checks the caller's access. The program may be `-`.
    async fn find(
        &self,
        caller: &Caller,
        scope: Scope,
        name: &str,
        table: &'static str,
    ) -> Result<(ProgramName, String), Status> {
        let (programs, id) = Programs::parse_child(name, table)?;
        caller.authorize(scope, programs.project())?;
        if let Programs::One(program) = programs {
            return Ok((program, id));
        }
        let (store, name) = (self.0.store.clone(), name.to_owned());
        blocking(move || {
            for entry in store.scan_programs::<Named>(&programs, table) {
                let found = ProgramName::parse_child(&entry?.1.name, table)?;
                if found.1 == id {
                    return Ok(found);
                }
            }
            Err(not_found(if table == SESSIONS { "session" } else { "spectra set" }, &name))
        })
        .await
    }

    /// Lists a table's records for one program or for all. `listed` returns a record's time and the form to list it in.
    async fn newest_first<M: prost::Message + Default + 'static>(
        &self,
        caller: &Caller,
        parent: &str,
        table: &'static str,
        listed: fn(M) -> (Option<Timestamp>, M),
    ) -> Result<Vec<M>, Status> {
        let programs = Programs::parse(parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let store = self.0.store.clone();
        blocking(move || {
            let records =
                store.scan_programs(&programs, table).map(|entry| entry.map(|(_, record)| listed(record)));
            let mut records = records.collect::<Result<Vec<_>, _>>()?;
            records.sort_by_key(|(time, _)| Reverse(time.map(|time| (time.seconds, time.nanos))));
            Ok(records.into_iter().map(|(_, record)| record).collect())
        })
        .await
    }
}

fn editor(caller: &Caller, client_id: String) -> Result<Editor, Status> {
    if client_id.len() > MAX_CLIENT_ID_BYTES {
        return Err(invalid_field("client_id", format!("may have at most {MAX_CLIENT_ID_BYTES} bytes")));
    }
    Ok(Editor { token: caller.name().to_owned(), client_id })
}

/// Returns the id in the resource name that a field holds. The resource must belong to this program.
fn child_of(program: &ProgramName, field: &str, name: &str, collection: &str) -> Result<String, Status> {
    let (owner, id) =
        ProgramName::parse_child(name, collection).map_err(|error| invalid_field(field, error))?;
    if owner == *program {
        Ok(id)
    } else {
        Err(invalid_field(field, format!("does not belong to {program}")))
    }
}

/// Converts an enum value. A value from a later release is rejected, because using the default would mislead.
fn known_value<E: TryFrom<i32>>(field: &str, value: i32) -> Result<E, Status> {
    E::try_from(value)
        .map_err(|_| invalid_field(field, format!("this release does not know the value {value}")))
}
