//! A fake symex service, in which every job ends with the result that the test has set.

use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use inquest_platform::ResultStream;
use inquest_proto::v1::{
    CancelJobRequest, CreateJobRequest, GetJobRequest, Job, ListJobsRequest, ListJobsResponse,
    WatchJobRequest, job, symex_service_server::SymexService,
};
use tokio::sync::Notify;
use tonic::{Request, Response, Status};

#[derive(Clone, Default)]
pub(crate) struct FakeSymex(pub(crate) Arc<State>);

#[derive(Default)]
pub(crate) struct State {
    /// The result of every job. While it is `None`, jobs never end.
    pub(crate) result: Mutex<Option<job::Result>>,
    pub(crate) requests: Mutex<Vec<CreateJobRequest>>,
    pub(crate) watched: Notify,
    pub(crate) cancelled: Notify,
}

#[tonic::async_trait]
impl SymexService for FakeSymex {
    type WatchJobStream = ResultStream<Job>;

    /// The first call fails, as it does when the service is still starting.
    async fn create_job(&self, request: Request<CreateJobRequest>) -> Result<Response<Job>, Status> {
        let mut requests = self.0.requests.lock().unwrap();
        requests.push(request.into_inner());
        if requests.len() == 1 {
            Err(Status::unavailable("starting"))
        } else {
            Ok(Response::new(Job::default()))
        }
    }

    async fn watch_job(&self, _: Request<WatchJobRequest>) -> Result<Response<ResultStream<Job>>, Status> {
        self.0.watched.notify_one();
        let ended = self.0.result.lock().unwrap().clone().map(|result| {
            let failed = matches!(result, job::Result::Failure(_));
            let state = if failed { job::State::Failed } else { job::State::Succeeded };
            Ok(Job { state: state.into(), result: Some(result), ..Job::default() })
        });
        Ok(Response::new(stream::iter(ended).chain(stream::pending()).boxed()))
    }

    async fn cancel_job(&self, _: Request<CancelJobRequest>) -> Result<Response<Job>, Status> {
        self.0.cancelled.notify_one();
        Ok(Response::new(Job { state: job::State::Cancelled.into(), ..Job::default() }))
    }

    async fn get_job(&self, _: Request<GetJobRequest>) -> Result<Response<Job>, Status> {
        Err(Status::not_found("the fake keeps no jobs"))
    }

    async fn list_jobs(&self, _: Request<ListJobsRequest>) -> Result<Response<ListJobsResponse>, Status> {
        Ok(Response::new(ListJobsResponse::default()))
    }
}
