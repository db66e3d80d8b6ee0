//! The settings page for DSNs and tokens.

use axum::{
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use inquest_platform::ids;
use inquest_proto::{
    names::{ProjectName, id_of},
    v1::{
        CreateTokenRequest, DeleteTokenRequest, ListTokensRequest, RotateTokenRequest, Token,
        project_service_client::ProjectServiceClient, token::Scope,
    },
};
use maud::{Markup, html};

use crate::{
    components::{self, card, copyable, input, select},
    context::RequestContext,
    error::{PageError, PageResult},
    fields::Fields,
    formatting::{actor, ago, badge, enum_word},
    state::Console,
};

const KINDS: [(&str, &str, &[Scope]); 4] = [
    ("dsn", "A DSN, to send reports", &[Scope::Ingest]),
    ("read", "A token that reads", &[Scope::Read]),
    ("write", "A token that reads and changes", &[Scope::Read, Scope::Write]),
    ("all", "A token that also sends reports", &[Scope::Ingest, Scope::Read, Scope::Write]),
];
const SHOWN_ONCE: &str =
    "this form was sent before, and a secret is shown only once. Rotate the token if you have lost it";

pub(crate) async fn show(State(console): State<Console>, ctx: RequestContext) -> PageResult {
    let notice = default_dsn(&console, &ctx).await.map(|dsn| card("The DSN of this server", &copyable(&dsn)));
    page(&ctx, &notice.unwrap_or_default()).await
}

pub(crate) async fn submit(ctx: RequestContext, form: Fields) -> PageResult<Response> {
    let (project, mut service) = (ctx.project()?, ctx.service(ProjectServiceClient::new));
    let (name, known) = (form.get("name").to_owned(), list(&ctx).await?);
    // A reload submits the form again, which must not replace the secret that the user has just copied.
    let issued = match form.get("do") {
        "create" => {
            let id = ids::for_request(&project.to_string(), form.get("request_id"));
            match known.iter().any(|token| id_of(&token.name) == id) {
                true => None,
                false => Some(service.create_token(create_request(&project, &form)?).await?),
            }
        }
        "rotate" if known.iter().any(|it| it.name == name && rotation(it) != form.get("rotation")) => None,
        "rotate" => Some(service.rotate_token(RotateTokenRequest { name, overlap: None }).await?),
        "revoke" => {
            service.delete_token(DeleteTokenRequest { name }).await?;
            return Ok(Redirect::to(&format!("/{}", ctx.path)).into_response());
        }
        _ => return Err(PageError::unknown_action()),
    };
    let notice = issued.map_or_else(|| components::warning(SHOWN_ONCE), |it| secret(&project, it.get_ref()));
    Ok(page(&ctx, &notice).await?.into_response())
}

/// Returns the DSN that `inquest up` has saved, if the user may see it. No other DSN can be shown again, because only
/// the hashes of tokens are stored.
pub(in crate::pages) async fn default_dsn(console: &Console, ctx: &RequestContext) -> Option<String> {
    let is_permitted = ctx.project().ok()?.id() == "default" && ctx.require_scope(Scope::Write).is_ok();
    let dsn = console.config.default_dsn.get().filter(|_| is_permitted)?;
    console.platform.access().authenticate(key_of(dsn)).await.ok().map(|_| dsn.clone())
}

/// Renders a DSN, and examples of sending a report to it.
pub(in crate::pages) fn usage(project: &ProjectName, dsn: &str) -> Markup {
    // The DSN contains the address of the ingest service, which may differ from the console's.
    let server =
        dsn.rsplit_once('/').map_or(dsn, |(server, _)| server).replace(&format!("{}@", key_of(dsn)), "");
    let route = format!("{server}/api/{}/report?program=first", project.id());
    html! {
        section.card {
            h2 { "Your DSN" }
            (copyable(dsn))
            p { "With Sentry's SDKs, change the address and nothing else." }
            (copyable(&format!("sentry_sdk.init(dsn=\"{dsn}\", release=\"first@1.0\", environment=\"production\")")))
            p { "Or send a file with a stack trace." }
            (copyable(&format!("curl -H 'Authorization: Bearer {}' \\\n  --data-binary @crash.txt '{route}'", key_of(dsn))))
        }
    }
}

fn key_of(dsn: &str) -> &str {
    dsn.split_once("://").and_then(|(_, rest)| rest.split_once('@')).map_or("", |(key, _)| key)
}

fn create_request(project: &ProjectName, form: &Fields) -> PageResult<CreateTokenRequest> {
    let kind = KINDS.iter().find(|(kind, ..)| *kind == form.get("kind"));
    let (_, title, scopes) = kind.ok_or_else(|| PageError::bad_request("choose what the token may do"))?;
    let token = Token {
        description: Some(form.get("description")).filter(|it| !it.is_empty()).unwrap_or(title).to_owned(),
        scopes: scopes.iter().map(|scope| *scope as i32).collect(),
        program: form.get("program").into(),
        ..Token::default()
    };
    Ok(CreateTokenRequest {
        parent: project.to_string(),
        token: Some(token),
        request_id: form.get("request_id").into(),
        existing_dsn: form.get("existing").into(),
    })
}

/// Returns a value that changes with each rotation, so that a repeated form can be detected.
fn rotation(token: &Token) -> String {
    token.old_secret_expire_time.map(|time| format!("{}.{}", time.seconds, time.nanos)).unwrap_or_default()
}

fn secret(project: &ProjectName, token: &Token) -> Markup {
    html! {
        .notice.good role="status" { "Copy it now, since it cannot be shown again." @if token.old_secret_expire_time.is_some() { " The old secret works for one more day." } }
        @if token.scopes().eq([Scope::Ingest]) { (usage(project, &token.dsn)) } @else { (card("Your token", &copyable(&token.secret))) }
    }
}

async fn list(ctx: &RequestContext) -> PageResult<Vec<Token>> {
    let parent = ctx.project()?.to_string();
    let tokens = crate::pages::lists::all_pages(|page_token| {
        let request = ListTokensRequest { parent: parent.clone(), page_size: i32::MAX, page_token };
        async move {
            let page = ctx.service(ProjectServiceClient::new).list_tokens(request).await?.into_inner();
            Ok((page.tokens, page.next_page_token))
        }
    });
    let mut tokens = tokens.await?;
    tokens.sort_by_key(|token| token.create_time.map(|time| (time.seconds, time.nanos)));
    Ok(tokens)
}

async fn page(ctx: &RequestContext, notice: &Markup) -> PageResult {
    ctx.require_scope(Scope::Read)?;
    let tokens = if ctx.is_administrator() { Some(list(ctx).await?) } else { None };
    let content = html! {
        p.muted { "A DSN can only send reports, so it may ship inside a program. A token is for people and pipelines." }
        (notice)
        @if let Some(tokens) = &tokens {
            section.card.flush aria-label="Tokens" {
                @if tokens.is_empty() { p.empty { "None yet." } }
                @for token in tokens { (entry(token)) }
            }
            (card("New DSN or token", &new_form()))
        } @else {
            section.card { p { "Only an administrator can see, create and revoke them." } }
        }
    };
    super::page(ctx, &content)
}

fn entry(token: &Token) -> Markup {
    html! {
        .entry {
            div {
                b { (actor(&token.name, &token.description)) }
                @for scope in token.scopes() { " " (badge(&enum_word(scope.as_str_name()))) }
                .sub {
                    code { (id_of(&token.name)) } " · created " (ago(token.create_time))
                    @if !token.program.is_empty() { " · only for " (token.program) }
                    @if token.expire_time.is_some() { " · expires " (ago(token.expire_time)) }
                }
            }
            form method="post" {
                input type="hidden" name="name" value=(token.name);
                input type="hidden" name="rotation" value=(rotation(token));
                button name="do" value="rotate" { "Rotate" }
                details { summary.button.danger { "Revoke" } button.danger name="do" value="revoke" { "Revoke permanently" } }
            }
        }
    }
}

fn new_form() -> Markup {
    html! {
        form.stacked method="post" autocomplete="off" {
            (components::request_id())
            .pair.fields {
                (select("Kind", "kind", "dsn", KINDS.map(|(kind, title, _)| (kind, title))))
                (input("Who or what it is for", "description", "", "It appears in the history of buckets"))
            }
            .pair.fields {
                (input("Assign all its reports to the program", "program", "", "Optional"))
                (input("Reuse the key of a Sentry DSN", "existing", "", "Optional, for programs that have shipped"))
            }
            div { button.primary name="do" value="create" { "Create it" } }
        }
    }
}
