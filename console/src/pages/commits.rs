//! Commit search: a symptom and a build give suspects.

use std::io::{Read, Write};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};
use inquest_proto::{
    names::ProjectName,
    v1::{
        Alert, Build, CommitRanking, ListAlertsRequest, ListBuildsRequest, Program, SearchCommitsRequest,
        commit_search_service_client::CommitSearchServiceClient,
    },
};
use maud::{Markup, html};

use super::{lists, provenance, settings};
use crate::{
    code,
    fields::{Fields, link},
    frame::{self, Section, card, select},
    visit::{Answer, Problem, Visit},
    words::{ago, badge, sentence, short},
};

const UNFOLDED_SUSPECTS: usize = 2;
const SHOWN_SUSPECTS: usize = 10;
const MAX_SUSPECTS: i32 = 100;
const SHOWN_ALERTS: i32 = 5;
/// Proxies commonly refuse an address of more than 8 KiB.
const MAX_LINK_BYTES: usize = 7000;
/// The most that a search takes.
const MAX_SYMPTOM_BYTES: u64 = 1 << 20;

/// The form's fields, as a search or a change of the program has left them.
struct Question {
    fields: Fields,
    symptom: String,
}

pub(crate) async fn show(visit: Visit) -> Answer {
    let symptom = unpack(visit.query.get("symptom"))
        .ok_or_else(|| Problem::mistake("the link is cut off or damaged"))?;
    page(&visit, &Question { fields: visit.query.clone(), symptom }).await
}

/// Leads to an address that holds the whole question, so that the answer can be reloaded and passed on.
pub(crate) async fn submit(visit: Visit, form: Fields) -> Answer<Response> {
    // Another program has other builds and rings.
    let is_same_program = form.exact("program") == form.exact("shown");
    let kept =
        ["bad", "ring", "good", "do"].map(|name| (name, if is_same_program { form.get(name) } else { "" }));
    let symptom = form.text("symptom");
    let packed = pack(&symptom);
    let fields = [("program", form.exact("program"))].into_iter().chain(kept);
    let address = link(&format!("/{}", visit.path), fields.clone().chain([("symptom", packed.as_str())]));
    if address.len() <= MAX_LINK_BYTES {
        return Ok(Redirect::to(&address).into_response());
    }
    let fields = Fields::parse(link("", fields).trim_start_matches('?').as_bytes());
    Ok(page(&visit, &Question { fields, symptom }).await?.into_response())
}

fn pack(symptom: &str) -> String {
    let mut packer = DeflateEncoder::new(Vec::new(), Compression::default());
    let packed =
        packer.write_all(symptom.as_bytes()).and_then(|()| packer.finish()).expect("memory takes any write");
    if symptom.is_empty() { String::new() } else { BASE64_URL_SAFE_NO_PAD.encode(packed) }
}

fn unpack(packed: &str) -> Option<String> {
    let (bytes, mut symptom) = (BASE64_URL_SAFE_NO_PAD.decode(packed).ok()?, String::new());
    if !bytes.is_empty() {
        DeflateDecoder::new(&bytes[..]).take(MAX_SYMPTOM_BYTES).read_to_string(&mut symptom).ok()?;
    }
    Some(symptom)
}

