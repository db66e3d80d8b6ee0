//! Runs generated tests against code into which probes have been written.
//!
//! All that does not depend on the language is here: `frames` finds a report's frames in the commit, `sites` adds the
//! probes and reads what they recorded, `survey` and `calls` gather what a search starts from, and `batches` and `shapes`
//! let a compiled language run many tests for each compilation. A [`Toolchain`] adds
//! how its language's tests are read, built and started.

pub(crate) mod batches;
pub(crate) mod calls;
mod frames;
pub(crate) mod placement;
pub(crate) mod requests;
pub(crate) mod shapes;
pub(crate) mod sites;
pub(crate) mod survey;
mod worker;

use std::time::{Duration, Instant};

use inquest_manifest::Tree;
use inquest_proto::v1::TestCommand;
use inquest_stacktrace::{Frame, Trace};
use inquest_symex_calls::{Aim, Error as Stop, Observation, Replacements, Runner, Survey, Wants};
use inquest_symex_search::Outcome;

use self::frames::Functions;
use self::sites::Sites;
pub(crate) use self::worker::Patience;
use self::worker::{Answer, End, Workers};
use crate::prepare::{AGENT_COMMAND, given_build};
use crate::{Artifact, Error, Request, Scripting, Setting, Workspace, in_repository, prepare};

/// What the probes of one commit may cover. In a larger repository, the files far from the report have none.
const MAX_INSTRUMENTED_BYTES: usize = 6 << 20;

pub(crate) trait Toolchain {
    const PATIENCE: Patience = Patience::USUAL;

    fn scripting(&self) -> &'static dyn Scripting;

    /// Whether a file is source code of the product, and no test, dependency or output of a build.
    fn is_product(&self, path: &str) -> bool;

    /// Gives the frames in files that a build makes the places in their sources. `own` tells the path in the repository.
    fn map_to_sources(
        &mut self,
        _artifact: &mut Artifact,
        _frames: Vec<&mut Frame>,
        _own: &dyn Fn(&str) -> Option<String>,
    ) {
    }

    /// `files` are those of the product, the nearest to the report first.
    fn survey(
        &mut self,
        artifact: &mut Artifact,
        aim: &Aim,
        tests: &[String],
        files: &[String],
        end: Instant,
    ) -> Result<Survey, Error>;

    /// Adds probes to these files. `reported` are those of the report's frames.
    fn instrument(
        &mut self,
        artifact: &mut Artifact,
        files: &[String],
        reported: &[String],
        sites: &mut Sites,
    ) -> Result<(), Error>;

    /// Builds the instrumented code before a search. It may change how the survey's tests ask to be built.
    fn build(&mut self, _artifact: &mut Artifact, _aim: &Aim, _survey: &mut Survey) -> Result<(), Error> {
        Ok(())
    }

    /// A test that only loads the report's code, if loading can fail.
    fn loading_test(&self, _aim: &Aim) -> Option<String> {
        None
    }

    /// Tries to make what a test could not load. Tells whether that is worth another run.
    fn recover(&mut self, _artifact: &mut Artifact) -> bool {
        false
    }

    fn is_ready(&mut self, _test: &str) -> bool {
        true
    }

    fn compile(&mut self, _artifact: &mut Artifact, _tests: &[String], _is_exact: bool) -> Result<(), Error> {
        Ok(())
    }

    fn solve(
        &mut self,
        _artifact: &mut Artifact,
        _test: &str,
        _time: Duration,
    ) -> Result<Vec<Replacements>, Error> {
        Ok(Vec::new())
    }

    /// The inner error is the compiler's reason for refusing the test.
    fn launch(
        &mut self,
        artifact: &mut Artifact,
        test: &str,
        wants: Wants,
    ) -> Result<Result<Launch, String>, Error>;

    /// The path in the repository of a frame that an agent has printed.
    fn locate(&mut self, frame: &Frame) -> Option<String> {
        in_repository(&frame.file).map(str::to_owned)
    }

    /// Whether a file in a stack stands for the generated test.
    fn is_generated_test(&self, path: &str) -> bool;
}

/// How one test is run.
pub(crate) struct Launch {
    /// The agent's command line, and the directory of the repository in which it runs.
    pub command: Vec<String>,
    pub directory: String,
    pub request: String,
    /// What the test loads. An agent gets more time when it first sees this.
    pub loads: String,
}

/// How long an agent waits for the work that a test leaves behind. A run that may decide a verdict waits longer.
pub(crate) fn lingering(wants: Wants) -> Duration {
    Duration::from_millis(if wants.is_exact && !wants.lines { 1500 } else { 10 })
}

