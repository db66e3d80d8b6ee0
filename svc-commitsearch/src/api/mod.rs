//! The gRPC handlers. Each handler authorises its caller, and delegates longer work to the module for its resource.

mod builds;
mod fixes;
mod programs;
mod releases;
mod request_id;
mod snapshots;
mod source;

pub(crate) use fixes::MAX_FIX_CHECKS;
pub use fixes::MAX_PATCH_BYTES;
use inquest_commitsearch_engine::CommitId;
use inquest_platform::{Caller, Page, invalid_field, not_found};
use inquest_proto::Empty;
use inquest_proto::names::{ProgramName, Programs, ProjectName};
use inquest_proto::v1::commit_search_service_server::CommitSearchService;
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::*;
pub(crate) use snapshots::renew_deployed_snapshots;
use tonic::{Request, Response, Status};

use self::request_id::check_request_id;
use crate::catalog::{self, BuildRecord};
use crate::search::Search;
use crate::{DEFAULT_SUSPECTS, Service, alerts, knowledge, present};

/// The largest symptom that a search accepts.
pub const MAX_SYMPTOM_BYTES: usize = 1 << 20;
/// The most suspects that a search returns.
pub const MAX_SUSPECTS: usize = 1000;
/// The most review comments in one call.
pub const MAX_IMPORTED_COMMENTS: usize = 1000;
const MAX_COMMENT_BYTES: usize = 8 << 10;
const MAX_ANCHORS: usize = 50;
const MAX_COMMENT_ID_BYTES: usize = 256;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl CommitSearchService for Service {
    async fn create_program(&self, request: Request<CreateProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let name = ProjectName::parse(&request.parent)?.program(&request.program_id)?;
        caller.authorize(Scope::Write, name.project())?;
        check_request_id(&request.request_id)?;
        let program = programs::create(self, &name, request).await?;
        releases::register_pending(self, &name).await?;
        Ok(Response::new(program))
    }

    async fn get_program(&self, request: Request<GetProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let name = ProgramName::parse(&request.name)?;
        caller.authorize(Scope::Read, name.project())?;
        Ok(Response::new(catalog::program(&self.store, &name)?.program))
    }

    async fn list_programs(&self, request: Request<ListProgramsRequest>) -> Answer<ListProgramsResponse> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.authorize(Scope::Read, &project)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (programs, next_page_token) = page.cut(catalog::programs(&self.store, &Programs::All(project))?);
        Ok(Response::new(ListProgramsResponse { programs, next_page_token }))
    }

    async fn update_program(&self, request: Request<UpdateProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let wanted = request.program.unwrap_or_default();
        let name = ProgramName::parse(&wanted.name)?;
        caller.authorize(Scope::Write, name.project())?;
        programs::update(self, &name, wanted, &request.update_mask.unwrap_or_default().paths)
            .await
            .map(Response::new)
    }

    async fn create_build(&self, request: Request<CreateBuildRequest>) -> Answer<Build> {
        let (caller, request) = Caller::of(request)?;
        let program = ProgramName::parse(&request.parent)?;
        caller.authorize(Scope::Write, program.project())?;
        check_request_id(&request.request_id)?;
        builds::create(self, &program, request).await.map(Response::new)
    }

    async fn deploy_build(&self, request: Request<DeployBuildRequest>) -> Answer<Build> {
        let (caller, request) = Caller::of(request)?;
        let (program, version) = ProgramName::parse_child(&request.name, "builds")?;
        caller.authorize(Scope::Write, program.project())?;
        let deployment = builds::deployment(&request.ring, request.deploy_time)?;
        let mut txn = self.store.begin().await;
        let build = builds::deploy(self, &mut txn, &program, &version, deployment)?;
        txn.commit().await?;
        Ok(Response::new(build))
    }

    async fn get_build(&self, request: Request<GetBuildRequest>) -> Answer<Build> {
        let (caller, request) = Caller::of(request)?;
        let (program, version) = ProgramName::parse_child(&request.name, "builds")?;
        caller.authorize(Scope::Read, program.project())?;
        let record: Option<BuildRecord> = self.store.get(&catalog::build_key(&program, &version))?;
        Ok(Response::new(record.ok_or_else(|| not_found("build", &request.name))?.build))
    }

    async fn list_builds(&self, request: Request<ListBuildsRequest>) -> Answer<ListBuildsResponse> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (builds, next_page_token) = page.cut(catalog::builds(&self.store, &programs)?);
        Ok(Response::new(ListBuildsResponse { builds, next_page_token }))
    }

    async fn update_release(&self, request: Request<UpdateReleaseRequest>) -> Answer<Release> {
        let (caller, request) = Caller::of(request)?;
        let wanted = request.release.unwrap_or_default();
        caller.authorize(
            Scope::Write,
            ProgramName::parse_child(&wanted.name, catalog::RELEASES)?.0.project(),
        )?;
        releases::update(self, wanted, request.allow_missing).await.map(Response::new)
    }

    async fn list_releases(&self, request: Request<ListReleasesRequest>) -> Answer<ListReleasesResponse> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (releases, next_page_token) = page.cut(releases::list(&self.store, &programs, &request.version)?);
        Ok(Response::new(ListReleasesResponse { releases, next_page_token }))
    }

    async fn delete_release(&self, request: Request<DeleteReleaseRequest>) -> Answer<Empty> {
        let (caller, DeleteReleaseRequest { name }) = Caller::of(request)?;
        caller.authorize(Scope::Write, ProgramName::parse_child(&name, catalog::RELEASES)?.0.project())?;
        releases::delete(&self.store, &name).await.map(|()| Response::new(Empty {}))
    }

    async fn read_source(&self, request: Request<ReadSourceRequest>) -> Answer<ReadSourceResponse> {
        let (caller, request) = Caller::of(request)?;
        let (program, version) = ProgramName::parse_child(&request.name, "builds")?;
        caller.authorize(Scope::Read, program.project())?;
        Ok(Response::new(ReadSourceResponse {
            excerpts: source::read(self, &program, &version, request).await?,
        }))
    }

    async fn search_commits(&self, request: Request<SearchCommitsRequest>) -> Answer<CommitRanking> {
        let (caller, request) = Caller::of(request)?;
        let name = ProgramName::parse(&request.parent)?;
        caller.authorize(Scope::Read, name.project())?;
        if request.symptom.trim().is_empty() || request.symptom.len() > MAX_SYMPTOM_BYTES {
            return Err(invalid_field("symptom", "must hold some text, and at most 1 MiB"));
        }
        let count = match usize::try_from(request.max_suspects) {
            Ok(0) => DEFAULT_SUSPECTS,
            Ok(count) => count.min(MAX_SUSPECTS),
            Err(_) => return Err(invalid_field("max_suspects", "must not be negative")),
        };
        let SearchCommitsRequest { symptom, good, bad, ring, start_time, .. } = request;
        let search = Search {
            symptom,
            good,
            bad,
            ring: ring.trim().to_owned(),
            checks_deployment: true,
            time: start_time,
            ..Search::default()
        };
        Ok(Response::new(search.run(self, &name).await?.present(count)))
    }

    async fn import_review_comments(
        &self,
        request: Request<ImportReviewCommentsRequest>,
    ) -> Answer<ImportReviewCommentsResponse> {
        let (caller, request) = Caller::of(request)?;
        let program = ProgramName::parse(&request.parent)?;
        caller.authorize(Scope::Write, program.project())?;
        check_comments(&request.comments).map_err(|problem| invalid_field("comments", problem))?;
        catalog::program(&self.store, &program)?;
        let (mut txn, mut new_count) = (self.store.begin().await, 0);
        for comment in &request.comments {
            new_count += i32::from(knowledge::record_comment(&mut txn, &program, comment)?);
        }
        knowledge::queue_training(&mut txn, &program)?;
        txn.commit().await?;
        Ok(Response::new(ImportReviewCommentsResponse { new_count }))
    }

    async fn confirm_culprit(
        &self,
        request: Request<ConfirmCulpritRequest>,
    ) -> Answer<ConfirmCulpritResponse> {
        let (caller, ConfirmCulpritRequest { parent, commit, retract }) = Caller::of(request)?;
        let program = ProgramName::parse(&parent)?;
        caller.authorize(Scope::Write, program.project())?;
        let address = self.repository(&program).await?;
        let culprit = self
            .repositories
            .read(&address, move |it| Ok(present::unranked(&it.commit(it.resolve(&commit)?)?)))
            .await?;
        let mut txn = self.store.begin().await;
        knowledge::record_culprit(&mut txn, &program, &culprit.sha, !retract)?;
        txn.commit().await?;
        Ok(Response::new(ConfirmCulpritResponse { culprit: Some(culprit) }))
    }

    async fn get_alert(&self, request: Request<GetAlertRequest>) -> Answer<Alert> {
        let (caller, request) = Caller::of(request)?;
        let (programs, id) = Programs::parse_child(&request.name, "alerts")?;
        caller.authorize(Scope::Read, programs.project())?;
        Ok(Response::new(
            alerts::find(&self.store, &programs, &id)?.ok_or_else(|| not_found("alert", &request.name))?,
        ))
    }

    async fn list_alerts(&self, request: Request<ListAlertsRequest>) -> Answer<ListAlertsResponse> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (alerts, next_page_token) = page.cut(alerts::list(&self.store, &programs)?);
        Ok(Response::new(ListAlertsResponse { alerts, next_page_token }))
    }
}

