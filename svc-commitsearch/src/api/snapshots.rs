//! Stores the source snapshots of builds, and recreates them after they expire.

use std::time::Duration;

use inquest_commitsearch_engine::{MAX_SNAPSHOT_BYTES, Snapshot};
use inquest_platform::{Caller, Error as PlatformError, not_found};
use inquest_proto::internal::v1::snapshot_service_server::SnapshotService;
use inquest_proto::internal::v1::{
    CreateBaselineRequest, CreateBaselineResponse, RestoreSnapshotRequest, RestoreSnapshotResponse,
};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::time::now;
use inquest_proto::v1::Build;
use tonic::{Request, Response, Status};

use crate::catalog::{self, BuildRecord};
use crate::lineage::Lineage;
use crate::{Error, Service};

/// Reports for a build keep arriving long after its release. The lifetime is renewed for as long as the build is
/// deployed.
const LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
/// A snapshot that lacks files expires soon, so that a later investigation tries to fetch them again.
const INCOMPLETE_LIFETIME: Duration = Duration::from_secs(3600);
/// A baseline is used by one investigation, whose budget may be as long as a day.
const BASELINE_LIFETIME: Duration = Duration::from_secs(2 * 24 * 3600);

/// Stores a snapshot, and records its blob and its problems in the build.
pub(super) async fn store(
    service: &Service,
    program: &ProgramName,
    build: &mut Build,
    snapshot: Snapshot,
) -> Result<(), Error> {
    let Snapshot { tar_gz, problems } = snapshot;
    if !problems.is_empty() {
        tracing::warn!(build.name, ?problems, "the snapshot lacks files");
    }
    build.snapshot_problems = problems;
    build.snapshot = Some(service.platform.blobs().put(program.project(), tar_gz, lifetime(build)).await?);
    Ok(())
}

/// Renews the lifetime of the snapshots of all builds that currently run in a ring.
pub(crate) async fn renew_deployed_snapshots(service: &Service) -> inquest_platform::Result<()> {
    for program in catalog::all_programs(&service.store)? {
        let builds = catalog::builds(&service.store, &Programs::One(program.clone()))?;
        for ring in (Lineage { builds: &builds, ring: "" }).rings() {
            let Some(build) = (Lineage { builds: &builds, ring }).running_at(now()) else { continue };
            let Some(blob) = &build.snapshot else { continue };
            match service.platform.blobs().extend(program.project(), blob, lifetime(build)).await {
                // A missing snapshot is recreated from the repository when an investigation needs it.
                Ok(()) | Err(PlatformError::BlobMissing(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

fn lifetime(build: &Build) -> Duration {
    if build.snapshot_problems.is_empty() { LIFETIME } else { INCOMPLETE_LIFETIME }
}

#[tonic::async_trait]
impl SnapshotService for Service {
    async fn create_baseline(
        &self,
        request: Request<CreateBaselineRequest>,
    ) -> Result<Response<CreateBaselineResponse>, Status> {
        let (caller, CreateBaselineRequest { name, good }) = Caller::of(request)?;
        caller.require_service()?;
        let (program, version) = ProgramName::parse_child(&name, "builds")?;
        let builds = catalog::builds(&self.store, &Programs::One(program.clone()))?;
        let build = (Lineage { builds: &builds, ring: "" }).version(&version).cloned();
        let (build, address) =
            (build.ok_or_else(|| not_found("build", &name))?, self.repository(&program).await?);
        let made = self.repositories.read(&address, move |repository| {
            let lineage = Lineage { builds: &builds, ring: "" };
            let range = lineage.candidates(repository, &good, &build.commit, Some(&build))?.range;
            Ok((range.good != range.bad)
                .then(|| repository.snapshot(range.good, MAX_SNAPSHOT_BYTES))
                .transpose()?)
        });
        let snapshot = match made.await? {
            Some(it) => {
                Some(self.platform.blobs().put(program.project(), it.tar_gz, BASELINE_LIFETIME).await?)
            }
            None => None,
        };
        Ok(Response::new(CreateBaselineResponse { snapshot }))
    }

    async fn restore_snapshot(
        &self,
        request: Request<RestoreSnapshotRequest>,
    ) -> Result<Response<RestoreSnapshotResponse>, Status> {
        let (caller, RestoreSnapshotRequest { name }) = Caller::of(request)?;
        caller.require_service()?;
        let (program, version) = ProgramName::parse_child(&name, "builds")?;
        let key = catalog::build_key(&program, &version);
        let mut build = self.store.get::<BuildRecord>(&key)?.ok_or_else(|| not_found("build", &name))?.build;
        // The caller may have asked because of an older snapshot, and the current one may still exist.
        if let Some(blob) = &build.snapshot {
            match self.platform.blobs().extend(program.project(), blob, lifetime(&build)).await {
                Ok(()) => return Ok(Response::new(RestoreSnapshotResponse { snapshot: build.snapshot })),
                Err(PlatformError::BlobMissing(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }

        let (address, commit) = (self.repository(&program).await?, build.commit.clone());
        let made = self
            .repositories
            .read(&address, move |it| Ok(it.snapshot(it.resolve(&commit)?, MAX_SNAPSHOT_BYTES)?));
        store(self, &program, &mut build, made.await?).await?;
        let mut txn = self.store.begin().await;
        // The build may have been deployed in the meantime, so its record is read again.
        if let Some(mut record) = txn.get::<BuildRecord>(&key)? {
            record.build.snapshot.clone_from(&build.snapshot);
            record.build.snapshot_problems = build.snapshot_problems;
            txn.put(key, &record);
        }
        txn.commit().await?;
        Ok(Response::new(RestoreSnapshotResponse { snapshot: build.snapshot }))
    }
}
