//! Submits the jobs that build and run commits, and judges and records each run.

use inquest_commitsearch_engine::{CommitId, FailureMatcher, MAX_SNAPSHOT_BYTES};
use inquest_proto::v1::job::{self, Work};
use inquest_proto::v1::job_failure::Cause;
use inquest_proto::v1::{
    self, CheckResult, Job, RunWork, Target, TestInput, TestResult, check_result, test_result,
};
use inquest_stacktrace::{Comparison, Match, Trace};

use super::bug::{Bug, Reproducer};
use super::expected::Expected;
use super::history::{History, JudgedRun, RunStatus};
use super::runner::{Halt, JobRunner};

const MAX_JOBS: usize = 600;

/// Tests whether commits show a bug. The proof, the narrowing of the culprit and the fix checks all use it.
pub(crate) struct Tester<'a, 'r> {
    pub(crate) bug: Bug<'a>,
    pub(crate) runner: &'r mut dyn JobRunner,
    pub(crate) matcher: FailureMatcher<'a>,
    pub(crate) history: History,
    /// The failure to look for, once it has been seen at `bad`.
    pub(crate) expected: Option<Expected>,
    /// The reproducer, and the inputs that challenges have added. A commit fails if any of them fails. While the list
    /// is empty, the user's test is run instead.
    pub(crate) inputs: Vec<TestInput>,
    pub(crate) jobs: usize,
}

impl<'a, 'r> Tester<'a, 'r> {
    pub(crate) fn new(bug: Bug<'a>, runner: &'r mut dyn JobRunner) -> Self {
        let (command, files) = match &bug.test {
            Some(test) => (&*test.command, test.files.keys().cloned().collect()),
            None => {
                ("", bug.reproducer.iter().filter_map(Reproducer::test_file).map(str::to_owned).collect())
            }
        };
        let matcher = FailureMatcher::new(bug.repository, bug.bad, command, files);
        Self {
            bug,
            runner,
            matcher,
            history: History::default(),
            expected: None,
            inputs: Vec::new(),
            jobs: 0,
        }
    }

    /// Switches to running the generated reproducer. Returns false if its crash is not the reported one.
    pub(crate) fn adopt_reproducer(&mut self) -> bool {
        let input = self.bug.reproducer.as_ref().and_then(|it| it.result.reproducer.as_ref()?.input.clone());
        let Some((_, crash)) = self.reproducer_target() else { return false };
        self.inputs = vec![input.unwrap_or_default()];
        self.expected = Some(Expected::Reported { trace: crash, background: Vec::new() });
        true
    }

    /// Runs the test or the inputs at a commit up to `runs` times, and records at least one run.
    pub(crate) fn record(&mut self, commit: CommitId, runs: u32) -> Result<(), Halt> {
        self.observe(commit, runs)?
            .into_iter()
            .for_each(|judged_run| self.history.record(commit, judged_run));
        Ok(())
    }

    /// Runs a commit until it has passed `passes` times or has any other result. Returns the run that came closest to
    /// the bug.
    pub(crate) fn run_until_decided(&mut self, commit: CommitId, passes: u32) -> Result<JudgedRun, Halt> {
        while self.history.observation(commit, passes).is_none() {
            self.record(commit, passes - self.history.rate(commit).runs)?;
        }
        self.history.closest(commit).cloned().ok_or_else(unexpected_result)
    }

    /// Runs a commit up to `runs` times without recording the results. Returns at least one result.
    pub(crate) fn observe(&mut self, commit: CommitId, runs: u32) -> Result<Vec<JudgedRun>, Halt> {
        Ok(match self.plan_job(commit, runs)? {
            Err(reason) => vec![JudgedRun::new(RunStatus::Inconclusive, reason)],
            Ok((target, work @ Work::Check(_), runs)) => match self.run_job(commit, target, work, runs)? {
                Ok(job::Result::Checked(mut first)) => {
                    let later = std::mem::take(&mut first.later_rounds);
                    [first]
                        .into_iter()
                        .chain(later)
                        .map(|check| self.judge_check(commit, check))
                        .collect::<Vec<_>>()
                }
                other => vec![other.err().ok_or_else(unexpected_result)?],
            },
            Ok((.., runs)) => {
                let inputs = self.inputs.clone();
                let all = self.run_inputs(commit, &inputs, runs)?;
                all.chunks(inputs.len())
                    .filter_map(|round| round.iter().max_by_key(|it| it.status).cloned())
                    .collect()
            }
        })
    }

