//! Tests how a crash's stack, data flow, values and cause affect the ranking.

use std::sync::Arc;

use inquest_localize_engine::{
    CauseLine, Location, Session, Sources, Spectra, SpectraBuilder, Stack, Test, ValueDifference,
    crash_evidence, spectra_of_stack, spectra_with_crash_run, with_cause,
};

/// A line's chance, and the crash's reasons for it.
#[derive(Debug)]
struct Evidence {
    score: f64,
    reasons: Vec<String>,
}

const QUEUE: &str = "\
static int visits;
static void grow(struct queue *q, int wanted)
{
    visits++; /* q->limit = 0; */
    q->limit = wanted + 1;
    puts(\"q->limit = 0\");
}
static void clear(struct queue *q)
{
    int last = q->limit;
    q->slots[last] = 0;
}
int main(void)
{
    grow(&queue, 8);
    if (verbose)
        puts(\"clearing\");
    clear(&queue);
}
";
const ALL_RUNS: [u32; 10] = [2, 4, 5, 6, 7, 10, 11, 15, 16, 18];

fn location(line: u32) -> Location {
    let function = match line {
        ..=7 => "grow",
        8..=12 => "clear",
        _ => "main",
    };
    Location { file: "queue.c".into(), line, function: function.into() }
}

fn stack() -> Stack {
    Stack { frames: vec![location(11), location(18)], ..Stack::default() }
}

fn sources(path: &str, text: &str) -> Sources {
    let mut sources = Sources::default();
    sources.insert(path, text);
    sources
}

/// The lines of `QUEUE` with their evidence, best first.
fn weigh(runs: &[(&[u32], bool)], stack: &Stack, sources: &Sources) -> Vec<(u32, Evidence)> {
    best_first(spectra_of(runs), stack, &[], sources)
}

fn spectra_of(runs: &[(&[u32], bool)]) -> Spectra {
    let locations: Vec<Location> = (1..=19).map(location).collect();
    let mut builder =
        SpectraBuilder::with_locations(locations.iter().map(Location::name).collect(), locations.clone())
            .unwrap();
    for &(lines, failed) in runs {
        builder
            .add_test(Test { name: "t".into(), failed }, lines.iter().map(|line| line - 1).collect())
            .unwrap();
    }
    builder.finish().unwrap()
}

fn best_first(
    spectra: Spectra,
    stack: &Stack,
    cause: &[CauseLine],
    sources: &Sources,
) -> Vec<(u32, Evidence)> {
    let spectra = Arc::new(with_cause(&spectra, cause, sources, true).unwrap_or(spectra));
    let evidence = crash_evidence(&spectra, stack, cause, sources);
    let rows = Session::of_crash(spectra.clone(), &evidence)
        .top(usize::MAX)
        .into_iter()
        .filter(|row| row.score > 0.0);
    let line = |at: usize, score| {
        (spectra.locations()[at].line, Evidence { score, reasons: evidence[at].reasons.clone() })
    };
    rows.map(|row| line(row.element as usize, row.score)).collect()
}

fn by_stack(frames: Vec<Location>, sources: &Sources) -> Vec<(u32, Evidence)> {
    let stack = Stack { frames, ..Stack::default() };
    best_first(spectra_of_stack(&stack, &[], sources).unwrap(), &stack, &[], sources)
}

fn lines(ranked: &[(u32, Evidence)]) -> Vec<u32> {
    ranked.iter().map(|(line, _)| *line).collect()
}

#[test]
fn among_tied_lines_those_that_feed_the_crash_lead_and_braces_trail() {
    let ranked = weigh(&[(&ALL_RUNS, true), (&ALL_RUNS, false)], &stack(), &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked), [11, 10, 18, 15, 5, 16, 4, 6, 2, 7]);
    assert_eq!(ranked[4].1.reasons, ["sets `limit`, which queue.c:10 uses"]);
}

#[test]
fn a_clear_lead_in_coverage_beats_the_stack() {
    let without_grow: &[u32] = &[10, 11, 16, 18];
    let runs = [(&ALL_RUNS[..], true), (without_grow, false), (without_grow, false), (without_grow, false)];
    assert_eq!(lines(&weigh(&runs, &stack(), &sources("queue.c", QUEUE)))[..3], [15, 11, 5]);
}

#[test]
fn a_line_that_some_failing_run_misses_comes_last() {
    let verbose = [&ALL_RUNS[..], &[17]].concat();
    let mut runs = vec![(&verbose[..], true); 9];
    runs.push((&ALL_RUNS, true));
    runs.extend([(&ALL_RUNS[..], false); 30]);
    assert_eq!(lines(&weigh(&runs, &stack(), &sources("queue.c", QUEUE))).last(), Some(&17));
}

#[test]
fn the_branch_where_failing_and_passing_runs_diverge_ranks_high() {
    let verbose = [&ALL_RUNS[..], &[17]].concat();
    let mut runs = vec![(&ALL_RUNS[..], false); 3];
    runs.push((&verbose, true));
    let ranked = weigh(&runs, &stack(), &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked)[..2], [11, 16]);
    assert_eq!(ranked[1].1.reasons.last().unwrap(), "failing and passing runs diverge here");
}

