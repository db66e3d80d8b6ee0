//! Runs one attempt at a job: builds it, does its work, and streams progress and the result to the dispatcher.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inquest_platform::{Blobs, CancellationToken, Error, blocking, lock};
use inquest_proto::internal::v1::{CarryOutResponse, carry_out_response::News};
use inquest_proto::names::ProgramName;
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::{
    Blob, GenerateResult, GenerateWork, Job, JobProgress, RunResult, RunWork, Sanitizer, Target, Test,
    TestCommand, TestSuite, target::Program,
};
use inquest_runtimes::{TestLanguage, test_language_for};
use inquest_sandbox::Backend;
use inquest_stacktrace::Corruption;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tonic::Status;

use crate::failure::is_retryable;
use crate::inputs::check_inputs;
use crate::jobs::{BLOB_LIFETIME, RETENTION};
use crate::work::{Generated, Generation, InitialState, ScriptTests};
use crate::{Builder, Caller, Executable, Failure, Recipe, feedback, initial_state, validate, work};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

enum AttemptError {
    Failed(Failure),
    /// The store or the bus failed temporarily, so the job should be retried.
    Retry(Status),
}

impl From<Failure> for AttemptError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        if is_retryable(&error) {
            Self::Retry(error.into())
        } else {
            Self::Failed(Failure::Input(error.to_string()))
        }
    }
}

/// Sets a cancellation flag when dropped. Blocking work would otherwise continue after its future is dropped.
struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// The builds that one search uses. See [`Generation`].
#[derive(Clone)]
struct Search {
    executable: Arc<Executable>,
    plain: Option<Arc<Executable>>,
    may_hand_over: bool,
}

/// One attempt to run a job, on a local worker or in a pod.
pub(crate) struct Attempt {
    pub(crate) program: ProgramName,
    pub(crate) blobs: Blobs,
    pub(crate) builder: Builder,
    pub(crate) threads: usize,
    /// Cancelled when the result is no longer needed.
    pub(crate) stop: CancellationToken,
    /// Asks a search to stop and return what it has found.
    pub(crate) finish_early: Arc<AtomicBool>,
    /// The latest progress that has not been sent yet.
    pub(crate) progress: Arc<Mutex<Option<JobProgress>>>,
    pub(crate) news: mpsc::Sender<Result<CarryOutResponse, Status>>,
}

impl Attempt {
    /// The capacity of the `news` channel.
    pub(crate) const NEWS_BUFFER_SIZE: usize = 4;

    /// Runs the job and sends its result. `worker` is the permit for the worker that it occupies.
    pub(crate) async fn carry_out(self, job: Job, worker: Option<OwnedSemaphorePermit>) {
        let reporting = async {
            loop {
                tokio::time::sleep(PROGRESS_INTERVAL).await;
                self.send_news(None).await;
            }
        };
        let outcome = tokio::select! { outcome = self.work(job) => outcome, never = reporting => never };
        // Release the worker first, since the dispatcher may send its next job as soon as it has this result.
        drop(worker);
        let result = match outcome {
            _ if self.stop.is_cancelled() => return,
            Ok(result) => result,
            Err(AttemptError::Failed(failure)) => job::Result::Failure(failure.into()),
            Err(AttemptError::Retry(status)) => return drop(self.news.send(Err(status)).await),
        };
        self.send_news(Some(News::Ended(Job { result: Some(result), ..Job::default() }))).await;
    }

    /// Sends any pending progress, and then `news`.
    async fn send_news(&self, news: Option<News>) {
        let progress = lock(&self.progress).take().map(News::Progress);
        for news in progress.into_iter().chain(news) {
            self.stop.run_until_cancelled(self.news.send(Ok(CarryOutResponse { news: Some(news) }))).await;
        }
    }

