//! Tests undirected search. A gate is a condition that hides a crash, and that random inputs do not meet.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{BUDGET, Binary, RUN_TIMEOUT, build, line_of, options};
use crate::{Control, Error, Exploration, Finding, Input, Options, Outcome, Progress, Replayer, explore};

pub(super) fn explore_until(
    binary: &Binary,
    options: &Options,
    is_done: impl Fn(&Progress) -> bool + Sync,
) -> Exploration {
    let cancel = AtomicBool::new(false);
    let progress = |progress: &Progress| _ = cancel.fetch_or(is_done(progress), Ordering::Relaxed);
    let findings = Mutex::new(Vec::new());
    let found = |finding| findings.lock().unwrap().push(finding);
    let control = Control { budget: BUDGET, cancel: &cancel, progress: &progress, found: &found };
    let exploration = explore(&binary.path, options, &control).unwrap();
    let findings = findings.into_inner().unwrap();
    let tests = exploration.tests.iter().cloned().map(Finding::Test);
    for finding in tests.chain(exploration.crashes.iter().cloned().map(Finding::Crash)) {
        assert!(findings.contains(&finding), "{finding:?} was not announced");
    }
    exploration
}

/// Explores until there are `count` crashes, and checks that each replays.
pub(super) fn find_crashes(binary: &Binary, options: &Options, count: usize) -> Exploration {
    let exploration = explore_until(binary, options, |progress| progress.crashes >= count);
    assert_eq!(exploration.crashes.len(), count, "{:?} {:?}", exploration.crashes, exploration.summary);
    let mut replayer = Replayer::open(&binary.path, RUN_TIMEOUT).unwrap();
    for crash in &exploration.crashes {
        assert_eq!(
            replayer.run(&crash.input).unwrap().outcome,
            Outcome::Failed(Box::new(crash.trace.clone()))
        );
    }
    exploration
}

/// Finds the crash behind the named gate of `gates.c`, using only the solvers.
fn open_gate(name: &str, disabled: &[&str]) -> Exploration {
    let mut options = Options { fixed_args: vec![name.into()], ..options(0, 64) };
    for technique in ["mutation"].iter().chain(disabled) {
        options.techniques.disable(technique).unwrap();
    }
    let exploration = find_crashes(&build("gates", &["-O0"]), &options, 1);
    assert_eq!(exploration.crashes[0].trace.frames[0].function, name);
    assert_eq!(exploration.crashes[0].input.args, [name.as_bytes()]);
    exploration
}

fn answers(exploration: &Exploration, solver: &str) -> u64 {
    exploration.summary.solved.iter().find(|(name, _)| *name == solver).unwrap().1
}

#[test]
fn magic_values_are_copied() {
    assert_eq!(open_gate("magic", &["z3"]).crashes[0].input.stdin, b"\x7fINQkeyword");
}

#[test]
fn z3_alone_is_enough_for_magic_values() {
    assert!(answers(&open_gate("magic", &["inversion", "descent", "splitter", "cache"]), "z3") > 0);
}

#[test]
fn a_loop_that_compares_bytes_is_followed() {
    assert_eq!(open_gate("password", &[]).crashes[0].input.stdin, b"aaaaaaaaaabbbbbbbbbbcccc");
}

#[test]
fn a_checksum_is_repaired() {
    assert!(open_gate("checksum", &[]).crashes[0].input.stdin.starts_with(b"OK"));
}

#[test]
fn a_payload_is_changed_behind_a_checksum_from_a_closed_box() {
    let exploration = open_gate("sealed", &[]);
    assert!(exploration.crashes[0].input.stdin[4..].starts_with(b"OPEN"));
    assert!(answers(&exploration, "mending") > 0);
}

#[test]
fn two_equations_are_solved_together_without_z3() {
    assert!(answers(&open_gate("equations", &["z3"]), "descent") > 0);
}

#[test]
fn floating_point_stays_symbolic() {
    let stdin = &open_gate("floating", &[]).crashes[0].input.stdin;
    assert!(f64::from_ne_bytes(*stdin.first_chunk().unwrap()) > 0.0);
}

#[test]
fn numbers_are_solved_through_strtod_and_sscanf() {
    assert!(answers(&open_gate("decimal", &[]), "text") > 0);
    assert_eq!(open_gate("scanned", &[]).crashes[0].input.stdin, b"4711:-90210");
}

#[test]
fn without_closed_boxes_a_parsed_number_is_out_of_reach() {
    let mut options = Options { fixed_args: vec!["decimal".into()], ..options(0, 64) };
    ["mutation", "closed-box"].iter().for_each(|name| options.techniques.disable(name).unwrap());
    let exploration = explore_until(&build("gates", &["-O0"]), &options, |progress| progress.runs > 200);
    assert!(exploration.crashes.is_empty() && exploration.summary.queries > 0);
    assert_eq!(["text", "calls", "reruns"].map(|solver| answers(&exploration, solver)), [0; 3]);
}

