//! One investigation: its verdict, and then its stages.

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
    fields::{Fields, page_of},
    frame::{self, Section, card, input},
    visit::{Answer, Problem, Visit},
    words::{ago, badge, span, word},
};

const CONTEXT_LINES: u32 = 3;

pub(super) async fn get(visit: &Visit, name: &str) -> Answer<Investigation> {
    let request = GetInvestigationRequest { name: name.to_owned() };
    Ok(visit.of(InvestigationServiceClient::new).get_investigation(request).await?.into_inner())
}

pub(crate) async fn show(visit: Visit) -> Answer {
    let (project, it) = (visit.project()?, get(&visit, &visit.path).await?);
    let (bucket, build) = (it.bucket.clone().unwrap_or_default(), it.build.clone().unwrap_or_default());
    let verdict = it.verdict.clone().unwrap_or_default();
    let line = verdict.lines.first();
    let frames = line.map(|line| Frame { file: line.file.clone(), line: line.line, ..Frame::default() });
    let source = code::read(&visit, &build.name, frames.into_iter().collect(), CONTEXT_LINES)
        .await
        .unwrap_or_default();
    let stages = stages::all(&visit, &it).await;
    let took = it.end_time.unwrap_or_else(time::now).seconds - it.create_time.unwrap_or_default().seconds;
    let content = html! {
        // Labels may revise it at any time.
        div data-live {
            p.crumbs {
                a href=(page_of(&bucket.name)) { (bucket.program) " / " code { (bucket.id) } } " / investigation " code { (id_of(&it.name)) }
            }
            h1 { (bucket.signature) }
            p.muted {
                "Version " (build.version) " · opened " (ago(it.create_time)) " for a " (word(it.trigger().as_str_name()))
                " · " (span(took)) @if it.is_revising() { " · being revised by labels" } @else if it.revision > 1 { " · revised by labels" }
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
            (second_try(&it))
        }
    };
    Ok(frame::page(&project, Section::Investigations, &bucket.signature, &visit.as_permitted(content)))
}

/// The answer in a sentence, with the way to all of it if it stands on another page.
pub(super) fn headline(it: &Investigation, is_elsewhere: bool) -> Markup {
    let state = word(it.state().as_str_name());
    html! {
        section.verdict.(state) role="status" {
            (badge(&state))
            p { (it.verdict.as_ref().map_or("The stages are at work.", |verdict| &verdict.summary)) }
            @if is_elsewhere {
                a.button href=(page_of(&it.name)) { "See the evidence" }
            } @else if it.state() == State::Running {
                form.writing method="post" { button name="do" value="cancel" { "Cancel" } }
            }
        }
    }
}

/// The form that runs it again with what a person knows.
fn second_try(it: &Investigation) -> Markup {
    let InvestigationOptions { good, test, .. } = it.options.clone().unwrap_or_default();
    let TestCommand { command, files, .. } = test.unwrap_or_default();
    let (path, source) = files.into_iter().next().unwrap_or_default();
    let is_unproved = !matches!(it.state(), State::Verified | State::Running);
    html! {
        details.card.writing open[is_unproved] {
            summary { b { "Run it again, with your own test or an earlier good revision" } }
            form.stacked method="post" data-keep {
                (frame::request_id())
                .pair.fields {
                    (input("Last good version or revision", "good", &good, "The build before"))
                    (input("Command of your test", "command", &command, "Such as: pytest -x tests/test_bug.py"))
                }
                (input("A file to add to each commit, by its path", "path", &path, "Optional, such as tests/test_bug.py"))
                // A browser drops a line end that directly follows the tag.
                label { span { "That file's text" } textarea name="source" rows="6" spellcheck="false" { "\n" (String::from_utf8_lossy(&source)) } }
                p.sub { "The command runs in the sandbox at each commit that is tried. It must fail where the bug is, and pass where it is not." }
                div { button.primary name="do" value="again" { "Run again" } }
            }
        }
    }
}

pub(crate) async fn act(visit: Visit, form: Fields) -> Answer<Redirect> {
    let mut service = visit.of(InvestigationServiceClient::new);
    let answer = match form.get("do") {
        "cancel" => {
            service.cancel_investigation(CancelInvestigationRequest { name: visit.path.clone() }).await
        }
        "again" => service.create_investigation(repetition(get(&visit, &visit.path).await?, &form)?).await,
        _ => return Err(Problem::unknown_action()),
    };
    Ok(Redirect::to(&page_of(&answer?.get_ref().name)))
}

/// Asks for an investigation of the same bucket and build, with the form's good revision and test.
fn repetition(earlier: Investigation, form: &Fields) -> Answer<CreateInvestigationRequest> {
    let options = earlier.options.unwrap_or_default();
    let (command, path, source) = (form.get("command"), form.get("path"), form.text("source"));
    let mut test = options.test.unwrap_or_default();
    // The form shows the first of the test's files, and the others stay.
    test.files.pop_first();
    match (path.is_empty(), source.trim().is_empty()) {
        (false, _) => _ = test.files.insert(path.to_owned(), source.into_bytes()),
        (true, false) => return Err(Problem::mistake("give the path at which your file belongs")),
        (true, true) => {}
    }
    (test.command, test.project_test) = (command.to_owned(), test.project_test && command.is_empty());
    let test = Some(test).filter(|test| !test.command.is_empty() || test.project_test);
    if test.is_none() && !path.is_empty() {
        return Err(Problem::mistake("give the command that runs your file"));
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
