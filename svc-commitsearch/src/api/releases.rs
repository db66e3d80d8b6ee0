//! Releases, which collect what a pipeline has reported about a version so far.
//!
//! A build never changes, and needs a commit and a registered program. But a pipeline reports a version first, and its
//! commit and deployments later. So a release collects them, and its build is registered as soon as possible. It is not
//! an error if the build cannot be registered yet: the release stores the reason, and each update tries again.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use inquest_platform::{Store, failed_precondition, invalid_field, not_found};
use inquest_proto::names::{ProgramName, Programs, id_of};
use inquest_proto::time::{now, system_time};
use inquest_proto::v1::{Build, CreateBuildRequest, Release, ReleaseDeployment};
use tonic::Status;

use super::builds::{self, MAX_DEPLOYMENTS};
use crate::catalog::{self, BuildRecord, RELEASES};
use crate::lineage::time_key;
use crate::{Error, Service};

const MAX_TEXT_BYTES: usize = 1024;
/// When a program is registered, at most this many of its newest releases become builds.
const MAX_PENDING_RELEASES: usize = 10;
/// The fewest digits in an abbreviated commit id.
const MIN_COMMIT_DIGITS: usize = 7;

pub(super) async fn update(
    service: &Service,
    wanted: Release,
    allow_missing: bool,
) -> Result<Release, Status> {
    let (program, version) = ProgramName::parse_child(&wanted.name, RELEASES)?;
    let wanted = checked(wanted)?;
    let registered: Option<BuildRecord> = service.store.get(&catalog::build_key(&program, &version))?;
    if let Some(BuildRecord { build, .. }) = registered.filter(|_| !wanted.commit.is_empty()) {
        check_commit(service, &program, &build, &wanted.commit).await?;
    }

    let mut txn = service.store.begin().await;
    let build = txn.get::<BuildRecord>(&catalog::build_key(&program, &version))?.map(|record| record.build);
    let mut release = match txn.get(&catalog::release_key(&program, &version))? {
        Some(release) => release,
        None if allow_missing || build.is_some() => new_release(&program, &version, build.as_ref()),
        None => return Err(not_found("release", &wanted.name)),
    };
    if release.deployments.len() + wanted.deployments.len() > MAX_DEPLOYMENTS {
        return Err(Status::resource_exhausted(format!(
            "the release has been deployed {MAX_DEPLOYMENTS} times"
        )));
    }
    for deployment in
        wanted.deployments.iter().filter_map(|it| it.deployment.clone()).filter(|_| build.is_some())
    {
        builds::deploy(service, &mut txn, &program, &version, deployment)?;
    }
    merge(&mut release, wanted);
    txn.put(catalog::release_key(&program, &version), &release);
    txn.commit().await?;

    if build.is_none() {
        register(service, &program, &release).await?;
    }
    let release = service.store.get(&catalog::release_key(&program, &version))?.unwrap_or(release);
    let build: Option<BuildRecord> = service.store.get(&catalog::build_key(&program, &version))?;
    Ok(with_build(release, build.map(|record| record.build)))
}

/// Lists releases, newest first. Builds that were registered without a release are included.
pub(super) fn list(store: &Store, programs: &Programs, version: &str) -> Result<Vec<Release>, Status> {
    let mut all = BTreeMap::new();
    for entry in store.scan_programs::<Release>(programs, RELEASES) {
        let (_, release) = entry?;
        all.insert(release.name.clone(), release);
    }
    for build in catalog::builds(store, programs)? {
        let new = new_release(&ProgramName::of(&build.name)?, &build.version, Some(&build));
        let release = with_build(all.remove(&new.name).unwrap_or(new), Some(build));
        all.insert(release.name.clone(), release);
    }
    let mut all: Vec<_> =
        all.into_values().filter(|it| version.is_empty() || id_of(&it.name) == version).collect();
    all.sort_by_key(|release| Reverse(time_key(release.create_time)));
    Ok(all)
}

pub(super) async fn delete(store: &Store, name: &str) -> Result<(), Status> {
    let (program, version) = ProgramName::parse_child(name, RELEASES)?;
    let mut txn = store.begin().await;
    if txn.get::<BuildRecord>(&catalog::build_key(&program, &version))?.is_some() {
        let message =
            format!("version {version:?} is a registered build, which stays; archive the release instead");
        return Err(failed_precondition("RELEASE_HAS_BUILD", message));
    }
    txn.get::<Release>(&catalog::release_key(&program, &version))?
        .ok_or_else(|| not_found("release", name))?;
    txn.delete(catalog::release_key(&program, &version));
    Ok(txn.commit().await?)
}

/// Registers builds for the releases that were created before their program, oldest first.
pub(super) async fn register_pending(service: &Service, program: &ProgramName) -> Result<(), Status> {
    let mut waiting = list(&service.store, &Programs::One(program.clone()), "")?;
    waiting.retain(|release| release.build.is_empty());
    for release in waiting.iter().take(MAX_PENDING_RELEASES).rev() {
        register(service, program, release).await?;
    }
    Ok(())
}