#[test]
fn the_line_that_allocated_the_memory_is_a_suspect() {
    let stack = Stack { allocated: vec![location(4)], ..stack() };
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack, &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked)[..2], [11, 4]);
}

#[test]
fn the_caller_of_the_allocating_function_is_a_suspect_too() {
    let stack = Stack { allocated: vec![location(4), location(15)], ..stack() };
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack, &sources("queue.c", QUEUE));
    let (_, caller) = ranked.iter().find(|(line, _)| *line == 15).unwrap();
    assert_eq!(caller.reasons[0], "allocates the memory that the crash touches");
}

#[test]
fn a_goto_label_is_not_a_variable() {
    let text = QUEUE
        .replace("q->slots[last] = 0;", "if (!put(q)) goto fail;")
        .replace("int last = q->limit;", "if (x) goto fail;");
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack(), &sources("queue.c", &text));
    let (_, other) = ranked.iter().find(|(line, _)| *line == 10).unwrap();
    assert_eq!(other.reasons, ["comes shortly before the report's queue.c:11"]);
}

#[test]
fn a_header_trails_however_it_is_written() {
    for header in
        ["static void grow(struct queue *q,", "grow(struct queue *q,", "NAME(grow)(struct queue *q) {"]
    {
        let text = QUEUE.replace("static void grow(struct queue *q, int wanted)", header);
        let ranked = weigh(&[(&ALL_RUNS, true)], &stack(), &sources("queue.c", &text));
        assert_eq!(lines(&ranked)[8..], [2, 7], "{header}");
    }
}

#[test]
fn the_test_above_a_line_that_only_throws_comes_first() {
    let python = "def check(size):\n    if size > 9:\n        raise ValueError('large')\n";
    let frames = vec![Location { file: "a.py".into(), line: 3, function: "check".into() }];
    let ranked = by_stack(frames, &sources("a.py", python));
    assert_eq!(lines(&ranked), [2, 3]);
    assert_eq!(ranked[0].1.reasons[1], "uses the values that the crash depends on");
}

#[test]
fn the_stack_counts_without_the_source() {
    assert_eq!(lines(&weigh(&[(&ALL_RUNS, true)], &stack(), &Sources::default()))[..2], [11, 10]);
}

#[test]
fn without_tests_the_crashing_line_leads_and_hints_stay_in_their_functions() {
    let python = "\
class Cart:
    def empty(self):
        self.items = []

    def mean(self):
        \"\"\"The mean price.
count = 0
        \"\"\"
        count = len(self.items)  # count = 1
        log('mean')
        return self.total / count

def show(cart):
    print(cart.mean())
";
    let frame = |line, function: &str| Location { file: "cart.py".into(), line, function: function.into() };
    let frames = vec![frame(11, "mean"), frame(14, "show"), frame(14, "show")];
    assert_eq!(lines(&by_stack(frames, &sources("cart.py", python))), [11, 9, 10, 14]);
}

#[test]
fn values_are_followed_through_rust_and_go() {
    let rust = "\
fn mean<'a>(items: &'a [u32]) -> u32 {
    let (total, count): (u32, &'a u32) = sum(items);
    let unused = 1;
    total / count
}
";
    let go = "\
func mean(items []int) int {
\ttotal, count := sum(items)
\tunused := 1
\treturn total / 2
}
";
    for (file, text) in [("a.rs", rust), ("a.go", go)] {
        let frames = vec![Location { file: file.into(), line: 4, function: "stats.mean".into() }];
        let ranked = by_stack(frames, &sources(file, text));
        assert_eq!(lines(&ranked), [4, 2, 3], "{file}");
        assert_eq!(ranked[1].1.reasons[1], format!("sets `total`, which {file}:4 uses"));
    }
}

