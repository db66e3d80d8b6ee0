//! Sends one job to a runner, and forwards the runner's updates.
//!
//! A user controls the image and the code in a pod, so a runner is trusted only with its own job's result.

use std::collections::HashSet;

use inquest_platform::{Blobs, CancellationToken, Error};
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::serve_request::Content as FromRunner;
use inquest_proto::internal::v1::serve_response::Content as ToRunner;
use inquest_proto::internal::v1::{Assignment, CarryOutResponse};
use inquest_proto::names::{MAX_ID_BYTES, ProgramName};
use inquest_proto::v1::report::Origin;
use tokio::sync::mpsc;
use tonic::Status;

use super::endpoint::Link;
use super::transfer::{self, BlobAssembler};
use crate::jobs::{BLOB_LIFETIME, RETENTION};

/// The limits on what one job may store and report, including all its checkpoints.
const MAX_STORED_BYTES: u64 = 8 << 30;
const MAX_BLOBS: usize = 20_000;
const MAX_CRASHES: usize = 1000;

/// Why a session has no result.
pub(super) enum SessionError {
    /// The runner has disconnected or cannot be reached.
    Lost,
    Platform(Error),
}

impl From<Error> for SessionError {
    fn from(error: Error) -> Self {
        Self::Platform(error)
    }
}

pub(super) struct Session<'a> {
    pub(super) link: &'a mut Link,
    /// The names of the blobs that the runner still has from its previous job.
    pub(super) cached_blobs: &'a mut HashSet<String>,
    pub(super) blobs: &'a Blobs,
    pub(super) program: &'a ProgramName,
}

impl Session<'_> {
    /// Runs the job, forwarding its updates to the dispatcher. The final update is returned instead.
    pub(super) async fn run(
        mut self,
        assignment: Assignment,
        finish_early: &CancellationToken,
        dispatcher: &mpsc::Sender<Result<News, Status>>,
    ) -> Result<News, SessionError> {
        self.assign(assignment).await?;
        let project = self.program.project();
        let (mut assembler, mut stored, mut stored_bytes) = (BlobAssembler::default(), HashSet::new(), 0);
        let (mut crashes, mut is_finishing_early) = (HashSet::new(), false);
        loop {
            let message = tokio::select! {
                message = self.link.incoming.message() => message.ok().flatten().and_then(|it| it.content).ok_or(SessionError::Lost)?,
                () = finish_early.cancelled(), if !is_finishing_early => {
                    is_finishing_early = true;
                    self.send(ToRunner::FinishEarly(true)).await?;
                    continue;
                }
            };
            let mut news = match message {
                FromRunner::News(CarryOutResponse { news }) => news.ok_or(SessionError::Lost)?,
                FromRunner::BlobPart(part) => {
                    stored_bytes += part.data.len() as u64;
                    if stored_bytes > MAX_STORED_BYTES || stored.len() > MAX_BLOBS {
                        return Err(Error::Invalid(
                            "the job has stored too many blobs, or more than 8 GiB".into(),
                        )
                        .into());
                    }
                    if let Some(content) = assembler.add(part)? {
                        stored.insert(self.blobs.put(project, content, RETENTION).await?.name);
                    }
                    continue;
                }
            };
            if let Some(foreign) = transfer::outputs(&news).iter().find(|blob| !stored.contains(&blob.name)) {
                return Err(Error::Invalid(format!("the job did not create {:.200}", foreign.name)).into());
            }
            match &mut news {
                News::Ended(_) => {
                    for blob in transfer::outputs(&news) {
                        self.blobs.extend(project, blob, BLOB_LIFETIME).await?;
                    }
                    return Ok(news);
                }
                News::Crash(request) => {
                    let is_wanted = crashes.len() < MAX_CRASHES && request.request_id.len() <= MAX_ID_BYTES;
                    if !is_wanted || !crashes.insert(request.request_id.clone()) {
                        continue;
                    }
                    request.parent = project.to_string();
                    let report = request.report.get_or_insert_default();
                    self.program.id().clone_into(&mut report.program);
                    report.set_origin(Origin::Generated);
                }
                _ => {}
            }
            dispatcher.send(Ok(news)).await.map_err(|_| Error::Stopping)?;
        }
    }

    /// Sends the job and its blobs. A missing blob is skipped, and the job then handles that as it would on a local
    /// worker.
    async fn assign(&mut self, assignment: Assignment) -> Result<(), SessionError> {
        let inputs = assignment.job.iter().flat_map(transfer::inputs).collect::<Vec<_>>();
        self.cached_blobs.retain(|name| inputs.iter().any(|blob| blob.name == *name));
        for blob in inputs {
            if self.cached_blobs.contains(&blob.name) {
                continue;
            }
            let content = match self.blobs.get(self.program.project(), blob).await {
                Err(error) if !crate::failure::is_retryable(&error) => continue,
                content => content?,
            };
            for part in transfer::parts(&content) {
                self.send(ToRunner::BlobPart(part)).await?;
            }
            self.cached_blobs.insert(blob.name.clone());
        }
        self.send(ToRunner::Assignment(assignment)).await
    }

    async fn send(&mut self, content: ToRunner) -> Result<(), SessionError> {
        self.link.outgoing.send(content).await.map_err(|_| SessionError::Lost)
    }
}
