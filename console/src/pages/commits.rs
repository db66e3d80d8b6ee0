//! Commit search: a symptom and a build give suspects.

use inquest_proto::{
    names::ProjectName,
    v1::{
        Alert, Build, CommitRanking, ListAlertsRequest, ListBuildsRequest, ListProgramsRequest,
        SearchCommitsRequest, commit_search_service_client::CommitSearchServiceClient,
    },
};
use maud::{Markup, html};
use tonic::Status;

use super::provenance;
use crate::{
    code,
    fields::Fields,
    frame::{self, Section, card, copyable, select},
    visit::{Answer, Visit},
    words::{ago, badge, sentence, short},
};

const UNFOLDED_SUSPECTS: usize = 2;
const SHOWN_ALERTS: i32 = 5;

pub(crate) async fn form(visit: Visit) -> Answer {
    page(&visit, None).await
}

pub(crate) async fn search(visit: Visit, form: Fields) -> Answer {
    page(&visit, Some(form)).await
}

async fn page(visit: &Visit, form: Option<Fields>) -> Answer {
    let (project, mut service) = (visit.project()?, visit.of(CommitSearchServiceClient::new));
    let request =
        ListProgramsRequest { parent: project.to_string(), page_size: i32::MAX, ..Default::default() };
    let programs = service.list_programs(request).await?.into_inner().programs;
    let Some(program) = programs.iter().find(|it| it.id == visit.query.exact("program")).or(programs.first())
    else {
        return Ok(frame::page(&project, Section::Commits, "Commits", &without_programs(&project)));
    };
    let parent = || program.name.clone();
    let builds = service
        .list_builds(ListBuildsRequest { parent: parent(), ..Default::default() })
        .await?
        .into_inner()
        .builds;
    let alerts = service
        .list_alerts(ListAlertsRequest { parent: parent(), page_size: SHOWN_ALERTS, ..Default::default() })
        .await?;
    let (is_asked, form) = (form.is_some(), form.unwrap_or_default());
    let text = |name| form.get(name).to_owned();
    let request = SearchCommitsRequest {
        parent: parent(),
        symptom: text("symptom"),
        bad: text("bad"),
        good: text("good"),
        ring: text("ring"),
        ..Default::default()
    };
    let found = if is_asked {
        Some(service.search_commits(request).await.map(tonic::Response::into_inner))
    } else {
        None
    };
    let searched = found.as_ref().and_then(|found| found.as_ref().ok()).map_or("", |ranking| &ranking.bad);
    let content = html! {
        .heading {
            h1 { "Commits" }
            form.filters data-submit-on-change {
                (select("Program", "program", &program.id, programs.iter().map(|it| (it.id.as_str(), it.id.as_str()))))
                noscript { button { "Show" } }
            }
        }
        .columns {
            div {
                (question(&form, &builds))
                @if let Some(found) = &found { (answer(found)) }
            }
            aside {
                (card("Builds and rings", &provenance::graph(&builds, searched)))
                @if !alerts.get_ref().alerts.is_empty() { (card("Latest alerts", &latest(&alerts.get_ref().alerts))) }
            }
        }
    };
    Ok(frame::page(&project, Section::Commits, "Commits", &content))
}

fn question(form: &Fields, builds: &[Build]) -> Markup {
    let (versions, rings) =
        (builds.iter().map(|it| (it.version.as_str(), it.version.as_str())), provenance::rings(builds));
    html! {
        form.card.stacked method="post" {
            label {
                span { "Symptom" }
                textarea name="symptom" rows="7" required spellcheck="false" data-key="/"
                    placeholder="Paste a stack trace, a log or an alert, or describe what goes wrong" { (form.get("symptom")) }
            }
            .filters {
                (select("Build that shows it", "bad", form.get("bad"), [("", "The latest")].into_iter().chain(versions)))
                @if !rings.is_empty() { (select("In the ring", "ring", form.get("ring"), [("", "Any")].into_iter().chain(rings.iter().map(|it| (*it, *it))))) }
                label.grow { span { "Last good version or revision" } input name="good" value=(form.get("good")) placeholder="The build before"; }
                button.primary { "Find suspects" }
            }
        }
    }
}

fn answer(found: &Result<CommitRanking, Status>) -> Markup {
    html! {
        section.card {
            @match found {
                Err(status) => p.problem role="alert" { (sentence(status.message())) },
                Ok(ranking) => {
                    h2 { "Suspects" @if ranking.guess { (badge("a guess")) } }
                    p.muted { (sentence(ranking.outcome.as_ref().map_or("", |outcome| &outcome.summary))) }
                    (code::suspects(&ranking.suspects, UNFOLDED_SUSPECTS))
                },
            }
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
                p { "No program has a repository yet. Register a build, for example from your pipeline:" }
                (copyable(&format!("inquest builds register --project {} --program NAME --version 1.0 --commit HEAD --repo .", project.id())))
            }
        }
    }
}
