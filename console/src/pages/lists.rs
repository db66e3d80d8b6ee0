//! The pages that list projects, investigations and sessions, and helpers that fetch complete lists.

use axum::response::Redirect;
use inquest_proto::{
    names::{ProgramName, Programs, ProjectName, id_of},
    v1::{
        CreateProjectRequest, ListInvestigationsRequest, ListProgramSummariesRequest, ListProgramsRequest,
        ListProjectsRequest, ListSessionsRequest, Program, ProgramSummary, Project,
        commit_search_service_client::CommitSearchServiceClient, element_label::Judgement,
        investigation_service_client::InvestigationServiceClient,
        localize_service_client::LocalizeServiceClient, project_service_client::ProjectServiceClient,
        statistics_service_client::StatisticsServiceClient,
    },
};
use maud::html;
use tonic::Status;

use crate::{
    components,
    context::RequestContext,
    error::PageResult,
    fields::Fields,
    formatting::{ago, badge, enum_word, short_sha},
    layout::{self, Section},
    urls::{link, page_of},
};

/// Fetches every item of a list. `page` takes a page token, and returns that page's items and the next token.
pub(super) async fn all_pages<T, F>(page: impl Fn(String) -> F) -> Result<Vec<T>, Status>
where
    F: Future<Output = Result<(Vec<T>, String), Status>>,
{
    let (mut items, mut token) = page(String::new()).await?;
    while !token.is_empty() {
        let (more, next) = page(token).await?;
        items.extend(more);
        token = next;
    }
    Ok(items)
}

async fn readable_projects(ctx: &RequestContext) -> Result<Vec<Project>, Status> {
    all_pages(|page_token| async move {
        let request = ListProjectsRequest { page_size: i32::MAX, page_token };
        let page = ctx.service(ProjectServiceClient::new).list_projects(request).await?.into_inner();
        Ok((page.projects, page.next_page_token))
    })
    .await
}

/// The programs that have sent reports, most hits first.
pub(super) async fn program_summaries(
    ctx: &RequestContext,
    project: &ProjectName,
) -> Result<Vec<ProgramSummary>, Status> {
    all_pages(|page_token| async move {
        let request =
            ListProgramSummariesRequest { parent: project.to_string(), page_size: i32::MAX, page_token };
        let page =
            ctx.service(StatisticsServiceClient::new).list_program_summaries(request).await?.into_inner();
        Ok((page.programs, page.next_page_token))
    })
    .await
}

/// The programs that have a repository, by name.
pub(super) async fn registered_programs(
    ctx: &RequestContext,
    project: &ProjectName,
) -> Result<Vec<Program>, Status> {
    all_pages(|page_token| async move {
        let request = ListProgramsRequest { parent: project.to_string(), page_size: i32::MAX, page_token };
        let page = ctx.service(CommitSearchServiceClient::new).list_programs(request).await?.into_inner();
        Ok((page.programs, page.next_page_token))
    })
    .await
}

pub(crate) async fn create_project(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let (project_id, request_id) = (form.get("id").into(), form.get("request_id").into());
    let request = CreateProjectRequest { project_id, request_id, project: None };
    let project = ctx.service(ProjectServiceClient::new).create_project(request).await?.into_inner();
    Ok(Redirect::to(&format!("/{}/buckets", project.name)))
}

pub(crate) async fn home(ctx: RequestContext) -> PageResult<Redirect> {
    Ok(match &readable_projects(&ctx).await?[..] {
        [only] => Redirect::to(&format!("/{}/buckets", only.name)),
        _ => Redirect::to("/projects"),
    })
}

/// Redirects from a project's or a program's URL to the list of its buckets.
pub(crate) async fn redirect_to_buckets(ctx: RequestContext) -> PageResult<Redirect> {
    let program = ProgramName::of(&ctx.path).map(|it| it.id().to_owned()).unwrap_or_default();
    Ok(Redirect::to(&link(&format!("/{}/buckets", ctx.project()?), [("program", program.as_str())])))
}

