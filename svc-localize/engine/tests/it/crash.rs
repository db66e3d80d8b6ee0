use inquest_localize_engine::{
    Evidence, Formula, Place, Sources, SpectraBuilder, Stack, Test, rank_stack, stand_in, weigh_crash,
};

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

fn place(line: u32) -> Place {
    let function = match line {
        ..=7 => "grow",
        8..=12 => "clear",
        _ => "main",
    };
    Place { file: "queue.c".into(), line, function: function.into() }
}

fn stack() -> Stack {
    Stack { frames: vec![place(11), place(18)], ..Stack::default() }
}

fn sources(path: &str, text: &str) -> Sources {
    let mut sources = Sources::default();
    sources.insert(path, text);
    sources
}

/// The lines of `QUEUE` with their evidence, best first.
fn weigh(runs: &[(&[u32], bool)], stack: &Stack, sources: &Sources) -> Vec<(u32, Evidence)> {
    let places: Vec<Place> = (1..=19).map(place).collect();
    let mut builder =
        SpectraBuilder::with_places(places.iter().map(Place::name).collect(), places.clone()).unwrap();
    for &(lines, failed) in runs {
        builder
            .add_test(Test { name: "t".into(), failed }, lines.iter().map(|line| line - 1).collect())
            .unwrap();
    }
    best_first(&places, weigh_crash(&builder.finish().unwrap(), Formula::Ochiai, stack, sources))
}

fn best_first(places: &[Place], evidence: Vec<Evidence>) -> Vec<(u32, Evidence)> {
    let mut ranked: Vec<_> = places.iter().map(|place| place.line).zip(evidence).collect();
    ranked.retain(|(_, evidence)| evidence.score > 0.0);
    ranked.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    ranked
}

fn lines(ranked: &[(u32, Evidence)]) -> Vec<u32> {
    ranked.iter().map(|(line, _)| *line).collect()
}

#[test]
fn among_tied_lines_those_that_feed_the_crash_lead_and_braces_trail() {
    let ranked = weigh(&[(&ALL_RUNS, true), (&ALL_RUNS, false)], &stack(), &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked), [11, 10, 15, 18, 5, 16, 4, 6, 2, 7]);
    assert_eq!(ranked[4].1.reasons, ["every failing run covers it", "sets `limit`, which queue.c:10 uses"]);
}

#[test]
fn a_clear_lead_in_coverage_beats_the_stack() {
    let without_grow: &[u32] = &[10, 11, 16, 18];
    let runs = [(&ALL_RUNS[..], true), (without_grow, false), (without_grow, false), (without_grow, false)];
    assert_eq!(lines(&weigh(&runs, &stack(), &sources("queue.c", QUEUE)))[..2], [15, 5]);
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
fn the_branch_that_parts_failing_from_passing_runs_shares_the_blame() {
    let verbose = [&ALL_RUNS[..], &[17]].concat();
    let mut runs = vec![(&ALL_RUNS[..], false); 3];
    runs.push((&verbose, true));
    let ranked = weigh(&runs, &stack(), &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked)[..2], [16, 17]);
    assert_eq!(ranked[0].1.reasons[1], "sends failing runs to line 17, which fewer passing runs reach");
}

#[test]
fn the_line_that_allocated_the_memory_is_a_suspect() {
    let stack = Stack { allocated: vec![place(4)], ..stack() };
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack, &sources("queue.c", QUEUE));
    assert_eq!(lines(&ranked)[..2], [4, 11]);
}

#[test]
fn the_caller_of_the_allocating_function_is_a_suspect_too() {
    let stack = Stack { allocated: vec![place(4), place(15)], ..stack() };
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack, &sources("queue.c", QUEUE));
    let (_, caller) = ranked.iter().find(|(line, _)| *line == 15).unwrap();
    assert_eq!(caller.reasons[1], "allocates the memory that the crash touches");
}

