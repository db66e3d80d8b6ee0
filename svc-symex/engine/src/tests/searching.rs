//! Tests the frontier, the detection of hangs, and the counting of covered lines.

use std::time::Duration;

use super::exploring::{explore_until, find_crashes};
use super::{RUN_TIMEOUT, build, options};
use crate::{Input, Options, Replayer};

#[test]
fn mutation_alone_gathers_conditions_that_are_not_new_one_by_one() {
    let mut options = options(0, 96);
    options.techniques.disable("solving").unwrap();
    let found = find_crashes(&build("pairs", &["-O0"]), &options, 1);
    let text = String::from_utf8_lossy(&found.crashes[0].input.stdin);
    assert_eq!(text.len(), "{mode=fast,size=big,colour=red}".len(), "{text}");
}

#[test]
fn a_hang_is_shrunk_and_located_in_its_loop() {
    let options = Options { run_timeout: Duration::from_secs(2), ..options(0, 32) };
    let found = explore_until(&build("endless", &["-O0"]), &options, |progress| progress.crashes > 0);
    let [hang] = &found.crashes[..] else { panic!("{found:?}") };
    let functions: Vec<_> = hang.trace.frames.iter().map(|frame| frame.function.as_str()).collect();
    assert_eq!((hang.trace.kind.as_str(), functions), ("hang", vec!["skip_word", "main"]));
    assert_eq!(hang.input.stdin, b"[");
}

#[test]
fn the_standard_library_is_in_neither_stacks_nor_the_count_of_lines() {
    let found = find_crashes(&build("bounds.cc", &["-O0"]), &options(0, 4), 2);
    let mut lines: Vec<_> = found.crashes.iter().map(|crash| crash.trace.frames[0].line).collect();
    lines.sort();
    assert_eq!(lines, [Some(5), Some(6)]);
    assert!((6..=7).contains(&found.summary.total_lines), "{:?}", found.summary);
}

#[test]
fn the_count_of_covered_lines_matches_the_tracefile() {
    let binary = build("stack", &["-O0"]);
    let mut replayer = Replayer::open(&binary.path, RUN_TIMEOUT).unwrap();
    // The first input exits, and the second crashes.
    for stdin in ["push 1\n", "scale 1250.3\nmean\n"] {
        let before = replayer.covered_line_count();
        replayer.measure(&Input { stdin: stdin.into(), ..Input::default() }).unwrap();
        let lcov = replayer.lcov(|path| Some(path));
        let covered = lcov.lines().filter(|line| line.starts_with("DA:") && !line.ends_with(",0")).count();
        assert_eq!(replayer.covered_line_count(), covered, "{stdin}");
        assert!(covered > before, "{stdin}");
    }
}