#[test]
fn the_fuzz_solver_needs_neither_splitter_nor_predictor() {
    assert!(answers(&open_gate("logarithm", &["splitter", "predictor"]), "calls") > 0);
}

#[test]
fn a_library_function_is_called_in_search_of_its_argument() {
    assert!(answers(&open_gate("logarithm", &[]), "calls") > 0);
}

#[test]
fn a_function_with_state_is_solved_by_reruns() {
    assert!(answers(&open_gate("seeded", &[]), "reruns") > 0);
}

#[test]
fn a_number_is_written_in_the_base_that_the_program_states() {
    assert_eq!(open_gate("octal", &["z3"]).crashes[0].input.stdin, b"755");
}

#[test]
fn a_parser_with_no_format_is_offered_lists_of_like_fields() {
    assert_eq!(open_gate("hardware", &[]).crashes[0].input.stdin.split(|byte| *byte == b':').count(), 6);
}

#[test]
fn a_structure_that_starts_with_constants_is_an_argument_too() {
    assert_eq!(open_gate("moment", &[]).crashes[0].input.stdin, [21]);
}

#[test]
fn a_length_and_then_the_checksum_that_it_breaks_are_repaired() {
    let seed = Input { args: vec!["record".into()], stdin: b"\n\taaaaaaaaaaaaa".into(), ..Input::default() };
    let mut options = Options { fixed_args: seed.args.clone(), seeds: vec![seed], ..options(0, 64) };
    options.techniques.disable("mutation").unwrap();
    assert_eq!(find_crashes(&build("gates", &["-O0"]), &options, 1).crashes[0].input.stdin.len(), 9);
}

#[test]
fn a_regular_expression_gives_a_string_that_matches_it() {
    assert_eq!(open_gate("pattern", &[]).crashes[0].input.stdin, b"id-000");
}

#[test]
fn a_zero_divisor_is_solved_for() {
    let crash = &open_gate("quotient", &[]).crashes[0];
    assert_eq!((crash.trace.kind.as_str(), &crash.input.stdin[..]), ("SIGFPE", &b"7654321"[..]));
}

#[test]
fn an_index_past_a_heap_object_is_solved_for() {
    let mut options = options(0, 16);
    options.techniques.mutation = false;
    let crash = &find_crashes(&build("table", &["-O1", "-fsanitize=address"]), &options, 1).crashes[0];
    assert_eq!(crash.trace.kind, "heap-buffer-overflow");
    assert_eq!(crash.trace.frames[0].line, Some(line_of("table", "counts[slot]++")));
}

#[test]
fn mutation_on_two_threads_finds_arguments_and_the_file() {
    let mut options = Options { jobs: 2, ..options(2, 0) };
    options.limits.file_bytes = 32;
    options.techniques.solving = false;
    let binary = build("options", &["-O2"]);
    let exploration = find_crashes(&binary, &options, 1);
    let expected =
        Input { args: vec!["--strict".into(), "A".into()], file: Some("#!".into()), ..Input::default() };
    assert_eq!(exploration.crashes[0].input, expected);
    assert_eq!(exploration.summary.traced_runs, 0);
    let mut replayer = Replayer::open(&binary.path, RUN_TIMEOUT).unwrap();
    let outcomes: Vec<_> = exploration.tests.iter().map(|test| replayer.run(test).unwrap().outcome).collect();
    assert!(outcomes.contains(&Outcome::Exited(0)) && outcomes.contains(&Outcome::Exited(2)));
    assert!(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Exited(_))));
}

#[test]
fn a_crashing_seed_is_shrunk_although_it_exceeds_the_limits() {
    let stdin = b"\x7fINQkeyword and a long tail that has no part in the crash".to_vec();
    let seeds = vec![Input { args: vec!["magic".into()], stdin, ..Input::default() }];
    let options = Options { fixed_args: vec!["magic".into()], seeds, ..options(0, 2) };
    let crash = &find_crashes(&build("gates", &["-O2"]), &options, 1).crashes[0];
    assert_eq!(crash.input.stdin, b"\x7fINQkeyword");
}

#[test]
fn a_program_that_always_hangs_is_named_in_the_summary() {
    let run_timeout = Duration::from_millis(20);
    let options = Options { fixed_args: vec!["endless".into()], run_timeout, ..options(0, 8) };
    let exploration = explore_until(&build("gates", &["-O0"]), &options, |progress| progress.runs > 20);
    assert!(exploration.tests.is_empty() && exploration.summary.cancelled);
    assert!(
        exploration.summary.notes.iter().any(|note| note.contains("timed out")),
        "{:?}",
        exploration.summary
    );
}

#[test]
fn a_binary_without_instrumentation_is_refused() {
    let control =
        Control { budget: BUDGET, cancel: &AtomicBool::new(false), progress: &|_| {}, found: &|_| {} };
    let error = explore("/bin/true".as_ref(), &Options::default(), &control).unwrap_err();
    assert!(matches!(error, Error::Load(_)) && error.to_string().contains("inquest-cc"), "{error}");
}
