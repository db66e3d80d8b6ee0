//! Takes a job from its queue through its build and its work to its result.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inquest_platform::{Error, Platform, Task, blocking};
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{
    Blob, GenerateResult, GenerateWork, Job, RunResult, RunWork, Target, Test, TestCommand, TestSuite,
    target::Program,
};
use inquest_sandbox::Backend;
use tonic::Status;

use crate::failure::may_pass;
use crate::jobs::{BLOB_LIFETIME, GENERATE_QUEUE, JobId, Jobs, ProgressSlot, RETENTION, RUN_QUEUE};
use crate::work::{Generated, Generation};
use crate::{Builder, Config, Executable, Failure, feedback, outset, validate, work};

/// So that one slow build does not hold up every other investigation.
const MIN_RUN_WORKERS: usize = 2;
/// A job that is interrupted this often may be what brings the service down.
const MAX_STARTS: u32 = 8;

pub(crate) fn start(platform: &Platform, jobs: &Jobs, builder: Builder, config: &Config) {
    let threads = config.threads.max(1);
    for (queue, workers) in
        [(GENERATE_QUEUE, config.workers), (RUN_QUEUE, config.workers.max(MIN_RUN_WORKERS))]
    {
        let (shared, builder) = (jobs.clone(), builder.clone());
        platform.run_tasks(&jobs.store, &queue, workers, move |task| {
            attempt(task, shared.clone(), builder.clone(), threads)
        });
    }
}

async fn attempt(task: Task<String>, jobs: Jobs, builder: Builder, threads: usize) -> Result<(), Status> {
    let id = JobId::parse(&task.input)?;
    let attempt = Attempt { progress: jobs.progress_of(&id), task, id, jobs, builder, threads };
    let result = match attempt.carry_out().await {
        Ok(result) => result,
        Err(Stop::Failed(failure)) => job::Result::Failure(failure.into()),
        Err(Stop::Retry(status)) => return Err(status),
    };
    if attempt.task.stop.is_cancelled() {
        return Ok(());
    }
    Ok(attempt.jobs.finish(&attempt.task, &attempt.id, result).await?)
}

enum Stop {
    Failed(Failure),
    /// The store or the bus is out of order, which may pass.
    Retry(Status),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        if may_pass(&error) {
            Self::Retry(error.into())
        } else {
            Self::Failed(Failure::Input(error.to_string()))
        }
    }
}

/// Blocking work goes on when its future is dropped, unless it is told to stop.
struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct Attempt {
    task: Task<String>,
    id: JobId,
    jobs: Jobs,
    builder: Builder,
    threads: usize,
    progress: Arc<ProgressSlot>,
}

impl Attempt {
    async fn carry_out(&self) -> Result<job::Result, Stop> {
        if self.jobs.begin(&self.task, &self.id).await? > MAX_STARTS {
            let message = format!("the service stopped {MAX_STARTS} times while it worked on this job");
            return Err(Failure::Internal(message).into());
        }
        let job = self.jobs.load(&self.id).await?.unwrap_or_default();
        let Some((target, work)) = job.target.clone().zip(job.work.clone()) else {
            return Err(Failure::Internal("the stored job has no target or no work".into()).into());
        };
        match work {
            Work::Generate(work) => self.generate(Arc::new(self.build(&target).await?), &job, work).await,
            Work::Run(work) => self.run(Arc::new(self.build(&target).await?), target, work).await,
            Work::Check(test) => self.check(&target, test).await,
        }
    }

    async fn check(&self, target: &Target, test: TestCommand) -> Result<job::Result, Stop> {
        let Some(Program::Snapshot(blob)) = &target.program else {
            return Err(Failure::Internal("the stored job has no snapshot".into()).into());
        };
        let snapshot = self.jobs.blobs.get(self.id.program.project(), blob).await?;
        self.jobs.mark_running(&self.task, &self.id).await?;
        let builder = self.builder.clone();
        let checked =
            self.until_stopped(move |cancel| crate::check(&snapshot, &test, builder.readable(), cancel));
        Ok(job::Result::Checked(checked.await?))
    }

    async fn build(&self, target: &Target) -> Result<Executable, Stop> {
        let Some(program @ (Program::Snapshot(blob) | Program::Binary(blob))) = &target.program else {
            return Err(Failure::Internal("the stored job has no program".into()).into());
        };
        let is_source = matches!(program, Program::Snapshot(_));
        let content = self.jobs.blobs.get(self.id.program.project(), blob).await?;
        let (builder, sanitizer) = (self.builder.clone(), target.sanitizer());
        let manifest = target.manifest.clone().unwrap_or_default();
        self.until_stopped(move |cancel| {
            Backend::detect()?;
            if is_source {
                builder.build(&content, &manifest, sanitizer, cancel)
            } else {
                builder.adopt(&content, &manifest)
            }
        })
        .await
    }

