//! What the tests of several crates need: a real NATS server, and ways to send and await events.
//! These functions panic where a test should fail.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use inquest_proto::v1::{Event, WatchEventsRequest, event::Data, event_service_client::EventServiceClient};
use tempfile::TempDir;
use tonic::Streaming;

use crate::{
    NatsConfig, Platform, Store,
    bus::{EVENTS, Topic, WORK, jetstream::JetStreamLog},
    ids,
    nats::Nats,
    outbox,
};

/// The timeout for waits in tests. It is long enough for a machine that is busy with other tests.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(180);
const CONFIG_FILE: &str = "nats.conf";

/// Publishes an event as another service would.
pub async fn publish(platform: &Platform, data: Data) {
    let message = outbox::message(ids::random(), data).expect("the event is valid");
    platform.log(EVENTS).append(message).await.expect("the bus takes the event");
}

/// Opens an extra store, for a test that simulates another service.
pub fn store(platform: &Platform, name: &str) -> Store {
    platform.open_store(&platform.data.join(name), &platform.store_options(1)).expect("the store is new")
}

/// A watch of a project's events, starting at the oldest.
pub struct Events(Streaming<Event>);

impl Events {
    pub async fn of(platform: &Platform, project: &str) -> Self {
        let parent = format!("projects/{project}/programs/-");
        let request = WatchEventsRequest { parent, from_oldest: true, ..Default::default() };
        Self(
            EventServiceClient::new(platform.connection())
                .watch_events(request)
                .await
                .expect("a watch")
                .into_inner(),
        )
    }

    /// The next event of a kind such as `bucket.created`. Other events are skipped.
    pub async fn next(&mut self, noun_and_verb: &str) -> Data {
        let wanted = async {
            loop {
                let event = self.0.message().await.expect("the watch goes on").expect("the watch goes on");
                if let Some(data) = event.data.filter(|data| data.noun_and_verb() == noun_and_verb) {
                    return data;
                }
            }
        };
        tokio::time::timeout(TEST_TIMEOUT, wanted).await.unwrap_or_else(|_| panic!("no {noun_and_verb} came"))
    }
}

/// `nats-server` with JetStream on a free loopback port. It ends when this is dropped.
pub struct NatsServer {
    pub url: String,
    process: Child,
    directory: TempDir,
}

impl NatsServer {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// Three servers that form a cluster.
    pub fn cluster() -> [Self; 3] {
        Self::cluster_with_config("")
    }

    /// Like [`NatsServer::cluster`], with this text in each server's configuration file.
    pub fn cluster_with_config(config: &str) -> [Self; 3] {
        let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").expect("a free port"));
        let routes = free.map(|listener| listener.local_addr().expect("an address").to_string());
        let all = routes.each_ref().map(|route| format!("nats://{route}"));
        routes.map(|own| {
            let name = own.replace(['.', ':'], "-");
            Self::with_config(&format!(
                "server_name: n{name}\ncluster {{ name: test, listen: {own:?}, routes: {all:?} }}\n{config}"
            ))
        })
    }

    /// Starts a server with this text as its configuration file.
    pub fn with_config(config: &str) -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        fs::write(directory.path().join(CONFIG_FILE), config).expect("the directory is writable");
        let (process, url) = launch(directory.path(), "-1");
        Self { url, process, directory }
    }

    pub(crate) async fn connect(&self) -> Nats {
        NatsConfig::from(self.url.clone()).connect().await.expect("the server runs")
    }

    /// Creates the work stream with this size limit, as an operator may do before Inquest starts.
    pub async fn size_work_stream(&self, max_bytes: u64) {
        JetStreamLog::open(&self.connect().await, Topic { max_bytes, ..WORK })
            .await
            .expect("the stream is new");
    }

    /// Kills the server, and starts it again on the same port with the same data.
    pub fn restart(&mut self) {
        self.restart_after(|_| {});
    }

    /// Like [`NatsServer::restart`], but calls `change` on the data directory while the server is down.
    pub fn restart_after(&mut self, change: impl FnOnce(&Path)) {
        self.kill();
        change(self.directory.path());
        (self.process, _) = launch(self.directory.path(), self.url.rsplit(':').next().expect("a port"));
    }

    /// The directory that holds the server's streams.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn process_id(&self) -> u32 {
        self.process.id()
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for NatsServer {
    fn drop(&mut self) {
        self.kill();
    }
}

fn launch(directory: &Path, port: &str) -> (Child, String) {
    let spawn = |program| {
        let mut command = Command::new(program);
        command
            .args(["-js", "-a", "127.0.0.1", "-p", port, "-sd"])
            .arg(directory)
            .arg("--config")
            .arg(directory.join(CONFIG_FILE))
            .arg("--ports_file_dir")
            .arg(directory);
        command.stdin(Stdio::null()).stderr(Stdio::null()).spawn()
    };
    // Debian installs it in a directory that is not on an ordinary user's PATH.
    let mut process =
        spawn("nats-server").or_else(|_| spawn("/usr/sbin/nats-server")).expect("nats-server is installed");
    let ports_file = directory.join(format!("nats-server_{}.ports", process.id()));
    let started = Instant::now();
    while started.elapsed() < TEST_TIMEOUT && matches!(process.try_wait(), Ok(None)) {
        let ports = fs::read(&ports_file)
            .ok()
            .and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
        if let Some(url) = ports.as_ref().and_then(|ports| ports["nats"][0].as_str()) {
            return (process, url.to_owned());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    let _ = process.kill();
    panic!("nats-server did not start: {:?}", process.wait());
}
