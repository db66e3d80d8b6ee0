//! Takes jobs from their queues, sends each to a free worker, and stores the worker's progress and result.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::TryStreamExt;
use inquest_platform::{CancellationToken, Platform, Task};
use inquest_proto::internal::v1::carry_out_response::News;
use inquest_proto::v1::{Job, job};
use tonic::Status;

use crate::jobs::{GENERATE_QUEUE, JobId, Jobs, RUN_QUEUE};
use crate::workers::Workers;
use crate::{Failure, feedback};

/// A job fails after this many starts, because it may be what crashes the service.
const MAX_STARTS: u32 = 8;
/// How often the dispatcher checks whether a search has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn start(platform: &Platform, jobs: &Jobs, workers: &Arc<dyn Workers>) {
    for (queue, size) in [GENERATE_QUEUE, RUN_QUEUE].into_iter().zip(workers.queue_sizes()) {
        let shared = (workers.clone(), jobs.clone());
        platform.run_tasks(&jobs.store, &queue, size, move |task| {
            let (workers, jobs) = shared.clone();
            async move { task.stop.run_until_cancelled(attempt(&*workers, &jobs, &task)).await.unwrap_or(Ok(())) }
        });
    }
}

async fn attempt(workers: &dyn Workers, jobs: &Jobs, task: &Task<String>) -> Result<(), Status> {
    let (id, finish_early) = (JobId::parse(&task.input)?, CancellationToken::new());
    let fail =
        async |failure: Failure| Ok(jobs.finish(task, &id, job::Result::Failure(failure.into())).await?);
    let job = match jobs.load(&id).await {
        Ok(job) => job.unwrap_or_default(),
        Err(error) if crate::failure::is_retryable(&error) => return Err(error.into()),
        Err(error) => return fail(Failure::Input(error.to_string())).await,
    };
    let investigation = job.investigation.clone();
    let is_search = matches!(job.work, Some(job::Work::Generate(_)));
    let mut news = workers.carry_out(job, task.attempt, finish_early.clone()).await?;
    let _cancel_on_drop = finish_early.clone().drop_guard();
    if jobs.begin(task, &id).await? > MAX_STARTS {
        return fail(Failure::Internal(format!(
            "the service stopped {MAX_STARTS} times while it worked on this job"
        )))
        .await;
    }
    let (progress, mut is_cancelled) = (jobs.progress_of(&id), Arc::<AtomicBool>::default());
    loop {
        if is_cancelled.load(Ordering::Relaxed) {
            finish_early.cancel();
        }
        let Ok(next) = tokio::time::timeout(POLL_INTERVAL, news.try_next()).await else { continue };
        match next?.ok_or_else(|| Status::unavailable("the job's worker has stopped"))? {
            News::Running(_) => {
                is_cancelled = if is_search { progress.accept_cancellation() } else { is_cancelled };
                jobs.mark_running(task, &id).await?;
            }
            News::Progress(now) => progress.set(now),
            News::Crash(report) => feedback::queue(jobs, &id.program, &investigation, &report).await?,
            News::Checkpoint(found) => {
                if let Err(error) = jobs.checkpoint(task, &id, found).await {
                    tracing::warn!(%error, "cannot store a checkpoint; the job continues");
                }
            }
            News::Ended(Job { result: Some(result), .. }) => {
                return Ok(jobs.finish(task, &id, result).await?);
            }
            News::Ended(_) => return fail(Failure::Internal("the worker returned no result".into())).await,
        }
    }
}
