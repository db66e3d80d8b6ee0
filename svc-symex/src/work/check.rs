//! Runs a user's own test on a snapshot, as often as asked.

use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use inquest_proto::v1::{CheckResult, Target, TestCommand, Trace, check_result};
use inquest_runtimes::Artifact;
use inquest_sandbox::Exit;
use inquest_stacktrace::Format;
use inquest_symex_search::{Executor, Input, Outcome};

use super::output;
use crate::execute::{ArtifactExecutor, Details, Listing};
use crate::{Builder, Failure};

/// Exit statuses that skip a commit: 125 as in `git bisect run`, and the shell's 126 and 127 for a command that it
/// cannot run or find.
const SKIP_STATUSES: [i32; 3] = [125, 126, 127];
/// What a shell adds to the number of the signal that ended a command.
const SIGNAL_BASE: i32 = 128;

/// Builds the snapshot and runs the test `rounds` times. Each round starts from the tree as the build left it.
pub fn check(
    builder: &Builder,
    snapshot: &[u8],
    target: &Target,
    test: &TestCommand,
    rounds: u32,
    cancel: &AtomicBool,
) -> Result<CheckResult, Failure> {
    let (report, rounds) = (target.report.as_ref(), rounds.max(1) as usize);
    let is_native =
        report.and_then(|report| Format::from_name(&report.format)).is_some_and(Format::is_native);
    let mut results = Vec::<CheckResult>::new();
    loop {
        let build_start = SystemTime::now();
        let artifact = builder.for_test(snapshot, target.manifest.as_ref(), test, report, cancel)?;
        let executor = ArtifactExecutor::new(&artifact, is_native, cancel);
        let mut executor = executor.map_err(Failure::io("prepare", artifact.scratch()))?;
        let listing =
            (rounds > results.len() + 1).then(|| Listing::of(artifact.root(), build_start).ok()).flatten();
        let is_restored = || listing.as_ref().is_some_and(|it| it.restore(artifact.root()).unwrap_or(false));
        loop {
            let result = run_once(&mut executor, &artifact)?;
            // A test that hangs or skips the commit would do the same in later rounds.
            let is_last = result.outcome() == check_result::Outcome::Skipped || results.len() + 1 == rounds;
            results.push(result);
            if is_last {
                return Ok(CheckResult { later_rounds: results.split_off(1), ..results.remove(0) });
            } else if !is_restored() {
                break;
            }
        }
    }
}

fn run_once(executor: &mut ArtifactExecutor, artifact: &Artifact) -> Result<CheckResult, Failure> {
    let run = executor.execute(&Input::default()).map_err(|error| match error.downcast() {
        Ok(sandbox) => Failure::Sandbox(*sandbox),
        Err(other) => Failure::Internal(other.to_string()),
    })?;
    let Details { exit, traces, log } = &executor.last;
    let exit_code = match exit {
        Exit::Code(code) => *code,
        Exit::Signal(signal) => SIGNAL_BASE + signal,
        Exit::Exceeded(_) | Exit::Cancelled => 0,
    };
    let outcome = match run.outcome {
        Outcome::Exited(0) => check_result::Outcome::Passed,
        Outcome::TimedOut | Outcome::OverLimit(_) => check_result::Outcome::Skipped,
        _ if SKIP_STATUSES.contains(&exit_code) => check_result::Outcome::Skipped,
        Outcome::Exited(_) | Outcome::Failed(_) | Outcome::Killed(_) => check_result::Outcome::Failed,
    };
    let advice = artifact.advice(&run.stdout).filter(|_| outcome != check_result::Outcome::Passed);
    Ok(CheckResult {
        outcome: outcome.into(),
        summary: format!("the test {exit}"),
        log: log.clone(),
        traces: traces.iter().map(|trace| Trace::from(trace).abridged()).collect(),
        exit_code,
        later_rounds: Vec::new(),
        advice: advice.unwrap_or_default(),
        failed_tests: output::failed_tests(&run.stdout),
    })
}