    /// Returns the target, the work and the number of rounds for the job that tests a commit. The inner error explains
    /// why the commit cannot be tested.
    pub(crate) fn plan_job(
        &mut self,
        commit: CommitId,
        runs: u32,
    ) -> Result<Result<(Target, Work, u32), String>, Halt> {
        let runs = runs.clamp(1, Job::MAX_ROUNDS);
        let Some(mut test) = self.bug.test.clone().filter(|_| self.inputs.is_empty()) else {
            let (target, crash) = self.reproducer_target().ok_or_else(unexpected_result)?;
            let runs = runs.min((Job::MAX_STACKS / self.inputs.len()) as u32);
            return Ok(Ok((target, Work::Run(work_of(&self.inputs, &crash)), runs)));
        };
        test.files.append(&mut self.matcher.carried_files(commit));
        if let Err(problem) = test.check() {
            return Ok(Err(format!("with the files that a later commit changed, the test {problem}")));
        }
        let report = self.bug.report.map(|report| v1::Trace::from(report).abridged());
        Ok(Ok((
            Target { manifest: self.bug.manifest.clone(), report, ..Target::default() },
            Work::Check(test),
            runs,
        )))
    }

    /// Creates a job and its key.
    pub(crate) fn job(
        &self,
        commit: CommitId,
        target: Target,
        work: Work,
        round_count: u32,
    ) -> (String, Job) {
        // The key includes the number of earlier runs, so that a repeated run is a new job.
        let key = format!("{commit} {} {round_count} {work:?}", self.history.rate(commit).runs);
        (key, Job { target: Some(target), work: Some(work), round_count, ..Job::default() })
    }

    /// Runs the inputs at a commit. Returns one result for each input, round by round, or a single result if the commit
    /// cannot be run.
    pub(crate) fn run_inputs(
        &mut self,
        commit: CommitId,
        inputs: &[TestInput],
        rounds: u32,
    ) -> Result<Vec<JudgedRun>, Halt> {
        let Some((target, crash)) = self.reproducer_target() else { return Err(unexpected_result()) };
        match self.run_job(commit, target, Work::Run(work_of(inputs, &crash)), rounds)? {
            Ok(job::Result::Ran(ran)) if !ran.results.is_empty() => {
                Ok(ran.results.iter().map(|result| self.judge_run(&crash, commit, result)).collect())
            }
            other => Ok(vec![other.err().ok_or_else(unexpected_result)?]),
        }
    }

