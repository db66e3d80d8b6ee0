//! Takes a job from its queue to a free worker of any replica, and stores what that tells of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use inquest_platform::{CancellationToken, MAX_BLOB_BYTES, Platform, Task};
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::internal::v1::worker_service_client::WorkerServiceClient;
use inquest_proto::internal::v1::{CarryOutRequest, CarryOutResponse};
use inquest_proto::v1::{Job, job};
use tonic::{Code, Status, Streaming};

use crate::jobs::{GENERATE_QUEUE, JobId, Jobs, RUN_QUEUE};
use crate::{Config, Failure, feedback};

/// A job that is interrupted this often may be what brings the service down.
const MAX_STARTS: u32 = 8;
/// How often a job asks for a worker, and how soon a search hears that it is cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn start(platform: &Platform, jobs: &Jobs, config: &Config) {
    for (queue, workers) in [(GENERATE_QUEUE, config.workers), (RUN_QUEUE, config.run_workers())] {
        let (shared, all_workers) =
            ((platform.clone(), jobs.clone()), workers * platform.replica().count() as usize);
        platform.run_tasks(&jobs.store, &queue, all_workers, move |task| {
            let (platform, jobs) = shared.clone();
            async move { task.stop.run_until_cancelled(attempt(&platform, &jobs, &task)).await.unwrap_or(Ok(())) }
        });
    }
}

async fn attempt(platform: &Platform, jobs: &Jobs, task: &Task<String>) -> Result<(), Status> {
    let (id, wind_up) = (JobId::parse(&task.input)?, CancellationToken::new());
    let fail =
        async |failure: Failure| Ok(jobs.finish(task, &id, job::Result::Failure(failure.into())).await?);
    let job = match jobs.load(&id).await {
        Ok(job) => job.unwrap_or_default(),
        Err(error) if crate::failure::may_pass(&error) => return Err(error.into()),
        Err(error) => return fail(Failure::Input(error.to_string())).await,
    };
    let investigation = job.investigation.clone();
    let is_search = matches!(job.work, Some(job::Work::Generate(_)));
    let (mut news, _hang_up) = (find_worker(platform, job, &wind_up).await?, wind_up.clone().drop_guard());
    if jobs.begin(task, &id).await? > MAX_STARTS {
        return fail(Failure::Internal(format!(
            "the service stopped {MAX_STARTS} times while it worked on this job"
        )))
        .await;
    }
    let (progress, mut is_cancelled) = (jobs.progress_of(&id), Arc::<AtomicBool>::default());
    loop {
        if is_cancelled.load(Ordering::Relaxed) {
            wind_up.cancel();
        }
        let Ok(next) = tokio::time::timeout(POLL_INTERVAL, news.message()).await else { continue };
        match next?
            .and_then(|it| it.news)
            .ok_or_else(|| Status::unavailable("the job's worker has stopped"))?
        {
            News::Running(_) => {
                is_cancelled = if is_search { progress.accept_cancellation() } else { is_cancelled };
                jobs.mark_running(task, &id).await?;
            }
            News::Progress(now) => progress.set(now),
            News::Crash(report) => feedback::queue(jobs, &id.program, &investigation, &report).await?,
            News::Checkpoint(found) => {
                if let Err(error) = jobs.checkpoint(task, &id, found).await {
                    tracing::warn!(%error, "a job goes on without this checkpoint");
                }
            }
            News::Ended(Job { result: Some(result), .. }) => {
                return Ok(jobs.finish(task, &id, result).await?);
            }
            News::Ended(_) => return fail(Failure::Internal("the worker gave no result".into())).await,
        }
    }
}

/// Asks this replica first, whose cache may have the program's builds.
async fn find_worker(
    platform: &Platform,
    job: Job,
    wind_up: &CancellationToken,
) -> Result<Streaming<CarryOutResponse>, Status> {
    let (own, count) = (platform.replica().ordinal(), platform.replica().count());
    loop {
        for ordinal in (own..own + count).map(|at| at % count) {
            let Ok(connection) = platform.connection_to_replica(ordinal).await else { continue };
            let mut client = WorkerServiceClient::new(connection).max_decoding_message_size(MAX_BLOB_BYTES);
            match client.carry_out(requests(job.clone(), wind_up.clone())).await {
                Ok(news) => return Ok(news.into_inner()),
                Err(status) if ordinal != own || status.code() == Code::ResourceExhausted => {}
                Err(status) => return Err(status),
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn requests(job: Job, wind_up: CancellationToken) -> impl Stream<Item = CarryOutRequest> + Send + 'static {
    let later = async move {
        wind_up.cancelled().await;
        CarryOutRequest::default()
    };
    stream::iter([CarryOutRequest { job: Some(job) }]).chain(stream::once(later))
}
