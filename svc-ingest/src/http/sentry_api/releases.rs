//! Maps Sentry's releases to builds, and its deploys to the rings that run those builds.

use axum::{Json, http::StatusCode};
use inquest_proto::{
    Timestamp,
    names::{ProgramName, Programs, id_of},
    time,
    v1::{
        DeleteReleaseRequest, Deployment, ListReleasesRequest, Release, ReleaseDeployment,
        UpdateReleaseRequest, commit_search_service_client::CommitSearchServiceClient, token::Scope,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    call::{Api, Call, ReleaseName, Slug, Target, all_pages},
    directory::{any_scope, repository_names},
    error::{ApiError, ApiResult},
};

/// The limit is high because sentry-cli lists every file that each commit changed, and all files for the oldest commit.
const MAX_BODY_BYTES: usize = 64 << 20;
const MAX_DEPLOY_BYTES: usize = 64 << 10;
const MAX_LISTED: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReleaseUpdate {
    version: Option<String>,
    projects: Option<Vec<Slug>>,
    url: Option<String>,
    date_released: Option<Timestamp>,
    status: Option<String>,
    #[serde(rename = "ref")]
    revision: Option<String>,
    /// The head of each repository.
    refs: Option<Vec<Head>>,
    /// The release's commits, newest first.
    commits: Option<Vec<Commit>>,
}

#[derive(Deserialize)]
struct Head {
    repository: String,
    commit: String,
}

#[derive(Deserialize)]
struct Commit {
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Deploy {
    environment: String,
    name: Option<String>,
    url: Option<String>,
    date_finished: Option<Timestamp>,
    projects: Option<Vec<Slug>>,
}

pub(super) async fn create(Api(call, mut body): Api) -> ApiResult<(StatusCode, Json<Value>)> {
    call.projects(Scope::Write).await?;
    let update_request: ReleaseUpdate = body.json(MAX_BODY_BYTES).await?;
    let name = ReleaseName::parse(update_request.version.as_deref().unwrap_or_default())?;
    let mut created = Vec::new();
    for target in call.targets_or_default(update_request.projects.as_deref().unwrap_or_default()).await? {
        let resource = program_of(&call, &target, &name).await?.child("releases", &name.version);
        let release =
            Release { display_name: name.whole.clone(), ..update_request.of(&call, resource).await? };
        created.push(store(&call, release, true).await?);
    }
    Ok((StatusCode::CREATED, Json(describe(&created))))
}

pub(super) async fn update(Api(call, mut body): Api) -> ApiResult {
    call.projects(Scope::Write).await?;
    let update_request: ReleaseUpdate = body.json(MAX_BODY_BYTES).await?;
    let mut changed = Vec::new();
    for release in find(&call, update_request.projects.as_deref().unwrap_or_default(), Scope::Write).await? {
        changed.push(store(&call, update_request.of(&call, release.name).await?, false).await?);
    }
    Ok(Json(describe(&changed)))
}

pub(super) async fn show(Api(call, _): Api) -> ApiResult {
    Ok(Json(describe(&find(&call, &[], Scope::Read).await?)))
}

pub(super) async fn delete(Api(call, _): Api) -> ApiResult<StatusCode> {
    for Release { name, .. } in find(&call, &[], Scope::Write).await? {
        CommitSearchServiceClient::new(call.connection.clone())
            .delete_release(DeleteReleaseRequest { name })
            .await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn list(Api(call, _): Api) -> ApiResult {
    let mut releases = releases_of(&call, &call.targets(&[], Scope::Read).await?, "").await?;
    let wants_archived = call.parameter("status") == Some("archived");
    releases.retain(|release| release.archived() == wants_archived);
    releases.truncate(MAX_LISTED);
    Ok(Json(releases.chunks(1).map(describe).collect()))
}

/// Lists a release's commits. Only the head is stored, since the others can be read from the repository.
pub(super) async fn commits(Api(call, _): Api) -> ApiResult {
    let releases = find(&call, &[], Scope::Read).await?;
    Ok(Json(
        releases.iter().filter(|it| !it.commit.is_empty()).map(|it| json!({ "id": it.commit })).collect(),
    ))
}

/// Always answers that there is no previous release. sentry-cli sends the commits since the release named here, but
/// Inquest needs only the head. Naming a release would make sentry-cli send nothing if both had the same head, and fail
/// in a shallow clone.
pub(super) async fn previous(Api(call, _): Api) -> ApiResult {
    call.targets(&[], any_scope(&call)).await?;
    Ok(Json(json!({})))
}

pub(super) async fn deploy(Api(call, mut body): Api) -> ApiResult<(StatusCode, Json<Value>)> {
    call.projects(Scope::Write).await?;
    let deploy: Deploy = body.json(MAX_DEPLOY_BYTES).await?;
    let deploy_time = Some(deploy.date_finished.unwrap_or_else(time::now));
    let deployment = ReleaseDeployment {
        deployment: Some(Deployment { ring: deploy.environment, deploy_time }),
        display_name: deploy.name.unwrap_or_default(),
        uri: deploy.url.unwrap_or_default(),
    };
    for Release { name, .. } in find(&call, &deploy.projects.unwrap_or_default(), Scope::Write).await? {
        store(&call, Release { name, deployments: vec![deployment.clone()], ..Release::default() }, false)
            .await?;
    }
    Ok((StatusCode::CREATED, Json(describe_deploy(&deployment))))
}

/// Lists a release's deploys, newest first.
pub(super) async fn deploys(Api(call, _): Api) -> ApiResult {
    let mut all: Vec<Value> = Vec::new();
    for release in find(&call, &[], Scope::Read).await? {
        let new: Vec<_> =
            release.deployments.iter().rev().map(describe_deploy).filter(|it| !all.contains(it)).collect();
        all.extend(new);
    }
    Ok(Json(all.into()))
}

impl ReleaseUpdate {
    /// Converts the request to an update of the release with this resource name.
    async fn of(&self, call: &Call, name: String) -> ApiResult<Release> {
        let listed = self.commits.iter().flatten().next().map(|commit| commit.id.clone());
        Ok(Release {
            commit: self
                .head(call, &ProgramName::of(&name)?)
                .await?
                .or(listed)
                .or(self.revision.clone())
                .unwrap_or_default(),
            name,
            uri: self.url.clone().unwrap_or_default(),
            release_time: self.date_released,
            archived: self.status.as_ref().map(|status| status == "archived"),
            ..Release::default()
        })
    }

    /// Picks the head commit of the program's own repository, since a release may list several repositories.
    async fn head(&self, call: &Call, program: &ProgramName) -> ApiResult<Option<String>> {
        let heads = self.refs.as_deref().unwrap_or_default();
        let Some(first) = heads.first() else { return Ok(None) };
        let registered = call.programs(program.project()).await?;
        let is_of = |head: &Head, it| {
            repository_names(it).iter().any(|name| name.eq_ignore_ascii_case(&head.repository))
        };
        let own = registered.iter().find(|it| it.id == program.id());
        let is_of_another = |head: &&Head| own.is_some() && registered.iter().any(|it| is_of(head, it));
        let head = heads.iter().find(|head| own.is_some_and(|own| is_of(head, own)));
        let head = head.or(Some(first).filter(|it| !is_of_another(it))).ok_or_else(|| {
            ApiError::invalid(format_args!(
                "none of the commits is in the repository of the program {}",
                program.id()
            ))
        })?;
        // A range is written `PREVIOUS..HEAD`.
        Ok(head.commit.rsplit("..").next().map(Into::into))
    }
}

/// Chooses a release's program. In order of priority, it is the token's program, the program that the release or the
/// Sentry project names, the project's only program, or the default for reports that name no program.
async fn program_of(call: &Call, target: &Target, release: &ReleaseName) -> ApiResult<ProgramName> {
    let named = call.caller.program().or(release.program.as_deref()).or(target.program.as_deref());
    if let Some(program) = named {
        return Ok(target.project.program(program)?);
    }
    Ok(match &call.programs(&target.project).await?[..] {
        [only] => target.project.program(&only.id)?,
        _ => target.project.program(target.project.id())?,
    })
}

/// Finds the release that the path names, once for each of its programs. The result is never empty.
async fn find(call: &Call, slugs: &[Slug], scope: Scope) -> ApiResult<Vec<Release>> {
    let (name, targets) = (call.release()?, call.targets(slugs, scope).await?);
    let all = releases_of(call, &targets, &name.version).await?;
    let (exact, mut others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.display_name == name.whole);
    // A build that was registered with `inquest` is also found by its version alone, unless that is ambiguous.
    others.retain(|it| {
        name.program.as_ref().is_none_or(|own| ProgramName::of(&it.name).is_ok_and(|it| it.id() == own))
    });
    match (exact.is_empty(), others.len()) {
        (false, _) => Ok(exact),
        (true, 1) => Ok(others),
        _ => Err(ApiError::new(StatusCode::NOT_FOUND, format_args!("there is no release {:?}", name.whole))),
    }
}

/// Lists the targets' releases. The caller's access to the targets must have been checked.
async fn releases_of(call: &Call, targets: &[Target], version: &str) -> ApiResult<Vec<Release>> {
    let mut all: Vec<Release> = Vec::new();
    for Target { project, program } in targets {
        let programs = Programs::All(project.clone());
        let releases = all_pages(|page_token| {
            let (parent, version) = (programs.to_string(), version.to_owned());
            let request = ListReleasesRequest { parent, page_size: i32::MAX, page_token, version };
            let mut service = CommitSearchServiceClient::new(call.intake.platform.connection());
            async move {
                let page = service.list_releases(request).await?.into_inner();
                Ok((page.releases, page.next_page_token))
            }
        });
        // A release that names its program matches whichever Sentry project it was created in.
        let is_wanted = |release: &Release| {
            (!version.is_empty() && release.display_name.rfind('@').is_some_and(|at| at > 0))
                || program
                    .as_ref()
                    .is_none_or(|own| ProgramName::of(&release.name).is_ok_and(|it| it.id() == own))
        };
        let is_new = |release: &Release| all.iter().all(|known| known.name != release.name);
        let new: Vec<_> = releases.await?.into_iter().filter(|it| is_wanted(it) && is_new(it)).collect();
        all.extend(new);
    }
    Ok(all)
}

async fn store(call: &Call, release: Release, allow_missing: bool) -> ApiResult<Release> {
    let request = UpdateReleaseRequest { release: Some(release), allow_missing };
    Ok(CommitSearchServiceClient::new(call.connection.clone()).update_release(request).await?.into_inner())
}

/// Describes one Sentry release. `releases` has its Inquest release for each program.
fn describe(releases: &[Release]) -> Value {
    let Some(release) = releases.first() else { return Value::Null };
    let programs = releases.iter().filter_map(|it| ProgramName::of(&it.name).ok());
    let projects: Vec<_> = programs.map(|it| json!({ "slug": it.project().id(), "name": it.id() })).collect();
    let commit = Some(&release.commit).filter(|it| !it.is_empty());
    json!({
        "version": release.display_name, "shortVersion": id_of(&release.name), "projects": projects,
        "status": if release.archived() { "archived" } else { "open" }, "url": text(&release.uri),
        "dateCreated": release.create_time, "dateReleased": release.release_time,
        "ref": commit, "lastCommit": commit.map(|id| json!({ "id": id })), "commitCount": usize::from(commit.is_some()),
        "deployCount": release.deployments.len(), "lastDeploy": release.deployments.last().map(describe_deploy),
    })
}

fn describe_deploy(deploy: &ReleaseDeployment) -> Value {
    let Deployment { ring, deploy_time } = deploy.deployment.clone().unwrap_or_default();
    json!({
        "id": deploy_time.map(|time| time.seconds.to_string()), "environment": ring, "name": text(&deploy.display_name),
        "url": text(&deploy.uri), "dateStarted": null, "dateFinished": deploy_time,
    })
}

fn text(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
