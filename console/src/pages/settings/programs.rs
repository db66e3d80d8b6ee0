//! The settings page for programs, their repositories and their builds.

use axum::response::Redirect;
use inquest_proto::{
    names::{ProgramName, ProjectName},
    v1::{
        Build, CreateBuildRequest, CreateProgramRequest, DeployBuildRequest, ListBuildsRequest, Program,
        ProgramSummary, UpdateProgramRequest, commit_search_service_client::CommitSearchServiceClient,
    },
};
use maud::{Markup, html};

use crate::{
    components::{self, card, copyable, input, required_input, select},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, badge, counted, short_sha},
    pages::lists,
    urls::link,
};

const REPOSITORY_HINT: &str = "A URL, or a path on the server";

/// Returns the URL of a program's settings.
pub(in crate::pages) fn page_of(project: &ProjectName, program: &str) -> String {
    link(&format!("/{project}/settings"), [("program", program)])
}

/// Renders what a program would gain from having a repository.
pub(in crate::pages) fn repository_benefits(program: &str) -> Markup {
    html! {
        p { b { (program) } " sends reports, but has no repository yet. With one, each new bug gets:" }
        ul.reasons {
            li { "its source beside the stack, and its owners from CODEOWNERS;" }
            li { "a generated test that triggers it, and the faulty line;" }
            li { "the commit that introduced it, verified by running that test." }
        }
    }
}

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let project = ctx.project()?;
    let (registered, reporting) = tokio::try_join!(
        lists::registered_programs(&ctx, &project),
        lists::program_summaries(&ctx, &project)
    )?;
    let chosen = ctx.query.exact("program");
    let summary = reporting.iter().find(|it| it.program == chosen);
    let content = match registered.iter().find(|it| it.id == chosen) {
        Some(program) => connected(&ctx, &project, program, summary).await?,
        None if summary.is_some() => {
            card("Connect a repository", &html! { (repository_benefits(chosen)) (connect_form(chosen)) })
        }
        None => overview(&project, &registered, &reporting),
    };
    super::page(&ctx, &content)
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let (project, mut service) = (ctx.project()?, ctx.service(CommitSearchServiceClient::new));
    let (name, text) = (project.program(form.get("program"))?, |field| form.get(field).to_owned());
    let program =
        Some(Program { name: name.to_string(), repository: text("repository"), ..Program::default() });
    let (request_id, ring) = (text("request_id"), text("ring"));
    match form.get("do") {
        "connect" => {
            let (parent, program_id) = (project.to_string(), name.id().to_owned());
            service.create_program(CreateProgramRequest { parent, program_id, program, request_id }).await?;
        }
        "move" => _ = service.update_program(UpdateProgramRequest { program, update_mask: None }).await?,
        "register" => {
            let build = Some(Build { version: text("version"), commit: text("commit"), ..Build::default() });
            service
                .create_build(CreateBuildRequest { parent: name.to_string(), build, request_id, ring })
                .await?;
        }
        "deploy" => {
            let name = name.child("builds", form.exact("version"));
            service.deploy_build(DeployBuildRequest { name, ring, deploy_time: None }).await?;
        }
        _ => return Err(PageError::unknown_action()),
    }
    Ok(Redirect::to(&page_of(&project, name.id())))
}

fn overview(project: &ProjectName, registered: &[Program], reporting: &[ProgramSummary]) -> Markup {
    let silent = registered.iter().filter(|it| reporting.iter().all(|known| known.program != it.id));
    let names = reporting.iter().map(|it| (&it.program, it.count)).chain(silent.map(|it| (&it.id, 0)));
    html! {
        p.muted { "A program appears here with its first report. A repository and a build let Inquest find the commit behind each bug." }
        section.card.flush aria-label="Programs" {
            @if registered.is_empty() && reporting.is_empty() { p.empty { "None yet." } }
            @for (name, hits) in names {
                @let repository = registered.iter().find(|it| it.id == *name).map(|it| &it.repository);
                .entry {
                    div {
                        a.strong href=(page_of(project, name)) data-row { (name) }
                        @if repository.is_none() { " " span.badge.warn { "no repository" } }
                        .sub { (counted(hits, "hit")) @if let Some(repository) = repository { " · " (repository) } }
                    }
                    a.button href=(page_of(project, name)) { @if repository.is_some() { "Builds" } @else { "Connect a repository" } }
                }
            }
        }
        .writing { (card("Add a program", &connect_form(""))) }
    }
}

