//! Durable queues for work that takes too long for a handler.
//!
//! A handler queues a task in its transaction. A worker runs the task, and runs it again after an error or a restart.
//! The task ends in the transaction that stores its result.

mod record;

use std::{
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use inquest_proto::names::{ProgramName, ProjectName};
use prost::Message;
use record::Record;
pub(crate) use record::put;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tracing::Instrument;

use crate::{Key, Result, Store, Txn, backoff::Backoff, bus, consume::DeadLetter, telemetry};

/// With the longest backoff, this many attempts outlast a peer that is down for half an hour.
const MAX_ATTEMPTS: u32 = 360;
/// How long a worker may clean up after it is told to stop.
const STOP_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// A table of tasks whose input is an `M`.
pub struct TaskQueue<M> {
    table: &'static str,
    give_up: GiveUp<M>,
}

/// See [`TaskQueue::backlog`].
#[derive(Clone, Copy)]
pub struct Backlog {
    pub(crate) table: &'static str,
    pub(crate) tasks: usize,
}

/// A callback that receives the input of a task that has permanently failed, and the reason.
type GiveUp<M> = fn(&mut Txn, M, &str) -> Result<()>;

impl<M: Message + Default + 'static> TaskQueue<M> {
    pub const fn new(table: &'static str) -> Self {
        Self { table, give_up: |_, _, _| Ok(()) }
    }

    /// Sets the callback for a task that panicked or used up its attempts, so that anyone waiting can be notified. The
    /// callback runs in the transaction that turns the task into a dead letter.
    #[must_use]
    pub const fn on_giving_up(self, give_up: GiveUp<M>) -> Self {
        Self { give_up, ..self }
    }

    /// A limit that makes a consumer wait while this queue has at least `tasks` tasks.
    pub const fn backlog(&self, tasks: usize) -> Backlog {
        Backlog { table: self.table, tasks }
    }

    /// Queues a task. A task with the same id is replaced, and is cancelled if it is running.
    pub fn enqueue(&self, txn: &mut Txn, program: &ProgramName, id: &str, input: &M) -> Result<()> {
        put(
            txn,
            Key::new(program, self.table).text(id),
            input.encode_to_vec().into(),
            telemetry::traceparent(),
        )
    }

    /// Like [`TaskQueue::enqueue`], for this replica's part of work on a whole project.
    pub fn enqueue_for_project(
        &self,
        txn: &mut Txn,
        project: &ProjectName,
        id: &str,
        input: &M,
    ) -> Result<()> {
        let key = Key::of_project_tasks(project, self.table).text(id);
        put(txn, key, input.encode_to_vec().into(), telemetry::traceparent())
    }

    /// Whether a task is waiting or running.
    pub fn is_queued(&self, store: &Store, program: &ProgramName, id: &str) -> Result<bool> {
        Ok(store.get::<()>(&Key::new(program, self.table).text(id))?.is_some())
    }

    pub fn is_queued_for_project(&self, txn: &Txn, project: &ProjectName, id: &str) -> Result<bool> {
        Ok(txn.get::<()>(&Key::of_project_tasks(project, self.table).text(id))?.is_some())
    }

    /// Removes a task, if there is one, and cancels it if it is running.
    pub fn cancel(&self, txn: &mut Txn, program: &ProgramName, id: &str) {
        txn.delete(Key::new(program, self.table).text(id));
        txn.changes_tasks = true;
    }

    /// Runs tasks, oldest first, until `stopping` fires.
    pub(crate) fn run<F: Future<Output = Result<(), Status>> + Send + 'static>(
        &self,
        store: Store,
        workers: usize,
        stopping: CancellationToken,
        work: impl Fn(Task<M>) -> F + Send + Sync + 'static,
    ) -> impl Future<Output = Result<()>> + Send + 'static {
        store.register_queue(self.table);
        let (table, give_up, work) = (self.table, self.give_up, Arc::new(work));
        async move {
            let mut changes = store.task_changes();
            let mut running: HashMap<u64, (Key, Signals)> = HashMap::new();
            let mut waiting = BTreeMap::new();
            let mut attempts = JoinSet::<Result<u64>>::new();
            while !stopping.is_cancelled() {
                for (number, (key, signals)) in &running {
                    if store.get::<Record>(key)?.is_none_or(|record| record.number != *number) {
                        signals.cancelled.cancel();
                        signals.stop.cancel();
                    }
                }
                let mut has_scanned = false;
                while running.len() < workers.max(1) {
                    // Later tasks have higher numbers, so the table is scanned again only when `waiting` is empty.
                    if waiting.is_empty() && !std::mem::replace(&mut has_scanned, true) {
                        for entry in store.scan_table::<Record>(table) {
                            let (key, record) = entry?;
                            waiting.insert(record.number, key);
                        }
                    }
                    let Some((number, key)) = waiting.pop_first() else { break };
                    let is_due = |record: &Record| record.number == number && !running.contains_key(&number);
                    let Some(record) = store.get(&key)?.filter(is_due) else { continue };
                    let signals =
                        Signals { stop: stopping.child_token(), cancelled: CancellationToken::new() };
                    running.insert(number, (key.clone(), signals.clone()));
                    let span = tracing::info_span!("task", queue = table, trace_id = tracing::field::Empty);
                    telemetry::continue_trace(&span, &record.traceparent);
                    let (store, work) = (store.clone(), work.clone());
                    let queue = Self { table, give_up };
                    attempts.spawn(attempt(store, queue, key, record, signals, work).instrument(span));
                }
                tokio::select! {
                    _ = changes.changed() => {}
                    Some(Ok(ended)) = attempts.join_next() => drop(running.remove(&ended?)),
                    () = stopping.cancelled() => {}
                }
            }
            while attempts.join_next().await.is_some() {}
            Ok(())
        }
    }
}

