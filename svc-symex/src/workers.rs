//! The interface to the workers that run jobs: the sandboxes of the service's replicas, or Kubernetes Jobs.

use std::sync::Arc;

use inquest_platform::{Caller, CancellationToken, ResultStream};
use inquest_proto::internal::v1::capacity_service_server::CapacityService;
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::{CountSpareWorkersRequest, CountSpareWorkersResponse};
use inquest_proto::v1::Job;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
pub(crate) trait Workers: Send + Sync + 'static {
    /// How many searches, and how many other jobs, may request a worker concurrently.
    fn queue_sizes(&self) -> [usize; 2];

    /// Waits for a free worker, starts the job, and returns the stream of its updates. Dropping the stream stops the
    /// work, and an error causes a retry. `finish_early` asks a search to return what it has found. `attempt` counts
    /// from 1.
    async fn carry_out(
        &self,
        job: Job,
        attempt: u32,
        finish_early: CancellationToken,
    ) -> Result<ResultStream<News>, Status>;

    /// How many more jobs of this investigation could run alongside its next job without delaying other jobs.
    async fn count_spare(&self, investigation: &str) -> Result<usize, Status>;

    /// Whether a job runs in the container image that it names.
    fn uses_images(&self) -> bool {
        false
    }

    /// Releases the resources of an investigation that has no more jobs.
    fn release(&self, _investigation: &str) {}
}

pub(crate) struct Capacity(pub(crate) Arc<dyn Workers>);

#[tonic::async_trait]
impl CapacityService for Capacity {
    async fn count_spare_workers(
        &self,
        request: Request<CountSpareWorkersRequest>,
    ) -> Result<Response<CountSpareWorkersResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        caller.require_service()?;
        let count = self.0.count_spare(&request.investigation).await? as u32;
        Ok(Response::new(CountSpareWorkersResponse { count }))
    }
}