#[test]
fn a_stack_without_lines_ranks_nothing() {
    let frames = vec![Location { file: "a.c".into(), ..Location::default() }];
    assert!(spectra_of_stack(&Stack { frames, ..Stack::default() }, &[], &Sources::default()).is_none());
}

#[test]
fn any_source_text_is_safe_to_rank() {
    let pieces =
        ["\"", "'", "\\", "/*", "*/", "é", "[", "]", "(", "->", ".", "=", "x", " ", "\n", "\n", "grow", "#"];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let text: String = (0..200).map(|_| random.choice(pieces).unwrap()).collect();
        let ranked = weigh(&[(&ALL_RUNS, true)], &stack(), &sources("queue.c", &text));
        assert_eq!(ranked.len(), ALL_RUNS.len());
        assert!(ranked[0].1.score <= 1.0);
    }
}

/// The lines of `QUEUE` that a suite's tests and the crash's stack point at, best first.
fn by_suite(runs: &[(&[u32], bool)]) -> Vec<(u32, Evidence)> {
    let locations: Vec<Location> = ALL_RUNS.map(location).into();
    let mut builder = SpectraBuilder::new(locations.iter().map(Location::name).collect()).unwrap();
    for &(lines, failed) in runs {
        let covered = (0..).zip(ALL_RUNS).filter(|(_, line)| lines.contains(line)).map(|(column, _)| column);
        builder.add_test(Test { name: "t".into(), failed }, covered.collect()).unwrap();
    }
    let sources = sources("queue.c", QUEUE);
    best_first(
        spectra_with_crash_run(&builder.finish().unwrap(), &locations, &stack(), &sources).unwrap(),
        &stack(),
        &[],
        &sources,
    )
}

#[test]
fn a_stack_becomes_the_failing_run_of_a_suite_that_passes() {
    let ranked = by_suite(&[(&[4, 5, 10, 11, 15], false), (&[5, 10, 11, 15], false), (&[6], true)]);
    let score = |line| ranked.iter().find(|it| it.0 == line).map_or(0.0, |it| it.1.score);
    assert_eq!(ranked[0].0, 11);
    // Both tests that reach the crash set the limit, which is on no frame.
    assert!(score(5) > 0.0 && score(4) == 0.0 && score(6) == 0.0, "{ranked:?}");
}

#[test]
fn a_suites_failure_at_the_crashing_line_is_taken_for_the_same_bug() {
    let passing: (&[u32], bool) = (&[10, 11, 16, 18], false);
    assert_eq!(lines(&by_suite(&[(&[4, 5, 10, 11, 16, 18], true), passing, passing]))[..2], [11, 5]);
}

fn cause(line: u32) -> [CauseLine; 1] {
    [CauseLine { location: location(line), is_decisive: true, is_beside_removal: false }]
}

#[test]
fn the_cause_leads_also_where_no_test_covers_its_line() {
    let ranked = |line| {
        best_first(
            spectra_of(&[(&ALL_RUNS, true), (&ALL_RUNS, false)]),
            &stack(),
            &cause(line),
            &sources("queue.c", QUEUE),
        )
    };
    assert_eq!(
        (ranked(5)[0].0, &*ranked(5)[0].1.reasons[0]),
        (5, "the hunk that causes the failure wrote this line")
    );
    assert!(lines(&ranked(1))[..3].contains(&1), "{:?}", ranked(1));
}

#[test]
fn a_value_that_only_failing_runs_have_lifts_its_line() {
    let chance = |passing_count| {
        let mut spectra = spectra_of(&[(&ALL_RUNS, true), (&ALL_RUNS, false), (&ALL_RUNS, false)]);
        spectra
            .set_value_difference(4, ValueDifference { description: "`limit` is 0".into(), passing_count });
        best_first(spectra, &stack(), &[], &sources("queue.c", QUEUE))
            .into_iter()
            .find(|it| it.0 == 5)
            .unwrap()
            .1
    };
    assert!(chance(0).score > chance(2).score);
    assert_eq!(chance(0).reasons[0], "`limit` is 0 here in every failing run, and in 0 of 2 passing ones");
}
