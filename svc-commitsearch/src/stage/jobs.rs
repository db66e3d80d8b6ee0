//! Has the symex service carry out a proof's jobs, and announces the proof's progress.

use std::collections::HashMap;
use std::time::Duration;

use inquest_commitsearch_engine::CommitId;
use inquest_platform::{CancellationToken, ids};
use inquest_proto::internal::run_job;
use inquest_proto::internal::v1::CountSpareWorkersRequest;
use inquest_proto::internal::v1::capacity_service_client::CapacityServiceClient;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::symex_service_client::SymexServiceClient;
use inquest_proto::v1::{
    Build, CancelJobRequest, CreateJobRequest, Investigation, Job, Program, Verification,
    VerificationProgressed, job, target,
};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;

use crate::Service;
use crate::proof::{Halt, ImageChoice, JobRunner};

/// An old commit's snapshot is needed only until its job has run.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves one investigation's proof, which calls it from a blocking thread.
pub(super) struct SymexJobs {
    pub(super) runtime: Handle,
    pub(super) service: Service,
    pub(super) program: ProgramName,
    /// These name the image to work in.
    pub(super) registration: (Program, Build),
    /// All builds of the program.
    pub(super) builds: Vec<Build>,
    pub(super) image: ImageChoice,
    pub(super) investigation: String,
    pub(super) revision: u32,
    pub(super) deadline: Instant,
    /// Fires when the result is no longer wanted.
    pub(super) cancelled: CancellationToken,
    /// Fires when the service stops. The job then goes on, for the next attempt to find.
    pub(super) stopped: CancellationToken,
    /// The call that ended the proof, if one did.
    pub(super) failed_call: Option<Status>,
    /// The names of the jobs that were started ahead and have not been asked for, by their keys.
    pub(super) unasked: HashMap<String, String>,
}

impl JobRunner for SymexJobs {
    fn run(&mut self, key: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt> {
        let key = &match self.image {
            ImageChoice::Reported => key.to_owned(),
            ImageChoice::WithoutOwnFiles => format!("{key} without the image's files"),
            ImageChoice::OfBuild(commit, _) => format!("{key} in the image of {commit}"),
        };
        self.unasked.remove(key);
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
            self.unasked.insert(key.to_owned(), created.into_inner().name);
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

    fn progress(&mut self, so_far: &Verification) {
        let investigation = Investigation {
            name: self.investigation.clone(),
            revision: self.revision,
            verification_progress: Some(so_far.clone()),
            ..Investigation::default()
        };
        let announce = async {
            let mut txn = self.service.store.begin().await;
            txn.emit(Data::VerificationProgressed(VerificationProgressed {
                investigation: Some(investigation),
            }))?;
            txn.commit().await
        };
        if let Some(Err(error)) = self.runtime.block_on(self.stopped.run_until_cancelled(announce)) {
            tracing::warn!(%error, "a proof's progress is not announced");
        }
    }
}

impl SymexJobs {
    /// Frees the workers whose results the proof has not needed.
    pub(super) fn cancel_unasked(&mut self) {
        let mut symex = SymexServiceClient::new(self.service.platform.connection());
        for (_, name) in self.unasked.drain() {
            self.runtime
                .block_on(self.stopped.run_until_cancelled(symex.cancel_job(CancelJobRequest { name })));
        }
    }

    /// The image of a build of that commit. A tag such as `latest` may name the reported image by now.
    fn other_image(&self, commit: CommitId) -> Option<&str> {
        let builds = self.builds.iter().filter(|build| build.commit == commit.to_string());
        builds.map(|build| &*build.image).find(|image| !["", &self.registration.1.image].contains(image))
    }

    /// Gives a job its source, its image and its investigation.
    async fn complete(&self, snapshot: Vec<u8>, mut job: Job) -> Result<Job, Status> {
        let store =
            |source| self.service.platform.blobs().put(self.program.project(), source, SNAPSHOT_LIFETIME);
        let (program, build) = &self.registration;
        let mut target = job.target.take().unwrap_or_default().in_image_of(program, build);
        target.program = Some(target::Program::Snapshot(store(snapshot).await?));
        target.omit_image_files = matches!(self.image, ImageChoice::WithoutOwnFiles);
        if let ImageChoice::OfBuild(commit, source) = &self.image {
            target.image = self.other_image(*commit).unwrap_or_default().to_owned();
            target.image_source = Some(store(source.clone()).await?);
        }
        Ok(Job { target: Some(target), investigation: self.investigation.clone(), ..job })
    }

    fn request(&self, key: &str, salt: &str, job: Job) -> CreateJobRequest {
        let request_id = ids::derived(&[&self.investigation, key, salt]);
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

        // The same id finds the same job after a restart or a new label, so nothing is built twice.
        // Only a job that an earlier revision cancelled has to be made anew.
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
            // A search that was cancelled keeps a result, but has not had its time.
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
