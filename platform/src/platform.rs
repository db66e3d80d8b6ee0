//! The handle through which a service reaches everything that it shares with the others.

use std::{
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use futures_util::FutureExt;
use inquest_proto::{
    events::ResourceKind,
    names::ProgramName,
    v1::{Event, event::Data},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Status, transport::Channel};

use crate::{
    Access, Appended, Archive, Backlog, Blobs, Connection, DamageLog, Error, Group, Memos, Projects,
    Registry, Replica, Result, ServerConfig, Store, Task, TaskQueue, Txn, archive,
    bus::{ADVICE, EVENTS, Log, Message, PEERS, TOPICS, Topic, WORK},
    connection,
    consume::{Consumer, Handler, LogMaintenance, Position, decode, settled},
    directory,
    erasure::{ErasureState, Erasures},
    hosting::Hosting,
    lock, outbox,
    peers::Peers,
    replica::{partition, subject_tokens},
    shared::Shared,
    store, telemetry,
};

/// A service's handle to the bus, the registry, the blobs, its peers and its background tasks.
#[derive(Clone)]
pub struct Platform {
    pub(crate) background: TaskTracker,
    pub(crate) failure: Arc<Mutex<Option<String>>>,
    pub(crate) data: PathBuf,
    pub(crate) peers: Peers,
    pub(crate) hosting: Hosting,
    pub(crate) erasure: ErasureState,
    /// Where browsers and SDKs reach the HTTP routes, without a final slash.
    pub(crate) public_url: Arc<OnceLock<String>>,
    shared: Arc<Shared>,
    replica: Replica,
    stopping: CancellationToken,
}

impl Platform {
    /// Opens the bus, the registry and the blobs. `own` is a channel to this process's gRPC services.
    pub(crate) async fn open(config: &ServerConfig, own: Channel) -> Result<Self> {
        let ServerConfig { name, data, replica, .. } = config;
        directory::create(data)?;
        let data = data.canonicalize().map_err(Error::io("find", data))?;
        directory::refuse_newer(&data, &config.formats)?;
        let stopping = CancellationToken::new();
        let shared = match &config.nats {
            Some(nats) => Shared::connect_with_retries(nats, &DamageLog::of(&data)).await?,
            None => Shared::embedded(&data, &stopping)?,
        };
        let secret = Access(shared.registry.clone()).install_for_service(name, replica.ordinal()).await?;
        let peers =
            Peers::new(shared.registry.clone(), name.clone(), *replica, own, secret, config.tls.clone());
        let (background, failure, hosting, erasure, public_url) = Default::default();
        let (shared, replica) = (Arc::new(shared), *replica);
        let platform = Self {
            background,
            failure,
            data,
            peers,
            hosting,
            erasure,
            public_url,
            shared,
            replica,
            stopping,
        };
        if platform.erasures().pending().await?.is_empty() {
            platform.erasure.caught_up.cancel();
        }
        if let Some(store) = platform.registry().store() {
            platform.spawn("the registry", store.until_failure());
        }
        platform.spawn("the registry's watch", platform.registry().clone().watch_changes());
        platform.spawn("the sweep of memos", platform.memos().clone().sweep_periodically());
        Ok(platform)
    }

    pub(crate) fn log(&self, topic: Topic) -> &Arc<dyn Log> {
        self.shared.log(topic)
    }

    pub(crate) fn damage(&self) -> DamageLog {
        DamageLog::of(&self.data)
    }

    pub(crate) fn store_options(&self, format_version: u32) -> store::Options {
        store::Options::new(format_version, &self.damage(), &self.stopping)
    }

    /// Opens a store whose failure stops the server.
    pub(crate) fn open_store(&self, directory: &Path, options: &store::Options) -> Result<Store> {
        Store::open(directory, options).inspect(|store| self.spawn("a store", store.until_failure()))
    }

    /// Starts `work` once this process has applied the erasures that it missed.
    pub(crate) fn after_erasures<F: Future<Output = Result<()>>>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<()>> + use<F> {
        let (caught_up, stopping) = (self.erasure.caught_up.clone(), self.stopping().clone());
        async move {
            match stopping.run_until_cancelled(caught_up.cancelled()).await {
                Some(()) => work.await,
                None => Ok(()),
            }
        }
    }

    /// Starts publishing the messages in a store's outbox.
    pub(crate) fn relay(&self, store: &Store) {
        for topic in [EVENTS, ADVICE, PEERS] {
            self.spawn(
                "an outbox",
                self.after_erasures(outbox::relay(store.clone(), self.log(topic).clone(), topic)),
            );
        }
    }

    /// Starts measuring the lag of a store whose consumers are not running.
    pub(crate) fn measure_lag(&self, store: &Store) -> Result<()> {
        for topic in TOPICS {
            if store.get::<Position>(&Position::key(topic))?.is_some() {
                let maintenance = LogMaintenance::new(
                    store.clone(),
                    self.log(topic).clone(),
                    topic,
                    self.registry().clone(),
                );
                self.spawn("the lag measurement", maintenance.measure_only().run());
            }
        }
        Ok(())
    }

    /// Opens an archive beside a service's database. `now` is in seconds since 1970.
    pub fn open_archive(&self, service: &str, name: &str, max_bytes: u64, now: u64) -> Result<Archive> {
        let directory = self.data.join(service).join(archive::DIRECTORY).join(name);
        Archive::open(&directory, self.replica, max_bytes, now, self.damage())
            .inspect(|it| self.hosting.add_archive(service, it))
    }

    /// A directory for files that a service can recreate, such as builds. It may be emptied between runs.
    pub fn cache_directory(&self, service: &str) -> Result<PathBuf> {
        let path = self.data.join("cache").join(service);
        directory::create(&path)?;
        Ok(path)
    }

    pub fn blobs(&self) -> &Blobs {
        &self.shared.blobs
    }

    pub fn registry(&self) -> &Registry {
        &self.shared.registry
    }

    pub fn memos(&self) -> &Memos {
        &self.shared.memos
    }

    pub fn projects(&self) -> Projects {
        Projects(self.registry().clone())
    }

    pub fn erasures(&self) -> Erasures {
        Erasures(self.shared.clone())
    }

    pub fn replica(&self) -> Replica {
        self.replica
    }

    /// Where browsers and SDKs reach the HTTP routes, without a final slash.
    pub fn public_url(&self) -> &str {
        self.public_url.get().map_or("", String::as_str)
    }

    pub fn access(&self) -> Access {
        Access(self.registry().clone())
    }

    /// A connection to every service, wherever it runs, with this process's token.
    pub fn connection(&self) -> Connection {
        self.peers.connection(self.peers.own())
    }

    /// Like [`Platform::connection`], with the given token.
    pub fn connection_as(&self, token: &str) -> Result<Connection> {
        connection::with_token(self.peers.own(), token)
    }

    /// A connection to one replica of this process's service.
    pub async fn connection_to_replica(&self, ordinal: u32) -> Result<Connection, Status> {
        Ok(self.peers.connection(self.peers.channel(self.peers.name(), ordinal).await?))
    }

    /// Fires when the server starts to shut down.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// Passes the events of the store's programs to `handler` in order. Each event takes effect exactly once. The
    /// handler may block, but it delays the store's other writers, so queue a task for long work. Call this once per
    /// store.
    pub fn consume_events(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, Data) -> Result<()> + Send + Sync + 'static,
    ) {
        self.consume(self.event_consumer(store, handler));
    }

    /// Like [`Platform::consume_events`], but skips events about the `ignored` kind of resource without decoding them.
    pub fn consume_events_except(
        &self,
        store: &Store,
        ignored: ResourceKind,
        handler: impl Fn(&mut Txn, Data) -> Result<()> + Send + Sync + 'static,
    ) {
        self.consume(Consumer { ignored: Some(ignored), ..self.event_consumer(store, handler) });
    }

    fn event_consumer(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, Data) -> Result<()> + Send + Sync + 'static,
    ) -> Consumer {
        let handler = Handler::Each(Box::new(move |txn, message| {
            let event = Event::from_cloud_event(&message.payload)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            event.data.map_or(Ok(()), |data| handler(txn, data))
        }));
        Consumer::new(store, self.log(EVENTS), EVENTS, handler)
    }

    /// Like [`Platform::consume_events`], for messages from [`Txn::advise`].
    pub fn consume_advice<M: prost::Message + Default>(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, M) -> Result<()> + Send + Sync + 'static,
    ) {
        let handler = Handler::Each(Box::new(move |txn, message| handler(txn, decode(message)?)));
        self.consume(Consumer::new(store, self.log(ADVICE), ADVICE, handler));
    }

    /// Like [`Platform::consume_events`], for messages from [`Txn::publish_to_peers`]. The latest messages may be delivered
    /// again, in their original order.
    pub fn consume_peer_messages<M: prost::Message + Default>(
        &self,
        store: &Store,
        handler: impl Fn(&mut Txn, M) -> Result<()> + Send + Sync + 'static,
    ) {
        // The first replica consumes its own messages without handling them, so that a backup contains its position.
        let (is_sender, subject) =
            (self.replica.is_first(), format!("{}.{}", PEERS.subject_prefix, store.name()));
        let handler =
            Handler::Each(Box::new(move |txn, message| match is_sender || message.subject != subject {
                true => Ok(()),
                false => handler(txn, decode(message)?),
            }));
        self.consume(Consumer::new(store, self.log(PEERS), PEERS, handler));
    }

    fn consume(&self, consumer: Consumer) {
        let Consumer { store, log, topic, .. } = &consumer;
        self.spawn(
            "the maintenance of a log",
            LogMaintenance::new(store.clone(), log.clone(), *topic, self.registry().clone()).run(),
        );
        let consumer = Consumer { message_filters: self.erasure.message_filters.clone(), ..consumer };
        self.spawn("a consumer", self.after_erasures(consumer.run()));
    }

    /// Queues a message for the service that consumes work, and returns once it is stored. A message is not queued if
    /// the same non-empty `id` was used in the last ten minutes.
    pub async fn submit_work(
        &self,
        program: &ProgramName,
        id: &str,
        work: &impl prost::Message,
    ) -> Result<Appended> {
        let message = Message {
            id: id.to_owned(),
            subject: format!("{}.{}", WORK.subject_prefix, subject_tokens(partition(program))),
            traceparent: telemetry::traceparent(),
            payload: work.encode_to_vec().into(),
        };
        self.log(WORK).append(message.checked()?).await
    }

    /// The size of the work queue and its limit, in bytes.
    pub async fn work_bytes(&self) -> Result<(u64, u64)> {
        self.log(WORK).extent().await.map(|extent| (extent.bytes, extent.max_bytes))
    }

    /// Like [`Platform::consume_events`], for submitted work.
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

    /// Like [`Platform::consume_work`], for a handler that aggregates several messages before it writes. The handler
    /// takes as many messages as suit one transaction, and receives the rest in the next transaction. If the handler
    /// fails, it receives the messages again one by one.
    pub fn consume_work_in_groups(
        &self,
        store: &Store,
        backlog: Option<Backlog>,
        handler: impl Fn(&mut Txn, &mut Group<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        let consumer = Consumer::new(store, self.log(WORK), WORK, Handler::Groups(Box::new(handler)));
        self.consume(Consumer { backlog, ..consumer });
        let settling = settled::advance(store.clone(), self.log(WORK).clone(), self.registry().clone());
        self.spawn("the tracking of settled work", settling);
    }

    /// Runs a queue's tasks, up to `workers` at once. `work` ends a task with [`Task::finish`]. After an error `work`
    /// is called again, so return an error only for a temporary failure, such as a peer that is down.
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
        let tasks = queue.run(store.clone(), workers, self.stopping.clone(), work);
        self.supervise("a task queue", self.after_erasures(tasks));
    }

    /// Runs `work` in the background, and drops it at shutdown. If it fails, the server stops, because restarting from
    /// the stored state is safer than running without that component.
    pub fn spawn(&self, what: &'static str, work: impl Future<Output = Result<()>> + Send + 'static) {
        let until_shutdown = self.stopping.clone().run_until_cancelled_owned(work);
        self.supervise(what, until_shutdown.map(|ended| ended.unwrap_or(Ok(()))));
    }

    /// Runs `work` in the background. A shutdown waits for it, so it must end when [`Platform::stopping`] fires.
    pub fn track(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.background.spawn(work);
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
