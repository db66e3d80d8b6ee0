//! Tests that a run which exceeds a resource limit does not affect later runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use inquest_symex_runner::{Program, Runner, RunnerConfig};

use super::{BUDGET, build, options};
use crate::{Control, Finding, Input, Options, explore};

fn word(text: &str) -> Input {
    Input { stdin: text.into(), ..Input::default() }
}

#[test]
fn each_limit_ends_its_run_and_the_next_run_works() {
    use inquest_sandbox::Limit::{Disk, Memory, Processes};
    use inquest_symex_runner::Outcome::{Exited, OverLimit, TimedOut};
    let binary = build("hogs", &["-O0"]);
    let program = Arc::new(Program::load(&binary.path).unwrap());
    let config = RunnerConfig { memory_bytes: 256 << 20, is_for_many_runs: true, ..RunnerConfig::default() };
    let mut runner = Runner::start(program, config).unwrap();
    for run in [Runner::run, Runner::run_reusing_process] {
        for (text, expected) in [
            ("loop", TimedOut),
            ("fork", OverLimit(Processes)),
            ("disk", OverLimit(Disk)),
            ("much", OverLimit(Memory)),
        ] {
            // Only the loop is expected to time out.
            let time = if expected == TimedOut { Duration::from_millis(200) } else { BUDGET };
            runner.set_timeout(time);
            runner.set_processor_time(time);
            assert_eq!(run(&mut runner, &word(text)).unwrap(), expected, "{text}");
            runner.set_timeout(BUDGET);
            assert_eq!(run(&mut runner, &word("next")).unwrap(), Exited(0), "after {text}");
        }
    }
}

#[test]
fn a_search_survives_runs_that_exceed_limits_and_finds_the_crash() {
    let binary = build("hogs", &["-O0"]);
    let seeds = ["loop", "fork", "disk", "much"].map(word).into();
    let options = Options { seeds, run_timeout: Duration::from_millis(500), ..options(0, 4) };
    let cancel = AtomicBool::new(false);
    let found = |finding| {
        let is_abort = matches!(finding, Finding::Crash(crash) if crash.trace.kind == "SIGABRT");
        cancel.fetch_or(is_abort, Ordering::Relaxed);
    };
    let control = Control { budget: BUDGET, cancel: &cancel, progress: &|_| {}, found: &found };
    let exploration = explore(&binary.path, &options, &control).unwrap();
    let inputs: Vec<_> = exploration.crashes.iter().map(|crash| &crash.input).collect();
    assert!(inputs.contains(&&word("stop")), "{:?} {:?}", exploration.crashes, exploration.summary);
}
