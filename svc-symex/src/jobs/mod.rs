//! Stores jobs and their state changes. Everything is durable except a running job's progress since its last
//! checkpoint.

mod record;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use inquest_platform::{Blobs, ErasureTxn, Key, Page, Result, ResultStream, Store, Task, TaskQueue, Txn};
use inquest_platform::{blocking, lock, not_found};
use inquest_proto::names::{ProgramName, Programs, id_of};
use inquest_proto::time;
use inquest_proto::v1::job::{self, State, Work};
use inquest_proto::v1::{GenerateResult, Job, JobProgress};
use tonic::Status;

pub(crate) use record::{BLOB_LIFETIME, COLLECTION, JobId};
use record::{Part, Record};

use crate::{Failure, validate};

const GENERATE_TABLE: &str = "generate-queue";
const RUN_TABLE: &str = "run-queue";
/// A task's input is its job's name.
pub(crate) const GENERATE_QUEUE: TaskQueue<String> = TaskQueue::new(GENERATE_TABLE).on_giving_up(give_up);
pub(crate) const RUN_QUEUE: TaskQueue<String> = TaskQueue::new(RUN_TABLE).on_giving_up(give_up);

/// The limit on waiting jobs per program and queue.
pub(crate) const MAX_WAITING_JOBS: usize = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// How long a cancelled search may take to return its tests. After that, its last checkpoint is used.
const FINISH_EARLY_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_SWEPT_AT_ONCE: usize = 10_000;

/// The job store.
#[derive(Clone)]
pub(crate) struct Jobs {
    pub(crate) store: Store,
    pub(crate) blobs: Blobs,
    /// The progress of running jobs, by job name.
    progress: Arc<Mutex<HashMap<String, JobProgress>>>,
    /// The flags that ask running searches to finish early, by job name.
    searches: Arc<Mutex<HashMap<String, Arc<AtomicBool>>>>,
}

impl Jobs {
    pub(crate) fn new(store: Store, blobs: Blobs) -> Self {
        Self { store, blobs, progress: Arc::default(), searches: Arc::default() }
    }

    /// Queues the target and the work of `job`, unless there is a job with this id.
    pub(crate) async fn create(&self, id: &JobId, job: Job) -> Result<(), Status> {
        validate::job(&job)?;
        let (queue, table) = match job.work {
            Some(Work::Generate(_)) => (GENERATE_QUEUE, GENERATE_TABLE),
            _ => (RUN_QUEUE, RUN_TABLE),
        };
        let investigation = job.investigation;
        let request =
            Job { target: job.target, work: job.work, round_count: job.round_count, ..Job::default() };
        let request = Part::store(&self.blobs, id.program.project(), &request).await?;
        let mut txn = self.store.begin().await;
        if txn.get::<Record>(&id.key())?.is_none() {
            if self.store.scan::<()>(&Key::new(&id.program, table)).count() >= MAX_WAITING_JOBS {
                let message =
                    format!("the program has {MAX_WAITING_JOBS} such jobs waiting; retry or cancel some");
                return Err(Status::resource_exhausted(message));
            }
            let mut head =
                Job { name: id.name(), investigation, create_time: Some(time::now()), ..Job::default() };
            head.set_state(State::Queued);
            let mut record = Record { head, request, number: txn.next_number()?, ..Record::default() };
            record.record_blobs(&record.request.clone());
            txn.put(id.key(), &record);
            queue.enqueue(&mut txn, &id.program, &id.id, &id.name())?;
        }
        Ok(txn.commit().await?)
    }

    pub(crate) fn find(&self, programs: &Programs, id: &str) -> Result<JobId, Status> {
        let found = match programs {
            Programs::One(program) => {
                self.store.get::<Record>(&JobId { program: program.clone(), id: id.to_owned() }.key())?
            }
            Programs::All(_) => {
                let records = self.store.scan_programs::<Record>(programs, COLLECTION);
                let mut records = records.map(|entry| entry.map(|(_, record)| record));
                records
                    .find(|record| !matches!(record, Ok(record) if id_of(&record.head.name) != id))
                    .transpose()?
            }
        };
        let record = found.ok_or_else(|| not_found("job", &programs.child(COLLECTION, id)))?;
        Ok(JobId::parse(&record.head.name)?)
    }

    pub(crate) async fn get(&self, id: &JobId) -> Result<Job, Status> {
        self.load(id).await?.ok_or_else(|| not_found("job", &id.name()))
    }

