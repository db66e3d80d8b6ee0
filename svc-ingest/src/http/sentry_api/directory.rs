//! Answers the lookups that sentry-cli makes before it acts: the token's identity, the projects and the repositories.

use axum::Json;
use inquest_proto::{
    names::{ProjectName, id_of},
    time,
    v1::{Program, token::Scope},
};
use serde_json::{Value, json};

use super::{
    call::{Api, Call},
    error::ApiResult,
};

/// The name of the only organization, if the request does not name one.
const ORGANIZATION: &str = "inquest";
/// Sentry's names for what each scope allows.
const SCOPES: [(Scope, &[&str]); 3] = [
    (Scope::Ingest, &["event:write"]),
    (Scope::Read, &["org:read", "project:read"]),
    (Scope::Write, &["project:releases", "project:write"]),
];

pub(super) async fn token(Api(call, _): Api) -> ApiResult {
    let project = call.caller.project().map(ProjectName::new).transpose()?;
    let held = SCOPES
        .iter()
        .filter(|(scope, _)| project.as_ref().is_none_or(|it| call.caller.authorize(*scope, it).is_ok()));
    let scopes: Vec<&str> = held.flat_map(|(_, names)| names.iter().copied()).collect();
    Ok(Json(json!({ "version": "0", "auth": { "scopes": scopes }, "user": null })))
}

/// Describes the current user. Inquest has no users, so it describes the token.
pub(super) async fn user(Api(call, _): Api) -> Json<Value> {
    let name = call.caller.name();
    Json(json!({ "id": id_of(name), "name": name, "username": name }))
}

/// Returns no regions, so that the client keeps using its configured address.
pub(super) async fn regions(_: Api) -> Json<Value> {
    Json(json!({ "regions": [] }))
}

pub(super) async fn organizations(Api(call, _): Api) -> ApiResult {
    Ok(Json(json!([describe_organization(&call).await?])))
}

pub(super) async fn organization(Api(call, _): Api) -> ApiResult {
    describe_organization(&call).await.map(Json)
}

pub(super) async fn projects(Api(call, _): Api) -> ApiResult {
    let mut all = Vec::new();
    for project in call.projects(any_scope(&call)).await? {
        all.push(describe_project(&call, &project, project.id()).await?);
    }
    Ok(Json(all.into()))
}

pub(super) async fn project(Api(call, _): Api) -> ApiResult {
    let target = call.target(any_scope(&call)).await?;
    describe_project(&call, &target.project, target.program.as_deref().unwrap_or(target.project.id()))
        .await
        .map(Json)
}

/// Lists the repositories of the registered programs, each under every name that `--commit NAME@REV` may use.
pub(super) async fn repositories(Api(call, _): Api) -> ApiResult {
    let mut all: Vec<Value> = Vec::new();
    for project in call.projects(any_scope(&call)).await? {
        for program in call.programs(&project).await? {
            for name in repository_names(&program) {
                if all.iter().all(|known| known["name"] != name || known["url"] != program.repository) {
                    all.push(json!({
                        "id": (all.len() + 1).to_string(), "name": name, "url": program.repository,
                        "provider": { "id": "git", "name": "Git" }, "status": "active", "dateCreated": program.create_time,
                    }));
                }
            }
        }
    }
    Ok(Json(all.into()))
}

/// Returns the two names of a program's repository. The first is `acme/shop` for `https://github.com/acme/shop.git`, or
/// the directory's name for a path. The second is the program's id.
pub(super) fn repository_names(program: &Program) -> [String; 2] {
    let address = program.repository.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let name = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or(rest, |(_, path)| path),
        None if address.starts_with('/') => address.rsplit('/').next().unwrap_or(address),
        None => address.split_once(':').map_or(address, |(_, path)| path),
    };
    [name.to_owned(), program.id.clone()]
}

/// The scope that a lookup requires. Commands that write also make lookups, so either `write` or `read` is enough.
pub(super) fn any_scope(call: &Call) -> Scope {
    let project = call.caller.project().and_then(|id| ProjectName::new(id).ok());
    if project.is_some_and(|it| call.caller.authorize(Scope::Write, &it).is_ok()) {
        Scope::Write
    } else {
        Scope::Read
    }
}

async fn describe_organization(call: &Call) -> ApiResult<Value> {
    let default_project =
        call.intake.platform.projects().find(&call.default_project(any_scope(call)).await?).await?;
    let slug = call.parameter("org").unwrap_or(ORGANIZATION);
    Ok(json!({
        "id": "1", "slug": slug, "name": slug, "dateCreated": default_project.create_time.unwrap_or_else(time::now),
        "isEarlyAdopter": false, "require2FA": false, "requireEmailVerification": false, "features": [],
    }))
}

async fn describe_project(call: &Call, name: &ProjectName, slug: &str) -> ApiResult<Value> {
    let project = call.intake.platform.projects().find(name).await?;
    Ok(json!({
        "id": project.number.to_string(), "slug": slug, "name": slug, "dateCreated": project.create_time,
        "organization": { "id": "1", "slug": call.parameter("org") },
    }))
}