pub(crate) struct Probed<T> {
    // The processes must be gone before their directory is, so the order of these two matters.
    workers: Workers,
    artifact: Artifact,
    toolchain: T,
    functions: Functions,
    /// There are none until a run needs them.
    sites: Option<Sites>,
    /// The files of the report's frames.
    reported: Vec<String>,
    /// Once the report's code is known to load, a test that does not load is no reason for a build.
    may_recover: bool,
}

/// Gives a commit its toolchain and its dependencies. Unless `builds`, only a build that the manifest spells out is run,
/// and the toolchain builds just what its tests need.
pub(crate) fn provided(
    workspace: Workspace,
    Setting { manifest, report, cancel }: Setting,
    program: &str,
    builds: bool,
) -> Result<Artifact, Error> {
    let mut test = TestCommand { command: format!("{AGENT_COMMAND}{program}"), ..TestCommand::default() };
    test.skip_build = !builds && given_build(manifest, &test).is_none();
    prepare(workspace, Request { manifest, test: &test, report, cancel })
}

impl<T: Toolchain> Probed<T> {
    pub(crate) fn new(artifact: Artifact, toolchain: T) -> Self {
        let (workers, functions, reported) = Default::default();
        Self { workers, artifact, toolchain, functions, sites: None, reported, may_recover: true }
    }

    fn product_files(&self) -> Vec<String> {
        let source = &self.artifact.workspace.source;
        let mut files: Vec<String> =
            source.paths().iter().filter(|it| self.toolchain.is_product(it)).cloned().collect();
        let shared = |a: &str, b: &str| a.split('/').zip(b.split('/')).take_while(|(a, b)| a == b).count();
        files.sort_by_cached_key(|path| {
            let nearness = self.reported.iter().map(|reported| shared(path, reported)).max();
            (
                self.reported.iter().position(|it| it == path).unwrap_or(usize::MAX),
                std::cmp::Reverse(nearness),
            )
        });
        let mut room = MAX_INSTRUMENTED_BYTES as i64;
        files.retain(|path| {
            room -= source.resolve(path).and_then(|it| it.metadata().ok()).map_or(0, |it| it.len() as i64);
            room > 0
        });
        files
    }

    fn instrument(&mut self) -> Result<&mut Sites, Error> {
        if self.sites.is_none() {
            let (mut sites, files) = (Sites::default(), self.product_files());
            self.workers.stop_all();
            self.toolchain.instrument(&mut self.artifact, &files, &self.reported, &mut sites)?;
            self.sites = Some(sites);
        }
        Ok(self.sites.get_or_insert_default())
    }

    fn answer(&mut self, test: &str, wants: Wants) -> Result<Answer, Error> {
        let started = Instant::now();
        let launch = match self.toolchain.launch(&mut self.artifact, test, wants)? {
            Ok(launch) => launch,
            Err(reason) => return Ok(Answer { text: reason, ..Answer::of(End::Refused) }),
        };
        let compiling = started.elapsed();
        let mut answer = self.workers.ask(&self.artifact, &launch, wants, T::PATIENCE)?;
        if answer.end == End::Unloadable
            && std::mem::take(&mut self.may_recover)
            && self.toolchain.recover(&mut self.artifact)
        {
            answer =
                self.workers.ask(&self.artifact, &launch, Wants { is_fresh: true, ..wants }, T::PATIENCE)?;
        }
        answer.waiting += compiling;
        Ok(answer)
    }

