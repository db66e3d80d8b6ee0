//! Registers builds and records their deployments.

use std::time::{Duration, SystemTime};

use inquest_commitsearch_engine::{Error as EngineError, MAX_SNAPSHOT_BYTES, Remote};
use inquest_platform::{Txn, invalid_field, not_found};
use inquest_proto::Timestamp;
use inquest_proto::internal::v1::{FileOwners, OwnedFiles};
use inquest_proto::names::{ProgramName, Programs, checked_id};
use inquest_proto::time::{now, system_time};
use inquest_proto::v1::event::Data;
use inquest_proto::v1::{Build, BuildDeployed, BuildRegistered, CreateBuildRequest, Deployment, Release};
use tonic::Status;

use super::programs::{MAX_ADDRESS_BYTES, checked_image};
use super::request_id::is_retry;
use super::snapshots;
use crate::catalog::{self, BuildRecord};
use crate::lineage::{Lineage, time_key};
use crate::{Error, Service, knowledge, manifest_at};

const MAX_BUILD_IDS: usize = 100;
const MAX_BUILD_ID_DIGITS: usize = 128;
const MAX_SOURCES: usize = 20;
pub(super) const MAX_DEPLOYMENTS: usize = 1000;
/// How long a build's code owners are stored. The bucket service copies them as soon as it receives the build's event.
const OWNERS_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// How far a caller's clock may be ahead.
const CLOCK_SKEW: Duration = Duration::from_secs(300);

pub(super) async fn create(
    service: &Service,
    program: &ProgramName,
    request: CreateBuildRequest,
) -> Result<Build, Status> {
    let wanted = checked_build(request.build.unwrap_or_default())?;
    let deployment = (!request.ring.is_empty()).then(|| deployment(&request.ring, None)).transpose()?;
    let key = catalog::build_key(program, &wanted.version);
    let retried = |first: &BuildRecord| is_retry(&first.request_id, &request.request_id);
    // Answer a retry without reading the repository, where the revision may now point to another commit.
    if let Some(first) = service.store.get(&key)?.filter(retried) {
        return Ok(first.build);
    }
    let build = describe(service, program, wanted).await?;

    let mut txn = service.store.begin().await;
    let mut build = match txn.get::<BuildRecord>(&key)? {
        Some(first) if retried(&first) => return Ok(first.build),
        Some(mut first) => {
            first.build = check_same_build(first.build, &build)?;
            // A pipeline may push the image after it has created the release.
            if !build.image.is_empty() {
                first.build.image = build.image;
            }
            // Submodules or LFS files that were missing the first time may have been fetched this time.
            if build.snapshot.is_some()
                && build.snapshot_problems.len() <= first.build.snapshot_problems.len()
            {
                (first.build.snapshot, first.build.snapshot_problems) =
                    (build.snapshot, build.snapshot_problems);
            }
            txn.put(key, &first);
            first.build
        }
        None => {
            let number = txn.next_number()?;
            txn.put(key, &BuildRecord { build: build.clone(), request_id: request.request_id, number });
            txn.emit(Data::BuildRegistered(BuildRegistered { build: Some(build.clone()) }))?;
            knowledge::queue_training(&mut txn, program)?;
            apply_release_deployments(service, &mut txn, program, build)?
        }
    };
    if let Some(deployment) = deployment {
        build = deploy(service, &mut txn, program, &build.version, deployment)?;
    }
    txn.commit().await?;
    Ok(build)
}

/// Copies to a new build the deployments that its release has had so far.
fn apply_release_deployments(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    mut build: Build,
) -> Result<Build, Status> {
    let release: Release = txn.get(&catalog::release_key(program, &build.version))?.unwrap_or_default();
    for deployment in release.deployments.into_iter().filter_map(|it| it.deployment) {
        build = deploy(service, txn, program, &build.version, deployment)?;
    }
    Ok(build)
}

pub(super) fn deployment(ring: &str, time: Option<Timestamp>) -> Result<Deployment, Status> {
    let ring = checked_id("a ring", ring.trim()).map_err(|problem| invalid_field("ring", problem))?;
    if time.is_some_and(|time| system_time(time).is_none_or(|time| time > SystemTime::now() + CLOCK_SKEW)) {
        return Err(invalid_field("deploy_time", "must be a valid time that is not in the future"));
    }
    Ok(Deployment { ring, deploy_time: time })
}

/// Records a deployment of a build. The deployment's time defaults to now.
pub(super) fn deploy(
    service: &Service,
    txn: &mut Txn,
    program: &ProgramName,
    version: &str,
    mut deployment: Deployment,
) -> Result<Build, Status> {
    let key = catalog::build_key(program, version);
    let mut record: BuildRecord =
        txn.get(&key)?.ok_or_else(|| not_found("build", &program.child("builds", version)))?;
    let time = *deployment.deploy_time.get_or_insert_with(now);
    let builds = catalog::builds(&service.store, &Programs::One(program.clone()))?;
    let running = Lineage { builds: &builds, ring: &deployment.ring }.running_at(time);
    if running.is_some_and(|running| running.version == version) {
        return Ok(record.build);
    }
    if record.build.deployments.len() == MAX_DEPLOYMENTS {
        return Err(Status::resource_exhausted(format!(
            "the build has been deployed {MAX_DEPLOYMENTS} times"
        )));
    }
    record.build.deployments.push(deployment.clone());
    record.build.deployments.sort_by_key(|deployment| time_key(deployment.deploy_time));
    txn.put(key, &record);
    txn.emit(Data::BuildDeployed(BuildDeployed {
        build: Some(record.build.clone()),
        deployment: Some(deployment),
    }))?;
    Ok(record.build)
}

