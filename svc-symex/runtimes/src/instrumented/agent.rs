//! Manages the agent processes and sends tests to them.
//!
//! An agent responds to each request with a line of JSON. An agent that hangs or dies is replaced.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use inquest_sandbox::Exit;
use inquest_symex_calls::{Operand, RunOptions};
use inquest_symex_search::Outcome;
use serde::Deserialize;

use super::Launch;
use crate::channel::{Channel, NoResponse};
use crate::{Artifact, Error};

/// A compiled language may have one agent for each batch of tests.
const MAX_AGENTS: usize = 6;
/// The timeout for an agent's first load of a test's imports.
const LOADING_TIMEOUT: Duration = Duration::from_secs(20);
/// `SIGALRM`, with which an agent may end a slow test.
const ALARM: i32 = 14;

/// How long a language's agents are reused, and how long to wait for them.
#[derive(Clone, Copy)]
pub(crate) struct AgentLimits {
    /// An agent is replaced after this many runs, because tests leave caches and global state behind.
    pub runs: u32,
    /// The extra time, beyond a test's timeout, for an agent to report that it stopped the test.
    pub grace: Duration,
}

impl AgentLimits {
    pub(crate) const DEFAULT: Self = Self { runs: 5000, grace: Duration::from_millis(100) };
}

/// How a test ended, as far as the agent can tell.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunStatus {
    Passed,
    Failed,
    /// The test failed to load a project file that only a build creates.
    Unloadable,
    TimedOut,
    /// The compiler rejected the test.
    #[serde(skip)]
    Refused,
    /// The agent was killed. Its standard error may show a failure that it could not catch.
    #[serde(skip)]
    Stopped(Outcome),
}

/// An agent's response to one test.
#[derive(Deserialize)]
pub(super) struct Response {
    pub end: RunStatus,
    /// The failure, as the language's runtime prints it.
    #[serde(default)]
    pub text: String,
    /// Each site that ran, with its hit count.
    #[serde(default)]
    pub hits: Vec<(u32, u8)>,
    #[serde(default)]
    pub comparisons: Vec<(u32, Operand, Operand)>,
    #[serde(default)]
    pub output: String,
    #[serde(skip)]
    pub waiting: Duration,
}

/// The running agents, with the most recently used last.
#[derive(Default)]
pub(super) struct AgentPool(Vec<AgentProcess>);

struct AgentProcess {
    command: Vec<String>,
    channel: Channel,
    runs: u32,
    loaded: HashSet<String>,
}

impl Response {
    pub(super) fn of(end: RunStatus) -> Self {
        let (text, hits, comparisons, output, waiting) = Default::default();
        Self { end, text, hits, comparisons, output, waiting }
    }
}

impl AgentPool {
    pub(super) fn stop_all(&mut self) {
        self.0.clear();
    }

    pub(super) fn ask(
        &mut self,
        artifact: &Artifact,
        launch: &Launch,
        run_options: RunOptions,
        limits: AgentLimits,
    ) -> Result<Response, Error> {
        let started = Instant::now();
        let found =
            self.0.iter().position(|agent| agent.command == launch.command).map(|at| self.0.remove(at));
        let mut agent = match found.filter(|agent| !run_options.is_fresh && agent.runs < limits.runs) {
            Some(agent) => agent,
            None => {
                let mut command = artifact.command();
                command.args(&launch.command).current_dir(artifact.root().join(&launch.directory));
                AgentProcess {
                    command: launch.command.clone(),
                    channel: Channel::open(command)?,
                    runs: 0,
                    loaded: HashSet::new(),
                }
            }
        };
        agent.runs += 1;
        // Loading is a separate request, so that a hanging test does not get the loading timeout.
        let is_new = agent.loaded.insert(launch.loads.clone());
        let loaded =
            if is_new { agent.channel.ask(&launch.loads, LOADING_TIMEOUT).map(drop) } else { Ok(()) };
        let waiting = started.elapsed();
        let was_ready = loaded.is_ok();
        let line =
            loaded.and_then(|()| agent.channel.ask(&launch.request, run_options.timeout + limits.grace));
        let response = match line.map(|line| serde_json::from_slice::<Response>(&line)) {
            Ok(Ok(response)) => {
                self.0.push(agent);
                self.0.drain(..self.0.len().saturating_sub(MAX_AGENTS));
                response
            }
            Ok(Err(_)) => Response {
                text: "the test has written to its agent's channel".to_owned(),
                ..Response::of(RunStatus::Failed)
            },
            Err(NoResponse::TimedOut) => Response::of(RunStatus::TimedOut),
            Err(NoResponse::Ended) => agent.ended(was_ready)?,
        };
        Ok(Response { waiting, ..response })
    }
}

impl AgentProcess {
    /// Determines the result after the agent's channel has closed. `was_ready` is true if the agent was sent the test.
    fn ended(mut self, was_ready: bool) -> Result<Response, Error> {
        const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
        const NOT_FOUND: i32 = 127;
        // The test may have closed the channel without ending the process.
        let started = Instant::now();
        while self.channel.child.try_wait()?.is_none() && started.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.channel.child.kill();
        let (exit, text) = (self.channel.child.wait()?, self.channel.recent_stderr());
        let end = match exit {
            Exit::Code(NOT_FOUND) if self.runs == 1 => {
                let problem = format!(
                    "`{}` is not installed; put it on PATH, or name its directory with --read-only",
                    self.command[0]
                );
                return Err(Error::Request(problem));
            }
            Exit::Code(0) if was_ready => RunStatus::Passed,
            Exit::Code(0) => {
                return Ok(Response {
                    text: "it ends before the test has run".to_owned(),
                    ..Response::of(RunStatus::Failed)
                });
            }
            // The test may not have reached the code under test, so it cannot count as passing.
            Exit::Code(code) if text.trim().is_empty() => {
                return Ok(Response {
                    text: format!("it exits with status {code}"),
                    ..Response::of(RunStatus::Failed)
                });
            }
            Exit::Code(_) => RunStatus::Failed,
            Exit::Exceeded(limit) => RunStatus::Stopped(Outcome::of_limit(limit)),
            Exit::Signal(ALARM) => RunStatus::TimedOut,
            Exit::Signal(signal) => RunStatus::Stopped(Outcome::Killed(signal)),
            Exit::Cancelled => RunStatus::TimedOut,
        };
        Ok(Response { text, ..Response::of(end) })
    }
}