    async fn work(&self, job: Job) -> Result<job::Result, AttemptError> {
        let Some((target, work)) = job.target.clone().zip(job.work.clone()) else {
            return Err(Failure::Internal("the stored job has no target or no work".into()).into());
        };
        let report = match &work {
            Work::Generate(work) => work.reproduce.clone(),
            Work::Run(work) => work.expected.clone(),
            Work::Check(_) => None,
        };
        let target = Target { report: target.report.or(report), ..target };
        match (work, target.report.as_ref().and_then(test_language_for)) {
            (Work::Generate(work), None) => self.generate(target, &job, work).await,
            (Work::Generate(work), Some(runtime)) => self.generate_scripts(runtime, target, work).await,
            (Work::Run(work), runtime) => self.run(runtime, target, work, job.round_count).await,
            (Work::Check(test), _) => self.check(target, test, job.round_count).await,
        }
    }

    async fn snapshot(
        &self,
        target: &Target,
    ) -> Result<impl Deref<Target = [u8]> + Send + use<>, AttemptError> {
        let Some(Program::Snapshot(blob)) = &target.program else {
            return Err(Failure::Input("the job needs a snapshot, and not a binary".into()).into());
        };
        Ok(self.blobs.get(self.program.project(), blob).await?)
    }

    async fn generate_scripts(
        &self,
        runtime: &'static dyn TestLanguage,
        target: Target,
        work: GenerateWork,
    ) -> Result<job::Result, AttemptError> {
        let (snapshot, builder, request) =
            (self.snapshot(&target).await?, self.builder.clone(), work.clone());
        let baseline = match &target.baseline {
            Some(blob) => Some(self.blobs.get(self.program.project(), blob).await?),
            None => None,
        };
        self.send_news(Some(News::Running(true))).await;
        let (progress, finish_early) = (self.progress.clone(), self.finish_early.clone());
        let found = self.until_stopped(move |cancel| {
            let scripts =
                ScriptTests { builder: &builder, runtime, snapshot: &snapshot, target: &target, cancel };
            scripts
                .generate(&request, baseline.as_deref(), &finish_early, &|now| *lock(&progress) = Some(now))
        });
        Ok(job::Result::Generated(self.store(found.await?, &work, None, BLOB_LIFETIME).await?))
    }

    async fn check(
        &self,
        target: Target,
        test: TestCommand,
        rounds: u32,
    ) -> Result<job::Result, AttemptError> {
        let snapshot = self.snapshot(&target).await?;
        self.send_news(Some(News::Running(true))).await;
        let builder = self.builder.clone();
        let checked = self
            .until_stopped(move |cancel| crate::check(&builder, &snapshot, &target, &test, rounds, cancel));
        Ok(job::Result::Checked(checked.await?))
    }

    /// Builds the instrumented executable. With `may_lift`, a library that has no program gets one made from its tests.
    async fn build(&self, target: &Target, may_lift: bool) -> Result<Arc<Executable>, AttemptError> {
        let Some(program @ (Program::Snapshot(blob) | Program::Binary(blob))) = &target.program else {
            return Err(Failure::Internal("the stored job has no program".into()).into());
        };
        let is_source = matches!(program, Program::Snapshot(_));
        let content = self.blobs.get(self.program.project(), blob).await?;
        let (builder, target) = (self.builder.clone(), target.clone());
        let built = self.until_stopped(move |cancel| {
            Backend::detect()?;
            let manifest = &target.manifest.clone().unwrap_or_default();
            let caller = match &target.driver {
                None if may_lift => Caller::OwnOrLifted,
                driver => Caller::of(driver.as_ref()),
            };
            let recipe =
                Recipe { manifest, sanitizer: target.sanitizer(), report: target.report.as_ref(), caller };
            if is_source {
                builder.build(&content, recipe, cancel)
            } else {
                builder.use_prebuilt(&content, manifest)
            }
        });
        built.await.map(Arc::new)
    }

