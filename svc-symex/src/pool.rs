//! The workers that run jobs in this replica's sandbox. Any replica may send jobs to them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use inquest_platform::{Caller, CancellationToken, MAX_BLOB_BYTES, Platform, ResultStream};
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::worker_service_client::WorkerServiceClient;
use inquest_proto::internal::v1::worker_service_server::{WorkerService, WorkerServiceServer};
use inquest_proto::internal::v1::{CarryOutRequest, CarryOutResponse};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::{Job, job::Work};
use tokio::sync::{Semaphore, mpsc};
use tonic::{Code, Request, Response, Status, Streaming};

use crate::attempt::Attempt;
use crate::workers::Workers;
use crate::{Builder, Config};

/// How often a waiting job retries to get a worker.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Workers that never count as spare: one for an investigation's next job, and one for other investigations.
const RESERVED_RUNS: usize = 2;

#[derive(Clone)]
pub(crate) struct Pool {
    platform: Platform,
    builder: Builder,
    threads: usize,
    /// The number of concurrent searches and of concurrent other jobs in one replica.
    sizes: [usize; 2],
    searches: Arc<Semaphore>,
    runs: Arc<Semaphore>,
}

impl Pool {
    pub(crate) fn new(platform: Platform, builder: Builder, config: &Config) -> Self {
        let sizes = [config.workers.max(1), config.run_workers()];
        let [searches, runs] = sizes.map(|it| Arc::new(Semaphore::new(it)));
        Self { platform, builder, threads: config.threads.max(1), sizes, searches, runs }
    }

    pub(crate) fn into_server(self) -> WorkerServiceServer<Self> {
        WorkerServiceServer::new(self).max_decoding_message_size(MAX_BLOB_BYTES)
    }
}

#[tonic::async_trait]
impl Workers for Pool {
    fn queue_sizes(&self) -> [usize; 2] {
        self.sizes.map(|size| size * self.platform.replica().count() as usize)
    }

    /// Tries this replica first, because its cache may have the program's builds.
    async fn carry_out(
        &self,
        job: Job,
        _: u32,
        finish_early: CancellationToken,
    ) -> Result<ResultStream<News>, Status> {
        let (own, count) = (self.platform.replica().ordinal(), self.platform.replica().count());
        loop {
            for ordinal in (own..own + count).map(|at| at % count) {
                let Ok(connection) = self.platform.connection_to_replica(ordinal).await else { continue };
                let mut client =
                    WorkerServiceClient::new(connection).max_decoding_message_size(MAX_BLOB_BYTES);
                match client.carry_out(requests(job.clone(), finish_early.clone())).await {
                    Ok(updates) => {
                        return Ok(updates.into_inner().try_filter_map(async |it| Ok(it.news)).boxed());
                    }
                    Err(status) if ordinal != own || status.code() == Code::ResourceExhausted => {}
                    Err(status) => return Err(status),
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn count_spare(&self, _: &str) -> Result<usize, Status> {
        Ok(self.runs.available_permits().saturating_sub(RESERVED_RUNS))
    }
}

fn requests(
    job: Job,
    finish_early: CancellationToken,
) -> impl Stream<Item = CarryOutRequest> + Send + 'static {
    let later = async move {
        finish_early.cancelled().await;
        CarryOutRequest::default()
    };
    stream::iter([CarryOutRequest { job: Some(job) }]).chain(stream::once(later))
}

#[tonic::async_trait]
impl WorkerService for Pool {
    type CarryOutStream = ResultStream<CarryOutResponse>;

    async fn carry_out(
        &self,
        request: Request<Streaming<CarryOutRequest>>,
    ) -> Result<Response<Self::CarryOutStream>, Status> {
        let (caller, mut requests) = Caller::of(request)?;
        caller.require_service()?;
        let job = requests.message().await?.and_then(|first| first.job).unwrap_or_default();
        let workers = if matches!(job.work, Some(Work::Generate(_))) { &self.searches } else { &self.runs };
        let worker = workers
            .clone()
            .try_acquire_owned()
            .map_err(|_| Status::resource_exhausted("no worker is free"))?;
        let ((news, mut updates), stop) =
            (mpsc::channel(Attempt::NEWS_BUFFER_SIZE), self.platform.stopping().child_token());
        let program = ProgramName::of(&job.name)?;
        let attempt = Attempt {
            builder: self.builder.clone().for_project(program.project().to_string()),
            program,
            blobs: self.platform.blobs().clone(),
            threads: self.threads,
            stop: stop.clone(),
            finish_early: Arc::default(),
            progress: Arc::default(),
            news,
        };
        let finish_early = attempt.finish_early.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            if let Ok(Some(_)) = requests.message().await {
                finish_early.store(true, Ordering::Relaxed);
            }
        }));
        self.platform.track(attempt.carry_out(job, Some(worker)));
        // Stop the work when the dispatcher drops the stream.
        let cancel_on_drop = stop.drop_guard();
        let news = stream::poll_fn(move |context| {
            let _ = &cancel_on_drop;
            updates.poll_recv(context)
        });
        Ok(Response::new(news.boxed()))
    }
}