/// Completes a build with information from its repositories, and stores its snapshot.
async fn describe(service: &Service, program: &ProgramName, mut wanted: Build) -> Result<Build, Error> {
    let Service { store, repositories, .. } = service;
    let address = service.repository(program).await?;
    let builds = catalog::builds(store, &Programs::One(program.clone()))?;
    if !wanted.hotfix_of.is_empty() && !builds.iter().any(|build| build.version == wanted.hotfix_of) {
        return Err(Error::NoBuild(format!(
            "version {:?}, which this is a hot fix of, is not registered",
            wanted.hotfix_of
        )));
    }
    repositories.fetch(&address).await?;
    for source in &mut wanted.sources {
        let (address, revision) = (address.sibling(&source.repository)?, source.commit.clone());
        repositories.fetch(&address).await?;
        source.commit = repositories.read(&address, move |it| Ok(it.resolve(&revision)?.to_string())).await?;
        address.public().clone_into(&mut source.repository);
    }
    let name = program.child("builds", &wanted.version);
    let read = repositories.read(&address, move |repository| {
        let commit = repository.resolve(&wanted.commit)?;
        let given = Some(wanted.manifest_text.as_str()).filter(|text| !text.is_empty());
        let previous = Lineage { builds: &builds, ring: "" }.ancestor(repository, commit)?;
        let build = Build {
            name,
            commit: commit.to_string(),
            previous_build: previous.map(|build| build.name.clone()).unwrap_or_default(),
            manifest: manifest_at(repository, commit, given)?,
            packages: repository.own_packages(commit),
            version: wanted.version,
            build_ids: wanted.build_ids,
            hotfix_of: wanted.hotfix_of,
            sources: wanted.sources,
            image: wanted.image,
            create_time: Some(now()),
            ..Build::default()
        };
        let owners = repository.files_by_owners(commit)?;
        // Lines and commits can be ranked without a snapshot.
        match repository.snapshot(commit, MAX_SNAPSHOT_BYTES) {
            Err(EngineError::SnapshotTooLarge { .. }) => Ok((build, owners, None)),
            snapshot => Ok((build, owners, Some(snapshot?))),
        }
    });
    let (mut build, owners, snapshot) = read.await?;
    if let Some(owners) = owners {
        let groups = owners.into_iter().map(|(owners, files)| OwnedFiles { owners, files }).collect();
        let blobs = service.platform.blobs();
        build.owners =
            Some(blobs.put_message(program.project(), &FileOwners { groups }, OWNERS_LIFETIME).await?);
    }
    if let Some(snapshot) = snapshot {
        snapshots::store(service, program, &mut build, snapshot).await?;
    }
    Ok(build)
}

fn checked_build(mut build: Build) -> Result<Build, Status> {
    build.version =
        checked_id("a version", build.version.trim()).map_err(|e| invalid_field("build.version", e))?;
    if build.commit.trim().is_empty() {
        return Err(invalid_field("build.commit", "is missing; give a revision such as HEAD"));
    }
    if build.build_ids.len() > MAX_BUILD_IDS {
        return Err(invalid_field("build.build_ids", format!("has more than {MAX_BUILD_IDS} entries")));
    }
    for id in &mut build.build_ids {
        *id = id.trim().to_ascii_lowercase();
        if !(1..=MAX_BUILD_ID_DIGITS).contains(&id.len())
            || !id.bytes().all(|digit| digit.is_ascii_hexdigit())
        {
            return Err(invalid_field(
                "build.build_ids",
                format!("each is 1 to {MAX_BUILD_ID_DIGITS} hex digits"),
            ));
        }
    }
    build.image = checked_image("build.image", &build.image)?;
    build.hotfix_of = build.hotfix_of.trim().to_owned();
    if build.hotfix_of == build.version {
        return Err(invalid_field("build.hotfix_of", "names the build itself"));
    }
    build.sources.sort_by(|a, b| a.repository.cmp(&b.repository));
    let has_secret =
        |text: &str| Remote::parse(text).ok().flatten().is_some_and(|remote| remote.has_credentials());
    let problem = if build.sources.len() > MAX_SOURCES {
        format!("has more than {MAX_SOURCES} entries")
    } else if build.sources.iter().any(|source| source.repository.len() > MAX_ADDRESS_BYTES) {
        format!("has a repository of more than {MAX_ADDRESS_BYTES} bytes")
    } else if build.sources.iter().any(|source| has_secret(&source.repository)) {
        "must hold no credentials; the credentials of the program's repository are used on the same host"
            .to_owned()
    } else if build.sources.windows(2).any(|pair| pair[0].repository == pair[1].repository) {
        "names a repository twice".to_owned()
    } else {
        return Ok(build);
    };
    Err(invalid_field("build.sources", problem))
}

/// Rejects a second registration of a version that contradicts the first. Of the fields that the caller sets, only the
/// image may change.
fn check_same_build(first: Build, second: &Build) -> Result<Build, Status> {
    let difference = if first.commit != second.commit {
        format!("at the commit {}", first.commit)
    } else if first.manifest != second.manifest {
        "with another manifest".to_owned()
    } else if first.sources != second.sources {
        "with other sources".to_owned()
    } else if first.hotfix_of != second.hotfix_of && !second.hotfix_of.is_empty() {
        format!("but not as a hot fix of {:?}", second.hotfix_of)
    } else if !second.build_ids.iter().all(|id| first.build_ids.contains(id)) {
        "with other build ids".to_owned()
    } else {
        return Ok(first);
    };
    Err(Status::already_exists(format!(
        "version {:?} is registered {difference}; choose a new version",
        first.version
    )))
}
