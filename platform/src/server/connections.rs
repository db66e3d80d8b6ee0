//! Accepts the connections of one port, limits their number, and closes idle connections.
//!
//! At the limit, a new connection evicts a connection of the address that has the most. So clients that open
//! connections and leave them unused cannot lock out other clients.

use std::{
    collections::HashMap,
    io,
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::task::AtomicWaker;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::ConnectionLimits;
use crate::{lock, metrics};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How long an idle client has to close its side after it was asked to.
const CLOSING_TIME: Duration = Duration::from_secs(2);
/// A connection may be evicted once it has been idle for this long.
const EVICTABLE_IDLE_TIME: Duration = Duration::from_millis(500);
/// A connection may also be evicted once it is this old.
const EVICTABLE_AGE: Duration = Duration::from_secs(5);
/// One eviction pass closes at most the connection limit divided by this number.
const EVICTION_DIVISOR: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// The address of a request's client. It is in the extensions of each request that came over the network.
#[derive(Debug, Clone, Copy, Hash)]
pub struct ClientAddress(pub IpAddr);

pub(super) struct Listener {
    socket: TcpListener,
    /// The value of the metric label `source`.
    name: &'static str,
    limits: ConnectionLimits,
    slots: Arc<Semaphore>,
    open: Vec<Arc<Connection>>,
}

/// The state of one open connection.
pub(super) struct Connection {
    pub(super) client: ClientAddress,
    /// Fires when the connection should finish its requests and close, and also when it has closed.
    pub(super) closing: CancellationToken,
    slots: Arc<Semaphore>,
    opened: Instant,
    activity: Mutex<Activity>,
    is_closed: AtomicBool,
    waker: AtomicWaker,
}

#[derive(Clone, Copy)]
struct Activity {
    requests: usize,
    /// When the last request ended.
    idle_since: Instant,
    /// When the client stopped reading its responses, if it has.
    blocked_since: Option<Instant>,
}

/// Keeps a connection from counting as idle.
pub(super) struct ActiveRequest(Arc<Connection>);

/// A TCP stream that fails once the listener has closed its connection.
pub(super) struct Socket {
    stream: TcpStream,
    pub(super) connection: Arc<Connection>,
    is_blocked: bool,
    _slot: OwnedSemaphorePermit,
}

impl Listener {
    pub(super) fn new(socket: TcpListener, name: &'static str, limits: ConnectionLimits) -> Self {
        let slots = Arc::new(Semaphore::new(limits.max_connections));
        Self { socket, name, limits, slots, open: Vec::new() }
    }

    /// Serves each connection in its own task. After `stopping` fires, returns once all connections have closed.
    pub(super) async fn run<F>(mut self, stopping: CancellationToken, serve: impl Fn(Socket) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (tasks, mut sweeps) = (TaskTracker::new(), tokio::time::interval(SWEEP_INTERVAL));
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let accepting = async {
            loop {
                tokio::select! {
                    _ = sweeps.tick() => self.close_idle(),
                    accepted = self.socket.accept() => match accepted {
                        Ok((stream, address)) => {
                            tasks.spawn(serve(self.admit(stream, address.ip(), &stopping).await));
                        }
                        Err(error) => {
                            tracing::debug!(%error, "a connection could not be accepted");
                            tokio::time::sleep(RETRY_PAUSE).await;
                        }
                    },
                }
            }
        };
        stopping.run_until_cancelled(accepting).await;
        drop(self);
        tasks.close();
        tasks.wait().await;
    }

    async fn admit(&mut self, stream: TcpStream, address: IpAddr, stopping: &CancellationToken) -> Socket {
        let slot = loop {
            if self.slots.available_permits() == 0 {
                self.evict();
            }
            if let Ok(Ok(slot)) = tokio::time::timeout(RETRY_PAUSE, self.slots.clone().acquire_owned()).await
            {
                break slot;
            }
        };
        // This fails only if the client has gone already.
        let _ = stream.set_nodelay(true);
        let now = Instant::now();
        let connection = Arc::new(Connection {
            client: ClientAddress(address),
            closing: stopping.child_token(),
            slots: self.slots.clone(),
            opened: now,
            activity: Mutex::new(Activity { requests: 0, idle_since: now, blocked_since: None }),
            is_closed: AtomicBool::new(false),
            waker: AtomicWaker::new(),
        });
        self.open.push(connection.clone());
        Socket { stream, connection, is_blocked: false, _slot: slot }
    }

    fn close_idle(&mut self) {
        self.open.retain(|connection| !connection.is_closed());
        for connection in &self.open {
            match connection.idle_time() {
                idle if idle > self.limits.idle_timeout + CLOSING_TIME => connection.close(),
                idle if idle > self.limits.idle_timeout => connection.closing.cancel(),
                _ => {}
            }
        }
    }

    /// Closes a few connections. It prefers addresses with many connections, then long idle times, then old
    /// connections.
    fn evict(&mut self) {
        self.open.retain(|connection| !connection.is_closed());
        let mut by_address = HashMap::<IpAddr, usize>::new();
        self.open.iter().for_each(|connection| *by_address.entry(connection.client.0).or_default() += 1);
        let ranked = self.open.iter().filter_map(|connection| {
            let (idle, age) = (connection.idle_time(), connection.opened.elapsed());
            let rank = std::cmp::Reverse((by_address[&connection.client.0], idle, age));
            (idle >= EVICTABLE_IDLE_TIME || age >= EVICTABLE_AGE).then_some((rank, connection))
        });
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable_by_key(|(rank, _)| *rank);
        for (_, connection) in ranked.into_iter().take(self.limits.max_connections.div_ceil(EVICTION_DIVISOR))
        {
            metrics::DROPS.with_label_values(&[self.name, "evicted_connection"]).inc();
            connection.close();
        }
    }
}

impl Connection {
    pub(super) fn begin_request(self: &Arc<Self>) -> ActiveRequest {
        lock(&self.activity).requests += 1;
        ActiveRequest(self.clone())
    }

    /// Whether the port has reached its connection limit.
    pub(super) fn is_port_full(&self) -> bool {
        self.slots.available_permits() == 0
    }

    /// How long the connection has had no request, or its client has not read the responses.
    fn idle_time(&self) -> Duration {
        let Activity { requests, idle_since, blocked_since } = *lock(&self.activity);
        blocked_since.or((requests == 0).then_some(idle_since)).map_or(Duration::ZERO, |it| it.elapsed())
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    fn close(&self) {
        self.is_closed.store(true, Ordering::Release);
        self.closing.cancel();
        self.waker.wake();
    }
}

impl Drop for ActiveRequest {
    fn drop(&mut self) {
        let mut activity = lock(&self.0.activity);
        activity.requests -= 1;
        activity.idle_since = Instant::now();
    }
}

impl Socket {
    fn check_open(&self, context: &Context<'_>) -> io::Result<()> {
        self.connection.waker.register(context.waker());
        if self.connection.is_closed() { Err(io::ErrorKind::ConnectionAborted.into()) } else { Ok(()) }
    }

    fn note_write<T>(&mut self, written: Poll<T>) -> Poll<T> {
        if self.is_blocked != written.is_pending() {
            self.is_blocked = written.is_pending();
            lock(&self.connection.activity).blocked_since = self.is_blocked.then(Instant::now);
        }
        written
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.connection.close();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_open(context)?;
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_open(context)?;
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.check_open(context)?;
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl tonic::transport::server::Connected for Socket {
    type ConnectInfo = ClientAddress;

    fn connect_info(&self) -> ClientAddress {
        self.connection.client
    }
}
