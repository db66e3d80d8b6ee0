//! Runs the jobs of a proof or of a fix check on the symex service, and publishes the proof's progress.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use inquest_commitsearch_engine::CommitId;
use inquest_platform::{CancellationToken, Task, ids};
use inquest_proto::internal::run_job;
use inquest_proto::internal::v1::CountSpareWorkersRequest;
use inquest_proto::internal::v1::capacity_service_client::CapacityServiceClient;
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::time;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::{
    Blob, Build, CancelJobRequest, CreateJobRequest, Investigation, Job, Program, Verification,
    VerificationProgressed, job, target,
};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::{Code, Status};

use crate::Service;
use crate::catalog::{self, BuildRecord, ProgramRecord};
use crate::proof::{Halt, ImageChoice, JobRunner};

/// An old commit's snapshot is needed only until its job has run.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

const MAX_TIME: Duration = Duration::from_secs(3600);
/// A stage stops this long before the investigation's deadline, so that its result arrives in time.
const DEADLINE_MARGIN: Duration = Duration::from_secs(10);
/// The most attempts of a stage while the symex service is unreachable. They take a few minutes in total.
const MAX_ATTEMPTS: u32 = 60;

/// The [`JobRunner`] for one investigation's proof or fix checks. It must be called from a blocking thread.
pub(crate) struct SymexJobs {
    runtime: Handle,
    pub(crate) service: Service,
    program: ProgramName,
    /// The program and the build, which determine the container image.
    pub(crate) registration: (Program, Build),
    image: ImageChoice,
    investigation: String,
    /// Jobs with the same scope and key get the same request id, and so are the same job.
    scope: String,
    revision: u32,
    deadline: Instant,
    /// Fires when the result is no longer wanted.
    pub(crate) cancelled: CancellationToken,
    /// Fires when the service stops. The current job keeps running, so that the next attempt can use its result.
    pub(crate) stopped: CancellationToken,
    /// The error of the call that ended the work, if there was one.
    pub(crate) failed_call: Option<Status>,
    /// The names of the speculatively started jobs whose results have not been requested yet, by key.
    speculative: HashMap<String, String>,
}

pub(super) fn is_retryable(status: &Status) -> bool {
    // A connection that breaks during a call results in one of the last three codes.
    matches!(
        status.code(),
        Code::Unavailable | Code::ResourceExhausted | Code::Unknown | Code::Cancelled | Code::Internal
    )
}

/// Returns the failed call's error if it is retryable and the task has attempts left, so that the stage runs again.
pub(super) fn retry_if_temporary(
    task: &Task<Investigation>,
    failed_call: Option<Status>,
) -> Result<(), Status> {
    failed_call.filter(|status| is_retryable(status) && task.attempt < MAX_ATTEMPTS).map_or(Ok(()), Err)
}

impl JobRunner for SymexJobs {
    fn run(&mut self, key: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt> {
        let key = &match self.image {
            ImageChoice::Reported => key.to_owned(),
            ImageChoice::WithoutOwnFiles => format!("{key} without the image's files"),
            ImageChoice::OfBuild(commit, _) => format!("{key} in the image of {commit}"),
        };
        self.speculative.remove(key);
        let result =
            self.runtime.block_on(self.stopped.run_until_cancelled(self.result_of(key, snapshot, job)));
        result
            .ok_or(Halt::Interrupted)?
            .unwrap_or_else(|status| Err(Halt::Refused(self.failed_call.insert(status).message().to_owned())))
    }

    fn spare_workers(&mut self) -> usize {
        let mut symex = CapacityServiceClient::new(self.service.platform.connection());
        let request = CountSpareWorkersRequest { investigation: self.investigation.clone() };
        let answer =
            self.runtime.block_on(self.stopped.run_until_cancelled(symex.count_spare_workers(request)));
        answer.and_then(Result::ok).map_or(0, |answer| answer.get_ref().count as usize)
    }

    fn start(&mut self, key: &str, snapshot: Vec<u8>, job: Job) {
        let create = async {
            let request = self.request(key, "", self.complete(snapshot, job).await?);
            SymexServiceClient::new(self.service.platform.connection()).create_job(request).await
        };
        if let Some(Ok(created)) = self.runtime.block_on(self.stopped.run_until_cancelled(create)) {
            self.speculative.insert(key.to_owned(), created.into_inner().name);
        }
    }

    fn has_builds_image(&self) -> bool {
        let (program, build) = &self.registration;
        program.build_image.is_empty() && !build.image.is_empty()
    }

    fn use_image(&mut self, image: ImageChoice) -> bool {
        if matches!(image, ImageChoice::OfBuild(commit, _) if self.other_image(commit).is_none()) {
            return false;
        }
        self.image = image;
        true
    }

    fn store(&mut self, snapshot: Vec<u8>) -> Option<Blob> {
        let storing = self.service.platform.blobs().put(self.program.project(), snapshot, SNAPSHOT_LIFETIME);
        self.runtime.block_on(self.stopped.run_until_cancelled(storing))?.ok()
    }

    fn progress(&mut self, so_far: &Verification) {
        let investigation = Investigation {
            name: self.investigation.clone(),
            revision: self.revision,
            verification_progress: Some(so_far.clone()),
            ..Investigation::default()
        };
        let publish = async {
            let mut txn = self.service.store.begin().await;
            txn.emit(Data::VerificationProgressed(VerificationProgressed {
                investigation: Some(investigation),
            }))?;
            txn.commit().await
        };
        if let Some(Err(error)) = self.runtime.block_on(self.stopped.run_until_cancelled(publish)) {
            tracing::warn!(%error, "a proof's progress could not be published");
        }
    }
}

impl SymexJobs {
    /// Creates a runner that reuses no earlier jobs. The program and the build are read from the store, because their
    /// images may have been corrected since the investigation began.
    pub(crate) fn new(service: &Service, investigation: &Investigation) -> Result<Self, Status> {
        let program = ProgramName::of(&investigation.name)?;
        let version = investigation.build.as_ref().map_or("", |build| &build.version);
        let build = service.store.get::<BuildRecord>(&catalog::build_key(&program, version))?;
        let record = service.store.get::<ProgramRecord>(&catalog::program_key(&program))?;
        Ok(Self {
            runtime: Handle::current(),
            service: service.clone(),
            program,
            registration: (record.unwrap_or_default().program, build.unwrap_or_default().build),
            image: ImageChoice::Reported,
            investigation: investigation.name.clone(),
            scope: ids::random(),
            revision: investigation.revision,
            deadline: Instant::now() + MAX_TIME,
            cancelled: CancellationToken::new(),
            stopped: CancellationToken::new(),
            failed_call: None,
            speculative: HashMap::new(),
        })
    }