    /// Generates tests for a C or C++ program.
    ///
    /// If a plain build's report suggests memory corruption, the search uses AddressSanitizer. It does so immediately
    /// if the corruption is evident, and otherwise after the plain build has run the report's line for a while without
    /// crashing.
    async fn generate(
        &self,
        mut target: Target,
        job: &Job,
        work: GenerateWork,
    ) -> Result<job::Result, AttemptError> {
        let is_open_search = !work.stay_near_seeds && work.reproduce.is_some();
        let may_sanitize = is_open_search
            && target.sanitizer() == Sanitizer::Unspecified
            && matches!(target.program, Some(Program::Snapshot(_)));
        let report = work.reproduce.as_ref().filter(|_| may_sanitize).map(inquest_stacktrace::Trace::from);
        let corruption = report.map_or(Corruption::None, |report| report.corruption());
        let plain = self.build(&target, is_open_search).await?;
        let mut start =
            initial_state::gather(&self.blobs, self.program.project(), job, &work, plain.binary()).await?;
        let mut search = Search { executable: plain.clone(), plain: None, may_hand_over: false };
        if matches!(corruption, Corruption::None | Corruption::Possible) {
            search.may_hand_over = corruption == Corruption::Possible;
            let (found, binary) = self.search(search.clone(), &target, &work, start.clone()).await?;
            let Some(runs) = found.handed_over else {
                return self.conclude(found, &target, &work, &binary).await;
            };
            let elapsed = found.result.elapsed.and_then(inquest_proto::time::duration).unwrap_or_default();
            start = InitialState { tests: found.tests, elapsed, runs: start.runs + runs, ..start };
        }
        let sanitized = Target { sanitizer: Sanitizer::Address.into(), ..target.clone() };
        search.may_hand_over = false;
        match self.build(&sanitized, is_open_search).await {
            Ok(executable) => {
                (target, search.executable, search.plain) = (sanitized, executable, Some(plain))
            }
            Err(AttemptError::Failed(failure)) => {
                start.notes.push(format!("It was not searched under AddressSanitizer: {failure}"))
            }
            Err(retry) => return Err(retry),
        }
        let (found, binary) = self.search(search, &target, &work, start).await?;
        self.conclude(found, &target, &work, &binary).await
    }

    /// Runs one search. Returns its results and the blob of the executable.
    async fn search(
        &self,
        search: Search,
        target: &Target,
        work: &GenerateWork,
        start: InitialState,
    ) -> Result<(Generated, Blob), AttemptError> {
        let path = search.executable.path();
        let binary = tokio::fs::read(path).await.map_err(Failure::io("read", path))?;
        let binary = self.blobs.put(self.program.project(), binary, BLOB_LIFETIME).await?;
        let (progress, cancel) = (self.progress.clone(), self.finish_early.clone());
        self.send_news(Some(News::Running(true))).await;

        let manifest = target.manifest.clone().unwrap_or_default();
        let has_driver = target.driver.is_some() || search.executable.has_drivers();
        let (threads, request) = (self.threads, work.clone());
        let (sender, mut checkpoints) = tokio::sync::mpsc::channel(1);
        let searching = self.until_stopped(move |abandon| {
            Generation {
                executable: &search.executable,
                plain: search.plain.as_deref(),
                may_hand_over: search.may_hand_over,
                has_driver,
                manifest: &manifest,
                work: &request,
                start: &start,
                threads,
                cancel: &cancel,
                abandon,
                on_progress: &|now| *lock(&progress) = Some(now),
                // If the store is slow, drop checkpoints instead of blocking the search.
                checkpoint: &|found| drop(sender.try_send(found)),
            }
            .run()
        });
        let saving = async {
            while let Some(found) = checkpoints.recv().await {
                match self.store(found, work, Some(&binary), RETENTION).await {
                    Ok(result) => self.send_news(Some(News::Checkpoint(result))).await,
                    Err(error) => tracing::warn!(%error, "cannot store a checkpoint; the job continues"),
                }
            }
        };
        let (found, ()) = tokio::join!(searching, saving);
        Ok((found?, binary))
    }

    async fn conclude(
        &self,
        mut found: Generated,
        target: &Target,
        work: &GenerateWork,
        binary: &Blob,
    ) -> Result<job::Result, AttemptError> {
        found.result.sanitizer = target.sanitizer;
        Ok(job::Result::Generated(self.store(found, work, Some(binary), BLOB_LIFETIME).await?))
    }

