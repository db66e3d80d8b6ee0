//! Starts and supervises the processes under test. They run in their own network namespace, so their ports are fixed.
//! All connections to them go through proxies.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use inquest_platform::{Connection, Server, ServerConfig, lock};

use super::args::{Args, Bus};
use super::proxy::Proxies;
use crate::server::command;

const SERVICES: [&str; 5] = ["ingest", "bucket", "symex", "localize", "commitsearch"];
const NATS_PORTS: [u16; 3] = [4222, 4223, 4224];
const FIRST_PORT: u16 = 7000;
/// The offset from a process's port to the port of its proxy.
const PROXY_PORT_OFFSET: u16 = 10_000;
/// The offset from a process's port to its second port: HTTP for Inquest, and cluster routes for NATS.
const SECOND_PORT_OFFSET: u16 = 2000;
const TOKEN: &str = "the-administrator-of-this-run";
const RESTART_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Deployment {
    pub(super) proxies: Proxies,
    /// The mount point of a small file system for Inquest's data.
    disk: PathBuf,
    directory: PathBuf,
    inquest: PathBuf,
    nats: Option<String>,
    ingest_ports: Vec<u16>,
    nodes: Arc<Mutex<Vec<Node>>>,
}

struct Node {
    name: String,
    command: Command,
    child: Option<Child>,
    is_held_down: bool,
}

