//! A fake symex service. It reads `table.c` from a job's snapshot, and returns the result that a real run would have.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use inquest_platform::{Blobs, ResultStream, lock};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::job::{Result as JobResult, State, Work};
use inquest_proto::v1::job_failure::Cause;
use inquest_proto::v1::symex_service_server::SymexService;
use inquest_proto::v1::test_result::Outcome;
use inquest_proto::v1::*;
use tokio::sync::Notify;
use tonic::{Request, Response, Status};

#[derive(Clone)]
pub(crate) struct FakeSymex {
    blobs: Blobs,
    pub(crate) jobs: Arc<Mutex<HashMap<String, Job>>>,
    /// `hanging` fires when a job that never ends is watched, and `cancelled` when a job is cancelled.
    pub(crate) hanging: Arc<Notify>,
    pub(crate) cancelled: Arc<Notify>,
}

impl FakeSymex {
    pub(crate) fn new(blobs: Blobs) -> FakeSymex {
        FakeSymex { blobs, jobs: Arc::default(), hanging: Arc::default(), cancelled: Arc::default() }
    }

    fn job(&self, name: &str) -> Result<Job, Status> {
        lock(&self.jobs).get(name).cloned().ok_or_else(|| Status::not_found(name))
    }
}

pub(crate) fn crash(functions: &[&str]) -> Trace {
    let frame = |name: &&str| Frame { function: (*name).into(), file: "table.c".into(), ..Frame::default() };
    Trace { kind: "SIGSEGV".into(), frames: functions.iter().map(frame).collect(), ..Trace::default() }
}

fn result_for(source: &str, count: usize) -> Option<JobResult> {
    let failure = |cause: Cause, message: &str| {
        Some(JobResult::Failure(JobFailure {
            cause: cause.into(),
            message: message.into(),
            log: "cc: error".into(),
        }))
    };
    let ran = |outcome: Outcome, crash| {
        let result = TestResult { outcome: outcome.into(), crash, ..TestResult::default() };
        Some(JobResult::Ran(RunResult { results: vec![result; count], ..RunResult::default() }))
    };
    match source {
        _ if source.contains("#error") => failure(Cause::Build, "the build failed"),
        _ if source.contains("no_compiler") => failure(Cause::Environment, "clang is not installed"),
        _ if source.contains("for (;;)") => None,
        _ if source.contains("abort()") => ran(Outcome::OtherCrash, Some(crash(&["check", "main"]))),
        _ if source.contains("int store(") => {
            ran(Outcome::OtherCrash, Some(crash(&["store", "report", "main"])))
        }
        _ if source.contains("slot >= SIZE") => ran(Outcome::Passed, None),
        _ if source.contains("int find(") => {
            ran(Outcome::OtherCrash, Some(crash(&["find", "report", "main"])))
        }
        _ => ran(Outcome::Failed, Some(crash(&["lookup", "report", "main"]))),
    }
}

#[tonic::async_trait]
impl SymexService for FakeSymex {
    async fn create_job(&self, request: Request<CreateJobRequest>) -> Result<Response<Job>, Status> {
        let request = request.into_inner();
        let (program, job) = (ProgramName::parse(&request.parent)?, request.job.unwrap());
        let Some(target::Program::Snapshot(blob)) = job.target.clone().unwrap().program else {
            panic!("no snapshot")
        };
        let bytes = self.blobs.get(program.project(), &blob).await?;
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&bytes[..]));
        let mut entries = archive.entries().unwrap().map(Result::unwrap);
        let mut source = String::new();
        entries
            .find(|entry| &*entry.path_bytes() == b"table.c")
            .unwrap()
            .read_to_string(&mut source)
            .unwrap();

        let result = match &job.work {
            Some(Work::Run(work)) => {
                assert_eq!(work.inputs[0].stdin, b"slot 8");
                result_for(&source, work.inputs.len() * job.round_count as usize)
            }
            // A challenge finds nothing.
            _ => Some(JobResult::Generated(GenerateResult::default())),
        };
        let state = match result {
            Some(JobResult::Failure(_)) => State::Failed,
            Some(_) => State::Succeeded,
            None => State::Running,
        };
        let job =
            Job { name: program.child("jobs", &request.request_id), state: state.into(), result, ..job };
        Ok(Response::new(lock(&self.jobs).entry(job.name.clone()).or_insert(job).clone()))
    }

    async fn get_job(&self, request: Request<GetJobRequest>) -> Result<Response<Job>, Status> {
        self.job(&request.into_inner().name).map(Response::new)
    }

    async fn list_jobs(&self, _: Request<ListJobsRequest>) -> Result<Response<ListJobsResponse>, Status> {
        let jobs = lock(&self.jobs).values().cloned().collect();
        Ok(Response::new(ListJobsResponse { jobs, ..ListJobsResponse::default() }))
    }

    type WatchJobStream = ResultStream<Job>;

    async fn watch_job(
        &self,
        request: Request<WatchJobRequest>,
    ) -> Result<Response<Self::WatchJobStream>, Status> {
        let job = self.job(&request.into_inner().name)?;
        if job.state() == State::Running {
            self.hanging.notify_one();
        }
        Ok(Response::new(stream::iter([Ok(job)]).chain(stream::pending()).boxed()))
    }

    async fn cancel_job(&self, request: Request<CancelJobRequest>) -> Result<Response<Job>, Status> {
        let job = Job { state: State::Cancelled.into(), ..self.job(&request.into_inner().name)? };
        lock(&self.jobs).insert(job.name.clone(), job.clone());
        self.cancelled.notify_one();
        Ok(Response::new(job))
    }
}
