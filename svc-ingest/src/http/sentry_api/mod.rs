//! The part of Sentry's web API that release pipelines call through sentry-cli and bundler plug-ins.
//!
//! This module has no records of its own. It forwards each call to the gRPC services with the caller's token:
//! `releases` to commit search, and `files` to the symbol service. Large files arrive as `chunks`, which are kept in
//! the blob store. Inquest has no organizations, so any organization name is accepted (`directory`).

mod assembly;
mod call;
mod chunks;
mod directory;
mod error;
mod files;
mod release_files;
mod releases;
mod symbols;

use axum::{
    Router,
    routing::{MethodRouter, any, delete, get, post},
};

use crate::intake::Intake;

const ROOT: &str = "/api/0";
const ORGANIZATION: &str = "/organizations/{org}";
const PROJECT: &str = "/projects/{org}/{project}";

pub(super) fn routes() -> Router<Intake> {
    let mut routes: Vec<(String, MethodRouter<Intake>)> = vec![
        (String::new(), get(directory::token)),
        ("/auth".into(), get(directory::user)),
        ("/users/me".into(), get(directory::user)),
        ("/users/me/regions".into(), get(directory::regions)),
        ("/organizations".into(), get(directory::organizations)),
        (ORGANIZATION.into(), get(directory::organization)),
        (format!("{ORGANIZATION}/projects"), get(directory::projects)),
        (format!("{ORGANIZATION}/repos"), get(directory::repositories)),
        (format!("{ORGANIZATION}/chunk-upload"), get(chunks::options).post(chunks::upload)),
        (format!("{ORGANIZATION}/artifactbundle/assemble"), post(files::assemble_bundle)),
        (format!("{ORGANIZATION}/releases/{{version}}/assemble"), post(files::assemble_bundle)),
        (PROJECT.into(), get(directory::project)),
        (format!("{PROJECT}/files/difs/assemble"), post(files::assemble_debug_files)),
        (format!("{PROJECT}/files/dsyms"), post(files::upload_zip)),
        (format!("{PROJECT}/files/proguard-artifact-releases"), post(release_files::link_proguard_mapping)),
    ];
    for parent in [ORGANIZATION, PROJECT] {
        let release = format!("{parent}/releases/{{version}}");
        routes.extend([
            (format!("{parent}/releases"), get(releases::list).post(releases::create)),
            (format!("{parent}/files/source-maps"), delete(release_files::delete)),
            (format!("{release}/commits"), get(releases::commits)),
            (format!("{release}/previous-with-commits"), get(releases::previous)),
            (format!("{release}/deploys"), get(releases::deploys).post(releases::deploy)),
            (format!("{release}/files"), get(release_files::list).post(release_files::upload)),
            (format!("{release}/files/{{file}}"), delete(release_files::delete)),
            (release, get(releases::show).put(releases::update).delete(releases::delete)),
        ]);
    }
    let add = |router: Router<Intake>, (path, route): (String, MethodRouter<Intake>)| {
        let route = route.fallback(error::unsupported_method);
        router.route(&format!("{ROOT}{path}"), route.clone()).route(&format!("{ROOT}{path}/"), route)
    };
    routes
        .into_iter()
        .fold(Router::new(), add)
        .route(&format!("{ROOT}/{{*rest}}"), any(error::unsupported_route))
}
