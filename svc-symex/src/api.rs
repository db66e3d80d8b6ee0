//! The gRPC handlers. Each checks access, validates its request and calls the job store.

use inquest_platform::{Caller, Page, ResultStream, ids, invalid_field, listing, newest_first};
use inquest_proto::names::{ProgramName, Programs};
use inquest_proto::v1::{
    CancelJobRequest, CreateJobRequest, GetJobRequest, Job, ListJobsRequest, ListJobsResponse,
    WatchJobRequest, symex_service_server::SymexService, token::Scope,
};
use tonic::{Request, Response, Status};

use crate::jobs::{COLLECTION, JobId, Jobs};

listing!(ListJobs: ListJobsRequest => ListJobsResponse, jobs: Job, |_, job| newest_first(job.create_time));

pub(crate) struct Api(pub(crate) Jobs);

impl Api {
    fn find(&self, caller: &Caller, scope: Scope, name: &str) -> Result<JobId, Status> {
        let (programs, id) = Programs::parse_child(name, COLLECTION)?;
        caller.authorize(scope, programs.project())?;
        self.0.find(&programs, &id)
    }
}

#[tonic::async_trait]
impl SymexService for Api {
    type WatchJobStream = ResultStream<Job>;

    async fn create_job(&self, request: Request<CreateJobRequest>) -> Result<Response<Job>, Status> {
        let (caller, request) = Caller::of(request)?;
        let program = ProgramName::parse(&request.parent)?;
        caller.authorize(Scope::Write, program.project())?;
        let job = request.job.ok_or_else(|| invalid_field("job", "is required"))?;
        let id = JobId { id: ids::for_request(&program.to_string(), &request.request_id), program };
        self.0.create(&id, job).await?;
        self.0.get(&id).await.map(Response::new)
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Result<Response<Job>, Status> {
        let (caller, request) = Caller::of(request)?;
        self.0.get(&self.find(&caller, Scope::Read, &request.name)?).await.map(Response::new)
    }

    async fn list_jobs(
        &self,
        request: Request<ListJobsRequest>,
    ) -> Result<Response<ListJobsResponse>, Status> {
        let (caller, request) = Caller::of(request)?;
        let programs = Programs::parse(&request.parent)?;
        caller.authorize(Scope::Read, programs.project())?;
        let page = Page::new(request.page_size, &request.page_token)?;
        let (jobs, next_page_token) = self.0.list(programs, page).await?;
        Ok(Response::new(ListJobsResponse { jobs, next_page_token }))
    }

    async fn watch_job(
        &self,
        request: Request<WatchJobRequest>,
    ) -> Result<Response<Self::WatchJobStream>, Status> {
        let (caller, request) = Caller::of(request)?;
        Ok(Response::new(self.0.watch(self.find(&caller, Scope::Read, &request.name)?)))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Result<Response<Job>, Status> {
        let (caller, request) = Caller::of(request)?;
        let id = self.find(&caller, Scope::Write, &request.name)?;
        self.0.cancel(&id).await?;
        self.0.get(&id).await.map(Response::new)
    }
}
