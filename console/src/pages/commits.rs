//! The commit search page, which ranks suspect commits for a symptom and a build.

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
    components::{self, card, select},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{ago, badge, sentence, short_sha},
    layout::{self, Section},
    urls::link,
};

const EXPANDED_SUSPECTS: usize = 2;
const SHOWN_SUSPECTS: usize = 10;
const MAX_SUSPECTS: i32 = 100;
const SHOWN_ALERTS: i32 = 5;
/// Proxies commonly reject a URL of more than 8 KiB.
const MAX_LINK_BYTES: usize = 7000;
/// The maximum size of a symptom that the API accepts.
const MAX_SYMPTOM_BYTES: u64 = 1 << 20;

/// The current contents of the search form.
struct SearchForm {
    fields: Fields,
    symptom: String,
}

pub(crate) async fn show(ctx: RequestContext) -> PageResult {
    let symptom = decompress(ctx.query.get("symptom"))
        .ok_or_else(|| PageError::bad_request("the link is cut off or damaged"))?;
    page(&ctx, &SearchForm { fields: ctx.query.clone(), symptom }).await
}

/// Redirects to a URL that contains the whole search, so that the result can be reloaded and shared. A search that is
/// too long for a URL is answered directly.
pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Response> {
    // If the program changed, the selected builds and ring no longer apply.
    let is_same_program = form.exact("program") == form.exact("shown");
    let kept =
        ["bad", "ring", "good", "do"].map(|name| (name, if is_same_program { form.get(name) } else { "" }));
    let symptom = form.text("symptom");
    let packed = compress(&symptom);
    let fields = [("program", form.exact("program"))].into_iter().chain(kept);
    let address = link(&format!("/{}", ctx.path), fields.clone().chain([("symptom", packed.as_str())]));
    if address.len() <= MAX_LINK_BYTES {
        return Ok(Redirect::to(&address).into_response());
    }
    let fields = Fields::parse(link("", fields).trim_start_matches('?').as_bytes());
    Ok(page(&ctx, &SearchForm { fields, symptom }).await?.into_response())
}

fn compress(symptom: &str) -> String {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    let packed = encoder
        .write_all(symptom.as_bytes())
        .and_then(|()| encoder.finish())
        .expect("writing to memory cannot fail");
    if symptom.is_empty() { String::new() } else { BASE64_URL_SAFE_NO_PAD.encode(packed) }
}

fn decompress(packed: &str) -> Option<String> {
    let (bytes, mut symptom) = (BASE64_URL_SAFE_NO_PAD.decode(packed).ok()?, String::new());
    if !bytes.is_empty() {
        DeflateDecoder::new(&bytes[..]).take(MAX_SYMPTOM_BYTES).read_to_string(&mut symptom).ok()?;
    }
    Some(symptom)
}

async fn page(ctx: &RequestContext, search: &SearchForm) -> PageResult {
    let (project, mut service) = (ctx.project()?, ctx.service(CommitSearchServiceClient::new));
    let (programs, wanted) =
        (lists::registered_programs(ctx, &project).await?, search.fields.exact("program"));
    let program = match programs.iter().find(|it| wanted.is_empty() || it.id == wanted) {
        Some(program) => program,
        None if wanted.is_empty() => {
            return Ok(layout::page(&project, Section::Commits, "Commits", &without_programs(&project)));
        }
        None => {
            return Err(PageError::Failed(
                StatusCode::NOT_FOUND,
                format!("no program named {wanted:?} has a repository"),
            ));
        }
    };
    let builds = lists::all_pages(|page_token| async move {
        let request = ListBuildsRequest { parent: program.name.clone(), page_size: i32::MAX, page_token };
        let page = ctx.service(CommitSearchServiceClient::new).list_builds(request).await?.into_inner();
        Ok((page.builds, page.next_page_token))
    });
    let (builds, parent) = (builds.await?, || program.name.clone());
    let request = ListAlertsRequest {
        parent: parent(),
        page_size: SHOWN_ALERTS,
        page_token: ctx.query.get("page").into(),
    };
    let alerts = service.list_alerts(request).await?.into_inner();
    let text = |name| search.fields.get(name).to_owned();
    let request = SearchCommitsRequest {
        parent: parent(),
        symptom: search.symptom.clone(),
        bad: text("bad"),
        good: text("good"),
        ring: text("ring"),
        max_suspects: MAX_SUSPECTS,
        start_time: None,
    };
    let found = match search.fields.get("do") {
        "search" => Some(
            service.search_commits(request).await.map(tonic::Response::into_inner).map_err(PageError::from),
        ),
        _ => None,
    };
    let searched = found.as_ref().and_then(|found| found.as_ref().ok()).map_or("", |ranking| &ranking.bad);
    let newest = if ctx.query.get("builds").is_empty() { provenance::SHOWN_BUILDS } else { usize::MAX };
    let graph = provenance::graph(&builds, searched, newest, &search.fields.with("builds", "all"));
    let content = html! {
        h1 { "Commits" }
        .columns {
            div {
                (form(search, program, &programs, &builds))
                @match &found {
                    Some(Ok(ranking)) => (results(ranking)),
                    Some(Err(PageError::Failed(_, cause))) => (components::warning(cause)),
                    _ => {},
                }
            }
            aside {
                (card("Builds and rings", &graph))
                @if !alerts.alerts.is_empty() {
                    (card("Latest alerts", &html! { (latest(&alerts.alerts)) p.actions { (components::pager(&search.fields, &alerts.next_page_token)) } }))
                }
            }
        }
    };
    Ok(layout::page(&project, Section::Commits, "Commits", &content))
}

fn form(
    SearchForm { fields, symptom }: &SearchForm,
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
                // A browser drops a line break that directly follows the opening tag.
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

fn results(ranking: &CommitRanking) -> Markup {
    let outcome = ranking.outcome.clone().unwrap_or_default();
    let (first, rest) = ranking.suspects.split_at(ranking.suspects.len().min(SHOWN_SUSPECTS));
    html! {
        section.card {
            h2 { "Suspects" @if ranking.guess { (badge("a guess")) } }
            p.muted { (sentence(&outcome.summary)) @for note in outcome.detail.lines() { " " (sentence(note)) } }
            (code::suspects(first, EXPANDED_SUSPECTS))
            (components::collapsed(rest, 0, |rest| code::suspects(rest, 0)))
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
                        div { code.sha { (short_sha(&suspect.sha)) } " " (suspect.subject) }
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
