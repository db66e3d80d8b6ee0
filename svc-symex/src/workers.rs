//! Where jobs are carried out: in the sandboxes of the service's own replicas, or in Kubernetes Jobs.

use std::sync::Arc;

use inquest_platform::{Caller, CancellationToken, ResultStream};
use inquest_proto::internal::v1::capacity_service_server::CapacityService;
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::{CountSpareWorkersRequest, CountSpareWorkersResponse};
use inquest_proto::v1::Job;
use tonic::{Request, Response, Status};

#[tonic::async_trait]
pub(crate) trait Workers: Send + Sync + 'static {
    /// How many searches, and how many other jobs, may ask for a worker at once.
    fn queue_sizes(&self) -> [usize; 2];

    /// Waits for a free worker, and gives what that tells of the job. Dropping the stream stops the work, and after an
    /// error the job is tried again. `finish_early` asks a search to hand in what it has. `attempt` counts from 1.
    async fn carry_out(
        &self,
        job: Job,
        attempt: u32,
        finish_early: CancellationToken,
    ) -> Result<ResultStream<News>, Status>;

    /// How many more jobs of this investigation could run beside its next one, and keep no other job waiting.
    async fn count_spare(&self, investigation: &str) -> Result<usize, Status>;

    /// Whether a job is done in the image that it names.
    fn uses_images(&self) -> bool {
        false
    }

    /// Hears that an investigation has no more jobs.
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
        caller.must_be_service()?;
        let count = self.0.count_spare(&request.investigation).await? as u32;
        Ok(Response::new(CountSpareWorkersResponse { count }))
    }
}
