//! Keeps agents running, and has them run tests.
//!
//! An agent answers each request with a line of JSON. One that hangs or dies is replaced.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use inquest_sandbox::Exit;
use inquest_symex_calls::{Operand, Wants};
use inquest_symex_search::Outcome;
use serde::Deserialize;

use super::Launch;
use crate::channel::{Channel, NoResponse};
use crate::{Artifact, Error};

/// A compiled language may have one agent for each batch of tests.
const MAX_AGENTS: usize = 6;
/// A test has this much longer when the agent first sees what it loads.
const LOADING_TIMEOUT: Duration = Duration::from_secs(20);
/// An agent may end a slow test with this signal, which is `SIGALRM`.
const ALARM: i32 = 14;

/// How long a language's agents are kept, and waited for.
#[derive(Clone, Copy)]
pub(crate) struct AgentLimits {
    /// Tests leave caches and registrations behind, so an agent is replaced after this many.
    pub runs: u32,
    /// An agent that can end a slow test by itself has this much longer to say so.
    pub grace: Duration,
}

impl AgentLimits {
    pub(crate) const DEFAULT: Self = Self { runs: 5000, grace: Duration::from_millis(100) };
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RunStatus {
    Passed,
    Failed,
    /// It failed while loading a file of the project that only a build makes.
    Unloadable,
    TimedOut,
    /// The compiler refused it.
    #[serde(skip)]
    Refused,
    /// The agent ended. What it printed may show a failure that it could not catch.
    #[serde(skip)]
    Stopped(Outcome),
}

#[derive(Deserialize)]
pub(super) struct Response {
    pub end: RunStatus,
    /// The failure, as the language's runtime prints one.
    #[serde(default)]
    pub text: String,
    /// Each site that ran, with how often it did.
    #[serde(default)]
    pub hits: Vec<(u32, u8)>,
    #[serde(default)]
    pub comparisons: Vec<(u32, Operand, Operand)>,
    #[serde(default)]
    pub output: String,
    #[serde(skip)]
    pub waiting: Duration,
}

/// The one that was used last comes last.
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
        wants: Wants,
        limits: AgentLimits,
    ) -> Result<Response, Error> {
        let started = Instant::now();
        let found =
            self.0.iter().position(|agent| agent.command == launch.command).map(|at| self.0.remove(at));
        let mut agent = match found.filter(|agent| !wants.is_fresh && agent.runs < limits.runs) {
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
        // Loading is asked for by itself, so that a test which hangs does not get the time for it.
        let is_new = agent.loaded.insert(launch.loads.clone());
        let loaded =
            if is_new { agent.channel.ask(&launch.loads, LOADING_TIMEOUT).map(drop) } else { Ok(()) };
        let waiting = started.elapsed();
        let was_ready = loaded.is_ok();
        let line = loaded.and_then(|()| agent.channel.ask(&launch.request, wants.timeout + limits.grace));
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
    /// `was_ready` tells that the agent was there to be given the test.
    fn ended(mut self, was_ready: bool) -> Result<Response, Error> {
        const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
        const NOT_FOUND: i32 = 127;
        // A test may only have closed the channel.
        let started = Instant::now();
        while self.channel.child.try_wait()?.is_none() && started.elapsed() < EXIT_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.channel.child.kill();
        let (exit, text) = (self.channel.child.wait()?, self.channel.recent_stderr());
        let end = match exit {
            Exit::Code(NOT_FOUND) if self.runs == 1 => {
                let problem = format!(
                    "`{}` is not installed; put it on PATH, or open its directory with --read-only",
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
            // It may not have got as far as the code under test, so it cannot count as passing.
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
