//! Has the symex service build one commit, and run the reproducer or the user's test on it.

use std::time::Duration;

use inquest_commitsearch_engine::{CommitId, MAX_SNAPSHOT_BYTES, Observation};
use inquest_platform::{CancellationToken, ids};
use inquest_proto::internal::run_job;
use inquest_proto::names::ProgramName;
use inquest_proto::v1::job::{Result as JobResult, Work};
use inquest_proto::v1::test_result::Outcome;
use inquest_proto::v1::{CreateJobRequest, Investigation, Job, Target, TestResult, Trace, target};
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;

use crate::repositories::Address;
use crate::{Service, Trial};

/// An old commit's snapshot is needed only until its job has run.
const SNAPSHOT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs one investigation's reproducer.
pub(super) struct Trials<'a> {
    pub(super) service: &'a Service,
    pub(super) program: &'a ProgramName,
    pub(super) investigation: &'a Investigation,
    pub(super) repository: &'a Address,
    /// The commit whose crash `work` expects.
    pub(super) bad: CommitId,
    pub(super) target: Target,
    pub(super) work: Work,
    pub(super) deadline: Instant,
    /// Fires when the result is no longer wanted.
    pub(super) cancelled: &'a CancellationToken,
}

/// Why no commit can be tested now.
pub(super) enum Halt {
    OutOfTime,
    /// The worker lacks what it needs, or the job was stopped.
    Refused(String),
    Call(Status),
}

impl From<Status> for Halt {
    fn from(status: Status) -> Halt {
        Halt::Call(status)
    }
}

impl Trials<'_> {
    pub(super) async fn run(&self, commit: CommitId) -> Result<Trial, Halt> {
        let archive = self.service.repositories.read(self.repository, move |repository| {
            Ok(repository.snapshot(commit, MAX_SNAPSHOT_BYTES)?.tar_gz)
        });
        let archive = match archive.await {
            Ok(archive) => archive,
            Err(error) => return Ok(Trial::new(Observation::Untestable, &error.explain())),
        };
        let stored =
            self.service.platform.blobs().put(self.program.project(), archive, SNAPSHOT_LIFETIME).await;
        let program = Some(target::Program::Snapshot(stored.map_err(Status::from)?));
        let target = Some(Target { program, ..self.target.clone() });
        let job = Job { target, work: Some(self.work.clone()), ..Job::default() };

        // The same id finds the same job after a restart or a new label, so nothing is built twice.
        // Only a job that an earlier revision cancelled has to be made anew.
        for salt in [String::new(), self.investigation.revision.to_string()] {
            let request_id = ids::derived(&[&self.investigation.name, &commit.to_string(), &salt]);
            let request =
                CreateJobRequest { parent: self.program.to_string(), job: Some(job.clone()), request_id };
            match self.finished(request).await?.result {
                Some(JobResult::Ran(ran)) if !ran.results.is_empty() => {
                    return Ok(self.judge(commit, &ran.results[0]).await);
                }
                Some(JobResult::Checked(checked)) => return Ok(checked.into()),
                Some(JobResult::Failure(failure)) => {
                    return Trial::of_failure(failure).map_err(Halt::Refused);
                }
                Some(_) => {
                    return Err(Halt::Refused("a job ended without running the reproducer".to_owned()));
                }
                None => {}
            }
        }
        Err(Halt::Refused("its job was cancelled".to_owned()))
    }

    /// Queues a job and waits for its end. A job that is no longer wanted is cancelled.
    async fn finished(&self, request: CreateJobRequest) -> Result<Job, Halt> {
        let abandoned = self.cancelled.run_until_cancelled(sleep_until(self.deadline));
        let job = run_job(self.service.platform.connection(), request, async {
            abandoned.await;
        });
        let job = timeout_at(self.deadline + CANCEL_TIMEOUT, job).await.map_err(|_| Halt::OutOfTime)?;
        let is_abandoned = self.cancelled.is_cancelled() || Instant::now() >= self.deadline;
        if is_abandoned { Err(Halt::OutOfTime) } else { Ok(job?) }
    }

    /// Whether the functions in which two stacks differ were renamed, extracted or inlined between `commit`
    /// and `bad`. One that both commits have shows that the run went another way.
    async fn is_refactored(&self, commit: CommitId, crash: &Trace, expected: &Trace) -> bool {
        let Some((found, lacking)) = one_frame_apart(crash, expected) else { return false };
        let bad = self.bad;
        let refactored = self.service.repositories.read(self.repository, move |repository| {
            for (commit, function) in [(bad, found), (commit, lacking)] {
                if let Some(function) = function
                    && repository.defines(commit, &function)?
                {
                    return Ok(false);
                }
            }
            Ok(true)
        });
        refactored.await.unwrap_or(false)
    }

    async fn judge(&self, commit: CommitId, result: &TestResult) -> Trial {
        let expected = if let Work::Run(run) = &self.work { run.expected.as_ref() } else { None };
        match (result.outcome(), result.crash.as_ref().zip(expected)) {
            (Outcome::Passed, _) => Trial::new(Observation::Passes, ""),
            (Outcome::Failed, _) => Trial::new(Observation::Fails, ""),
            (Outcome::OtherCrash, Some((crash, expected)))
                if self.is_refactored(commit, crash, expected).await =>
            {
                Trial::new(
                    Observation::Fails,
                    "the same crash, but one function on its stack has another name or place",
                )
            }
            (Outcome::OtherCrash, Some((crash, _))) => {
                let place = crash.frames.first().map_or("an unknown function", |frame| &frame.function);
                Trial::new(
                    Observation::Untestable,
                    &format!("it crashes in another way: {} in {place}", crash.kind),
                )
            }
            (Outcome::OtherCrash, None) => Trial::new(Observation::Untestable, "it crashes in another way"),
            (Outcome::TimedOut | Outcome::Unspecified, _) => {
                Trial::new(Observation::Untestable, "it runs out of time")
            }
        }
    }
}

/// For two crashes of one kind whose stacks differ in one frame, the function that each alone has there.
fn one_frame_apart(a: &Trace, b: &Trace) -> Option<(Option<String>, Option<String>)> {
    let [ours, theirs] =
        [a, b].map(|trace| trace.frames.iter().map(|frame| &frame.function).collect::<Vec<_>>());
    let top = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
    let bottom = ours[top..].iter().rev().zip(theirs[top..].iter().rev()).take_while(|(a, b)| a == b).count();
    // Sharing `main` alone says nothing.
    let is_near = a.kind == b.kind && top + bottom >= 2 && top + bottom + 1 >= ours.len().max(theirs.len());
    let odd = |stack: &[&String]| stack[top..stack.len() - bottom].first().map(|&function| function.clone());
    is_near.then(|| (odd(&ours), odd(&theirs)))
}
