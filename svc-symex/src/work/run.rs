//! Runs given tests on a C or C++ program, to collect spectra or for one step of a bisection.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use inquest_proto::v1::test_result::Outcome;
use inquest_proto::v1::{Job, JobProgress, Manifest, RunWork, Spectra, Test, TestResult};
use inquest_stacktrace::{FaultKind, Match, Trace};
use inquest_symex_engine::{Build, Replayer};
use inquest_symex_search::Executor;

use super::spectra::Collector;
use super::{ProgressCallback, RUN_TIMEOUT, output};
use crate::inputs::{FixedArgs, result_of};
use crate::{Executable, Failure};

/// Keeps a suite of hanging tests from holding a worker for hours.
const MAX_MINUTES: u64 = 15;

pub(crate) fn run(
    executable: &Executable,
    manifest: &Manifest,
    work: &RunWork,
    tests: &[Test],
    rounds: u32,
    cancel: &AtomicBool,
    on_progress: ProgressCallback,
) -> Result<(Vec<TestResult>, Option<Spectra>), Failure> {
    let started = Instant::now();
    let fixed_args = FixedArgs::of(manifest);
    let expected = work.expected.as_ref().map(Trace::from);
    let expects_hang = expected.as_ref().is_some_and(|trace| trace.fault() == FaultKind::Hang);
    let open =
        || Replayer::open_with_access(executable.path(), RUN_TIMEOUT, executable.readable(), &manifest.env);
    let (mut replayer, all) = (open()?, tests.len() * rounds.max(1) as usize);
    let mut collector = work.collect_spectra.then(Collector::default);
    let (mut results, mut crashes) = (Vec::<TestResult>::new(), 0);
    for test in tests.iter().cycle().take(all).take_while(|_| !cancel.load(Ordering::Relaxed)) {
        if started.elapsed() > Duration::from_secs(60 * MAX_MINUTES) {
            let done = results.len();
            return Err(Failure::Input(format!(
                "only {done} of {all} tests ran within {MAX_MINUTES} minutes"
            )));
        }
        // Each round gets a new process, and so a different memory layout.
        if !results.is_empty() && results.len().is_multiple_of(tests.len()) {
            replayer = open()?;
        }
        let input = fixed_args.add_to(&test.input.clone().unwrap_or_default());
        let run = if expects_hang { replayer.run_expecting_hang(&input) } else { replayer.run(&input) }?;
        let mut result = result_of(&run.outcome);
        if expects_hang && result.crash.is_some() {
            result.set_outcome(Outcome::Failed);
        }
        if result.outcome() == Outcome::Failed {
            let build = if work.ignore_lines { Build::Other } else { Build::Reported };
            if let Some((expected, crash)) = expected.as_ref().zip(run.outcome.failure()) {
                let level = replayer.compare(expected, crash, build).level;
                result.set_match(level.into());
                if level == Match::Unrelated {
                    result.set_outcome(Outcome::OtherCrash);
                }
            }
            crashes += 1;
            result.crash.take_if(|_| crashes > Job::MAX_STACKS);
        }
        if work.record_output && result.outcome() == Outcome::Passed {
            let printed =
                replayer.execute(&input).map_err(|error| Failure::Internal(error.to_string()))?.stdout;
            let printed = printed.escape_ascii().to_string().replace("\\n", "\n");
            result.output = output::abridged(&format!("exit status {}\n{printed}", result.exit_code));
        }
        if let (Some(collector), Outcome::Passed | Outcome::Failed) = (&mut collector, result.outcome()) {
            collector.add(&test.name, result.outcome() == Outcome::Failed, run.lines);
        }
        results.push(result);
        on_progress(JobProgress {
            run_count: results.len() as u64,
            test_count: all as u32,
            activity: "running tests".to_owned(),
            ..JobProgress::default()
        });
    }
    Ok((results, collector.map(|collector| collector.finish(executable)).transpose()?))
}