    /// Creates a runner that reuses the jobs of the stage's earlier attempts. The work blocks its thread, so the caller
    /// must fire `stopped` when its task is dropped.
    pub(super) fn for_stage(service: &Service, task: &Task<Investigation>) -> Result<Self, Status> {
        let end = task.input.deadline_time.and_then(time::system_time);
        let left = end.map(|end| end.duration_since(SystemTime::now()).unwrap_or_default());
        // A later revision comes from a label, which may arrive after the deadline, so its stages get their full time.
        let left = left.filter(|_| task.input.revision <= 1).map(|left| left.saturating_sub(DEADLINE_MARGIN));
        Ok(Self {
            scope: task.input.name.clone(),
            deadline: Instant::now() + left.unwrap_or(MAX_TIME).min(MAX_TIME),
            cancelled: task.cancelled.clone(),
            ..Self::new(service, &task.input)?
        })
    }

    /// Cancels the speculative jobs that the proof did not need, to free their workers.
    pub(super) fn cancel_speculative(&mut self) {
        let mut symex = SymexServiceClient::new(self.service.platform.connection());
        for (_, name) in self.speculative.drain() {
            self.runtime
                .block_on(self.stopped.run_until_cancelled(symex.cancel_job(CancelJobRequest { name })));
        }
    }

    /// The image of a build of `commit`, if it differs from the reported image. Builds can share a tag such as
    /// `latest`.
    fn other_image(&self, commit: CommitId) -> Option<String> {
        let builds = catalog::builds(&self.service.store, &Programs::One(self.program.clone())).ok()?;
        let mut images =
            builds.into_iter().filter(|build| build.commit == commit.to_string()).map(|build| build.image);
        images.find(|image| !["", &self.registration.1.image].contains(&image.as_str()))
    }

    /// Fills in a job's source snapshot, image and investigation.
    async fn complete(&self, snapshot: Vec<u8>, mut job: Job) -> Result<Job, Status> {
        let store =
            |source| self.service.platform.blobs().put(self.program.project(), source, SNAPSHOT_LIFETIME);
        let (program, build) = &self.registration;
        let mut target = job.target.take().unwrap_or_default().in_image_of(program, build);
        target.program = Some(target::Program::Snapshot(store(snapshot).await?));
        target.omit_image_files = matches!(self.image, ImageChoice::WithoutOwnFiles);
        if let ImageChoice::OfBuild(commit, source) = &self.image {
            target.image = self.other_image(*commit).unwrap_or_default();
            target.image_source = Some(store(source.clone()).await?);
        }
        Ok(Job { target: Some(target), investigation: self.investigation.clone(), ..job })
    }

    fn request(&self, key: &str, salt: &str, job: Job) -> CreateJobRequest {
        let request_id = ids::derived(&[&self.scope, key, salt]);
        CreateJobRequest { parent: self.program.to_string(), job: Some(job), request_id }
    }

    async fn result_of(
        &self,
        key: &str,
        snapshot: Vec<u8>,
        job: Job,
    ) -> Result<Result<job::Result, Halt>, Status> {
        if let Some(halt) = self.halt() {
            return Ok(Err(halt));
        }
        let job = self.complete(snapshot, job).await?;

        // The same request id finds the same job after a restart or a new label, so nothing is built twice. Only a job
        // that an earlier revision cancelled has to be created again, with a new id.
        for salt in [String::new(), self.revision.to_string()] {
            let request = self.request(key, &salt, job.clone());
            let abandoned = async {
                self.cancelled.run_until_cancelled(sleep_until(self.deadline)).await;
            };
            let running = run_job(self.service.platform.connection(), request, abandoned);
            let ended = timeout_at(self.deadline + CANCEL_TIMEOUT, running).await;
            if let Some(halt) = self.halt() {
                return Ok(Err(halt));
            }
            // A cancelled search has a result, but it did not run for its full time.
            let ended = ended.map_err(|_| Status::deadline_exceeded("the job did not end"))??;
            if let Some(result) = ended.result.clone().filter(|_| ended.state() != job::State::Cancelled) {
                return Ok(Ok(result));
            }
        }
        Ok(Err(Halt::Refused("its job was cancelled".to_owned())))
    }

    fn halt(&self) -> Option<Halt> {
        let is_late = Instant::now() >= self.deadline;
        self.cancelled.is_cancelled().then_some(Halt::Interrupted).or(is_late.then_some(Halt::OutOfTime))
    }
}
