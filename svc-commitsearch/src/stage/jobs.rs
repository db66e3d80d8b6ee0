//! Has the symex service carry out a proof's jobs, and announces the proof's progress.

use std::time::Duration;

use inquest_platform::{CancellationToken, ids};
use inquest_proto::internal::run_job;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::event::Data;
use inquest_proto::v1::{
    CreateJobRequest, Investigation, Job, Verification, VerificationProgressed, job, target,
};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;

use crate::Service;
use crate::proof::{Halt, JobRunner};

/// An old commit's snapshot is needed only until its job has run.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

/// Serves one investigation's proof, which calls it from a blocking thread.
pub(super) struct SymexJobs {
    pub(super) runtime: Handle,
    pub(super) service: Service,
    pub(super) program: ProgramName,
    pub(super) investigation: String,
    pub(super) revision: u32,
    pub(super) deadline: Instant,
    /// Fires when the result is no longer wanted.
    pub(super) cancelled: CancellationToken,
    /// Fires when the service stops. The job then goes on, for the next attempt to find.
    pub(super) stopped: CancellationToken,
    /// The call that ended the proof, if one did.
    pub(super) failed_call: Option<Status>,
}

impl JobRunner for SymexJobs {
    fn run(&mut self, key: &str, snapshot: Vec<u8>, job: Job) -> Result<job::Result, Halt> {
        let result =
            self.runtime.block_on(self.stopped.run_until_cancelled(self.result_of(key, snapshot, job)));
        result
            .ok_or(Halt::Interrupted)?
            .unwrap_or_else(|status| Err(Halt::Refused(self.failed_call.insert(status).message().to_owned())))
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
    async fn result_of(
        &self,
        key: &str,
        snapshot: Vec<u8>,
        mut job: Job,
    ) -> Result<Result<job::Result, Halt>, Status> {
        if let Some(halt) = self.halt() {
            return Ok(Err(halt));
        }
        let stored =
            self.service.platform.blobs().put(self.program.project(), snapshot, SNAPSHOT_LIFETIME).await?;
        job.investigation.clone_from(&self.investigation);
        job.target.get_or_insert_default().program = Some(target::Program::Snapshot(stored));

        // The same id finds the same job after a restart or a new label, so nothing is built twice.
        // Only a job that an earlier revision cancelled has to be made anew.
        for salt in [String::new(), self.revision.to_string()] {
            let request_id = ids::derived(&[&self.investigation, key, &salt]);
            let request =
                CreateJobRequest { parent: self.program.to_string(), job: Some(job.clone()), request_id };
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