async fn page(visit: &Visit, question: &Question) -> Answer {
    let (project, mut service) = (visit.project()?, visit.of(CommitSearchServiceClient::new));
    let (programs, wanted) =
        (lists::registered_programs(visit, &project).await?, question.fields.exact("program"));
    let program = match programs.iter().find(|it| wanted.is_empty() || it.id == wanted) {
        Some(program) => program,
        None if wanted.is_empty() => {
            return Ok(frame::page(&project, Section::Commits, "Commits", &without_programs(&project)));
        }
        None => {
            return Err(Problem::Refused(
                StatusCode::NOT_FOUND,
                format!("no program named {wanted:?} has a repository"),
            ));
        }
    };
    let builds = lists::whole(|page_token| async move {
        let request = ListBuildsRequest { parent: program.name.clone(), page_size: i32::MAX, page_token };
        let page = visit.of(CommitSearchServiceClient::new).list_builds(request).await?.into_inner();
        Ok((page.builds, page.next_page_token))
    });
    let (builds, parent) = (builds.await?, || program.name.clone());
    let request = ListAlertsRequest {
        parent: parent(),
        page_size: SHOWN_ALERTS,
        page_token: visit.query.get("page").into(),
    };
    let alerts = service.list_alerts(request).await?.into_inner();
    let text = |name| question.fields.get(name).to_owned();
    let request = SearchCommitsRequest {
        parent: parent(),
        symptom: question.symptom.clone(),
        bad: text("bad"),
        good: text("good"),
        ring: text("ring"),
        max_suspects: MAX_SUSPECTS,
        start_time: None,
    };
    let found = match question.fields.get("do") {
        "search" => Some(
            service.search_commits(request).await.map(tonic::Response::into_inner).map_err(Problem::from),
        ),
        _ => None,
    };
    let searched = found.as_ref().and_then(|found| found.as_ref().ok()).map_or("", |ranking| &ranking.bad);
    let newest = if visit.query.get("builds").is_empty() { provenance::SHOWN_BUILDS } else { usize::MAX };
    let graph = provenance::graph(&builds, searched, newest, &question.fields.with("builds", "all"));
    let content = html! {
        h1 { "Commits" }
        .columns {
            div {
                (form(question, program, &programs, &builds))
                @match &found {
                    Some(Ok(ranking)) => (answer(ranking)),
                    Some(Err(Problem::Refused(_, cause))) => (frame::warning(cause)),
                    _ => {},
                }
            }
            aside {
                (card("Builds and rings", &graph))
                @if !alerts.alerts.is_empty() {
                    (card("Latest alerts", &html! { (latest(&alerts.alerts)) p.actions { (frame::pager(&question.fields, &alerts.next_page_token)) } }))
                }
            }
        }
    };
    Ok(frame::page(&project, Section::Commits, "Commits", &content))
}

fn form(
    Question { fields, symptom }: &Question,
    program: &Program,
    programs: &[Program],
    builds: &[Build],
) -> Markup {
    let (versions, rings) =
        (builds.iter().map(|it| (it.version.as_str(), it.version.as_str())), provenance::rings(builds));
    html! {
        form.card.stacked method="post" action="commits" autocomplete="off" {
            input type="hidden" name="shown" value=(program.id);
            label {
                span { "Symptom" }
                // A browser drops a line end that directly follows the tag.
                textarea name="symptom" rows="7" required spellcheck="false" data-key="/"
                    placeholder="Paste a stack trace, a log or an alert, or describe what goes wrong" { "\n" (symptom) }
            }
            .filters {
                div data-submit-on-change { (select("Program", "program", &program.id, programs.iter().map(|it| (it.id.as_str(), it.id.as_str())))) }
                (select("Build that shows it", "bad", fields.get("bad"), [("", "The latest")].into_iter().chain(versions)))
                @if !rings.is_empty() { (select("In the ring", "ring", fields.get("ring"), [("", "Any")].into_iter().chain(rings.iter().map(|it| (*it, *it))))) }
                label.grow { span { "Last good version or revision" } input name="good" value=(fields.get("good")) placeholder="The build before"; }
                button.primary name="do" value="search" { "Find suspects" }
            }
        }
    }
}

fn answer(ranking: &CommitRanking) -> Markup {
    let outcome = ranking.outcome.clone().unwrap_or_default();
    let (first, rest) = ranking.suspects.split_at(ranking.suspects.len().min(SHOWN_SUSPECTS));
    html! {
        section.card {
            h2 { "Suspects" @if ranking.guess { (badge("a guess")) } }
            p.muted { (sentence(&outcome.summary)) @for note in outcome.detail.lines() { " " (sentence(note)) } }
            (code::suspects(first, UNFOLDED_SUSPECTS))
            (frame::folded(rest, 0, |rest| code::suspects(rest, 0)))
        }
    }
}

fn latest(alerts: &[Alert]) -> Markup {
    html! {
        ol.history {
            @for alert in alerts {
                li {
                    b { (alert.title) }
                    @for suspect in alert.ranking.iter().flat_map(|ranking| &ranking.suspects) {
                        div { code.sha { (short(&suspect.sha)) } " " (suspect.subject) }
                    }
                    .sub { (alert.version) " " (alert.ring) " " (ago(alert.start_time)) }
                }
            }
        }
    }
}

fn without_programs(project: &ProjectName) -> Markup {
    html! {
        .narrow {
            h1 { "Commits" }
            section.card {
                p { "No program has a repository yet. With one, this page ranks the commits that may have caused any symptom." }
                p.actions { a.button.primary href=(settings::programs::page_of(project, "")) { "Connect a repository" } }
            }
        }
    }
}