    async fn generate(
        &self,
        executable: Arc<Executable>,
        job: &Job,
        work: GenerateWork,
    ) -> Result<job::Result, Stop> {
        let (blobs, project) = (&self.jobs.blobs, self.id.program.project());
        let start = outset::gather(blobs, project, job, &work).await?;
        let binary =
            tokio::fs::read(executable.path()).await.map_err(Failure::io("read", executable.path()))?;
        let binary = blobs.put(project, binary, BLOB_LIFETIME).await?;
        let (progress, cancel) = (self.progress.clone(), self.progress.accept_cancellation());
        self.jobs.mark_running(&self.task, &self.id).await?;

        let manifest = job.target.as_ref().and_then(|target| target.manifest.clone()).unwrap_or_default();
        let (threads, asked) = (self.threads, work.clone());
        let (sender, mut checkpoints) = tokio::sync::mpsc::channel(1);
        let searching = self.until_stopped(move |abandon| {
            Generation {
                executable: &executable,
                manifest: &manifest,
                work: &asked,
                start: &start,
                threads,
                cancel: &cancel,
                abandon,
                report: &|now| progress.set(now),
                // A store that cannot keep up gets fewer checkpoints, and does not hold up the search.
                checkpoint: &|found| drop(sender.try_send(found)),
            }
            .run()
        });
        let saving = async {
            while let Some(found) = checkpoints.recv().await {
                let saved = async {
                    let result = self.store(found, &work, &binary, RETENTION).await?;
                    self.jobs.checkpoint(&self.task, &self.id, result).await
                };
                if let Err(error) = saved.await {
                    tracing::warn!(%error, "a job goes on without this checkpoint");
                }
            }
        };
        let (found, ()) = tokio::join!(searching, saving);
        Ok(job::Result::Generated(self.store(found?, &work, &binary, BLOB_LIFETIME).await?))
    }

    /// Makes blobs of what was found, and has its crashes reported.
    async fn store(
        &self,
        found: Generated,
        work: &GenerateWork,
        binary: &Blob,
        lifetime: Duration,
    ) -> Result<GenerateResult, Error> {
        let (blobs, project) = (&self.jobs.blobs, self.id.program.project());
        let Generated { mut result, tests, other_crashes, lcov, reportable } = found;
        result.binary = Some(binary.clone());
        result.suite = Some(blobs.put_message(project, &TestSuite { tests }, lifetime).await?);
        if !other_crashes.is_empty() {
            result.other_crashes =
                Some(blobs.put_message(project, &TestSuite { tests: other_crashes }, lifetime).await?);
        }
        if let Some(lcov) = lcov {
            result.coverage = Some(blobs.put(project, lcov, lifetime).await?);
        }
        if !work.skip_reports {
            feedback::queue(&self.jobs, &self.id.program, &work.version, &reportable).await?;
        }
        Ok(result)
    }

    async fn run(
        &self,
        executable: Arc<Executable>,
        target: Target,
        mut work: RunWork,
    ) -> Result<job::Result, Stop> {
        let (blobs, project) = (&self.jobs.blobs, self.id.program.project());
        self.jobs.mark_running(&self.task, &self.id).await?;
        let named =
            |(index, input)| Test { name: format!("input-{}", index + 1), input: Some(input), result: None };
        let mut tests: Vec<Test> =
            std::mem::take(&mut work.inputs).into_iter().enumerate().map(named).collect();
        if let Some(suite) = &work.suite {
            tests.extend(blobs.get_message::<TestSuite>(project, suite).await?.tests);
        }
        let inputs = tests.iter_mut().map(|test| &*test.input.get_or_insert_default());
        validate::inputs(inputs, validate::fixed_arg_count(&target)).map_err(Failure::Input)?;

        let progress = self.progress.clone();
        let (results, spectra) = self
            .until_stopped(move |cancel| {
                let manifest = target.manifest.unwrap_or_default();
                work::run(&executable, &manifest, &work, &tests, cancel, &|now| progress.set(now))
            })
            .await?;
        let spectra = match spectra {
            Some(spectra) => Some(blobs.put_message(project, &spectra, BLOB_LIFETIME).await?),
            None => None,
        };
        Ok(job::Result::Ran(RunResult { results, spectra }))
    }

    /// Runs blocking work, and sets its flag when the job is cancelled or the service stops.
    async fn until_stopped<T: Send + 'static>(
        &self,
        work: impl FnOnce(&AtomicBool) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Stop> {
        let cancel = SetOnDrop(Arc::default());
        let flag = cancel.0.clone();
        let mut working = std::pin::pin!(blocking(move || catch_unwind(AssertUnwindSafe(|| work(&flag)))));
        let Some(outcome) = self.task.stop.run_until_cancelled(&mut working).await else {
            drop(cancel);
            // The worker's place is not free, nor are its folders removed, until the work has ended.
            let _ = working.await;
            return Err(Error::Stopping.into());
        };
        Ok(outcome.unwrap_or_else(|_| {
            Err(Failure::Internal("the engine panicked; see the service's log".into()))
        })?)
    }
}
