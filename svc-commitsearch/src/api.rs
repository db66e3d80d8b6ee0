//! The gRPC handlers.

use std::time::Duration;

use inquest_commitsearch_engine::{Error as EngineError, MAX_SNAPSHOT_BYTES, PathFilter, Query};
use inquest_platform::{Caller, Page, failed_precondition, invalid_field, not_found};
use inquest_proto::names::{ProgramName, Programs, ProjectName, checked_id};
use inquest_proto::time::now;
use inquest_proto::v1::commit_search_service_server::CommitSearchService;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::token::Scope;
use inquest_proto::v1::*;
use tonic::{Request, Response, Status};

use crate::catalog::{self, BuildRecord, ProgramRecord};
use crate::{DEFAULT_SUSPECTS, Error, Service, commit_ranking, lineage, manifest_at};

/// Reports of a build keep coming long after its release. Registering it again extends the time.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(90 * 24 * 3600);
/// The longest symptom that a search takes.
pub const MAX_SYMPTOM_BYTES: usize = 1 << 20;
/// The most suspects that a search returns.
pub const MAX_SUSPECTS: usize = 1000;
const MAX_BUILD_IDS: usize = 100;
const MAX_BUILD_ID_DIGITS: usize = 128;
const MAX_REQUEST_ID_BYTES: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl CommitSearchService for Service {
    async fn create_program(&self, request: Request<CreateProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let name = ProjectName::parse(&request.parent)?.program(&request.program_id)?;
        caller.may(Scope::Write, name.project())?;
        check_request_id(&request.request_id)?;
        let repository = request.program.unwrap_or_default().repository;
        self.check_repository(&repository).await?;

        let mut txn = self.store.begin().await;
        let program = match txn.get::<ProgramRecord>(&catalog::program_key(&name))? {
            Some(first) if is_retry(&first.request_id, &request.request_id) => first.program,
            Some(_) => {
                return Err(Status::already_exists(format!("the program {:?} is registered", name.id())));
            }
            None => {
                let id = name.id().to_owned();
                let program = Program { name: name.to_string(), id, repository, create_time: Some(now()) };
                let record = ProgramRecord { program, request_id: request.request_id };
                txn.put(catalog::program_key(&name), &record);
                record.program
            }
        };
        txn.commit().await?;
        Ok(Response::new(program))
    }

    async fn get_program(&self, request: Request<GetProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let name = ProgramName::parse(&request.name)?;
        caller.may(Scope::Read, name.project())?;
        Ok(Response::new(catalog::program(&self.store, &name)?))
    }

    async fn list_programs(&self, request: Request<ListProgramsRequest>) -> Answer<ListProgramsResponse> {
        let (caller, request) = Caller::of(request)?;
        let project = ProjectName::parse(&request.parent)?;
        caller.may(Scope::Read, &project)?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (programs, next_page_token) = page.cut(catalog::programs(&self.store, &Programs::All(project))?);
        Ok(Response::new(ListProgramsResponse { programs, next_page_token }))
    }

    async fn update_program(&self, request: Request<UpdateProgramRequest>) -> Answer<Program> {
        let (caller, request) = Caller::of(request)?;
        let wanted = request.program.unwrap_or_default();
        let name = ProgramName::parse(&wanted.name)?;
        caller.may(Scope::Write, name.project())?;
        let fields = request.update_mask.unwrap_or_default().paths;
        if let Some(field) = fields.iter().find(|field| !matches!(field.as_str(), "repository" | "*")) {
            return Err(invalid_field(
                "update_mask",
                format!("{field:?} cannot be changed; only repository can"),
            ));
        }
        let current = catalog::program(&self.store, &name)?;
        if fields.is_empty() && wanted.repository.is_empty() {
            return Ok(Response::new(current));
        }
        self.check_repository(&wanted.repository).await?;

        let (mut txn, key) = (self.store.begin().await, catalog::program_key(&name));
        let mut record: ProgramRecord = txn.get(&key)?.ok_or_else(|| not_found("program", &wanted.name))?;
        record.program.repository = wanted.repository;
        txn.put(key, &record);
        txn.commit().await?;
        Ok(Response::new(record.program))
    }

    async fn create_build(&self, request: Request<CreateBuildRequest>) -> Answer<Build> {
        let (caller, request) = Caller::of(request)?;
        let program = ProgramName::parse(&request.parent)?;
        caller.may(Scope::Write, program.project())?;
        check_request_id(&request.request_id)?;
        let wanted = checked_build(request.build.unwrap_or_default())?;
        let key = catalog::build_key(&program, &wanted.version);
        let retried = |first: &BuildRecord| is_retry(&first.request_id, &request.request_id);
        // A retry is answered without the repository, in which the revision may have moved.
        let build = match self.store.get(&key)?.filter(retried) {
            Some(first) => first.build,
            None => self.describe_build(&program, wanted).await?,
        };

        let mut txn = self.store.begin().await;
        let build = match txn.get::<BuildRecord>(&key)? {
            Some(first) if retried(&first) => first.build,
            Some(first) => same_build(first.build, &build)?,
            None => {
                let number = txn.next_number()?;
                txn.put(key, &BuildRecord { build: build.clone(), request_id: request.request_id, number });
                txn.emit(Data::BuildRegistered(BuildRegistered { build: Some(build.clone()) }))?;
                build
            }
        };
        txn.commit().await?;
        Ok(Response::new(build))
    }

    async fn get_build(&self, request: Request<GetBuildRequest>) -> Answer<Build> {
        let (caller, request) = Caller::of(request)?;
        let (program, version) = ProgramName::parse_child(&request.name, "builds")?;
        caller.may(Scope::Read, program.project())?;
        let record: Option<BuildRecord> = self.store.get(&catalog::build_key(&program, &version))?;
        Ok(Response::new(record.ok_or_else(|| not_found("build", &request.name))?.build))
    }

    async fn list_builds(&self, request: Request<ListBuildsRequest>) -> Answer<ListBuildsResponse> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.may(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (builds, next_page_token) = page.cut(catalog::builds(&self.store, &programs)?);
        Ok(Response::new(ListBuildsResponse { builds, next_page_token }))
    }

    async fn search_commits(&self, request: Request<SearchCommitsRequest>) -> Answer<CommitRanking> {
        let (caller, request) = Caller::of(request)?;
        let name = ProgramName::parse(&request.parent)?;
        caller.may(Scope::Read, name.project())?;
        if request.symptom.trim().is_empty() || request.symptom.len() > MAX_SYMPTOM_BYTES {
            return Err(invalid_field("symptom", "must hold some text, and at most 1 MiB"));
        }
        let count = match usize::try_from(request.max_suspects) {
            Ok(0) => DEFAULT_SUSPECTS,
            Ok(count) => count.min(MAX_SUSPECTS),
            Err(_) => return Err(invalid_field("max_suspects", "must not be negative")),
        };
        let program = catalog::program(&self.store, &name)?;
        let builds = catalog::builds(&self.store, &Programs::One(name))?;
        let bad = match (request.bad.trim(), builds.first()) {
            ("", Some(newest)) => newest.commit.clone(),
            ("", None) => {
                return Err(failed_precondition(
                    "NO_BUILD",
                    "the program has no build; name the bad revision",
                ));
            }
            (bad, _) => lineage::revision(&builds, bad).to_owned(),
        };
        let search = self.repositories.read(&program.repository, move |repository| {
            let range = lineage::candidates(repository, &builds, &request.good, &bad)?;
            let manifest = match builds.into_iter().find(|build| build.commit == range.bad.to_string()) {
                Some(build) => build.manifest,
                None => manifest_at(repository, range.bad, None)?,
            };
            let filter = PathFilter::new(manifest.unwrap_or_default().paths)?;
            let query = Query { symptom: &request.symptom, trace: None, lines: &[], filter: &filter };
            Ok(commit_ranking(&range, &repository.rank(&range, &query)?, count))
        });
        Ok(Response::new(search.await?))
    }
}