    /// Stores a search's results as blobs, and sends its crashes to the dispatcher to be reported.
    async fn store(
        &self,
        found: Generated,
        work: &GenerateWork,
        binary: Option<&Blob>,
        lifetime: Duration,
    ) -> Result<GenerateResult, Error> {
        let (blobs, project) = (&self.blobs, self.program.project());
        let Generated { mut result, tests, other_crashes, lcov, reportable, .. } = found;
        result.binary = binary.cloned();
        result.suite = Some(blobs.put_message(project, &TestSuite { tests }, lifetime).await?);
        if !other_crashes.is_empty() {
            result.other_crashes =
                Some(blobs.put_message(project, &TestSuite { tests: other_crashes }, lifetime).await?);
        }
        if let Some(lcov) = lcov {
            result.coverage = Some(blobs.put(project, lcov, lifetime).await?);
        }
        for crash in reportable.iter().filter(|_| !work.skip_reports) {
            self.send_news(feedback::report_of(&self.program, &work.version, crash).map(News::Crash)).await;
        }
        Ok(result)
    }

    async fn run(
        &self,
        runtime: Option<&'static dyn TestLanguage>,
        target: Target,
        mut work: RunWork,
        rounds: u32,
    ) -> Result<job::Result, AttemptError> {
        let (blobs, project) = (&self.blobs, self.program.project());
        let named =
            |(index, input)| Test { name: format!("input-{}", index + 1), input: Some(input), result: None };
        let mut tests: Vec<Test> =
            std::mem::take(&mut work.inputs).into_iter().enumerate().map(named).collect();
        if let Some(suite) = &work.suite {
            tests.extend(blobs.get_message::<TestSuite>(project, suite).await?.tests);
        }
        let inputs = tests.iter_mut().map(|test| &*test.input.get_or_insert_default());
        check_inputs(inputs, validate::fixed_arg_count(&target)).map_err(Failure::Input)?;

        let progress = self.progress.clone();
        let on_progress = move |now| *lock(&progress) = Some(now);
        let regression_test = tests.first().filter(|_| work.write_regression_test).cloned();
        let ((results, spectra), regression_files) = if let Some(runtime) = runtime {
            let (snapshot, builder) = (self.snapshot(&target).await?, self.builder.clone());
            self.send_news(Some(News::Running(true))).await;
            self.until_stopped(move |cancel| {
                let scripts =
                    ScriptTests { builder: &builder, runtime, snapshot: &snapshot, target: &target, cancel };
                let files = regression_test.map(|test| scripts.regression_test(&test)).transpose()?;
                Ok((scripts.run(&work, &tests, rounds, &on_progress)?, files))
            })
            .await?
        } else {
            let executable = self.build(&target, false).await?;
            self.send_news(Some(News::Running(true))).await;
            self.until_stopped(move |cancel| {
                let files = regression_test.map(|test| work::native_regression_test(&target, &work, &test));
                let manifest = target.manifest.unwrap_or_default();
                Ok((work::run(&executable, &manifest, &work, &tests, rounds, cancel, &on_progress)?, files))
            })
            .await?
        };
        let spectra = match spectra {
            Some(spectra) => Some(blobs.put_message(project, &spectra, BLOB_LIFETIME).await?),
            None => None,
        };
        Ok(job::Result::Ran(RunResult {
            results,
            spectra,
            regression_files: regression_files.unwrap_or_default(),
        }))
    }

    /// Runs blocking work, and sets its flag when the job is cancelled or the service stops.
    async fn until_stopped<T: Send + 'static>(
        &self,
        work: impl FnOnce(&AtomicBool) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, AttemptError> {
        let cancel = SetOnDrop(Arc::default());
        let flag = cancel.0.clone();
        let mut working = std::pin::pin!(blocking(move || catch_unwind(AssertUnwindSafe(|| work(&flag)))));
        let Some(outcome) = self.stop.run_until_cancelled(&mut working).await else {
            drop(cancel);
            // Wait for the work to end, so that its worker is really free and its directories are deleted.
            let _ = working.await;
            return Err(Error::Stopping.into());
        };
        Ok(outcome.unwrap_or_else(|_| {
            Err(Failure::Internal("the engine panicked; see the service's log".into()))
        })?)
    }
}