fn connect_form(program: &str) -> Markup {
    html! {
        form.stacked.writing method="post" {
            (components::request_id())
            @if program.is_empty() { (required_input("Its name, as its reports give it", "program", "")) }
            @else { input type="hidden" name="program" value=(program); }
            (required_input("Its git repository", "repository", REPOSITORY_HINT))
            p.sub { "The server's operator lists the hosts and directories that it may read. A password or token in the URL is kept secret." }
            div { button.primary name="do" value="connect" { "Connect" } }
        }
    }
}

async fn connected(
    ctx: &RequestContext,
    project: &ProjectName,
    program: &Program,
    summary: Option<&ProgramSummary>,
) -> PageResult {
    let (parent, page_token) = (program.name.clone(), ctx.query.get("page").to_owned());
    let request = ListBuildsRequest { parent, page_token, page_size: 0 };
    let page = ctx.service(CommitSearchServiceClient::new).list_builds(request).await?.into_inner();
    let reported = summary.iter().flat_map(|it| &it.versions);
    let missing: Vec<&String> =
        reported.filter(|it| page.builds.iter().all(|build| build.version != **it)).collect();
    let hidden = html! { input type="hidden" name="program" value=(program.id); };
    let versions = page.builds.iter().map(|it| (it.version.as_str(), it.version.as_str()));
    Ok(html! {
        p.crumbs { a href=(page_of(project, "")) { "All programs" } " / " b { (program.id) } " · " (program.repository) }
        section.card.writing {
            h2 { "Register a build" }
            p.muted { "A build says which commit a version was made from. The bugs of that version are then investigated." }
            form.filters method="post" {
                (components::request_id()) (hidden)
                label.grow { span { "Version, as reports give it" } input name="version" list="reported" required; }
                datalist #reported { @for version in &missing { option value=(version) {} } }
                .grow { (required_input("Commit, tag or branch", "commit", "")) }
                (input("Ring that runs it", "ring", "", "Optional"))
                button.primary name="do" value="register" { "Register" }
            }
            p.sub { "A pipeline does the same with:" }
            (copyable(&pipeline_command(&project.program(&program.id)?)))
        }
        .card.flush { @if page.builds.is_empty() { p.empty { "No build is registered." } } @else { (builds(&page.builds)) } }
        p.actions { (components::pager(&ctx.query, &page.next_page_token)) }
        section.card.writing {
            @if !page.builds.is_empty() {
                form.filters method="post" {
                    (hidden) (select("Version", "version", "", versions))
                    .grow { (required_input("Runs from now on in the ring", "ring", "Such as canary or production")) }
                    button name="do" value="deploy" { "Record the deployment" }
                }
            }
            form.filters method="post" {
                (hidden) .grow { (required_input("The repository has moved to", "repository", REPOSITORY_HINT)) }
                button name="do" value="move" { "Change it" }
            }
        }
    })
}

fn pipeline_command(program: &ProgramName) -> String {
    // Quoting fails only for a NUL character, which no program's name contains.
    let (project, program) = (program.project().id(), shlex::try_quote(program.id()).unwrap_or_default());
    format!("inquest builds register --project {project} --program={program} --version VERSION --commit HEAD")
}

fn builds(builds: &[Build]) -> Markup {
    html! {
        table.rows {
            thead { tr { th { "Version" } th { "Commit" } th.right.wide { "Registered" } } }
            @for build in builds {
                @let rings: std::collections::BTreeSet<&String> = build.deployments.iter().map(|it| &it.ring).collect();
                tr {
                    td.main {
                        b { (build.version) } @for ring in &rings { " " (badge(ring)) }
                        @for problem in &build.snapshot_problems { .sub.problem { (problem) } }
                    }
                    td { code.sha { (short_sha(&build.commit)) } }
                    td.right.muted.wide { (ago(build.create_time)) }
                }
            }
        }
    }
}
