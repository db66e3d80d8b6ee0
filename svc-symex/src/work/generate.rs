//! Generating tests, for coverage or around a reported crash.

use std::sync::atomic::{AtomicBool, Ordering};

use inquest_proto::v1::test_result::Outcome as Verdict;
use inquest_proto::v1::{GenerateResult, GenerateWork, InputShape, JobProgress, Manifest, Test, TestSuite};
use inquest_symex_engine::{
    self as engine, Control, Input, Likeness, Limits, Options, Outcome, Phase, Replayer,
};

use super::{RUN_TIMEOUT, Report};
use crate::inputs::{FixedArgs, result_of};
use crate::{Executable, Failure, validate};

/// What the engine found, crashes first.
struct Found {
    runs: Vec<(Input, Outcome)>,
    /// Whether the first run reproduces the requested crash.
    reproduced: bool,
    sentences: Vec<String>,
}

/// The result lacks its blobs.
pub(crate) fn generate(
    executable: &Executable,
    manifest: &Manifest,
    work: &GenerateWork,
    threads: usize,
    cancel: &AtomicBool,
    report: Report,
) -> Result<(GenerateResult, TestSuite), Failure> {
    let fixed_args = FixedArgs::of(manifest);
    let options = Options {
        limits: manifest.input.as_ref().map_or_else(Limits::default, limits_of),
        fixed_args: fixed_args.0.clone(),
        seeds: work.seeds.iter().map(|seed| fixed_args.add_to(seed)).collect(),
        jobs: threads,
        ..Options::default()
    };
    let budget = validate::budget(work).map_err(|problem| Failure::Input(format!("the budget {problem}")))?;
    let control =
        Control { budget, cancel, progress: &|progress| report(progress_of(progress)), found: &|_| {} };
    let found = match &work.reproduce {
        Some(trace) => reproduce(executable, &trace.into(), &options, &control)?,
        None => explore(executable, &options, &control)?,
    };

    let test = |(index, (input, outcome))| Test {
        name: format!("test-{}", index + 1),
        input: Some(fixed_args.remove_from(input)),
        result: Some(result_of(&outcome)),
    };
    let tests: Vec<Test> = found.runs.into_iter().take(validate::MAX_TESTS).enumerate().map(test).collect();
    let fails = |test: &&Test| test.result.as_ref().is_some_and(|result| result.outcome() == Verdict::Failed);
    let failing = tests.iter().filter(fails).count();
    let result = GenerateResult {
        failing_count: failing as u32,
        passing_count: (tests.len() - failing) as u32,
        reproducer: tests.first().filter(|_| found.reproduced).cloned(),
        summary: found.sentences.join(". "),
        ..GenerateResult::default()
    };
    Ok((result, TestSuite { tests }))
}

fn reproduce(
    executable: &Executable,
    trace: &inquest_stacktrace::Trace,
    options: &Options,
    control: &Control,
) -> Result<Found, Failure> {
    let reproduction = engine::reproduce(executable.path(), trace, options, control)?;
    let (runs, finding) = match reproduction.result {
        Ok(reproducer) => {
            let finding = format!(
                "reproduced{} in {:.1} s; {} failing and {} passing tests",
                if reproducer.likeness == Likeness::Exact { "" } else { " through other callers" },
                reproducer.found_after.as_secs_f64(),
                reproducer.failing.len(),
                reproducer.passing.len(),
            );
            let runs = reproducer.failing.into_iter().chain(reproducer.passing);
            (runs.map(|run| (run.input, run.outcome)).collect(), finding)
        }
        Err(miss) => (Vec::new(), miss.to_string()),
    };
    Ok(Found {
        reproduced: !runs.is_empty(),
        runs,
        sentences: [vec![finding], reproduction.summary.notes].concat(),
    })
}

fn explore(executable: &Executable, options: &Options, control: &Control) -> Result<Found, Failure> {
    let engine::Exploration { tests, crashes, summary } =
        engine::explore(executable.path(), options, control)?;
    let finding = format!(
        "covered {} of {} lines in {} runs; tests: {}, distinct crashes: {}",
        summary.covered_lines,
        summary.total_lines,
        summary.runs,
        tests.len(),
        crashes.len(),
    );
    let mut runs: Vec<_> =
        crashes.into_iter().map(|crash| (crash.input, Outcome::Crashed(crash.trace))).collect();
    // The engine keeps only the inputs of passing tests, and a suite also records their exit statuses.
    let mut replayer = Replayer::open(executable.path(), RUN_TIMEOUT)?;
    for input in tests.into_iter().take_while(|_| !control.cancel.load(Ordering::Relaxed)) {
        let outcome = replayer.run(&input)?.outcome;
        runs.push((input, outcome));
    }
    Ok(Found { runs, reproduced: false, sentences: [vec![finding], summary.notes].concat() })
}

fn limits_of(shape: &InputShape) -> Limits {
    Limits {
        args: shape.args as usize,
        arg_bytes: shape.arg_bytes as usize,
        stdin_bytes: shape.stdin_bytes as usize,
        file_bytes: shape.file_bytes as usize,
    }
}

fn progress_of(progress: &engine::Progress) -> JobProgress {
    let activity = match progress.phase {
        Phase::Searching => "searching",
        Phase::Shrinking => "shrinking",
        Phase::Varying => "varying the reproducer",
    };
    JobProgress {
        run_count: progress.runs,
        test_count: progress.tests as u32,
        crash_count: progress.crashes as u32,
        covered_line_count: progress.covered_lines as u32,
        line_count: progress.total_lines as u32,
        activity: activity.to_owned(),
    }
}