/// Registers the release's build, or records in the release why that is not possible yet.
async fn register(service: &Service, program: &ProgramName, release: &Release) -> Result<(), Status> {
    let version = id_of(&release.name);
    let create = async {
        let commit = commit_of(service, program, release, &version).await?;
        let build = Build { version: version.clone(), commit, ..Build::default() };
        builds::create(service, program, CreateBuildRequest { build: Some(build), ..Default::default() })
            .await
    };
    let problem = create.await.err().map(|status| status.message().to_owned()).unwrap_or_default();
    let mut txn = service.store.begin().await;
    if let Some(release) = txn.get::<Release>(&catalog::release_key(program, &version))? {
        txn.put(catalog::release_key(program, &version), &Release { problem, ..release });
    }
    Ok(txn.commit().await?)
}

/// Finds a release's commit. A build's commit cannot be corrected later, so it is inferred from the version only after
/// the release has been finalized or deployed.
async fn commit_of(
    service: &Service,
    program: &ProgramName,
    release: &Release,
    version: &str,
) -> Result<String, Error> {
    let address = service.repository(program).await?;
    if !release.commit.is_empty() {
        return Ok(release.commit.clone());
    }
    let unknown =
        || Error::NoBuild("its commit is not known; give it with `sentry-cli releases set-commits`".into());
    if release.release_time.is_none() && release.deployments.is_empty() {
        return Err(unknown());
    }
    let name = program.id();
    let tags = [format!("{name}@"), format!("{name}-"), format!("{name}/v"), "v".into(), String::new()];
    let mut revisions = Vec::from(tags.map(|prefix| format!("refs/tags/{prefix}{version}")));
    if version.len() >= MIN_COMMIT_DIGITS && version.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        revisions.push(version.to_owned());
    }
    service.repositories.fetch(&address).await?;
    let found = service
        .repositories
        .read(&address, move |it| Ok(revisions.iter().find_map(|name| it.resolve(name).ok())));
    found.await?.map(|commit| commit.to_string()).ok_or_else(unknown)
}

async fn check_commit(
    service: &Service,
    program: &ProgramName,
    build: &Build,
    revision: &str,
) -> Result<(), Status> {
    if build.commit == revision {
        return Ok(());
    }
    let (address, revision) = (service.repository(program).await?, revision.to_owned());
    let commit = service.repositories.read(&address, move |it| Ok(it.resolve(&revision).ok())).await?;
    if commit.is_some_and(|commit| commit.to_string() == build.commit) {
        return Ok(());
    }
    let Build { version, commit, .. } = build;
    Err(Status::already_exists(format!(
        "version {version:?} is registered at the commit {commit}; choose a new version"
    )))
}

fn checked(mut release: Release) -> Result<Release, Status> {
    let of_deployments = release.deployments.iter().flat_map(|it| [&it.display_name, &it.uri]);
    let texts = [&release.display_name, &release.commit, &release.uri].into_iter().chain(of_deployments);
    if texts.map(String::len).max() > Some(MAX_TEXT_BYTES) {
        return Err(invalid_field("release", format!("has a text of more than {MAX_TEXT_BYTES} bytes")));
    }
    if release.release_time.is_some_and(|time| system_time(time).is_none()) {
        return Err(invalid_field("release.release_time", "must be a time since 1970"));
    }
    release.commit = release.commit.trim().to_owned();
    for ReleaseDeployment { deployment, .. } in &mut release.deployments {
        let given = deployment.take().unwrap_or_default();
        *deployment = Some(builds::deployment(&given.ring, given.deploy_time.or(Some(now())))?);
    }
    Ok(release)
}

fn merge(release: &mut Release, new: Release) {
    let texts = [
        (&mut release.display_name, new.display_name),
        (&mut release.commit, new.commit),
        (&mut release.uri, new.uri),
    ];
    texts.into_iter().filter(|(_, new)| !new.is_empty()).for_each(|(text, new)| *text = new);
    release.release_time = new.release_time.or(release.release_time);
    release.archived = new.archived.or(release.archived);
    for deployment in new.deployments {
        // A retried call repeats the same ring and time.
        if !release.deployments.contains(&deployment) {
            release.deployments.push(deployment);
        }
    }
}

/// Creates a release. If `build` is set, the release counts as finalized when that build was registered.
fn new_release(program: &ProgramName, version: &str, build: Option<&Build>) -> Release {
    let registered = build.and_then(|build| build.create_time);
    Release {
        name: program.child(RELEASES, version),
        display_name: format!("{}@{version}", program.id()),
        create_time: registered.or(Some(now())),
        release_time: registered,
        ..Release::default()
    }
}

fn with_build(mut release: Release, build: Option<Build>) -> Release {
    if let Some(build) = build {
        let is_new = |own: &_| !release.deployments.iter().any(|it| it.deployment.as_ref() == Some(own));
        let promoted: Vec<_> = build.deployments.into_iter().filter(is_new).collect();
        let promoted =
            promoted.into_iter().map(|it| ReleaseDeployment { deployment: Some(it), ..Default::default() });
        release.deployments.extend(promoted);
        (release.build, release.commit, release.problem) = (build.name, build.commit, String::new());
    }
    release.deployments.sort_by_key(|it| time_key(it.deployment.as_ref().and_then(|it| it.deploy_time)));
    release
}
