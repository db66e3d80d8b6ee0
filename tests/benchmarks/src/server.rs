//! Runs `inquest up` on loopback, by default with an empty data directory.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use inquest_platform::Connection;
use serde::Deserialize;

/// A running server. It is killed when this value is dropped.
pub(crate) struct Server {
    inquest: PathBuf,
    up: Command,
    process: Child,
    ready: Ready,
    data: PathBuf,
    /// The temporary data directory, unless the caller supplied a directory.
    temporary: Option<tempfile::TempDir>,
}

#[derive(Default, Deserialize)]
struct Ready {
    grpc: String,
    token: String,
    dsn: String,
}

impl Server {
    pub(crate) fn start(inquest: &Path, nats_url: Option<&str>) -> Result<Self> {
        Self::start_with(inquest, &Vec::from_iter(nats_url.into_iter().flat_map(|url| ["--nats", url])))
    }

    /// Starts a server with these extra arguments for `up`.
    pub(crate) fn start_with(inquest: &Path, arguments: &[&str]) -> Result<Self> {
        let data = tempfile::tempdir()?;
        let mut server = Self::start_in(inquest, data.path(), |up| {
            up.args(arguments);
        })?;
        server.temporary = Some(data);
        Ok(server)
    }

    /// Starts a server on a data directory that the caller owns. `set_up` may modify the command.
    pub(crate) fn start_in(inquest: &Path, data: &Path, set_up: impl FnOnce(&mut Command)) -> Result<Self> {
        ensure!(inquest.exists(), "cannot find {}: run `make build`", inquest.display());
        let mut up = command(inquest);
        set_up(up.args(["up", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data"]).arg(data));
        let process = up
            .env("INQUEST_LOG", "warn")
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start `inquest up`")?;
        let mut server = Self {
            inquest: inquest.to_owned(),
            up,
            process,
            ready: Ready::default(),
            data: data.to_owned(),
            temporary: None,
        };
        server.await_ready().map(|()| server)
    }

    /// Kills the server, and restarts it on the same data with new ports.
    pub(crate) fn restart(&mut self) -> Result<()> {
        self.kill();
        self.process = self.up.spawn()?;
        self.await_ready()
    }

    /// Creates an `inquest` command that connects to this server.
    pub(crate) fn client(&self) -> Command {
        let mut call = command(&self.inquest);
        call.env("INQUEST_SERVER", &self.ready.grpc).env("INQUEST_TOKEN", &self.ready.token);
        call
    }

    pub(crate) fn connect(&self) -> Result<Connection> {
        Ok(inquest_platform::connect(&self.ready.grpc, &self.ready.token)?)
    }

    pub(crate) fn dsn(&self) -> &str {
        &self.ready.dsn
    }

    /// Connects with `token` instead of the admin token.
    pub(crate) fn connect_as(&self, token: &str) -> Result<Connection> {
        Ok(inquest_platform::connect(&self.ready.grpc, token)?)
    }

    /// Sends a signal such as `STOP`.
    pub(crate) fn signal(&self, name: &str) -> Result<()> {
        crate::tools::output(Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.process.id())))
            .map(drop)
    }

    /// Shuts the server down gracefully.
    pub(crate) fn stop(mut self) -> Result<()> {
        self.signal("TERM")?;
        ensure!(self.process.wait()?.success(), "the server failed as it stopped");
        Ok(())
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn data(&self) -> &Path {
        &self.data
    }

    fn await_ready(&mut self) -> Result<()> {
        let mut line = String::new();
        BufReader::new(self.process.stdout.as_mut().context("the server has no output")?)
            .read_line(&mut line)?;
        self.ready = serde_json::from_str(&line).context("the server did not get ready")?;
        Ok(())
    }

    fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Creates an `inquest` command without the user's `INQUEST_*` variables, which might select a NATS server or a
/// project.
pub(crate) fn command(inquest: &Path) -> Command {
    let mut command = Command::new(inquest);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("INQUEST_")) {
        command.env_remove(name);
    }
    command.arg("--json").stdin(Stdio::null());
    command
}