    /// The failure that an agent printed, with only the frames in the commit and in the test.
    fn failure(&mut self, answer: &Answer) -> Option<Trace> {
        let (scripting, source) = (self.toolchain.scripting(), &self.artifact.workspace.source);
        let mut trace =
            inquest_stacktrace::parse(&answer.text).ok().filter(|it| it.format == scripting.format())?;
        trace.threads.clear();
        for frames in trace.related.iter_mut().map(|it| &mut it.frames).chain([&mut trace.frames]) {
            let own = |frame: &Frame| {
                let path = &*self.toolchain.locate(frame)?;
                let (file, function) = match frame.line {
                    _ if self.toolchain.is_generated_test(path) => (scripting.test_file(), "test".to_owned()),
                    Some(line) if source.has(path) && self.toolchain.is_product(path) => {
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

    fn outcome(&mut self, answer: &Answer) -> Outcome {
        let scripting = self.toolchain.scripting();
        let failure = match answer.end {
            End::Passed => return Outcome::Exited(0),
            End::TimedOut => return Outcome::TimedOut,
            _ => self.failure(answer),
        };
        let mut trace = match (&answer.end, failure) {
            (End::Stopped(outcome), None) => return outcome.clone(),
            (End::Failed | End::Unloadable | End::Stopped(_), Some(trace)) => trace,
            (end, _) => {
                let kind = if *end == End::Refused { "a compiler's error" } else { "a failure" };
                let message = answer.text.lines().next().unwrap_or_default().to_owned();
                Trace { format: scripting.format(), kind: kind.to_owned(), message, ..Trace::default() }
            }
        };
        if trace.frames.is_empty() {
            trace.frames.push(Frame {
                file: scripting.test_file().to_owned(),
                in_app: Some(true),
                ..Frame::default()
            });
        }
        trace.bound();
        Outcome::Failed(Box::new(trace))
    }
}

/// The first error in a build's log, or else its end, mostly says why it failed.
fn with_cause(error: Error) -> Stop {
    let cause = error.log().lines().find(|line| line.contains("error")).or(error.log().lines().last());
    match error.is_of_commit() {
        true => format!("{error}: {}", cause.unwrap_or_default()).into(),
        false => error.into(),
    }
}

impl<T: Toolchain> Runner for Probed<T> {
    fn aim(&mut self, report: &Trace) -> Option<Aim> {
        let own = frames::in_commit(report, &mut self.artifact, &mut self.toolchain, &mut self.functions);
        let aim = Aim::new(&own, &self.artifact.workspace.source, self.toolchain.scripting())?;
        self.reported = aim.places().map(|(frame, _)| frame.file.clone()).collect();
        Some(aim)
    }

    fn survey(&mut self, aim: &Aim, tests: &[String], time: Duration) -> Result<Survey, Stop> {
        let (files, end) = (self.product_files(), Instant::now() + time);
        let mut survey =
            self.toolchain.survey(&mut self.artifact, aim, tests, &files, end).map_err(with_cause)?;
        // A build may have to come before the probes, which it would not expect.
        if let Some(test) = self.toolchain.loading_test(aim) {
            let answer = self.answer(&test, Wants { timeout: time, ..Wants::default() })?;
            let cause = || {
                self.artifact.advice(answer.text.as_bytes()).or(answer.text.lines().next().map(str::to_owned))
            };
            survey.obstacle =
                (answer.end != End::Passed).then(|| cause().unwrap_or("it does not load in time".to_owned()));
        }
        self.may_recover = false;
        let started = Instant::now();
        survey.approaches = self.instrument().map_err(with_cause)?.aim_at(aim);
        self.toolchain.build(&mut self.artifact, aim, &mut survey).map_err(with_cause)?;
        survey.building_time = started.elapsed();
        Ok(survey)
    }

    fn is_ready(&mut self, test: &str) -> bool {
        self.toolchain.is_ready(test)
    }

    fn compile(&mut self, tests: &[String], wants: Wants) -> Result<(), Stop> {
        if wants.lines {
            self.instrument()?;
        }
        self.toolchain.compile(&mut self.artifact, tests, wants.is_exact).map_err(with_cause)
    }

    fn solve(&mut self, test: &str, time: Duration) -> Result<Vec<Replacements>, Stop> {
        Ok(self.toolchain.solve(&mut self.artifact, test, time)?)
    }

    fn restart(&mut self) -> Result<(), Stop> {
        self.workers.stop_all();
        Ok(())
    }

    fn run(&mut self, test: &str, wants: Wants) -> Result<Observation, Stop> {
        if wants.lines {
            self.instrument()?;
        }
        let recording = wants.output.then(|| self.toolchain.scripting().recording_values(test)).flatten();
        let answer = self.answer(recording.as_deref().unwrap_or(test), wants).map_err(with_cause)?;
        let mut observation = Observation {
            waiting: answer.waiting,
            output: answer.output.clone(),
            ..Observation::of(self.outcome(&answer))
        };
        let test_file = self.toolchain.scripting().test_file();
        let last = observation.outcome.failure().and_then(|trace| trace.exceptions().last());
        observation.failing_line =
            last.and_then(|(_, it)| it.frames.iter().rfind(|frame| frame.file == test_file)?.line);
        if let Some(sites) = &self.sites {
            sites.read(&answer.hits, &answer.comparisons, &mut observation);
            if wants.lines {
                let source = &self.artifact.workspace.source;
                // An agent that ends with its test cannot tell what ran, but the stack shows some of it.
                let frames = observation
                    .outcome
                    .failure()
                    .filter(|_| answer.hits.is_empty())
                    .map_or(&[][..], |it| &it.frames);
                let shown = frames
                    .iter()
                    .filter(|it| it.file != test_file)
                    .filter_map(|it| Some((&it.file, it.line?)));
                observation.lines = sites.lines(&answer.hits, shown, |path, line| {
                    self.functions.qualified_name_at(source, path, line)
                });
            }
        }
        let message = observation.outcome.failure().map(|trace| &trace.message);
        tracing::trace!(test, outcome = %observation.outcome, message_of_exception = message, "a generated test ran");
        Ok(observation)
    }
}
