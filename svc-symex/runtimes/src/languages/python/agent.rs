//! Starts the Python agent in the sandbox, and uses it to collect seeds and run tests.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use inquest_proto::v1::TestCommand;
use inquest_stacktrace::{Format, Frame, RelatedStack, Role, Trace};
use inquest_symex_calls::{
    self as calls, ExecutedLines, Observation, ObservedComparison, ProjectAnalysis, ReportFrame, RunOptions,
    Runner, TargetFailure,
};
use inquest_symex_search::Outcome;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::dialect::{Python, TEST_FILE, TEST_PREFIX};
use crate::channel::Channel;
use crate::{Artifact, Error, Request, RunnerOptions, Workspace, prepare};

macro_rules! modules {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../agent/inquest_agent/", $name, ".py")))),*] };
}

const MODULES: [(&str, &str); 24] = modules![
    "__init__" "commands" "django_set_up" "documents" "evidence" "execute" "extract" "guard" "imports" "index" "instrument"
    "lines" "outputs" "plain"
    "project" "record" "replay" "reprs" "samples" "scopes" "server" "state" "survey" "web"
];
/// The subdirectory of the scratch directory for the agent's package.
const DIRECTORY: &str = "python/agent";
const COMMAND: &str = "exec python3 -c 'import sys
if sys.version_info < (3, 9):
    sys.exit(\"tests are generated with Python 3.9 or later, and this is \" + sys.version.split()[0])
sys.path.append(sys.argv.pop())
from inquest_agent.server import main
main()' \"$1\"";
/// The extra time that the agent has to respond, beyond the request's own time limit.
const RESPONSE_GRACE: Duration = Duration::from_secs(30);
const LOADING_TIMEOUT: Duration = Duration::from_secs(30);
/// The agent's forked worker is replaced after this many runs, because tests leave caches and global state behind.
const RUNS_PER_WORKER: u32 = 1000;
/// Projects often initialise on first use, so a worker's first `SLOW_RUNS` runs get at least `SLOW_TIMEOUT`.
const SLOW_RUNS: u32 = 2;
const SLOW_TIMEOUT: Duration = Duration::from_secs(2);
/// A timeout counts as this many runs of its worker, because the interrupted test may have left a lock held.
const RUNS_PER_TIMEOUT: u32 = RUNS_PER_WORKER / 8;
const SIGKILL: i32 = 9;

pub(super) struct Agent {
    // Fields drop in order: the processes must end before their directory is deleted.
    process: Process,
    artifact: Artifact,
}

struct Process {
    channel: Channel,
    runs_in_worker: u32,
    /// The import sections of tests that the process has already loaded.
    warmed: HashSet<String>,
}

#[derive(Deserialize)]
struct SeedsResponse {
    #[serde(flatten)]
    analysis: ProjectAnalysis,
    /// Two lists of code to preload: code that the project needs, and code that only makes tests start faster.
    #[serde(default)]
    preload: [Vec<String>; 2],
    error: Option<String>,
    end: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RunResponse {
    end: String,
    /// The exception chain, from the root cause to the exception that ended the test.
    chain: Vec<Exception>,
    features: Vec<u64>,
    depth: u32,
    agreement: u32,
    comparisons: Vec<ObservedComparison>,
    gaps: Vec<(u64, f64)>,
    types: BTreeMap<String, Vec<String>>,
    lines: Vec<ExecutedLines>,
    output: String,
}

#[derive(Deserialize)]
struct Exception {
    kind: String,
    message: String,
    /// Each frame's path, line and function.
    frames: Vec<(String, u32, String)>,
}

impl Process {
    fn start(artifact: &Artifact) -> Result<Self, Error> {
        let mut command = artifact.command();
        command.arg(artifact.scratch().join(DIRECTORY)).fork_server();
        Ok(Self { channel: Channel::open(command)?, runs_in_worker: 0, warmed: HashSet::new() })
    }
}

impl Agent {
    pub(super) fn start(
        workspace: Workspace,
        RunnerOptions { manifest, report, cancel }: RunnerOptions,
    ) -> Result<Self, Error> {
        let test = TestCommand { command: COMMAND.to_owned(), ..TestCommand::default() };
        let artifact = prepare(workspace, Request { manifest, test: &test, report, cancel })?;
        for (name, source) in MODULES {
            artifact.workspace.write(&format!("{DIRECTORY}/inquest_agent/{name}.py"), source)?;
        }
        Ok(Self { process: Process::start(&artifact)?, artifact })
    }

    fn ask<T: DeserializeOwned>(&mut self, mut request: Value, time: Duration) -> Result<T, calls::Error> {
        request["seconds"] = time.as_secs_f64().into();
        let response = self
            .process
            .channel
            .ask(&request.to_string(), time + RESPONSE_GRACE)
            .map_err(|_| self.describe_stop())?;
        serde_json::from_slice(&response)
            .map_err(|error| format!("Python's answer cannot be read: {error}").into())
    }

    fn describe_stop(&mut self) -> String {
        self.process.channel.child.kill();
        let log = self.process.channel.recent_stderr();
        let cause = self
            .artifact
            .advice(log.as_bytes())
            .or(log.lines().last().map(str::to_owned))
            .map(|it| format!(": {it}"));
        format!("Python stopped{}", cause.unwrap_or_else(|| " answering".to_owned()))
    }

    /// Runs code that all workers inherit. Returns the first failure, or advice if it shows a missing dependency.
    fn preload(
        &mut self,
        sources: &[impl AsRef<str>],
        time: Duration,
    ) -> Result<Option<String>, calls::Error> {
        let sources: Vec<&str> = sources.iter().map(AsRef::as_ref).collect();
        let problem: Option<String> = self.ask(json!({ "do": "preload", "sources": sources }), time)?;
        Ok(problem.map(|problem| self.artifact.advice(problem.as_bytes()).unwrap_or(problem)))
    }
}

impl Runner for Agent {
    fn target_failure(&mut self, report: &Trace) -> Option<TargetFailure> {
        TargetFailure::new(report, &self.artifact.workspace.source, &Python)
    }

    fn analyse(
        &mut self,
        target_failure: &TargetFailure,
        tests: &[String],
        time: Duration,
    ) -> Result<ProjectAnalysis, calls::Error> {
        let context = &target_failure.report.context;
        let frame = |location: ReportFrame| {
            let (known, frame) = (
                context.of_frame(location.position.0, location.position.1),
                location.own.unwrap_or(location.reported),
            );
            let known = known.cloned().unwrap_or_default();
            let is_library =
                regex!(r"-packages[/\\]|[/\\][Ll]ib[/\\]|^<frozen").is_match(&location.reported.file);
            json!({
                "path": location.own.map(|own| &own.file), "function": frame.function, "line": frame.line.unwrap_or(0),
                "source": known.source, "before": known.before, "after": known.after, "variables": known.variables,
                "is_last": location.is_last, "is_library": is_library,
            })
        };
        let places: Vec<Value> =
            target_failure.production_frames().map(|(_, location)| frame(location)).collect();
        let approaches = self.ask(json!({ "do": "aim", "frames": places }), time)?;
        let mut frames: Vec<Value> =
            target_failure.frames().filter(|location| location.is_last).map(frame).collect();
        frames.reverse();
        let request = json!({
            "do": "survey", "frames": frames, "message": target_failure.exception().message, "request": context.request,
            "details": context.details, "tests": tests, "reading_seconds": time.as_secs_f64(),
        });
        // Importing the project does not count against the time for reading its tests.
        let SeedsResponse { mut analysis, preload: [needed, useful], error, end } =
            self.ask(request, time + LOADING_TIMEOUT)?;
        if let Some(error) = error {
            return Err(format!("the project's tests cannot be read: {}", error.trim_end()).into());
        }
        let early_exit = end.map(|end| format!("the process {end} while importing it"));
        analysis.load_error =
            if early_exit.is_some() { early_exit } else { self.preload(&needed, LOADING_TIMEOUT)? };
        self.preload(&useful, time / 4)?;
        analysis.approaches = approaches;
        Ok(analysis)
    }

    fn warm_up(&mut self, test: &str) -> Result<(), calls::Error> {
        let start = test.split_once(TEST_PREFIX).map_or("", |(start, _)| start);
        if self.process.warmed.insert(start.to_owned()) {
            self.preload(&[start], LOADING_TIMEOUT)?;
        }
        Ok(())
    }

    fn restart(&mut self) -> Result<(), calls::Error> {
        self.process.channel.child.kill();
        self.process = Process::start(&self.artifact)?;
        Ok(())
    }

    fn run(&mut self, test: &str, run_options: RunOptions) -> Result<Observation, calls::Error> {
        let RunOptions { timeout, is_fresh, comparisons, types, lines, output, .. } = run_options;
        let fresh = is_fresh || self.process.runs_in_worker >= RUNS_PER_WORKER;
        self.process.runs_in_worker = if fresh { 1 } else { self.process.runs_in_worker + 1 };
        let timeout =
            if self.process.runs_in_worker <= SLOW_RUNS { timeout.max(SLOW_TIMEOUT) } else { timeout };
        let request = json!({ "do": "run", "source": test, "fresh": fresh, "comparisons": comparisons, "types": types, "lines": lines, "output": output });
        let RunResponse { end, chain, features, depth, agreement, comparisons, gaps, types, lines, output } =
            self.ask(request, timeout)?;
        // An asynchronous test has its statements in the nested function `scenario`.
        let is_test = |function: &str| function.starts_with("test_") || function == "scenario";
        let mut frames = chain.last().into_iter().flat_map(|last| &last.frames);
        let failing_line =
            frames.find(|(path, _, function)| path == TEST_FILE && is_test(function)).map(|it| it.1);
        let outcome = match (end.as_str(), trace_of(chain)) {
            ("passed", _) => Outcome::Exited(0),
            ("raised", Some(trace)) => Outcome::Failed(Box::new(trace)),
            ("timed_out", _) => {
                self.process.runs_in_worker += RUNS_PER_TIMEOUT;
                Outcome::TimedOut
            }
            // The worker hung or died, and the agent has discarded it.
            (end, _) => {
                self.process.runs_in_worker = 0;
                let within_limits = if end == "hung" { Outcome::TimedOut } else { Outcome::Killed(SIGKILL) };
                self.process.channel.child.take_exceeded_limit().map_or(within_limits, Outcome::of_limit)
            }
        };
        let message =
            outcome.failure().map(|trace| trace.related.last().map_or(&trace.message, |it| &it.message));
        tracing::trace!(test, %outcome, message_of_exception = message, depth, agreement, "a generated test ran");
        Ok(Observation {
            failing_line,
            features,
            depth,
            agreement,
            comparisons,
            gaps,
            types,
            lines,
            output,
            ..Observation::of(outcome)
        })
    }
}

fn trace_of(chain: Vec<Exception>) -> Option<Trace> {
    let frame = |(file, line, function): (String, u32, String)| Frame {
        function,
        file,
        line: Some(line).filter(|line| *line > 0),
        in_app: Some(true),
        ..Frame::default()
    };
    let mut stacks = chain.into_iter().map(|Exception { kind, message, frames }| RelatedStack {
        role: Role::Wrapper,
        title: kind,
        message,
        frames: frames.into_iter().map(frame).collect(),
    });
    let RelatedStack { title: kind, message, frames, .. } = stacks.next()?;
    let mut trace = Trace {
        format: Format::Python,
        kind,
        message,
        frames,
        related: stacks.collect(),
        ..Trace::default()
    };
    trace.bound();
    Some(trace)
}
