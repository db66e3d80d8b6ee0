//! This replica's workers, which the jobs of every replica may take.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{StreamExt, stream};
use inquest_platform::{Caller, MAX_BLOB_BYTES, Platform, ResultStream};
use inquest_proto::internal::v1::worker_service_server::{WorkerService, WorkerServiceServer};
use inquest_proto::internal::v1::{CarryOutRequest, CarryOutResponse};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::job::Work;
use tokio::sync::{Semaphore, mpsc};
use tonic::{Request, Response, Status, Streaming};

use crate::worker::Attempt;
use crate::{Builder, Config};

const UNSENT_NEWS: usize = 4;

pub(crate) struct Pool {
    platform: Platform,
    builder: Builder,
    threads: usize,
    searches: Arc<Semaphore>,
    runs: Arc<Semaphore>,
}

impl Pool {
    pub(crate) fn new(platform: Platform, builder: Builder, config: &Config) -> Self {
        let [searches, runs] =
            [config.workers.max(1), config.run_workers()].map(|it| Arc::new(Semaphore::new(it)));
        Self { platform, builder, threads: config.threads.max(1), searches, runs }
    }

    pub(crate) fn into_server(self) -> WorkerServiceServer<Self> {
        WorkerServiceServer::new(self).max_decoding_message_size(MAX_BLOB_BYTES)
    }
}

#[tonic::async_trait]
impl WorkerService for Pool {
    type CarryOutStream = ResultStream<CarryOutResponse>;

    async fn carry_out(
        &self,
        request: Request<Streaming<CarryOutRequest>>,
    ) -> Result<Response<Self::CarryOutStream>, Status> {
        let (caller, mut requests) = Caller::of(request)?;
        caller.must_be_service()?;
        let job = requests.message().await?.and_then(|first| first.job).unwrap_or_default();
        let workers = if matches!(job.work, Some(Work::Generate(_))) { &self.searches } else { &self.runs };
        let worker = workers
            .clone()
            .try_acquire_owned()
            .map_err(|_| Status::resource_exhausted("no worker is free"))?;
        let ((news, mut told), stop) = (mpsc::channel(UNSENT_NEWS), self.platform.stopping().child_token());
        let program = ProgramName::of(&job.name)?;
        let attempt = Attempt {
            builder: self.builder.clone().for_project(program.project().to_string()),
            program,
            blobs: self.platform.blobs().clone(),
            threads: self.threads,
            stop: stop.clone(),
            wind_up: Arc::default(),
            progress: Arc::default(),
            news,
        };
        let wind_up = attempt.wind_up.clone();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            if let Ok(Some(_)) = requests.message().await {
                wind_up.store(true, Ordering::Relaxed);
            }
        }));
        self.platform.track(attempt.carry_out(job, worker));
        // The work stops when its owner hangs up.
        let hang_up = stop.drop_guard();
        let news = stream::poll_fn(move |context| {
            let _ = &hang_up;
            told.poll_recv(context)
        });
        Ok(Response::new(news.boxed()))
    }
}
