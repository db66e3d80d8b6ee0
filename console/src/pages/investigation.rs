//! The page of one investigation: its verdict, followed by its stages.

use axum::response::Redirect;
use inquest_proto::{
    names::{ProgramName, id_of},
    time,
    v1::{
        CancelInvestigationRequest, CreateInvestigationRequest, Frame, GetInvestigationRequest,
        Investigation, InvestigationOptions, TestCommand, investigation::State,
        investigation_service_client::InvestigationServiceClient,
    },
};
use maud::{Markup, html};

use super::{fix, reproducer, stages};
use crate::{
    code,
    components::{self, card, input},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, badge, duration_text, enum_word},
    layout::{self, Section},
    urls::page_of,
};

const CONTEXT_LINES: u32 = 3;

pub(super) async fn get(ctx: &RequestContext, name: &str) -> PageResult<Investigation> {
    let request = GetInvestigationRequest { name: name.to_owned() };
    Ok(ctx.service(InvestigationServiceClient::new).get_investigation(request).await?.into_inner())
}

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let (project, it) = (ctx.project()?, get(&ctx, &ctx.path).await?);
    let (bucket, build) = (it.bucket.clone().unwrap_or_default(), it.build.clone().unwrap_or_default());
    let verdict = it.verdict.clone().unwrap_or_default();
    let line = verdict.lines.first();
    let frames = line.map(|line| Frame { file: line.file.clone(), line: line.line, ..Frame::default() });
    let source =
        code::read(&ctx, &build.name, frames.into_iter().collect(), CONTEXT_LINES).await.unwrap_or_default();
    let stages = stages::all(&ctx, &it).await;
    let took = it.end_time.unwrap_or_else(time::now).seconds - it.create_time.unwrap_or_default().seconds;
    let content = html! {
        // The page is always live, because labelling lines can revise the verdict at any time.
        div data-live {
            p.crumbs {
                a href=(page_of(&bucket.name)) { (bucket.program) " / " code { (bucket.id) } } " / investigation " code { (id_of(&it.name)) }
            }
            h1 { (bucket.signature) }
            p.muted {
                "Version " (build.version) " · opened " (ago(it.create_time)) " for a " (enum_word(it.trigger().as_str_name()))
                " · " (duration_text(took)) @if it.is_revising() { " · being revised by labels" } @else if it.revision > 1 { " · revised by labels" }
            }
            (headline(&it, false))
            .pair {
                @if let Some(line) = line {
                    (card("The line", &html! {
                        .file { (line.name) @if !line.function.is_empty() { " in " (line.function) } }
                        @for excerpt in source.iter().filter(|excerpt| !excerpt.lines.is_empty()) {
                            (code::excerpt(excerpt, |number| (if number == line.line { "heat4" } else { "" }.into(), None)))
                        }
                        (code::reasons(&line.reasons))
                    }))
                }
                @if let Some(first) = verdict.commits.get(..1) {
                    (card(if first[0].verified { "The commit" } else if it.is_main_suspect(&first[0]) { "The main suspect" } else { "The first suspect" }, &code::suspects(first, 1)))
                }
            }
            div { (fix::cause(&it).unwrap_or_default()) }
            div { (fix::patch(&it).unwrap_or_default()) }
            div { (reproducer::card(&it).unwrap_or_default()) }
            (stages)
            (rerun_form(&it))
        }
    };
    Ok(layout::page(
        &project,
        Section::Investigations,
        &bucket.signature,
        &ctx.hide_controls_if_read_only(content),
    ))
}

/// Renders the verdict in one sentence. On other pages, `links_to_page` adds a link to the investigation.
pub(super) fn headline(it: &Investigation, links_to_page: bool) -> Markup {
    let state = enum_word(it.state().as_str_name());
    html! {
        section.verdict.(state) role="status" {
            (badge(&state))
            p { (it.verdict.as_ref().map_or("The investigation is running.", |verdict| &verdict.summary)) }
            @if links_to_page {
                a.button href=(page_of(&it.name)) { "See the evidence" }
            } @else if it.state() == State::Running {
                form.writing method="post" { button name="do" value="cancel" { "Cancel" } }
            }
        }
    }
}

/// Renders the form that repeats the investigation with the user's test or good revision.
fn rerun_form(it: &Investigation) -> Markup {
    let InvestigationOptions { good, test, .. } = it.options.clone().unwrap_or_default();
    let TestCommand { command, files, .. } = test.unwrap_or_default();
    let (path, source) = files.into_iter().next().unwrap_or_default();
    let is_unverified = !matches!(it.state(), State::Verified | State::Running);
    html! {
        details.card.writing open[is_unverified] {
            summary { b { "Run it again, with your own test or an earlier good revision" } }
            form.stacked method="post" data-keep {
                (components::request_id())
                .pair.fields {
                    (input("Last good version or revision", "good", &good, "The build before"))
                    (input("Command of your test", "command", &command, "Such as: pytest -x tests/test_bug.py"))
                }
                (input("A file to add to each commit, by its path", "path", &path, "Optional, such as tests/test_bug.py"))
                // A browser drops a line break that directly follows the opening tag.
                label { span { "That file's text" } textarea name="source" rows="6" spellcheck="false" { "\n" (String::from_utf8_lossy(&source)) } }
                p.sub { "The command runs in the sandbox at each commit that is tried. It must fail where the bug is, and pass where it is not." }
                div { button.primary name="do" value="again" { "Run again" } }
            }
        }
    }
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Redirect> {
    let mut service = ctx.service(InvestigationServiceClient::new);
    let answer = match form.get("do") {
        "cancel" => service.cancel_investigation(CancelInvestigationRequest { name: ctx.path.clone() }).await,
        "again" => service.create_investigation(rerun_request(get(&ctx, &ctx.path).await?, &form)?).await,
        _ => return Err(PageError::unknown_action()),
    };
    Ok(Redirect::to(&page_of(&answer?.get_ref().name)))
}

/// Returns the request for a new investigation of the same bucket and build, with the form's good revision and test.
fn rerun_request(earlier: Investigation, form: &Fields) -> PageResult<CreateInvestigationRequest> {
    let options = earlier.options.unwrap_or_default();
    let (command, path, source) = (form.get("command"), form.get("path"), form.text("source"));
    let mut test = options.test.unwrap_or_default();
    // The form edits only the test's first file. Any other files are kept.
    test.files.pop_first();
    match (path.is_empty(), source.trim().is_empty()) {
        (false, _) => _ = test.files.insert(path.to_owned(), source.into_bytes()),
        (true, false) => return Err(PageError::bad_request("give the path at which your file belongs")),
        (true, true) => {}
    }
    (test.command, test.project_test) = (command.to_owned(), test.project_test && command.is_empty());
    let test = Some(test).filter(|test| !test.command.is_empty() || test.project_test);
    if test.is_none() && !path.is_empty() {
        return Err(PageError::bad_request("give the command that runs your file"));
    }
    Ok(CreateInvestigationRequest {
        parent: ProgramName::of(&earlier.name)?.to_string(),
        bucket: earlier.bucket.unwrap_or_default().name,
        version: earlier.build.unwrap_or_default().version,
        options: Some(InvestigationOptions { good: form.get("good").to_owned(), test, ..options }),
        request_id: form.get("request_id").to_owned(),
        variant: earlier.variant,
    })
}
