//! Runs Inquest servers as child processes on free loopback ports.

use std::{
    env,
    ffi::OsStr,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Call, inquest};

/// The longest wait for a server. It allows for a machine that is busy with other tests.
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);
const SERVICES: [&str; 5] = ["ingest", "bucket", "symex", "localize", "commitsearch"];
/// The password of every NATS user in the tests.
pub const NATS_PASSWORD: &str = "secret";
const CLUSTER_TOKEN: &str = "the-administrator-of-this-test";

/// A running `inquest up` or `inquest serve`. It is killed when dropped.
pub struct Process {
    /// The JSON that the server printed when it became ready.
    pub ready: Value,
    call: Call,
    child: Child,
    data: TempDir,
}

impl Process {
    /// Starts a server with a new data directory, and waits until it is ready.
    pub fn start(call: Call) -> Self {
        Self::start_on(call, tempfile::tempdir().expect("a temporary directory"))
    }

    pub fn start_on(call: Call, data: TempDir) -> Self {
        let mut call = call.arg("--json").arg("--data").arg(data.path());
        call.command.args(["--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]).env("INQUEST_LOG", "warn");
        Self::launch(call, data)
    }

    /// Starts a call without adding arguments, and waits for its first line of JSON. `data` is deleted after the
    /// process ends.
    pub fn launch(mut call: Call, data: TempDir) -> Self {
        let (child, ready) = spawn(&mut call.command);
        Self { ready, call, child, data }
    }

    pub fn address(&self, kind: &str) -> &str {
        self.ready[kind].as_str().expect("the server prints its addresses")
    }

    pub fn data(&self) -> &Path {
        self.data.path()
    }

    /// Sets an environment variable for the next restart.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.call.command.env(name, value);
    }

    /// Sends a `GET` request, and returns the response's status and body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let answer = crate::curl(&format!("http://{}{path}", self.address("http")), &[]);
        (answer.status, answer.body)
    }

    /// Kills the process with SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Stops the process with SIGTERM, and returns its exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        self.terminate_while(|_| {})
    }

    /// Like [`Process::terminate`], but calls `meanwhile` after sending the signal.
    pub fn terminate_while(&mut self, meanwhile: impl FnOnce(&Self)) -> Option<i32> {
        let line = format!("kill -TERM {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().expect("sh runs").success());
        meanwhile(self);
        self.child.wait().expect("the server ends").code()
    }

    /// Kills the process if it is running, and restarts it on the same data with new ports.
    pub fn restart(&mut self) {
        self.kill();
        (self.child, self.ready) = spawn(&mut self.call.command);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn spawn(command: &mut Command) -> (Child, Value) {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().expect("inquest starts");
    let mut line = String::new();
    let _ = BufReader::new(child.stdout.as_mut().expect("standard output is piped")).read_line(&mut line);
    match serde_json::from_str(&line) {
        Ok(ready) => (child, ready),
        Err(_) => {
            let _ = child.kill();
            panic!("the server did not get ready: {line:?}, {:?}", child.wait());
        }
    }
}

/// An Inquest installation: one `inquest up` process, or separate processes for the five services.
pub struct Server {
    /// Clients connect to the first process.
    pub processes: Vec<Process>,
    pub token: String,
}

impl Server {
    /// Starts `inquest up` with these extra arguments. It may read repositories in the temporary directory.
    pub fn up(args: &[&str]) -> Self {
        let process =
            Process::start(inquest(["up"].iter().chain(args)).arg("--repositories").arg(env::temp_dir()));
        Self {
            token: process.ready["token"].as_str().expect("up prints a token").to_owned(),
            processes: vec![process],
        }
    }

    /// Starts the five services on a NATS server. `processes` has them in the order of `SERVICES`.
    pub fn cluster(nats_url: &str) -> Self {
        Self::cluster_with(1, |call| call.env("INQUEST_NATS", nats_url))
    }

    /// Starts this many replicas of each of the five services. `set_up` must configure NATS.
    pub fn cluster_with(replicas: u32, set_up: impl Fn(Call) -> Call + Sync) -> Self {
        let start = |service, ordinal: u32| {
            let call = inquest(["serve", service]).env("INQUEST_REPOSITORIES", env::temp_dir());
            let call = call
                .env("INQUEST_REPLICAS", replicas.to_string())
                .env("INQUEST_ORDINAL", ordinal.to_string());
            Process::start(set_up(as_nats_user(call, service).env("INQUEST_ADMIN_TOKEN", CLUSTER_TOKEN)))
        };
        let processes = std::thread::scope(|scope| {
            let all =
                SERVICES.into_iter().flat_map(|service| (0..replicas).map(move |ordinal| (service, ordinal)));
            let starting: Vec<_> =
                all.map(|(service, ordinal)| scope.spawn(move || start(service, ordinal))).collect();
            starting.into_iter().map(|process| process.join().expect("a process starts")).collect()
        });
        Self { processes, token: CLUSTER_TOKEN.to_owned() }
    }

    /// Creates a client command that uses the admin token.
    pub fn client<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Call {
        inquest(args)
            .env("INQUEST_SERVER", self.processes[0].address("grpc"))
            .env("INQUEST_TOKEN", &self.token)
    }

    /// Repeats a client command until its JSON output satisfies `wanted`, and returns that output.
    #[track_caller]
    pub fn await_json(&self, args: &[&str], wanted: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let ran = self.client(args).arg("--json").run();
            if let Some(value) = ran.json_lines().pop().filter(&wanted) {
                return value;
            }
            assert!(started.elapsed() < WAIT_TIMEOUT, "{args:?} never gave what was wanted: {ran:?}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

/// Makes the call log in as the Helm chart's NATS user for a service. A NATS server without users ignores the login.
pub fn as_nats_user(call: Call, service: &str) -> Call {
    call.env("INQUEST_NATS_USER", format!("inquest_{service}")).env("INQUEST_NATS_PASSWORD", NATS_PASSWORD)
}

/// Polls until a condition is true, and panics after a timeout.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < WAIT_TIMEOUT, "the condition never became true");
        std::thread::sleep(Duration::from_millis(100));
    }
}
