//! Runs a job on the symex service and waits for it.

use std::pin::pin;

use futures_util::future::{Either, select};
use tonic::{Status, body::Body, client::GrpcService, codegen::StdError};

use crate::v1::{
    CancelJobRequest, CreateJobRequest, Job, WatchJobRequest, job::State,
    symex_service_client::SymexServiceClient,
};

impl Job {
    /// The most rounds that one job carries out.
    pub const MAX_ROUNDS: u32 = 16;
    /// How many of a job's crashes carry their stack.
    pub const MAX_STACKS: usize = 100;

    /// Whether the job has reached a final state.
    pub fn has_ended(&self) -> bool {
        matches!(self.state(), State::Succeeded | State::Failed | State::Cancelled)
    }
}

/// Creates a job and returns it once it has ended. If `abandoned` completes first, the job is cancelled. With a
/// `request_id`, calling this again after an error resumes the same job.
pub async fn run_job<T>(
    connection: T,
    request: CreateJobRequest,
    abandoned: impl Future<Output = ()>,
) -> Result<Job, Status>
where
    T: GrpcService<Body>,
    T::Error: Into<StdError>,
    T::ResponseBody: tonic::codegen::Body<Data = tonic::codegen::Bytes> + Send + 'static,
    <T::ResponseBody as tonic::codegen::Body>::Error: Into<StdError> + Send,
{
    let mut symex = SymexServiceClient::new(connection);
    let name = symex.create_job(request).await?.into_inner().name;
    let mut changes = symex.watch_job(WatchJobRequest { name: name.clone() }).await?.into_inner();
    let ended = async move {
        while let Some(job) = changes.message().await? {
            if job.has_ended() {
                return Ok(job);
            }
        }
        Err(Status::unavailable("the symex service stopped before the job ended"))
    };
    match select(pin!(ended), pin!(abandoned)).await {
        Either::Left((job, _)) => job,
        Either::Right(_) => Ok(symex.cancel_job(CancelJobRequest { name }).await?.into_inner()),
    }
}