    pub(crate) async fn load(&self, id: &JobId) -> Result<Option<Job>> {
        let Some(record) = self.store.get::<Record>(&id.key())? else { return Ok(None) };
        Ok(Some(self.with_progress(record.assemble(&self.blobs).await?)))
    }

    pub(crate) async fn list(&self, programs: Programs, page: Page) -> Result<(Vec<Job>, String)> {
        let jobs = self.clone();
        blocking(move || {
            let records = jobs.store.scan_programs::<Record>(&programs, COLLECTION);
            let order = records.map(|entry| entry.map(|(key, record)| (Reverse(record.number), key)));
            let mut order = order.collect::<Result<Vec<_>>>()?;
            order.sort();
            let records = order.iter().filter_map(|(_, key)| jobs.store.get::<Record>(key).transpose());
            page.cut_with(records, |record| Ok(jobs.with_progress(record?.without_blobs()?)))
        })
        .await
    }

    /// Streams the job after each change of its state or progress, until it ends.
    pub(crate) fn watch(&self, id: JobId) -> ResultStream<Job> {
        let records = self.store.watch::<Record>(id.key(), |record| record.head.has_ended());
        stream::try_unfold((self.clone(), records, None::<Job>), |(jobs, mut records, sent)| async move {
            loop {
                let job = match tokio::time::timeout(PROGRESS_INTERVAL, records.next()).await {
                    Ok(Some(record)) => Some(record?.assemble(&jobs.blobs).await?),
                    Ok(None) => return Ok(None),
                    Err(_) => sent.clone(),
                };
                let job = job.map(|job| jobs.with_progress(job)).filter(|job| Some(job) != sent.as_ref());
                if let Some(job) = job {
                    return Ok(Some((job.clone(), (jobs, records, Some(job)))));
                }
            }
        })
        .boxed()
    }

    pub(crate) async fn cancel(&self, id: &JobId) -> Result<()> {
        let search = lock(&self.searches).get(&id.name()).cloned();
        if let Some(search) = search {
            search.store(true, Ordering::Relaxed);
            let changes = self.store.watch::<Record>(id.key(), |record| record.head.has_ended());
            let _ = tokio::time::timeout(FINISH_EARLY_TIMEOUT, changes.count()).await;
        }
        let mut txn = self.store.begin().await;
        self.cancel_in(&mut txn, id)?;
        txn.commit().await
    }

    /// Cancels a job immediately, keeping its last checkpoint. Does nothing if the job has ended or does not exist.
    pub(crate) fn cancel_in(&self, txn: &mut Txn, id: &JobId) -> Result<()> {
        if let Some(record) = txn.get::<Record>(&id.key())?.filter(|record| !record.head.has_ended()) {
            self.end(txn, id, record, State::Cancelled);
            for queue in [GENERATE_QUEUE, RUN_QUEUE] {
                queue.cancel(txn, &id.program, &id.id);
            }
        }
        Ok(())
    }

    /// Deletes the jobs of a program's erased investigations, and stops any that are running.
    pub(crate) fn erase(&self, erasing: &mut ErasureTxn<'_>, program: &ProgramName) -> Result<()> {
        for entry in self.store.scan::<Record>(&Key::new(program, COLLECTION)) {
            let (key, record) = entry?;
            let owner = id_of(&record.head.investigation);
            if erasing.scope.dependents.iter().any(|(own, id)| own == program && *id == owner) {
                for queue in [GENERATE_QUEUE, RUN_QUEUE] {
                    queue.cancel(erasing.txn, program, &id_of(&record.head.name));
                }
                erasing.remove(key, &record)?;
                erasing.flush_if_large()?;
            }
        }
        Ok(())
    }

    /// Marks the job as building, and returns how often it has been started. Retries within one run of the service do
    /// not count.
    pub(crate) async fn begin(&self, task: &Task<String>, id: &JobId) -> Result<u32> {
        let mut starts = 0;
        self.update(task, id, |record| {
            record.head.set_state(State::Building);
            record.starts += u32::from(task.attempt == 1);
            starts = record.starts;
        })
        .await?;
        Ok(starts)
    }

    pub(crate) async fn mark_running(&self, task: &Task<String>, id: &JobId) -> Result<()> {
        self.update(task, id, |record| record.head.set_state(State::Running)).await
    }

