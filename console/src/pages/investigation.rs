//! One investigation: its verdict, and then its stages.

use axum::response::Redirect;
use inquest_proto::{
    names::id_of,
    stages::Stage,
    time,
    v1::{
        CancelInvestigationRequest, Frame, GetInvestigationRequest, Investigation, investigation::State,
        investigation_service_client::InvestigationServiceClient,
    },
};
use maud::{Markup, html};

use super::stages;
use crate::{
    code,
    fields::page_of,
    frame::{self, Section, card},
    visit::{Answer, Visit},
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
    let (verdict, is_running) = (it.verdict.clone().unwrap_or_default(), it.state() == State::Running);
    let line = verdict.lines.first();
    let frames = line.map(|line| Frame { file: line.file.clone(), line: line.line, ..Frame::default() });
    let source = code::read(&visit, &build.name, frames.into_iter().collect(), CONTEXT_LINES)
        .await
        .unwrap_or_default();
    let stages = stages::all(&visit, &it).await;
    let took = it.end_time.unwrap_or_else(time::now).seconds - it.create_time.unwrap_or_default().seconds;
    // A label starts a new revision, whose stages are then at work.
    let is_revising = it.timeline.last().is_some_and(|last| {
        Stage::ALL.iter().any(|&stage| stage != Stage::LAST && stage.event() == last.event)
    });
    let content = html! {
        div data-live[is_running || is_revising] {
            p.crumbs {
                a href=(page_of(&bucket.name)) { (bucket.program) " / " code { (bucket.id) } } " / investigation " code { (id_of(&it.name)) }
            }
            h1 { (bucket.signature) }
            p.muted {
                "Version " (build.version) " · opened " (ago(it.create_time)) " for a " (word(it.trigger().as_str_name()))
                " · " (span(took)) @if it.revision > 1 { " · revision " (it.revision) }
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
                    (card(if first[0].verified { "The commit" } else { "The main suspect" }, &code::suspects(first, 1)))
                }
            }
            (stages)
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
                form.writing method="post" { button { "Cancel" } }
            }
        }
    }
}

pub(crate) async fn cancel(visit: Visit) -> Answer<Redirect> {
    visit
        .of(InvestigationServiceClient::new)
        .cancel_investigation(CancelInvestigationRequest { name: visit.path.clone() })
        .await?;
    Ok(Redirect::to(&page_of(&visit.path)))
}
