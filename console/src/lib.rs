//! The web console. This crate is internal to Inquest.
//!
//! The console is an ordinary gRPC client, which calls the services with the token of the signed-in user. Pages are
//! rendered on the server, and work without JavaScript. The URL path of a resource's page is the resource's name.

mod charts;
mod code;
mod components;
mod context;
mod error;
mod fields;
mod formatting;
mod hit_filter;
mod layout;
mod pages;
mod security;
mod state;
mod urls;

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    middleware,
    routing::{get, post},
};
use inquest_platform::Server;
use pages::{
    actions, bucket, buckets, commits, downloads, investigation, lists, report, session, settings, sign_in,
};
pub use state::Config;
use state::Console;

pub const NAME: &str = "console";
/// The version of the console's stored data, of which there is none yet.
pub const FORMAT_VERSION: u32 = 2;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css", include_str!("../assets/console.css")),
    ("/assets/console.js", "text/javascript", include_str!("../assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Adds the pages to a server.
pub fn start(server: &mut Server, config: Config) -> inquest_platform::Result<()> {
    server.host_cache(NAME, FORMAT_VERSION)?;
    let of_project = |path| format!("/projects/{{project}}/{path}");
    let of_program = |path| format!("/projects/{{project}}/programs/{{program}}/{path}");
    let pages = Router::new()
        .route("/", get(lists::home))
        .route("/projects", get(lists::projects).post(lists::create_project))
        .route("/projects/{project}", get(lists::redirect_to_buckets))
        .route("/projects/{project}/programs/{program}", get(lists::redirect_to_buckets))
        .route("/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/sign-out", post(sign_in::sign_out))
        .route(&of_project("buckets"), get(buckets::list).post(actions::merge_selected))
        .route(&of_project("settings"), get(settings::programs::show).post(settings::programs::submit))
        .route(&of_project("settings/tokens"), get(settings::tokens::show).post(settings::tokens::submit))
        .route(
            &of_project("settings/notifications"),
            get(settings::notifications::show).post(settings::notifications::submit),
        )
        .route(
            &of_project("settings/grouping"),
            get(settings::grouping::show).post(settings::grouping::submit),
        )
        .route(&of_project("settings/project"), get(settings::project::show).post(settings::project::save))
        .route(&of_project("investigations"), get(lists::investigations))
        .route(&of_project("sessions"), get(lists::sessions))
        .route(&of_project("commits"), get(commits::show).post(commits::submit))
        .route(&of_project("blobs/{id}"), get(downloads::blob))
        .route(&of_program("buckets/{id}"), get(bucket::show).post(actions::submit))
        .route(&of_program("buckets/{id}/samples/{sample}"), get(report::show))
        .route(&of_program("investigations/{id}"), get(investigation::show).post(investigation::submit))
        .route(&of_program("investigations/{id}/fix.patch"), get(downloads::patch))
        .route(&of_program("investigations/{id}/reproducer.tar"), get(downloads::reproducer))
        .route(&of_program("sessions/{id}"), get(session::show).post(session::label));
    let with_assets = ASSETS.into_iter().fold(pages, |routes, (path, kind, content)| {
        routes.route(path, get(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=3600")], content)))
    });
    let guarded = with_assets.fallback(error::unknown_page).layer(middleware::from_fn(security::protect));
    server.add_http_routes(guarded.with_state(Console { platform: server.platform().clone(), config }));
    Ok(())
}