    /// Stores a search's results so far, which are used to resume it and are kept if it is cancelled.
    pub(crate) async fn checkpoint(
        &self,
        task: &Task<String>,
        id: &JobId,
        found: GenerateResult,
    ) -> Result<()> {
        let result = self.store_result(id, job::Result::Generated(found)).await?;
        self.update(task, id, |record| {
            record.head = self.with_progress(std::mem::take(&mut record.head));
            record.record_blobs(&result);
            record.result = result;
        })
        .await
    }

    /// Stores the result, unless the job has ended or the service is stopping.
    pub(crate) async fn finish(&self, task: &Task<String>, id: &JobId, result: job::Result) -> Result<()> {
        let is_cancelled = lock(&self.searches).get(&id.name()).is_some_and(|it| it.load(Ordering::Relaxed));
        let state = match result {
            job::Result::Failure(_) => State::Failed,
            _ if is_cancelled => State::Cancelled,
            _ => State::Succeeded,
        };
        let result = self.store_result(id, result).await?;
        let mut txn = self.store.begin().await;
        if let (true, Some(mut record)) = (task.finish(&mut txn)?, txn.get::<Record>(&id.key())?) {
            record.record_blobs(&result);
            self.end(&mut txn, id, Record { result, ..record }, state);
        }
        txn.commit().await
    }

    /// Returns the slot in which a running job reports progress. Dropping the slot discards the progress.
    pub(crate) fn progress_of(&self, id: &JobId) -> Arc<ProgressSlot> {
        Arc::new(ProgressSlot { jobs: self.clone(), name: id.name() })
    }

    pub(crate) async fn sweep_regularly(self) -> Result<()> {
        loop {
            let store = self.store.clone();
            let expired = blocking(move || ended_before(&store, SystemTime::now() - RETENTION)).await?;
            let mut txn = self.store.begin().await;
            expired.into_iter().for_each(|key| txn.delete(key));
            txn.commit().await?;
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn store_result(&self, id: &JobId, result: job::Result) -> Result<Part> {
        Part::store(&self.blobs, id.program.project(), &Job { result: Some(result), ..Job::default() }).await
    }

    async fn update(&self, task: &Task<String>, id: &JobId, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut txn = self.store.begin().await;
        if let (true, Some(mut record)) = (task.is_current(&txn)?, txn.get::<Record>(&id.key())?) {
            change(&mut record);
            txn.put(id.key(), &record);
        }
        txn.commit().await
    }

    fn end(&self, txn: &mut Txn, id: &JobId, mut record: Record, state: State) {
        record.head = self.with_progress(record.head);
        record.head.set_state(state);
        record.head.end_time = Some(time::now());
        txn.put(id.key(), &record);
    }

    fn with_progress(&self, mut job: Job) -> Job {
        if let Some(progress) = lock(&self.progress).get(&job.name).filter(|_| !job.has_ended()) {
            job.progress = Some(progress.clone());
        }
        job
    }
}

fn give_up(txn: &mut Txn, name: String, reason: &str) -> Result<()> {
    let key = JobId::parse(&name)?.key();
    if let Some(mut record) = txn.get::<Record>(&key)?.filter(|record| !record.head.has_ended()) {
        let failure =
            job::Result::Failure(Failure::Internal(format!("no worker could run the job: {reason}")).into());
        record.result = Part::inline(&Job { result: Some(failure), ..Job::default() });
        record.head.set_state(State::Failed);
        record.head.end_time = Some(time::now());
        txn.put(key, &record);
    }
    Ok(())
}

fn ended_before(store: &Store, time: SystemTime) -> Result<Vec<Key>> {
    let is_old =
        |record: &Record| record.head.end_time.and_then(time::system_time).is_some_and(|end| end < time);
    let records = store.scan_table::<Record>(COLLECTION);
    let old =
        records.filter_map(|entry| entry.map(|(key, record)| is_old(&record).then_some(key)).transpose());
    old.take(MAX_SWEPT_AT_ONCE).collect()
}

pub(crate) struct ProgressSlot {
    jobs: Jobs,
    name: String,
}

impl ProgressSlot {
    pub(crate) fn set(&self, progress: JobProgress) {
        lock(&self.jobs.progress).insert(self.name.clone(), progress);
    }

    /// Returns a flag that later cancellations set. They then wait for the job's result instead of ending it
    /// immediately.
    pub(crate) fn accept_cancellation(&self) -> Arc<AtomicBool> {
        lock(&self.jobs.searches).entry(self.name.clone()).or_default().clone()
    }
}

impl Drop for ProgressSlot {
    fn drop(&mut self) {
        lock(&self.jobs.progress).remove(&self.name);
        lock(&self.jobs.searches).remove(&self.name);
    }
}
