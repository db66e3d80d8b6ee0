//! What a project without reports shows: how to send the first.

use axum::extract::State;
use inquest_proto::{
    names::ProjectName,
    v1::{CreateTokenRequest, Token, project_service_client::ProjectServiceClient, token::Scope},
};
use maud::{Markup, html};

use crate::{
    Console,
    frame::{self, Section, copyable},
    visit::{Answer, Visit},
};

pub(crate) async fn make_dsn(State(console): State<Console>, visit: Visit) -> Answer {
    let project = visit.project()?;
    let token = Token {
        description: "A DSN from the console".into(),
        scopes: vec![Scope::Ingest.into()],
        ..Token::default()
    };
    let request =
        CreateTokenRequest { parent: project.to_string(), token: Some(token), ..Default::default() };
    let dsn = visit.of(ProjectServiceClient::new).create_token(request).await?.into_inner().dsn;
    Ok(page(&console, &project, Some(&dsn)))
}

/// Only a token's hash is stored, so a DSN is known when it has just been made, and to `inquest up`.
pub(super) fn page(console: &Console, project: &ProjectName, new_dsn: Option<&String>) -> Markup {
    let dsn = new_dsn.or(console.config.default_dsn.get().filter(|_| project.id() == "default"));
    let key = dsn.and_then(|dsn| dsn.split_once("://")?.1.split_once('@')).map_or("KEY", |(key, _)| key);
    let (id, shown) = (project.id(), dsn.map_or("DSN", String::as_str));
    let route = format!("{}/api/{id}/report?program=first", console.platform.public_url());
    let content = html! {
        .narrow data-live[new_dsn.is_none()] {
            h1 { "Send a first report" }
            p.muted { "The project " b { (id) } " has none yet. Each is put into a bucket with the others of its bug." }
            section.card {
                h2 { "Your DSN" }
                @if let Some(dsn) = dsn {
                    (copyable(dsn))
                    p.muted { "Its key can only send reports, so it may ship inside a program." @if new_dsn.is_some() { " Keep it: it cannot be shown again." } }
                } @else {
                    p { "An administrator makes one here, or with " code { "inquest tokens create --project " (id) " --scope ingest" } "." }
                    form method="post" action={ "/" (project) "/dsn" } { button.primary { "Make a DSN" } }
                }
            }
            section.card {
                h2 { "From Sentry's SDKs" }
                p { "Change the address, and nothing else." }
                (copyable(&format!("sentry_sdk.init(dsn=\"{shown}\", release=\"first@1.0\")")))
            }
            section.card {
                h2 { "From a file with a stack trace" }
                (copyable(&format!("curl -H 'Authorization: Bearer {key}' \\\n  --data-binary @crash.txt '{route}'")))
                (copyable(&format!("inquest report crash.txt --project {id} --program first")))
            }
            p.actions { a.button href={ "/" (project) "/buckets" } { "Look again" } }
        }
    };
    frame::page(project, Section::Buckets, "Send a first report", &content)
}