#[derive(Clone)]
struct Signals {
    stop: CancellationToken,
    cancelled: CancellationToken,
}

/// One attempt at a task.
pub struct Task<M> {
    pub input: M,
    /// The attempt's number. It starts from 1, also after a restart.
    pub attempt: u32,
    /// Fires when the task is cancelled or the server shuts down. The work is dropped soon after.
    pub stop: CancellationToken,
    /// Fires when the task is cancelled, but not at a shutdown, after which the task runs again.
    pub cancelled: CancellationToken,
    key: Key,
    number: u64,
}

impl<M> Task<M> {
    /// Whether the task is still wanted, so that the transaction may store a part of its result.
    pub fn is_current(&self, txn: &Txn) -> Result<bool> {
        let stored = txn.get::<Record>(&self.key)?;
        Ok(!self.stop.is_cancelled() && stored.is_some_and(|record| record.number == self.number))
    }

    /// Ends the task in this transaction. Returns false if the task is no longer wanted; then store no result.
    pub fn finish(&self, txn: &mut Txn) -> Result<bool> {
        let current = self.is_current(txn)?;
        if current {
            txn.delete(self.key.clone());
        }
        Ok(current)
    }
}

async fn attempt<M: Message + Default, F: Future<Output = Result<(), Status>>>(
    store: Store,
    queue: TaskQueue<M>,
    key: Key,
    record: Record,
    signals: Signals,
    work: Arc<impl Fn(Task<M>) -> F>,
) -> Result<u64> {
    let Signals { stop, cancelled } = signals;
    let number = record.number;
    let is_queued = |stored: Option<Record>| stored.is_some_and(|stored| stored.number == number);
    let mut backoff = Backoff::default();
    let mut reason = String::from("its input cannot be read");
    for attempt in 1..=MAX_ATTEMPTS {
        let Ok(input) = M::decode(record.input.clone()) else { break };
        let task = Task {
            input,
            attempt,
            stop: stop.clone(),
            cancelled: cancelled.clone(),
            key: key.clone(),
            number,
        };
        let overdue = stop.cancelled().then(|()| tokio::time::sleep(STOP_GRACE_PERIOD));
        let outcome = tokio::select! {
            outcome = AssertUnwindSafe(async { work(task).await }).catch_unwind() => outcome,
            () = overdue => return Ok(number),
        };
        if stop.is_cancelled() || !is_queued(store.get(&key)?) {
            return Ok(number);
        }
        match outcome {
            Ok(Err(status)) => reason = status.message().to_owned(),
            Ok(Ok(())) | Err(_) => {
                reason = "its worker panicked or did not finish it".into();
                break;
            }
        }
        tracing::warn!(attempt, reason, "a task will be tried again");
        if stop.run_until_cancelled(backoff.wait()).await.is_none() {
            return Ok(number);
        }
    }
    let mut txn = store.begin().await;
    if is_queued(txn.get(&key)?) {
        txn.delete(key.clone());
        if let Ok(input) = M::decode(record.input.clone())
            && let Err(error) = (queue.give_up)(&mut txn, input, &reason)
        {
            tracing::error!(%error, "the failure of a task could not be reported");
        }
        let message =
            bus::Message { traceparent: record.traceparent, payload: record.input, ..Default::default() };
        DeadLetter { task_key: key.0, ..DeadLetter::new(queue.table, reason, message) }.store(&mut txn)?;
    }
    txn.commit().await?;
    Ok(number)
}

/// Returns once the tasks that a store's queues hold now have ended or been replaced.
pub(crate) async fn until_current_tasks_end(store: &Store) -> Result<()> {
    let mut backoff = Backoff::default();
    for table in store.queues() {
        let numbers =
            store.scan_table::<Record>(table).map(|entry| entry.map(|(key, task)| (key, task.number)));
        for (key, number) in numbers.collect::<Result<Vec<_>>>()? {
            while store.get::<Record>(&key)?.is_some_and(|task| task.number == number) {
                backoff.wait().await;
            }
        }
    }
    Ok(())
}
