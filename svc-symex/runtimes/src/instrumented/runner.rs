//! Runs generated tests through a `Toolchain`, and turns the responses of its agent into observations for the search.

use std::time::{Duration, Instant};

use inquest_manifest::Tree;
use inquest_proto::v1::TestCommand;
use inquest_stacktrace::{Frame, Trace};
use inquest_symex_calls::{
    Error as RunnerError, Observation, ProjectAnalysis, Replacements, RunOptions, Runner, TargetFailure,
};
use inquest_symex_search::Outcome;

use super::agent::{AgentPool, Response, RunStatus};
use super::frames::{self, Functions};
use super::sites::Sites;
use super::toolchain::Toolchain;
use crate::context::AGENT_COMMAND;
use crate::prepare::given_build;
use crate::{Artifact, Error, Request, RunnerOptions, TestLanguage, Workspace, prepare};

/// The limit on instrumented source per commit. In a larger repository, the files far from the report get no probes.
const MAX_INSTRUMENTED_BYTES: usize = 6 << 20;

/// Runs generated tests at one commit, for any language that has a [`Toolchain`].
pub(crate) struct InstrumentedRunner<T> {
    // Fields drop in order: the processes must end before their directory is deleted.
    agents: AgentPool,
    artifact: Artifact,
    language: &'static dyn TestLanguage,
    toolchain: T,
    functions: Functions,
    /// The probe sites, or `None` until a run needs instrumented code.
    sites: Option<Sites>,
    /// The files of the report's frames.
    reported: Vec<String>,
    /// Whether a test that fails to load may trigger a build. This is false once the report's code has been loaded.
    can_recover: bool,
}

/// Sets up a commit's toolchain and dependencies for generated tests. If `builds` is false, only the manifest's own
/// build command runs, and the `Toolchain` builds just what its tests need.
pub(crate) fn prepare_for_agent(
    workspace: Workspace,
    RunnerOptions { manifest, report, cancel }: RunnerOptions,
    program: &str,
    builds: bool,
) -> Result<Artifact, Error> {
    let mut test = TestCommand { command: format!("{AGENT_COMMAND}{program}"), ..TestCommand::default() };
    test.skip_build = !builds && given_build(manifest, &test).is_none();
    prepare(workspace, Request { manifest, test: &test, report, cancel })
}

impl<T: Toolchain> InstrumentedRunner<T> {
    pub(crate) fn new(language: &'static dyn TestLanguage, artifact: Artifact, toolchain: T) -> Self {
        let (agents, functions, reported) = Default::default();
        Self { agents, artifact, language, toolchain, functions, sites: None, reported, can_recover: true }
    }

    fn production_files(&self) -> Vec<String> {
        let source = &self.artifact.workspace.source;
        let mut files: Vec<String> =
            source.paths().iter().filter(|it| self.toolchain.is_production_code(it)).cloned().collect();
        let shared = |a: &str, b: &str| a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count();
        files.sort_by_cached_key(|path| {
            let nearness = self.reported.iter().map(|reported| shared(path, reported)).max();
            (
                self.reported.iter().position(|it| it == path).unwrap_or(usize::MAX),
                std::cmp::Reverse(nearness),
            )
        });
        let mut remaining = MAX_INSTRUMENTED_BYTES as i64;
        files.retain(|path| {
            remaining -=
                source.resolve(path).and_then(|it| it.metadata().ok()).map_or(0, |it| it.len() as i64);
            remaining > 0
        });
        files
    }

    fn instrument(&mut self) -> Result<&mut Sites, Error> {
        if self.sites.is_none() {
            let (mut sites, files) = (Sites::default(), self.production_files());
            self.agents.stop_all();
            self.toolchain.instrument(&mut self.artifact, &files, &self.reported, &mut sites)?;
            self.sites = Some(sites);
        }
        Ok(self.sites.get_or_insert_default())
    }

    fn response(&mut self, test: &str, run_options: RunOptions) -> Result<Response, Error> {
        let started = Instant::now();
        let launch = match self.toolchain.launch(&mut self.artifact, test, run_options)? {
            Ok(launch) => launch,
            Err(reason) => return Ok(Response { text: reason, ..Response::of(RunStatus::Refused) }),
        };
        let compiling = started.elapsed();
        let mut response = self.agents.ask(&self.artifact, &launch, run_options, T::AGENT_LIMITS)?;
        if response.end == RunStatus::Unloadable
            && std::mem::take(&mut self.can_recover)
            && self.toolchain.recover(&mut self.artifact)
        {
            response = self.agents.ask(
                &self.artifact,
                &launch,
                RunOptions { is_fresh: true, ..run_options },
                T::AGENT_LIMITS,
            )?;
        }
        response.waiting += compiling;
        Ok(response)
    }

    /// Parses the failure that an agent printed, keeping only the frames in production code and in the test.
    fn failure(&mut self, response: &Response) -> Option<Trace> {
        let (language, source) = (self.language, &self.artifact.workspace.source);
        let mut trace =
            inquest_stacktrace::parse(&response.text).ok().filter(|it| it.format == language.format())?;
        trace.threads.clear();
        for frames in trace.related.iter_mut().map(|it| &mut it.frames).chain([&mut trace.frames]) {
            let own = |frame: &Frame| {
                let path = &*self.toolchain.locate(frame)?;
                let (file, function) = match frame.line {
                    _ if self.toolchain.is_generated_test(path) => (language.test_file(), "test".to_owned()),
                    Some(line) if source.has(path) && self.toolchain.is_production_code(path) => {
                        (path, self.functions.name_at(source, path, line))
                    }
                    _ => return None,
                };
                Some(Frame {
                    file: file.to_owned(),
                    function,
                    line: frame.line,
                    in_app: Some(true),
                    ..Frame::default()
                })
            };
            *frames = frames::from_first_panic(frames).iter().filter_map(own).collect();
        }
        Some(trace)
    }