fn check_comments(comments: &[ReviewComment]) -> Result<(), String> {
    let is_anchor = |anchor: &String| match anchor.strip_prefix(['#', '!']) {
        Some(number) => number.parse::<u64>().is_ok_and(|parsed| parsed.to_string() == number),
        None => CommitId::from_hex(anchor).is_some_and(|id| id.to_string() == *anchor),
    };
    for (number, ReviewComment { id, text, anchors }) in (1..).zip(comments) {
        let problem = if number > MAX_IMPORTED_COMMENTS {
            format!("is past the limit of {MAX_IMPORTED_COMMENTS} in a call")
        } else if !(1..=MAX_COMMENT_ID_BYTES).contains(&id.len()) || id.contains(char::is_control) {
            format!("needs an id of 1 to {MAX_COMMENT_ID_BYTES} bytes, without control characters")
        } else if text.len() > MAX_COMMENT_BYTES {
            "has more than 8 KiB of text".to_owned()
        } else if !(1..=MAX_ANCHORS).contains(&anchors.len()) || !anchors.iter().all(is_anchor) {
            format!(
                "needs 1 to {MAX_ANCHORS} anchors, each a full commit id in lower case, #NUMBER or !NUMBER"
            )
        } else {
            continue;
        };
        return Err(format!("comment {number} {problem}"));
    }
    Ok(())
}