pub(crate) async fn projects(ctx: RequestContext) -> PageResult {
    let projects = readable_projects(&ctx).await?;
    let content = html! {
        h1 { "Projects" }
        @if projects.is_empty() { p { "This token may read no project. It needs the scope " code { "read" } "." } }
        ul.choices { @for project in &projects { li { a href={ "/" (project.name) "/buckets" } data-row { (id_of(&project.name)) } } } }
        @if ctx.is_administrator() {
            form.filters method="post" {
                (components::request_id()) .grow { (components::required_input("A new project", "id", "Lower-case letters, digits and hyphens")) }
                button { "Create" }
            }
        }
        (layout::sign_out())
    };
    Ok(layout::standalone_page("Projects", &content))
}

pub(crate) async fn investigations(ctx: RequestContext) -> PageResult {
    let (project, page_token) = (ctx.project()?, ctx.query.get("page").to_owned());
    let request = ListInvestigationsRequest {
        parent: Programs::All(project.clone()).to_string(),
        page_token,
        page_size: 0,
    };
    let page = ctx.service(InvestigationServiceClient::new).list_investigations(request).await?.into_inner();
    let content = html! {
        h1 { "Investigations" }
        .card.flush data-live[page.investigations.iter().any(|it| it.end_time.is_none())] {
            @if page.investigations.is_empty() {
                p.empty { "None yet. One opens automatically for each new, spiking or regressed bucket whose build is registered." }
            } @else {
                table.rows {
                    thead { tr { th { "Bucket" } th { "State" } th.wide { "Line" } th.wide { "Commit" } th.right.wide { "Opened" } } }
                    @for it in &page.investigations {
                        @let (bucket, verdict) = (it.bucket.clone().unwrap_or_default(), it.verdict.clone().unwrap_or_default());
                        tr {
                            td.main {
                                a href=(page_of(&it.name)) data-row { (bucket.signature) }
                                .sub { (bucket.program) " " (it.build.as_ref().map_or("", |build| &build.version)) }
                            }
                            td { (badge(&enum_word(it.state().as_str_name()))) }
                            td.wide { code { (verdict.lines.first().map_or("", |line| &line.name)) } }
                            td.wide { code.sha { (verdict.commits.first().map_or("", |commit| short_sha(&commit.sha))) } }
                            td.right.muted.wide { (ago(it.create_time)) }
                        }
                    }
                }
            }
        }
        p.actions { (components::pager(&ctx.query, &page.next_page_token)) }
    };
    Ok(layout::page(&project, Section::Investigations, "Investigations", &content))
}

pub(crate) async fn sessions(ctx: RequestContext) -> PageResult {
    let (project, page_token) = (ctx.project()?, ctx.query.get("page").to_owned());
    let request =
        ListSessionsRequest { parent: Programs::All(project.clone()).to_string(), page_token, page_size: 0 };
    let page = ctx.service(LocalizeServiceClient::new).list_sessions(request).await?.into_inner();
    let content = html! {
        h1 { "Sessions" }
        p.muted { "A session ranks lines, and ranks them again as you label them clean or faulty." }
        .card.flush {
            @if page.sessions.is_empty() {
                p.empty { "None yet. Each investigation that ranks lines has one, and " code { "inquest sessions create" } " starts one over your own tests' coverage." }
            } @else {
                table.rows {
                    thead { tr { th { "Session" } th { "Faulty" } th.right { "Labels" } th.right.wide { "Started" } } }
                    @for it in &page.sessions {
                        tr {
                            td.main {
                                a href=(page_of(&it.name)) data-row {
                                    @if !it.title.is_empty() { (it.title) } @else if it.investigation.is_empty() { "Uploaded coverage" } @else { "An investigation's lines" }
                                }
                                .sub { (ProgramName::of(&it.name)?.id()) " " code { (id_of(&it.name)) } }
                            }
                            td { @for label in it.labels.iter().filter(|it| it.judgement() == Judgement::Faulty) { code { (label.element) } " " } }
                            td.right { (it.labels.len()) }
                            td.right.muted.wide { (ago(it.create_time)) }
                        }
                    }
                }
            }
        }
        p.actions { (components::pager(&ctx.query, &page.next_page_token)) }
    };
    Ok(layout::page(&project, Section::Sessions, "Sessions", &content))
}