    /// The build target for the reproducer, and its crash at `bad`. Returns `None` unless that crash is the reported
    /// one.
    pub(crate) fn reproducer_target(&self) -> Option<(Target, Trace)> {
        let reproducer = self.bug.reproducer.as_ref().filter(|it| it.result.r#match() == v1::Match::Same)?;
        Some((reproducer.target.clone(), crash_of(reproducer.result.reproducer.as_ref()?.result.as_ref()?)?))
    }

    /// Runs a job. The inner error means that this commit cannot be built or run, while other commits may work.
    pub(crate) fn run_job(
        &mut self,
        commit: CommitId,
        target: Target,
        work: Work,
        round_count: u32,
    ) -> Result<Result<job::Result, JudgedRun>, Halt> {
        let (key, job) = self.job(commit, target, work, round_count);
        self.submit(commit, &key, job)
    }

    /// Like [`Tester::run_job`], for a job that already has its key.
    pub(crate) fn submit(
        &mut self,
        commit: CommitId,
        key: &str,
        job: Job,
    ) -> Result<Result<job::Result, JudgedRun>, Halt> {
        self.jobs += 1;
        if self.jobs > MAX_JOBS {
            return Err(Halt::TooLong);
        }
        let snapshot = match self.bug.repository.snapshot(commit, MAX_SNAPSHOT_BYTES) {
            Ok(snapshot) => snapshot.tar_gz,
            Err(error) => return Ok(Err(JudgedRun::new(RunStatus::Inconclusive, error.to_string()))),
        };
        let failure = match self.runner.run(key, snapshot, job)? {
            job::Result::Failure(failure) => failure,
            result => return Ok(Ok(result)),
        };
        let status = match failure.cause() {
            Cause::Build => RunStatus::BrokenBuild,
            Cause::Input => RunStatus::Inconclusive,
            _ => return Err(Halt::Refused(failure.message)),
        };
        Ok(Err(JudgedRun { log: failure.log, ..JudgedRun::new(status, failure.message) }))
    }

    pub(crate) fn judge_run(&self, expected: &Trace, commit: CommitId, result: &TestResult) -> JudgedRun {
        use test_result::Outcome;
        match (result.outcome(), crash_of(result)) {
            (Outcome::Passed, _) => JudgedRun::new(RunStatus::Pass, ""),
            (Outcome::Failed | Outcome::OtherCrash, Some(crash)) => {
                let is_hidden = |report| self.matcher.is_hidden_by_report(report, expected, commit, &crash);
                let comparison = match self.bug.report.is_some_and(is_hidden) {
                    true => Comparison::SAME,
                    false => self.matcher.compare_commits(expected, commit, &crash),
                };
                let verb = if crash.format.is_native() { "crashes" } else { "fails" };
                let reason = match comparison.level {
                    Match::Same => String::new(),
                    _ => format!("it {verb} in another way: {}", comparison.difference),
                };
                JudgedRun {
                    trace: Some(crash),
                    ..JudgedRun::new(RunStatus::Failure(comparison.level), reason)
                }
            }
            (Outcome::Stopped, _) => JudgedRun::new(RunStatus::Inconclusive, &result.reason),
            (Outcome::TimedOut, _) => JudgedRun::new(RunStatus::Inconclusive, "it runs out of time"),
            _ => JudgedRun::new(RunStatus::Failure(Match::Unrelated), "it crashes, and shows no stack"),
        }
    }

    fn judge_check(&mut self, commit: CommitId, check: CheckResult) -> JudgedRun {
        let traces: Vec<Trace> = check.traces.iter().map(Trace::from).collect();
        let (status, reason) = match (check.outcome(), &self.expected) {
            // A program may log the reported exception and continue, so that the test does not notice it.
            (check_result::Outcome::Passed, Some(expected @ Expected::Reported { .. }))
                if expected.compare(&self.matcher, commit, &check, &traces).level == Match::Same =>
            {
                (
                    RunStatus::Failure(Match::Same),
                    "the test passes, but prints the reported failure".to_owned(),
                )
            }
            (check_result::Outcome::Failed, Some(expected))
                if expected.is_background(&self.matcher, commit, &traces) =>
            {
                (RunStatus::Pass, "only other tests fail, as they do at the bad revision".to_owned())
            }
            (check_result::Outcome::Passed, _) => (RunStatus::Pass, String::new()),
            (check_result::Outcome::Failed, expected) => {
                let comparison = match expected {
                    Some(expected) => expected.compare(&self.matcher, commit, &check, &traces),
                    None => match Expected::establish(&self.matcher, &self.bug, &check, &traces) {
                        Ok(expected) => {
                            self.expected = Some(expected);
                            Comparison::SAME
                        }
                        Err(difference) => difference,
                    },
                };
                let advice =
                    if check.advice.is_empty() { String::new() } else { format!(". {}", check.advice) };
                let reason = match comparison.level {
                    Match::Same => check.summary,
                    _ => format!("it fails in another way: {}{advice}", comparison.difference),
                };
                (RunStatus::Failure(comparison.level), reason)
            }
            _ if check.advice.is_empty() => (RunStatus::Inconclusive, check.summary),
            _ => (RunStatus::Inconclusive, format!("{}. {}", check.summary, check.advice)),
        };
        let kind = self.expected.iter().flat_map(Expected::traces).next().map(|trace| &trace.kind);
        let trace = traces.iter().find(|trace| Some(&trace.kind) == kind).or(traces.first()).cloned();
        JudgedRun { status, reason, log: check.log, trace }
    }
}

/// Describes a run of the inputs. The job uses the crash only to decide whether to wait for a hang.
pub(crate) fn work_of(inputs: &[TestInput], crash: &Trace) -> RunWork {
    RunWork {
        inputs: inputs.to_vec(),
        expected: Some(crash.into()),
        ignore_lines: true,
        ..RunWork::default()
    }
}

/// The crash of a run. All frames are marked as the program's own, because an instrumented program reports no others.
fn crash_of(result: &TestResult) -> Option<Trace> {
    let mut crash = Trace::from(result.crash.as_ref().filter(|crash| !crash.frames.is_empty())?);
    crash.frames.iter_mut().for_each(|frame| frame.in_app = Some(true));
    Some(crash)
}

fn unexpected_result() -> Halt {
    Halt::Refused("a job ended without running the test".to_owned())
}
