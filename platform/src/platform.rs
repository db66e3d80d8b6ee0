//! The handle through which a service reaches everything that it shares with the others.

use std::{
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use futures_util::FutureExt;
use inquest_proto::{
    names::ProgramName,
    v1::{Event, event::Data},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::Status;

use crate::{
    Access, Appended, Archive, Backlog, Blobs, Connection, Error, Group, Registry, Result, Store, Task,
    TaskQueue, Txn,
    bus::{ADVICE, EVENTS, Log, Message, WORK, embedded::EmbeddedLog, jetstream::JetStreamLog},
    consume::{Consumer, Handler, decode},
    folder, lock, nats, outbox,
    store::partition,
    telemetry,
};

const REGISTRY_FORMAT_VERSION: u32 = 1;

#[derive(Clone)]
pub struct Platform {
    pub(crate) events: Arc<dyn Log>,
    pub(crate) work: Arc<dyn Log>,
    advice: Arc<dyn Log>,
    pub(crate) background: TaskTracker,
    pub(crate) failure: Arc<Mutex<Option<String>>>,
    data: PathBuf,
    blobs: Blobs,
    registry: Registry,
    connection: Connection,
    stopping: CancellationToken,
}

impl Platform {
    pub(crate) async fn open(data: &Path, nats_url: Option<&str>, connection: Connection) -> Result<Self> {
        folder::create(data)?;
        let data = data.canonicalize().map_err(Error::io("find", data))?;
        let stopping = CancellationToken::new();
        let (registry, [events, work, advice], blobs): (_, [Arc<dyn Log>; 3], _) = match nats_url {
            Some(url) => {
                let context = nats::connect(url).await?;
                (
                    Registry::on_nats(&context).await?,
                    [
                        Arc::new(JetStreamLog::open(&context, EVENTS).await?),
                        Arc::new(JetStreamLog::open(&context, WORK).await?),
                        Arc::new(JetStreamLog::open(&context, ADVICE).await?),
                    ],
                    Blobs::on_nats(&context).await?,
                )
            }
            // The registry comes first, because its lock keeps a second process off the bus's files.
            None => (
                Registry::local(Store::open(
                    &data.join("registry"),
                    REGISTRY_FORMAT_VERSION,
                    stopping.clone(),
                )?),
                [
                    Arc::new(EmbeddedLog::open(&data.join("bus/events"), EVENTS)?),
                    Arc::new(EmbeddedLog::open(&data.join("bus/work"), WORK)?),
                    Arc::new(EmbeddedLog::open(&data.join("bus/advice"), ADVICE)?),
                ],
                Blobs::in_folder(&data.join("blobs"))?,
            ),
        };
        let (background, failure) = Default::default();
        let platform =
            Self { events, work, advice, background, failure, data, blobs, registry, connection, stopping };
        platform.spawn("the registry's watch", platform.registry.clone().follow_changes());
        platform.spawn("the sweep of blobs", platform.blobs.clone().sweep_regularly());
        Ok(platform)
    }

    /// Opens a service's database, and publishes the events that its transactions emit.
    pub fn open_store(&self, service: &str, format_version: u32) -> Result<Store> {
        let store = Store::open(&self.data.join(service), format_version, self.stopping.clone())?;
        self.spawn("the outbox", outbox::relay(store.clone(), self.events.clone(), EVENTS));
        self.spawn("the outbox of advice", outbox::relay(store.clone(), self.advice.clone(), ADVICE));
        Ok(store)
    }

    /// Opens an archive beside a service's database. `now` is in seconds since 1970.
    pub fn open_archive(&self, service: &str, name: &str, max_bytes: u64, now: u64) -> Result<Archive> {
        Archive::open(&self.data.join(service).join(name), max_bytes, now)
    }

    /// A folder for what a service can make again, such as builds. It may be emptied between runs.
    pub fn cache_folder(&self, service: &str) -> Result<PathBuf> {
        let path = self.data.join("cache").join(service);
        folder::create(&path)?;
        Ok(path)
    }

    pub fn blobs(&self) -> &Blobs {
        &self.blobs
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn access(&self) -> Access {
        Access(self.registry.clone())
    }

    /// Reaches every service, wherever it runs, with this process's own token.
    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// Fires when the server starts to shut down.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Hands every project's events to `handler`, in order, each with effect once. The handler may
    /// block, but it holds up the store's other writers: queue a task for long work. Call this once
    /// for a store.
    pub fn consume_events(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, Data) -> Result<()> + Send + Sync + 'static,
    ) {
        self.consume_events_except(store, "", handler);
    }

    /// As [`Platform::consume_events`], but those with this noun in their type are not even decoded.
    pub fn consume_events_except(
        &self,
        store: &Store,
        noun: &'static str,
        handler: impl Fn(&mut Txn, Data) -> Result<()> + Send + Sync + 'static,
    ) {
        let handler = Handler::Each(Box::new(move |txn, message| {
            let event = Event::from_cloud_event(&message.payload)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            event.data.map_or(Ok(()), |data| handler(txn, data))
        }));
        let consumer = Consumer::new(store, &self.events, EVENTS, handler);
        self.spawn("the consumer of events", Consumer { ignored_noun: noun, ..consumer }.run());
    }

    /// As [`Platform::consume_events`], for what [`Txn::advise`] has sent.
    pub fn consume_advice<M: prost::Message + Default>(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, M) -> Result<()> + Send + Sync + 'static,
    ) {
        let handler = Handler::Each(Box::new(move |txn, message| handler(txn, decode(message)?)));
        self.spawn("the consumer of advice", Consumer::new(store, &self.advice, ADVICE, handler).run());
    }

    /// Queues a message for the one service that consumes work, and returns once it is stored.
    /// A repeat of a non-empty `id` within ten minutes is not queued again.
    pub async fn submit_work(
        &self,
        program: &ProgramName,
        id: &str,
        work: &impl prost::Message,
    ) -> Result<Appended> {
        let message = Message {
            id: id.to_owned(),
            subject: format!("{}.{}", WORK.subject_prefix, partition(program)),
            traceparent: telemetry::traceparent(),
            payload: work.encode_to_vec().into(),
        };
        self.work.append(message.checked()?).await
    }

    /// As [`Platform::consume_events`], for submitted work.
    pub fn consume_work<M: prost::Message + Default>(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, M) -> Result<()> + Send + Sync + 'static,
    ) {
        self.consume_work_in_groups(store, None, move |txn, group| {
            while let Some((work, cause)) = group.take()? {
                cause.in_scope(|| handler(txn, work))?;
            }
            Ok(())
        });
    }

    /// As [`Platform::consume_work`], for a handler that adds up the messages that wait together
    /// before it writes. It takes as many as suit one transaction, and gets the rest in the next. If
    /// it fails, it gets them again one by one.
    pub fn consume_work_in_groups(
        &self,
        store: &Store,
        backlog: Option<Backlog>,
        handler: impl Fn(&mut Txn, &mut Group<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        let consumer = Consumer::new(store, &self.work, WORK, Handler::Groups(Box::new(handler)));
        self.spawn("the consumer of work", Consumer { backlog, ..consumer }.run());
    }

    /// Runs a queue's tasks, up to `workers` at once. `work` ends a task with [`Task::finish`]; after
    /// an error it is called again, so return one only for what may pass, such as a peer that is down.
    pub fn run_tasks<M, F>(
        &self,
        store: &Store,
        queue: &TaskQueue<M>,
        workers: usize,
        work: impl Fn(Task<M>) -> F + Send + Sync + 'static,
    ) where
        M: prost::Message + Default + 'static,
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        self.supervise("a task queue", queue.run(store.clone(), workers, self.stopping.clone(), work));
    }

    /// Runs `work` in the background, and drops it at shutdown. If it fails, the server stops: a
    /// restart from what is stored is safer than going on without a part.
    pub fn spawn(&self, what: &'static str, work: impl Future<Output = Result<()>> + Send + 'static) {
        let until_shutdown = self.stopping.clone().run_until_cancelled_owned(work);
        self.supervise(what, until_shutdown.map(|ended| ended.unwrap_or(Ok(()))));
    }

    pub(crate) fn supervise(
        &self,
        what: &'static str,
        work: impl Future<Output = Result<()>> + Send + 'static,
    ) {
        let (failure, stopping) = (self.failure.clone(), self.stopping.clone());
        self.background.spawn(async move {
            let cause = match AssertUnwindSafe(work).catch_unwind().await {
                Ok(Ok(())) => return,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it panicked".to_owned(),
            };
            lock(&failure).get_or_insert(format!("{what} stopped: {cause}"));
            stopping.cancel();
        });
    }
}
