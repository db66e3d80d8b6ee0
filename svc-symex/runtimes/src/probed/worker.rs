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
use crate::channel::{Channel, Silence};
use crate::{Artifact, Error};

/// A compiled language may have one agent for each batch of tests.
const MAX_WORKERS: usize = 6;
/// A test has this much longer when the agent first sees what it loads.
const LOADING_TIME: Duration = Duration::from_secs(20);
/// An agent may end a slow test with this signal, which is `SIGALRM`.
const ALARM: i32 = 14;

/// How long a language's agents are kept, and waited for.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// Tests leave caches and registrations behind, so an agent is replaced after this many.
    pub runs: u32,
    /// An agent that can end a slow test by itself has this much longer to say so.
    pub grace: Duration,
}

impl Patience {
    pub(crate) const USUAL: Self = Self { runs: 5000, grace: Duration::from_millis(100) };
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum End {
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
pub(super) struct Answer {
    pub end: End,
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
pub(super) struct Workers(Vec<Worker>);

struct Worker {
    command: Vec<String>,
    channel: Channel,
    runs: u32,
    loaded: HashSet<String>,
}

impl Answer {
    pub(super) fn of(end: End) -> Self {
        let (text, hits, comparisons, output, waiting) = Default::default();
        Self { end, text, hits, comparisons, output, waiting }
    }
}

impl Workers {
    pub(super) fn stop_all(&mut self) {
        self.0.clear();
    }

    pub(super) fn ask(
        &mut self,
        artifact: &Artifact,
        launch: &Launch,
        wants: Wants,
        patience: Patience,
    ) -> Result<Answer, Error> {
        let started = Instant::now();
        let found =
            self.0.iter().position(|worker| worker.command == launch.command).map(|at| self.0.remove(at));
        let mut worker = match found.filter(|worker| !wants.is_fresh && worker.runs < patience.runs) {
            Some(worker) => worker,
            None => {
                let mut command = artifact.command();
                command.args(&launch.command).current_dir(artifact.root().join(&launch.directory));
                Worker {
                    command: launch.command.clone(),
                    channel: Channel::open(command)?,
                    runs: 0,
                    loaded: HashSet::new(),
                }
            }
        };
        worker.runs += 1;
        // Loading is asked for by itself, so that a test which hangs does not get the time for it.
        let is_new = worker.loaded.insert(launch.loads.clone());
        let loaded = if is_new { worker.channel.ask(&launch.loads, LOADING_TIME).map(drop) } else { Ok(()) };
        let waiting = started.elapsed();
        let has_begun = loaded.is_ok();
        let line = loaded.and_then(|()| worker.channel.ask(&launch.request, wants.timeout + patience.grace));
        let answer = match line.map(|line| serde_json::from_slice::<Answer>(&line)) {
            Ok(Ok(answer)) => {
                self.0.push(worker);
                self.0.drain(..self.0.len().saturating_sub(MAX_WORKERS));
                answer
            }
            Ok(Err(_)) => Answer {
                text: "the test has written to its agent's channel".to_owned(),
                ..Answer::of(End::Failed)
            },
            Err(Silence::TimedOut) => Answer::of(End::TimedOut),
            Err(Silence::Ended) => worker.ended(has_begun)?,
        };
        Ok(Answer { waiting, ..answer })
    }
}

impl Worker {
    /// `has_begun` tells that the agent was there to be given the test.
    fn ended(mut self, has_begun: bool) -> Result<Answer, Error> {
        const PATIENCE: Duration = Duration::from_secs(2);
        const NOT_FOUND: i32 = 127;
        // A test may only have closed the channel.
        let started = Instant::now();
        while self.channel.child.try_wait()?.is_none() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.channel.child.kill();
        let (exit, text) = (self.channel.child.wait()?, self.channel.last_words());
        let end = match exit {
            Exit::Code(NOT_FOUND) if self.runs == 1 => {
                let problem = format!(
                    "`{}` is not installed; put it on PATH, or open its directory with --read-only",
                    self.command[0]
                );
                return Err(Error::Request(problem));
            }
            Exit::Code(0) if has_begun => End::Passed,
            Exit::Code(0) => {
                return Ok(Answer {
                    text: "it ends before the test has run".to_owned(),
                    ..Answer::of(End::Failed)
                });
            }
            // It may not have got as far as the code under test, so it cannot count as passing.
            Exit::Code(code) if text.trim().is_empty() => {
                return Ok(Answer {
                    text: format!("it exits with status {code}"),
                    ..Answer::of(End::Failed)
                });
            }
            Exit::Code(_) => End::Failed,
            Exit::Exceeded(limit) => End::Stopped(Outcome::of_limit(limit)),
            Exit::Signal(ALARM) => End::TimedOut,
            Exit::Signal(signal) => End::Stopped(Outcome::Killed(signal)),
            Exit::Cancelled => End::TimedOut,
        };
        Ok(Answer { text, ..Answer::of(end) })
    }
}