#[test]
fn a_label_is_no_value() {
    let text = QUEUE
        .replace("q->slots[last] = 0;", "if (!put(q)) goto fail;")
        .replace("int last = q->limit;", "if (x) goto fail;");
    let ranked = weigh(&[(&ALL_RUNS, true)], &stack(), &sources("queue.c", &text));
    let (_, other) = ranked.iter().find(|(line, _)| *line == 10).unwrap();
    assert_eq!(other.reasons[1..], ["comes shortly before the report's queue.c:11"]);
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
fn the_test_above_a_line_that_only_throws_comes_next() {
    let python = "def check(size):\n    if size > 9:\n        raise ValueError('large')\n";
    let frames = vec![Place { file: "a.py".into(), line: 3, function: "check".into() }];
    let ranking = rank_stack(&Stack { frames, ..Stack::default() }, &sources("a.py", python)).unwrap();
    let ranked = best_first(ranking.spectra.places(), ranking.evidence);
    assert_eq!(lines(&ranked), [3, 2]);
    assert_eq!(ranked[1].1.reasons[1], "uses the values that the crash depends on");
}

#[test]
fn the_stack_counts_without_the_source() {
    assert_eq!(lines(&weigh(&[(&ALL_RUNS, true)], &stack(), &Sources::default()))[..2], [11, 10]);
}

#[test]
fn without_tests_the_frames_lead_and_hints_stay_in_their_functions() {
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
    let frame = |line, function: &str| Place { file: "cart.py".into(), line, function: function.into() };
    let frames = vec![frame(11, "mean"), frame(14, "show"), frame(14, "show")];
    let ranking = rank_stack(&Stack { frames, ..Stack::default() }, &sources("cart.py", python)).unwrap();
    assert_eq!(ranking.spectra.name(0), "cart.py:11");
    assert_eq!(lines(&best_first(ranking.spectra.places(), ranking.evidence)), [11, 14, 9, 10]);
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
        let frames = vec![Place { file: file.into(), line: 4, function: "stats.mean".into() }];
        let ranking = rank_stack(&Stack { frames, ..Stack::default() }, &sources(file, text)).unwrap();
        let ranked = best_first(ranking.spectra.places(), ranking.evidence);
        assert_eq!(lines(&ranked), [4, 2, 3], "{file}");
        assert_eq!(ranked[1].1.reasons[1], format!("sets `total`, which {file}:4 uses"));
    }
}

#[test]
fn a_stack_without_lines_ranks_nothing() {
    let frames = vec![Place { file: "a.c".into(), ..Place::default() }];
    assert!(rank_stack(&Stack { frames, ..Stack::default() }, &Sources::default()).is_none());
}

#[test]
fn any_text_is_safe_to_weigh() {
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
    let places: Vec<Place> = ALL_RUNS.map(place).into();
    let mut builder = SpectraBuilder::new(places.iter().map(Place::name).collect()).unwrap();
    for &(lines, failed) in runs {
        let covered = (0..).zip(ALL_RUNS).filter(|(_, line)| lines.contains(line)).map(|(column, _)| column);
        builder.add_test(Test { name: "t".into(), failed }, covered.collect()).unwrap();
    }
    let ranking =
        stand_in(&builder.finish().unwrap(), &places, &stack(), &sources("queue.c", QUEUE)).unwrap();
    best_first(ranking.spectra.places(), ranking.evidence)
}

#[test]
fn a_stack_stands_in_for_the_failing_run_of_a_suite_that_passes() {
    let ranked = by_suite(&[(&[4, 5, 10, 11], false), (&[5, 10, 11, 15], false), (&[6], true)]);
    let score = |line| ranked.iter().find(|it| it.0 == line).map_or(0.0, |it| it.1.score);
    assert_eq!(ranked[0].0, 11);
    // Both tests that reach the crash set the limit, which is on no frame.
    assert!(score(5) > score(16) && score(4) == 0.0 && score(6) == 0.0, "{ranked:?}");
    assert!(
        ranked
            .iter()
            .any(|(line, it)| *line == 18 && it.reasons.contains(&"no passing test covers it".into()))
    );
}

#[test]
fn a_suites_failure_at_the_crashing_line_is_taken_for_the_same_bug() {
    let passing: (&[u32], bool) = (&[10, 11, 16, 18], false);
    assert_eq!(by_suite(&[(&[4, 5, 10, 11, 16, 18], true), passing, passing])[0].0, 5);
}