    fn outcome(&mut self, response: &Response) -> Outcome {
        let language = self.language;
        let failure = match response.end {
            RunStatus::Passed => return Outcome::Exited(0),
            RunStatus::TimedOut => return Outcome::TimedOut,
            _ => self.failure(response),
        };
        let mut trace = match (&response.end, failure) {
            (RunStatus::Stopped(outcome), None) => return outcome.clone(),
            (RunStatus::Failed | RunStatus::Unloadable | RunStatus::Stopped(_), Some(trace)) => trace,
            (end, _) => {
                let kind = if *end == RunStatus::Refused { "a compiler's error" } else { "a failure" };
                let message = response.text.lines().next().unwrap_or_default().to_owned();
                Trace { format: language.format(), kind: kind.to_owned(), message, ..Trace::default() }
            }
        };
        if trace.frames.is_empty() {
            trace.frames.push(Frame {
                file: language.test_file().to_owned(),
                in_app: Some(true),
                ..Frame::default()
            });
        }
        trace.bound();
        Outcome::Failed(Box::new(trace))
    }
}

/// Adds the likely cause to a build error: the first line of the log that mentions an error, or else the last line.
fn with_cause(error: Error) -> RunnerError {
    let cause = error.log().lines().find(|line| line.contains("error")).or(error.log().lines().last());
    match error.is_caused_by_commit() {
        true => format!("{error}: {}", cause.unwrap_or_default()).into(),
        false => error.into(),
    }
}

impl<T: Toolchain> Runner for InstrumentedRunner<T> {
    fn target_failure(&mut self, report: &Trace) -> Option<TargetFailure> {
        let own = frames::in_commit(report, &mut self.artifact, &mut self.toolchain, &mut self.functions);
        let target_failure = TargetFailure::new(&own, &self.artifact.workspace.source, self.language)?;
        self.reported = target_failure.production_frames().map(|(frame, _)| frame.file.clone()).collect();
        Some(target_failure)
    }

    fn analyse(
        &mut self,
        target_failure: &TargetFailure,
        tests: &[String],
        time: Duration,
    ) -> Result<ProjectAnalysis, RunnerError> {
        let (files, end) = (self.production_files(), Instant::now() + time);
        let mut analysis = self
            .toolchain
            .collect_seeds(&mut self.artifact, target_failure, tests, &files, end)
            .map_err(with_cause)?;
        // Loading may trigger the project's build, which must run before probes are inserted.
        if let Some(test) = self.toolchain.loading_test(target_failure) {
            let response = self.response(&test, RunOptions { timeout: time, ..RunOptions::default() })?;
            let cause = || {
                self.artifact.advice(response.text.as_bytes()).or(response
                    .text
                    .lines()
                    .next()
                    .map(str::to_owned))
            };
            analysis.load_error = (response.end != RunStatus::Passed)
                .then(|| cause().unwrap_or("it does not load in time".to_owned()));
        }
        self.can_recover = false;
        let started = Instant::now();
        analysis.approaches = self.instrument().map_err(with_cause)?.set_target(target_failure);
        self.toolchain.build(&mut self.artifact, target_failure, &mut analysis).map_err(with_cause)?;
        analysis.building_time = started.elapsed();
        Ok(analysis)
    }

    fn is_ready(&mut self, test: &str) -> bool {
        self.toolchain.is_ready(test)
    }

    fn compile(&mut self, tests: &[String], run_options: RunOptions) -> Result<(), RunnerError> {
        if run_options.lines {
            self.instrument()?;
        }
        self.toolchain.compile(&mut self.artifact, tests, run_options.is_exact).map_err(with_cause)
    }

    fn solve(&mut self, test: &str, time: Duration) -> Result<Vec<Replacements>, RunnerError> {
        Ok(self.toolchain.solve(&mut self.artifact, test, time)?)
    }

    fn restart(&mut self) -> Result<(), RunnerError> {
        self.agents.stop_all();
        Ok(())
    }

    fn run(&mut self, test: &str, run_options: RunOptions) -> Result<Observation, RunnerError> {
        if run_options.lines {
            self.instrument()?;
        }
        let recording = run_options.output.then(|| self.language.with_value_recording(test)).flatten();
        let response =
            self.response(recording.as_deref().unwrap_or(test), run_options).map_err(with_cause)?;
        let mut observation = Observation {
            waiting: response.waiting,
            output: response.output.clone(),
            ..Observation::of(self.outcome(&response))
        };
        let test_file = self.language.test_file();
        let last = observation.outcome.failure().and_then(|trace| trace.exceptions().last());
        observation.failing_line =
            last.and_then(|(_, it)| it.frames.iter().rfind(|frame| frame.file == test_file)?.line);
        if let Some(sites) = &self.sites {
            sites.read(&response.hits, &response.comparisons, &mut observation);
            if run_options.lines {
                let source = &self.artifact.workspace.source;
                // An agent that dies with its test returns no coverage, so use the lines in the trace instead.
                let frames = observation
                    .outcome
                    .failure()
                    .filter(|_| response.hits.is_empty())
                    .map_or(&[][..], |it| &it.frames);
                let shown = frames
                    .iter()
                    .filter(|it| it.file != test_file)
                    .filter_map(|it| Some((&it.file, it.line?)));
                observation.lines = sites.lines(&response.hits, shown, |path, line| {
                    self.functions.qualified_name_at(source, path, line)
                });
            }
        }
        let message = observation.outcome.failure().map(|trace| &trace.message);
        tracing::trace!(test, outcome = %observation.outcome, message_of_exception = message, "a generated test ran");
        Ok(observation)
    }
}
