//! Signs users in and out. The token is stored in a cookie.

use axum::{
    extract::{RawQuery, State},
    http::{StatusCode, header::SET_COOKIE},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{
    context::{BROWSER_COOKIE, TOKEN_COOKIE},
    fields::Fields,
    formatting::sentence,
    layout,
    state::Console,
};

const COOKIE_SECONDS: u32 = 14 * 24 * 3600;

pub(crate) async fn form(RawQuery(query): RawQuery) -> Markup {
    page(Fields::parse(query.unwrap_or_default().as_bytes()).get("next"), "")
}

pub(crate) async fn submit(State(console): State<Console>, form: Fields) -> Response {
    let (token, next) = (form.get("token"), form.get("next"));
    if let Err(status) = console.platform.access().authenticate(token).await {
        return (StatusCode::UNAUTHORIZED, page(next, status.message())).into_response();
    }
    // Redirect only to the console's own pages, so that `next` cannot lead to another site.
    let is_own = next.starts_with("/projects") && next.bytes().all(|byte| byte.is_ascii_graphic());
    with_cookie(&console, token, COOKIE_SECONDS, if is_own { next } else { "/" })
}

pub(crate) async fn sign_out(State(console): State<Console>) -> Response {
    with_cookie(&console, "", 0, "/sign-in")
}

/// Sets the cookies and redirects. They are `SameSite=Lax`, so that a link in a ticket opens its page. Forms are
/// protected separately.
fn with_cookie(console: &Console, token: &str, seconds: u32, next: &str) -> Response {
    let secure = if console.platform.public_url().starts_with("https:") { "; Secure" } else { "" };
    let token = utf8_percent_encode(token, NON_ALPHANUMERIC);
    let cookies = [(TOKEN_COOKIE, token.to_string()), (BROWSER_COOKIE, inquest_platform::ids::random())];
    let cookies = cookies.map(|(name, value)| {
        (SET_COOKIE, format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"))
    });
    (AppendHeaders(cookies), Redirect::to(next)).into_response()
}

fn page(next: &str, problem: &str) -> Markup {
    let content = html! {
        h1 { "Sign in" }
        form.stacked method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next);
            label { span { "Token" } input #token type="password" name="token" autocomplete="current-password" required autofocus; }
            @if !problem.is_empty() { p.problem role="alert" { (sentence(problem)) } }
            button.primary { "Sign in" }
        }
        p.muted {
            "A token with the scope " code { "read" } " shows a project, and one with " code { "write" } " too can change it. "
            code { "inquest up" } " keeps the administrator's in " code { "credentials.json" } "."
        }
    };
    layout::standalone_page("Sign in", &content)
}
