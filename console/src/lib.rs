//! The web console. This crate is internal to Inquest.
//!
//! It is a gRPC client like any other, and calls with the token of whoever has signed in. Pages are rendered here,
//! and work without their one script. A resource's page is at its name.

mod charts;
mod code;
mod fields;
mod frame;
mod guard;
mod pages;
mod scope;
mod visit;
mod words;

use std::sync::{Arc, OnceLock};

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    middleware,
    routing::{get, post},
};
use inquest_platform::{Platform, Server};
use pages::{
    actions, bucket, buckets, commits, downloads, investigation, lists, report, session, settings, sign_in,
};

pub const NAME: &str = "console";
/// It stores nothing yet.
pub const FORMAT_VERSION: u32 = 2;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css", include_str!("../assets/console.css")),
    ("/assets/console.js", "text/javascript", include_str!("../assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

#[derive(Clone, Default)]
pub struct Config {
    /// That of the project `default`, where this process knows it. It may be set after the start.
    pub default_dsn: Arc<OnceLock<String>>,
}

#[derive(Clone)]
struct Console {
    platform: Platform,
    config: Config,
}

/// Adds the pages to a server.
pub fn start(server: &mut Server, config: Config) -> inquest_platform::Result<()> {
    server.host_cache(NAME, FORMAT_VERSION)?;
    let of_project = |path| format!("/projects/{{project}}/{path}");
    let of_program = |path| format!("/projects/{{project}}/programs/{{program}}/{path}");
    let pages = Router::new()
        .route("/", get(lists::home))
        .route("/projects", get(lists::projects).post(lists::create_project))
        .route("/projects/{project}", get(lists::buckets_of))
        .route("/projects/{project}/programs/{program}", get(lists::buckets_of))
        .route("/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/sign-out", post(sign_in::leave))
        .route(&of_project("buckets"), get(buckets::list).post(actions::merge_chosen))
        .route(&of_project("settings"), get(settings::programs::show).post(settings::programs::act))
        .route(&of_project("settings/tokens"), get(settings::tokens::show).post(settings::tokens::act))
        .route(
            &of_project("settings/notifications"),
            get(settings::notifications::show).post(settings::notifications::act),
        )
        .route(&of_project("settings/grouping"), get(settings::grouping::show).post(settings::grouping::act))
        .route(&of_project("settings/project"), get(settings::project::show).post(settings::project::save))
        .route(&of_project("investigations"), get(lists::investigations))
        .route(&of_project("sessions"), get(lists::sessions))
        .route(&of_project("commits"), get(commits::show).post(commits::submit))
        .route(&of_project("blobs/{id}"), get(downloads::blob))
        .route(&of_program("buckets/{id}"), get(bucket::show).post(actions::on_bucket))
        .route(&of_program("buckets/{id}/samples/{sample}"), get(report::show))
        .route(&of_program("investigations/{id}"), get(investigation::show).post(investigation::act))
        .route(&of_program("investigations/{id}/fix.patch"), get(downloads::patch))
        .route(&of_program("investigations/{id}/reproducer.tar"), get(downloads::reproducer))
        .route(&of_program("sessions/{id}"), get(session::show).post(session::label));
    let with_assets = ASSETS.into_iter().fold(pages, |routes, (path, kind, content)| {
        routes.route(path, get(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=3600")], content)))
    });
    let guarded = with_assets.fallback(visit::unknown_page).layer(middleware::from_fn(guard::protect));
    server.add_http_routes(guarded.with_state(Console { platform: server.platform().clone(), config }));
    Ok(())
}