impl Service {
    async fn check_repository(&self, path: &str) -> Result<(), Status> {
        if path.len() > MAX_PATH_BYTES {
            return Err(invalid_field("program.repository", format!("has more than {MAX_PATH_BYTES} bytes")));
        }
        Ok(self.repositories.read(path, |_| Ok(())).await?)
    }

    /// Fills in what the repository says about a build, and stores its snapshot.
    async fn describe_build(&self, program: &ProgramName, wanted: Build) -> Result<Build, Error> {
        let path = catalog::program(&self.store, program)?.repository;
        let builds = catalog::builds(&self.store, &Programs::One(program.clone()))?;
        let name = program.child("builds", &wanted.version);
        let read = self.repositories.read(&path, move |repository| {
            let commit = repository.resolve(&wanted.commit)?;
            let given = Some(wanted.manifest_text.as_str()).filter(|text| !text.is_empty());
            let previous = lineage::previous_build(repository, &builds, commit)?;
            let build = Build {
                name,
                commit: commit.to_string(),
                previous_build: previous.map(|build| build.name.clone()).unwrap_or_default(),
                manifest: manifest_at(repository, commit, given)?,
                version: wanted.version,
                build_ids: wanted.build_ids,
                create_time: Some(now()),
                ..Build::default()
            };
            // Lines and commits can be ranked without a snapshot.
            match repository.snapshot(commit, MAX_SNAPSHOT_BYTES) {
                Err(EngineError::SnapshotTooLarge { .. }) => Ok((build, None)),
                snapshot => Ok((build, Some(snapshot?))),
            }
        });
        let (mut build, snapshot) = read.await?;
        if let Some(snapshot) = snapshot {
            if !snapshot.missing_submodules.is_empty() {
                tracing::warn!(build.name, ?snapshot.missing_submodules, "the clone lacks submodules");
            }
            let stored = self.platform.blobs().put(program.project(), snapshot.tar_gz, SNAPSHOT_LIFETIME);
            build.snapshot = Some(stored.await?);
        }
        Ok(build)
    }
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
    Ok(build)
}

/// A registered build never changes, so a second registration that says anything new is refused.
fn same_build(first: Build, second: &Build) -> Result<Build, Status> {
    let difference = if first.commit != second.commit {
        format!("at the commit {}", first.commit)
    } else if first.manifest != second.manifest {
        "with another manifest".to_owned()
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

fn check_request_id(id: &str) -> Result<(), Status> {
    if id.len() > MAX_REQUEST_ID_BYTES {
        return Err(invalid_field("request_id", format!("has more than {MAX_REQUEST_ID_BYTES} bytes")));
    }
    Ok(())
}

fn is_retry(first: &str, this: &str) -> bool {
    !this.is_empty() && first == this
}
