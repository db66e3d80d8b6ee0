//! What sentry-cli asks before it acts: whom the token speaks for, and which projects and repositories there are.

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

/// What the one organization is called when the request names none.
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
        .filter(|(scope, _)| project.as_ref().is_none_or(|it| call.caller.may(*scope, it).is_ok()));
    let scopes: Vec<&str> = held.flat_map(|(_, names)| names.iter().copied()).collect();
    Ok(Json(json!({ "version": "0", "auth": { "scopes": scopes }, "user": null })))
}

/// Inquest has no users, so the token stands in for one.
pub(super) async fn user(Api(call, _): Api) -> Json<Value> {
    let name = call.caller.name();
    Json(json!({ "id": id_of(name), "name": name, "username": name }))
}

/// With no regions, a client stays at the address that it was given.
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

/// The repositories of the registered programs, each under every name that `--commit NAME@REV` may give it.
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

/// `acme/shop` for `https://github.com/acme/shop.git`, the directory's name for a path, and the program's own name.
pub(super) fn repository_names(program: &Program) -> [String; 2] {
    let address = program.repository.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    let name = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map_or(rest, |(_, path)| path),
        None if address.starts_with('/') => address.rsplit('/').next().unwrap_or(address),
        None => address.split_once(':').map_or(address, |(_, path)| path),
    };
    [name.to_owned(), program.id.clone()]
}

/// These questions are steps of commands that write, so a token that may only write can ask them too.
pub(super) fn any_scope(call: &Call) -> Scope {
    let project = call.caller.project().and_then(|id| ProjectName::new(id).ok());
    if project.is_some_and(|it| call.caller.may(Scope::Write, &it).is_ok()) {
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