impl Deployment {
    pub(super) async fn start(args: &Args, inquest: &Path, directory: &Path) -> Result<Self> {
        let (disk, proxies, mut commands) = (directory.join("disk"), Proxies::default(), Vec::new());
        fs::create_dir(&disk)?;
        let size = format!("size={}m", 512 + args.reports / 50);
        run(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "disk"]).arg(&disk))?;
        let urls = NATS_PORTS.map(|port| format!("nats://127.0.0.1:{}", port + PROXY_PORT_OFFSET)).join(",");
        let nats = (args.bus == Bus::Nats).then_some(urls);
        let mut process = |name: String, words: &[&str], port: u16| {
            let mut call = command(inquest);
            call.args(words).arg("--data").arg(disk.join(&name)).env("INQUEST_REPOSITORIES", directory);
            call.args([
                format!("--grpc=127.0.0.1:{port}"),
                format!("--http=127.0.0.1:{}", port + SECOND_PORT_OFFSET),
            ]);
            call.env("INQUEST_INVESTIGATIONS_PER_HOUR", "200").env("INQUEST_ADMIN_TOKEN", TOKEN);
            call.env("INQUEST_ADVERTISE", format!("127.0.0.1:{}", port + PROXY_PORT_OFFSET))
                .env("INQUEST_ORDINAL", &name);
            call.env("INQUEST_REPLICAS", args.replicas.to_string())
                .envs(nats.iter().map(|urls| ("INQUEST_NATS", urls)));
            call.env("INQUEST_NATS_COPIES", "3").env("INQUEST_NATS_WAIT", "5m");
            commands.push((name, call, port));
        };
        let replicas = if nats.is_some() { args.replicas } else { 1 };
        match nats {
            None => process("all".into(), &["up"], FIRST_PORT),
            Some(_) => {
                let all =
                    SERVICES.iter().flat_map(|service| (0..replicas).map(move |ordinal| (service, ordinal)));
                for ((service, ordinal), port) in all.zip(FIRST_PORT..) {
                    process(format!("{service}-{ordinal}"), &["serve", service], port);
                }
            }
        }
        let routes =
            NATS_PORTS.map(|port| format!("nats://127.0.0.1:{}", port + SECOND_PORT_OFFSET)).join(",");
        for port in NATS_PORTS.into_iter().filter(|_| nats.is_some()) {
            let (name, mut call) = (format!("nats-{port}"), Command::new("nats-server"));
            call.args(["-js", "-a", "127.0.0.1", "-p", &port.to_string(), "-n", &name, "--routes", &routes]);
            call.args([
                "--cluster",
                &format!("nats://127.0.0.1:{}", port + SECOND_PORT_OFFSET),
                "--cluster_name",
                "site",
            ]);
            call.args(["--no_advertise", "-sd"]).arg(directory.join(&name));
            commands.push((name, call, port));
        }
        let mut nodes = Vec::new();
        for (name, mut command, port) in commands {
            proxies.forward(port + PROXY_PORT_OFFSET, port).await?;
            command.stdout(Stdio::null()).stderr(File::create(directory.join(&name).with_extension("log"))?);
            let child = Some(command.spawn().with_context(|| format!("cannot start {name}"))?);
            nodes.push(Node { name, command, child, is_held_down: false });
        }
        let nodes = Arc::new(Mutex::new(nodes));
        tokio::spawn(supervise(nodes.clone()));
        let ingest_ports = (0..replicas).map(|ordinal| FIRST_PORT + ordinal + PROXY_PORT_OFFSET).collect();
        Ok(Self {
            proxies,
            disk,
            directory: directory.to_owned(),
            inquest: inquest.to_owned(),
            nats,
            ingest_ports,
            nodes,
        })
    }

    pub(super) fn names(&self) -> Vec<String> {
        lock(&self.nodes).iter().map(|node| node.name.clone()).collect()
    }

    fn token(&self) -> Result<String> {
        if self.nats.is_some() {
            return Ok(TOKEN.into());
        }
        let credentials: serde_json::Value =
            serde_json::from_slice(&fs::read(self.disk.join("all/credentials.json"))?)?;
        Ok(credentials["token"].as_str().context("there is no token")?.into())
    }

    /// Returns a connection to each replica of ingest.
    pub(super) fn connections(&self) -> Result<Vec<Connection>> {
        let connect = |port| Ok(inquest_platform::connect(&format!("127.0.0.1:{port}"), &self.token()?)?);
        self.ingest_ports.iter().map(connect).collect()
    }

    /// Runs a client command, and returns its standard output. It uses another thread, so that the proxies keep
    /// running.
    pub(super) async fn call(&self, words: &[&str]) -> Result<String> {
        let mut call = command(&self.inquest);
        call.args(words).env("INQUEST_SERVER", format!("127.0.0.1:{}", self.ingest_ports[0]));
        call.env("INQUEST_TOKEN", self.token()?).current_dir(&self.directory);
        inquest_platform::blocking(move || run(&mut call)).await
    }

    /// Kills a process with SIGKILL. It is not restarted until [`Self::recover`] is called.
    pub(super) fn kill(&self, name: &str) {
        for node in lock(&self.nodes).iter_mut().filter(|node| node.name == name) {
            node.is_held_down = true;
            node.stop();
        }
    }

    pub(super) fn fill_disk(&self) -> Result<()> {
        let mut ballast = File::create(self.disk.join("ballast"))?;
        let _ = std::io::copy(
            &mut std::io::repeat(0),
            &mut std::io::BufWriter::with_capacity(1 << 20, &mut ballast),
        );
        ensure!(inquest_platform::free_bytes(&self.disk)? < 16 << 20, "the disk did not fill");
        Ok(())
    }

    pub(super) fn recover(&self) {
        let _ = fs::remove_file(self.disk.join("ballast"));
        lock(&self.nodes).iter_mut().for_each(|node| node.is_held_down = false);
    }

    /// Connects the benchmark itself to the bus. The embedded bus allows only one process, so its server is killed
    /// first.
    pub(super) async fn join_bus(&self) -> Result<Server> {
        self.kill("all");
        let data = self.disk.join(if self.nats.is_some() { "intruder" } else { "all" });
        let nats = self.nats.clone().map(Into::into);
        Ok(Server::bind(ServerConfig { name: "intruder".into(), nats, ..ServerConfig::embedded(data) })
            .await?)
    }

    pub(super) fn nats_urls(&self) -> Option<&str> {
        self.nats.as_deref()
    }

    /// Returns each process's name and resident memory in MiB.
    pub(super) fn memory(&self) -> Vec<(String, u64)> {
        let measure = |node: &Node| crate::load::usage::memory(node.child.as_ref()?.id(), "VmRSS").ok();
        lock(&self.nodes).iter().filter_map(|node| Some((node.name.clone(), measure(node)?))).collect()
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        self.names().iter().for_each(|name| self.kill(name));
        let _ = Command::new("umount").arg("--lazy").arg(&self.disk).status();
    }
}

impl Node {
    fn stop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// Restarts every process that has exited, as a kubelet would.
async fn supervise(nodes: Arc<Mutex<Vec<Node>>>) {
    loop {
        tokio::time::sleep(RESTART_INTERVAL).await;
        for node in lock(&nodes).iter_mut().filter(|node| !node.is_held_down) {
            if node.child.as_mut().is_none_or(|child| !matches!(child.try_wait(), Ok(None))) {
                node.child = node.command.spawn().ok();
            }
        }
    }
}

pub(super) fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?)
}
