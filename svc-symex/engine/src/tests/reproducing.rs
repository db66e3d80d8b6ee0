//! Tests the directed search for a reported crash.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use inquest_stacktrace::{Format, Frame, Match, Trace};

use super::{BUDGET, Binary, RUN_TIMEOUT, build, line_of, options};
use crate::{Build, Control, Input, Miss, Options, Outcome, Replayer, Reproducer, TestRun, reproduce};

/// Builds a report on `stack.c` from another machine. Each frame is given as its function and a text on its line.
fn report(kind: &str, frames: &[(&str, &str)]) -> Trace {
    let frames = frames.iter().map(|(function, text)| Frame {
        function: (*function).to_owned(),
        file: "/builds/release/src/stack.c".to_owned(),
        line: Some(line_of("stack", text)),
        ..Frame::default()
    });
    let start = Frame { function: "__libc_start_main".to_owned(), ..Frame::default() };
    Trace { kind: kind.to_owned(), frames: frames.chain([start]).collect(), ..Trace::default() }
}

fn division_report() -> Trace {
    report(
        "FPE",
        &[("mean", "total / machine->weight"), ("step", "mean(machine));"), ("main", "step(&machine")],
    )
}

fn attempt(binary: &Binary, report: &Trace, options: &Options, budget: Duration) -> Result<Reproducer, Miss> {
    let control = Control { budget, cancel: &AtomicBool::new(false), progress: &|_| {}, found: &|_| {} };
    reproduce(&binary.path, report, options, &control).unwrap().result
}

fn seeded(stdin: &str) -> Options {
    Options { seeds: vec![Input { stdin: stdin.into(), ..Input::default() }], ..options(0, 128) }
}

#[test]
fn a_report_becomes_a_reproducer_with_neighbours() {
    let (binary, report) = (build("stack", &["-O0"]), division_report());
    let reproducer = attempt(&binary, &report, &options(1, 128), BUDGET).unwrap();
    assert_eq!(reproducer.comparison.level, Match::Same);
    assert_eq!(reproducer.failing[0], reproducer.run);

    let fault = line_of("stack", "weight = 0");
    let covers_fault = |run: &TestRun| run.lines.iter().any(|line| line.line == fault);
    assert!(reproducer.failing.len() > 1 && reproducer.failing.iter().all(covers_fault));
    assert!(reproducer.passing.len() > 1 && !reproducer.passing.iter().all(covers_fault));

    let mut replayer = Replayer::open(&binary.path, RUN_TIMEOUT).unwrap();
    for run in &reproducer.failing {
        assert_eq!(replayer.run(&run.input).unwrap(), *run);
        assert!(
            replayer.compare(&report, run.outcome.failure().unwrap(), Build::Other).level >= Match::Similar
        );
    }
    for runs in [&reproducer.failing, &reproducer.passing] {
        assert_eq!(runs.iter().map(|run| &run.lines).collect::<HashSet<_>>().len(), runs.len());
    }
    assert!(reproducer.passing.iter().all(|run| matches!(run.outcome, Outcome::Exited(_))));
    assert!(reproducer.run.lines.iter().all(|line| replayer.lines().contains(line)));
}

#[test]
fn a_report_without_lines_is_reproduced_on_an_optimised_build() {
    let mut report = report("SIGFPE", &[("step", "mean(machine));"), ("main", "step(&machine")]);
    for frame in &mut report.frames {
        *frame = Frame { function: frame.function.clone(), ..Frame::default() };
    }
    // A similar crash does not end a search, so this one takes its whole budget.
    let reproducer =
        attempt(&build("stack", &["-O2"]), &report, &seeded("scale 1250.3\nmean\n"), Duration::from_secs(2))
            .unwrap();
    let Outcome::Failed(crash) = reproducer.run.outcome else { panic!("the reproducer does not crash") };
    assert_eq!((crash.kind.as_str(), crash.frames[0].function.as_str()), ("SIGFPE", "mean"));
    assert_eq!(reproducer.comparison.level, Match::Similar);
}

#[test]
fn a_miss_says_why() {
    let binary = build("stack", &["-O0"]);
    let miss = |report: &Trace, options: &Options| {
        attempt(&binary, report, options, Duration::from_secs(2)).map(|found| found.run).unwrap_err()
    };
    let python = Trace { format: Format::Python, ..division_report() };
    assert_eq!(miss(&python, &options(0, 8)), Miss::NotNative);
    assert!(miss(&report("SEGV", &[]), &options(0, 8)).to_string().contains("__libc_start_main"));
    assert!(matches!(miss(&division_report(), &options(0, 2)), Miss::NeverReached { .. }));

    let overflow = report("stack-buffer-overflow", &[("push", "= value;")]);
    assert!(miss(&overflow, &seeded("push 1\n")).to_string().contains("-fsanitize=address"));
    let segv = Trace { kind: "SEGV".to_owned(), ..division_report() };
    assert!(matches!(miss(&segv, &seeded("scale 1250.3\nmean\n")), Miss::OtherCrash { .. }));

    let control =
        Control { budget: BUDGET, cancel: &AtomicBool::new(true), progress: &|_| {}, found: &|_| {} };
    let cancelled = reproduce(&binary.path, &division_report(), &options(0, 8), &control).unwrap();
    assert_eq!(cancelled.result.unwrap_err(), Miss::Cancelled);
}

#[test]
fn the_same_seed_repeats_a_search() {
    let (binary, report) = (build("stack", &["-O0"]), division_report());
    let search = |random_seed| {
        let options = Options { random_seed, is_repeatable: true, ..options(1, 128) };
        let found = attempt(&binary, &report, &options, BUDGET).unwrap();
        (found.failing, found.passing)
    };
    let first = search(7);
    let again = search(7);
    assert_eq!(first.0[0].input, again.0[0].input);
    assert!(first == again);
    assert!(first != search(8));
}
