//! Tests histories in which an innocent commit looks like the culprit. Each test covers one way for a verdict to be
//! wrong.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use inquest_tests::{Call, Repo, inquest, tool};
use serde_json::Value;

const PRICES: &str =
    "def unit_price(total, items):\n    count = max(len(items), 1)\n    return total / count\n";
const UNIT_PRICE: &str = "python3 -c 'import prices; prices.unit_price(10, [])'";
const MANIFEST: &str =
    "program = \"p\"\nbuild = \"$CC -o p p.c\"\nbinary = \"p\"\n[input]\nargs = 0\nstdin_bytes = 16\n";

fn start(files: &[(&str, &str)]) -> Repo {
    let repo = Repo::init();
    repo.commit("Start", files);
    repo.git(&["tag", "v1"]);
    repo
}

fn document(repo: &Repo, text: &str) -> String {
    repo.commit(&format!("Describe {text}"), &[("README", text)])
}

fn division_at(line: u32) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"/srv/shop/prices.py\", line {line}, in unit_price\n\
         ZeroDivisionError: division by zero\n"
    )
}

/// Returns a report in gdb's format, with these frames in `p.c`.
fn gdb(signal: &str, frames: &[(&str, u32)]) -> String {
    let frame = |(depth, (function, line)): (usize, &(&str, u32))| {
        format!("#{depth}  {function} () at /ci/p.c:{line}\n")
    };
    let stack: String = frames.iter().enumerate().map(frame).collect();
    format!("Program received signal {signal}, Fault.\n{stack}")
}

fn suspects(repo: &Repo, symptom: &str, test: &str) -> Call {
    inquest(["suspects", "-", "--good", "v1", "--test", test]).dir(repo.path()).stdin(symptom)
}

fn investigate(repo: &Repo, report: &str, flags: &[&str]) -> Call {
    let call =
        inquest(["investigate", "-", "--budget", "4s", "--no-fix", "--out", "found"].iter().chain(flags));
    call.dir(repo.path()).stdin(report)
}

/// Checks the finding and the verified commit in the output of `suspects` or `investigate`.
#[track_caller]
fn check(answer: &Value, finding: &str, verified: Option<&str>) {
    let commits = answer["commits"].as_array().unwrap();
    let found = commits
        .iter()
        .find(|commit| commit["verified"] == true)
        .map(|commit| commit["sha"].as_str().unwrap());
    let said = answer.get("finding").unwrap_or(&answer["verification"]["finding"]);
    assert_eq!((said.as_str(), found), (Some(finding), verified), "{answer:#}");
}

#[test]
fn a_test_that_passes_at_bad_blames_nobody() {
    let repo = start(&[("prices.py", PRICES)]);
    repo.edit("Simplify the count in unit_price", "prices.py", "max(len(items), 1)", "len(items)");
    repo.edit("Guard the count", "prices.py", "len(items)", "len(items) or 1");
    document(&repo, "prices");
    check(&suspects(&repo, &division_at(3), UNIT_PRICE).json(), "passes_at_bad", None);
}

#[test]
fn a_bug_that_was_fixed_and_came_back_is_blamed_on_its_return() {
    let repo = start(&[
        ("prices.py", &format!("import util\n{PRICES}")),
        ("util.py", "def floor(n):\n    return max(n, 1)\n"),
    ]);
    repo.edit(
        "Simplify the division by count in unit_price",
        "prices.py",
        "max(len(items), 1)",
        "len(items)",
    );
    repo.edit("Guard", "prices.py", "len(items)", "util.floor(len(items))");
    document(&repo, "one");
    let culprit = repo.edit("Tidy", "util.py", "max(n, 1)", "max(n, 0)");
    document(&repo, "two");
    check(&suspects(&repo, &division_at(4), UNIT_PRICE).json(), "culprit", Some(&culprit));
}

#[test]
fn a_backport_whose_code_a_merge_dropped_is_not_blamed() {
    let repo = start(&[("prices.py", PRICES)]);
    repo.git(&["checkout", "-b", "release"]);
    repo.edit(
        "Simplify the division by count in unit_price",
        "prices.py",
        "max(len(items), 1)",
        "len(items)",
    );
    document(&repo, "the release");
    repo.git(&["checkout", "-"]);
    let culprit = repo.edit("Tidy", "prices.py", "max(len(items), 1)", "max(len(items), 0)");
    document(&repo, "one");
    repo.git(&["merge", "--strategy", "ours", "--message", "Merge the release", "release"]);
    document(&repo, "two");
    check(&suspects(&repo, &division_at(3), UNIT_PRICE).json(), "culprit", Some(&culprit));
}

#[test]
fn a_missing_dependency_is_not_the_bug() {
    let repo = start(&[("prices.py", PRICES)]);
    repo.edit("Depend on a library", "prices.py", "def unit", "import moneylib\ndef unit");
    repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    for symptom in [&division_at(4), "prices are wrong"] {
        let ran = suspects(&repo, symptom, UNIT_PRICE).arg("--json").run();
        let answer = &ran.json_lines()[0];
        check(answer, "fails_differently", None);
        assert_eq!((ran.code, &answer["verification"]["match"]), (Some(1), &"unrelated".into()));
        assert!(answer["verification"]["summary"].as_str().unwrap().contains("moneylib"), "{answer}");
    }
    check(&investigate(&repo, &division_at(4), &["--test", UNIT_PRICE]).json(), "fails_differently", None);
}

#[test]
fn another_failure_just_before_the_culprit_is_not_where_the_bug_began() {
    let repo = start(&[("prices.py", PRICES)]);
    repo.edit("Mistype a name", "prices.py", "len(items)", "len(itmes)");
    repo.edit("Simplify the count", "prices.py", "max(len(itmes), 1)", "len(items)");
    let answer = suspects(&repo, &division_at(3), UNIT_PRICE).json();
    check(&answer, "ambiguous", None);
    assert!(answer["verification"]["summary"].as_str().unwrap().contains("NameError"), "{answer}");
}

#[test]
fn the_same_exception_on_another_line_is_only_similar() {
    let source = "def unit_price(total, items):\n    share = 1 / (total or 1)\n    return share / max(len(items), 1)\n";
    let repo = start(&[("prices.py", source)]);
    repo.edit("Bring the reported bug in", "prices.py", "(total or 1)", "total");
    repo.edit("Bring another bug in", "prices.py", "max(len(items), 1)", "len(items)");
    let answer = &suspects(&repo, &division_at(2), UNIT_PRICE).arg("--json").run().json_lines()[0];
    check(answer, "fails_differently", None);
    assert_eq!(answer["verification"]["match"], "similar");
}

#[test]
fn failures_that_begin_with_one_handled_exception_are_told_apart() {
    let source = "def unit_price(total, items):\n    try:\n        return {}[total]\n    except KeyError:\n        \
                  return total / max(len(items), 1)\n";
    let repo = start(&[("prices.py", source)]);
    repo.edit("Mistype a name", "prices.py", "len(items)", "len(itmes)");
    repo.edit("Simplify the count", "prices.py", "max(len(itmes), 1)", "len(items)");
    let report = division_at(3).replace("ZeroDivisionError: division by zero", "KeyError: 10")
        + "\nDuring handling of the above exception, another exception occurred:\n\n"
        + &division_at(5);
    check(&suspects(&repo, &report, UNIT_PRICE).json(), "ambiguous", None);
}

const SUITE: &str = "import unittest, prices\nclass Prices(unittest.TestCase):\n    def test_one(self):\n        \
                     self.assertEqual(prices.unit_price(10, [1]), 10)\n";
const EMPTY_CASE: &str = "    def test_none(self):\n        prices.unit_price(10, [])\n";

#[test]
fn the_commit_that_adds_the_failing_test_is_not_blamed() {
    let repo = start(&[("prices.py", PRICES), ("test_prices.py", SUITE)]);
    let culprit = repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    document(&repo, "prices");
    repo.commit("Test an empty basket", &[("test_prices.py", &format!("{SUITE}{EMPTY_CASE}"))]);
    check(&suspects(&repo, &division_at(3), "python3 -m unittest").json(), "culprit", Some(&culprit));
    check(&suspects(&repo, "it fails", "python3 -m unittest 2>/dev/null").json(), "culprit", Some(&culprit));
}

#[test]
fn another_failing_test_neither_hides_the_culprit_nor_counts_as_the_reported_failure() {
    let repo = start(&[("prices.py", PRICES), ("test_prices.py", &format!("{SUITE}{EMPTY_CASE}"))]);
    repo.edit("Round up", "prices.py", "total / count", "total / count + 1");
    let culprit = repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    check(&suspects(&repo, &division_at(3), "python3 -m unittest").json(), "culprit", Some(&culprit));

    repo.edit("Guard the count", "prices.py", "len(items)", "len(items) or 1");
    let report = "Traceback (most recent call last):\n  File \"/ci/test_prices.py\", line 6, in test_none\nAssertionError\n";
    let ran = suspects(&repo, report, "python3 -m unittest").arg("--json").run();
    check(&ran.json_lines()[0], "fails_differently", None);
}

#[test]
fn a_logged_exception_is_not_blamed_on_the_commit_that_fails_the_test() {
    let test = "python3 -c 'import prices, traceback\ntry: prices.unit_price(10, [])\nexcept Exception: traceback.print_exc()\n\
                assert prices.unit_price(10, [1]) == 10'";
    let repo = start(&[("prices.py", PRICES)]);
    let culprit = repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    repo.edit("Round up in unit_price", "prices.py", "total / count", "total / count + 1");
    check(&suspects(&repo, &division_at(3), test).json(), "culprit", Some(&culprit));
}

#[test]
fn two_bugs_that_end_in_one_helper_are_told_apart() {
    let source = "def get(key):\n    return {'host': 1, 'port': 2}[key]\ndef start(host='host', port='port'):\n    \
                  get(host)\n    get(port)\n";
    let repo = start(&[("prices.py", source)]);
    repo.edit("Rename the host", "prices.py", "host='host'", "host='hostname'");
    repo.edit("Rename the port", "prices.py", "port='port'", "port='number'");
    repo.edit("Mend the host", "prices.py", "'hostname'", "'host'");
    let report = "Traceback (most recent call last):\n  File \"/srv/shop/prices.py\", line 5, in start\n  \
                  File \"/srv/shop/prices.py\", line 2, in get\nKeyError: 'number'\n";
    check(&suspects(&repo, report, "python3 -c 'import prices; prices.start()'").json(), "ambiguous", None);
}

#[test]
fn a_failure_is_followed_through_moved_lines_files_and_renamed_functions() {
    let source = "def divide(a, b):\n    return a / b\n\ndef unit_price(total, items):\n    return divide(total, len(items) or 1)\n";
    let repo = start(&[("prices.py", source)]);
    let culprit = repo.edit("Trust the caller", "prices.py", " or 1", "");
    let moved =
        "from sums import ratio\n\ndef unit_price(total, items):\n    return ratio(total, len(items))\n";
    repo.commit(
        "Move the sums",
        &[("prices.py", moved), ("sums.py", "\n\ndef ratio(a, b):\n    return a / b\n")],
    );
    let report = division_at(4).replace("\nZero", "\n  File \"/srv/shop/sums.py\", line 4, in ratio\nZero");
    check(&suspects(&repo, &report, UNIT_PRICE).json(), "culprit", Some(&culprit));
}

#[test]
fn an_assertion_takes_the_place_of_the_report() {
    let repo = start(&[("prices.py", PRICES)]);
    let culprit = repo.edit("Count one more", "prices.py", "len(items), 1", "len(items) + 1, 1");
    document(&repo, "prices");
    let test = "python3 -c 'import prices; assert prices.unit_price(10, [1]) == 10'";
    for symptom in [&division_at(3), "prices are too low"] {
        let answer = suspects(&repo, symptom, test).json();
        check(&answer, "culprit", Some(&culprit));
        assert_eq!(answer["verification"]["followsTest"], true);
    }
}

#[test]
fn a_test_without_a_stack_is_judged_by_its_output() {
    let repo = start(&[("greet.sh", "echo hello\n")]);
    repo.commit("Ask for a name", &[("greet.sh", "echo 'usage: greet NAME' >&2; exit 2\n")]);
    repo.commit("Shout", &[("greet.sh", "echo HELLO\n")]);
    let test =
        "out=$(sh greet.sh) || exit 1; [ $out = hello ] || { echo \"expected hello, got $out\"; exit 1; }";
    check(&suspects(&repo, "it shouts", test).json(), "ambiguous", None);
}

#[test]
fn a_flaky_test_still_finds_the_culprit_or_is_called_flaky() {
    let repo = start(&[("prices.py", &format!("import os\n{PRICES}"))]);
    let culprit =
        repo.edit("Count at random", "prices.py", "max(len(items), 1)", "os.urandom(1)[0] % 4 // 3");
    (1..5).for_each(|number| drop(document(&repo, &number.to_string())));
    let answer = suspects(&repo, &division_at(4), UNIT_PRICE).json();
    check(&answer, "culprit", Some(&culprit));

    // The scratch directory persists across the runs of one job, so this test fails only in the first of every 16 runs.
    repo.edit("Count nothing", "prices.py", "os.urandom(1)[0] % 4 // 3", "0");
    let rare = format!("[ -e ~/ran ] || {{ touch ~/ran; {UNIT_PRICE}; }}");
    check(&suspects(&repo, &division_at(4), &rare).json(), "flaky", None);
}

#[test]
fn a_run_does_not_see_what_the_run_before_left() {
    let repo = start(&[("prices.py", PRICES), ("state", "")]);
    let culprit = repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    let test = format!("mkdir made && [ ! -s state ] && {{ echo used >state; {UNIT_PRICE}; }}");
    let answer = suspects(&repo, &division_at(3), &test).json();
    check(&answer, "culprit", Some(&culprit));
    assert_eq!(answer["verification"]["steps"][0]["runs"], answer["verification"]["steps"][0]["failures"]);
}

#[test]
fn a_bad_revision_that_cannot_be_built_is_named_with_its_log() {
    let repo = start(&[("prices.py", PRICES)]);
    document(&repo, "prices");
    let ran = suspects(&repo, &division_at(3), UNIT_PRICE)
        .arg("--build=echo no compiler; false")
        .arg("--json")
        .run();
    check(&ran.json_lines()[0], "unbuildable", None);
    assert_eq!((ran.code, &ran.json_lines()[0]["verification"]["log"]), (Some(1), &"no compiler".into()));
}

#[test]
fn without_a_good_revision_the_proof_goes_further_back() {
    let repo = start(&[("prices.py", PRICES)]);
    let culprit = repo.edit("Simplify the count", "prices.py", "max(len(items), 1)", "len(items)");
    for tag in ["v2", "v3", "v4"] {
        repo.git(&["tag", tag]);
        document(&repo, tag);
    }
    check(&investigate(&repo, &division_at(3), &["--test", UNIT_PRICE]).json(), "culprit", Some(&culprit));
    let named = investigate(&repo, &division_at(3), &["--test", UNIT_PRICE, "--good", "v3"]).json();
    check(&named, "older_than_good", None);
}

#[test]
fn an_input_that_needs_newer_syntax_does_not_blame_that_syntax() {
    let source = "#include <stdio.h>\n#include <string.h>\nstatic int mean(int total, int n) { return n ? total / n : 0; }\n\
                  int main(void) { char s[17] = {0}; fread(s, 1, 16, stdin);\n\
                  if (!strncmp(s, \"avg\", 3)) printf(\"%d\\n\", mean(10, s[3] - '0'));\n}\n";
    let repo = start(&[("p.c", source), ("inquest.toml", MANIFEST)]);
    let culprit = repo.edit("Trust the count", "p.c", "n ? total / n : 0", "total / n");
    document(&repo, "means");
    repo.edit("Accept a for avg", "p.c", "!strncmp(s, \"avg\", 3)", "s[0] == 'a'");
    std::fs::write(repo.path().join("short"), "a  0").unwrap();
    let answer =
        investigate(&repo, &gdb("SIGFPE", &[("mean", 3), ("main", 5)]), &["--input", "short"]).json();
    check(&answer, "culprit", Some(&culprit));
    assert_eq!((&answer["match"], &answer["reproducer"]["match"]), (&"same".into(), &"same".into()));
}

/// A program whose first two calls depend on environment variables, so no generated input reaches them.
const TWO_WAYS: &str = "#include <stdio.h>\n#include <stdlib.h>\n\
    static int layout(int width, int rows) {\n    int a = 100 / width;\n    return a + 100 / rows;\n}\n\
    static int wide(void) { return layout(1, 1); }\nstatic int tall(void) { return layout(1 , 1); }\n\
    static int small(void) { return layout(2, 2); }\n\
    int main(void) {\n    if (getenv(\"WIDE\")) wide();\n    if (getenv(\"TALL\")) tall();\n    if (getchar() == 's') small();\n}\n";

#[test]
fn a_crash_on_another_line_or_under_other_callers_proves_nothing() {
    let repo = start(&[("p.c", TWO_WAYS), ("inquest.toml", MANIFEST)]);
    repo.edit("Break wide", "p.c", "layout(1, 1)", "layout(0, 1)");
    repo.edit("Break tall", "p.c", "layout(1 , 1)", "layout(1, 0)");
    repo.edit("Break small", "p.c", "layout(2, 2)", "layout(2, 0)");
    for (frames, difference) in [
        ([("layout", 4), ("wide", 7), ("main", 11)], "in place of line 4"),
        ([("layout", 5), ("tall", 8), ("main", 12)], "called from small (p.c:9) in place of tall (p.c:8)"),
    ] {
        let answer = investigate(&repo, &gdb("SIGFPE", &frames), &[]).json();
        check(&answer, "fails_differently", None);
        assert_eq!(
            (&answer["match"], &answer["reproducer"]["match"]),
            (&"similar".into(), &"similar".into())
        );
        assert!(answer["reproducer"]["difference"].as_str().unwrap().ends_with(difference), "{answer}");
    }
}

#[test]
fn the_variables_of_a_manifest_reach_generated_runs_and_their_replay() {
    let repo = start(&[("p.c", TWO_WAYS), ("inquest.toml", &format!("{MANIFEST}[env]\nWIDE = \"1\"\n"))]);
    let culprit = repo.edit("Break wide", "p.c", "layout(1, 1)", "layout(0, 1)");
    let report = gdb("SIGFPE", &[("layout", 4), ("wide", 7), ("main", 11)]);
    check(&investigate(&repo, &report, &[]).json(), "culprit", Some(&culprit));
    assert_eq!(inquest(["replay", "found/reproducer"]).dir(repo.path()).json()["kind"], "SIGFPE");
}

#[test]
fn a_crash_that_a_partial_fix_moved_is_followed_where_the_report_cannot_tell_the_two_apart() {
    let source = "#include <stdio.h>\nstatic int peek(int *p) { return *p; }\nstatic int kind(int *p) {\n    return 0;\n}\n\
                  int main(void) {\n    int one = 1;\n    return kind(getchar() == 'n' ? NULL : &one);\n}\n";
    let repo = start(&[("p.c", source), ("inquest.toml", MANIFEST)]);
    let culprit = repo.edit("Look at the kind", "p.c", "return 0;", "peek(p);\n    return p[0] == 7;");
    repo.edit("Let peek take NULL", "p.c", "return *p;", "return p ? *p : 0;");
    check(&investigate(&repo, &gdb("SIGSEGV", &[("main", 9)]), &[]).json(), "culprit", Some(&culprit));
    let exact = gdb("SIGSEGV", &[("kind", 5), ("main", 9)]);
    check(&investigate(&repo, &exact, &[]).json(), "ambiguous", None);
}

#[test]
fn a_native_test_that_prints_no_stack_is_still_compared_with_the_report() {
    let repo = start(&[("p.c", TWO_WAYS), ("Makefile", "p: p.c\n\t$(CC) -o p p.c\n")]);
    let culprit = repo.edit("Break wide", "p.c", "layout(1, 1)", "layout(0, 1)");
    repo.edit("Break tall", "p.c", "layout(1 , 1)", "layout(1, 0)");
    let report = gdb("SIGFPE", &[("layout", 4), ("wide", 7), ("main", 11)]);
    check(&suspects(&repo, &report, "WIDE=1 ./p 2>/dev/null").json(), "culprit", Some(&culprit));
    check(
        &suspects(&repo, &report, "TALL=1 ./p").arg("--json").run().json_lines()[0],
        "fails_differently",
        None,
    );
}

#[test]
fn an_input_can_include_named_files() {
    let source = "#include <stdio.h>\nint main(void) {\n    FILE *file = fopen(\"etc/.rate\", \"r\");\n    int rate = 1;\n\
                  if (file && fscanf(file, \"%d\", &rate) == 1 && rate)\n        printf(\"%d\", 100 / rate);\n}\n";
    let repo = start(&[("p.c", source), ("inquest.toml", MANIFEST)]);
    let culprit = repo.edit("Trust the rate", "p.c", " && rate)", ")");
    std::fs::create_dir_all(repo.path().join("given/files/etc")).unwrap();
    std::fs::write(repo.path().join("given/files/etc/.rate"), "0\n").unwrap();
    std::fs::write(repo.path().join("given/stdin"), "").unwrap();
    check(
        &investigate(&repo, &gdb("SIGFPE", &[("main", 6)]), &["--input", "given"]).json(),
        "culprit",
        Some(&culprit),
    );
    assert_eq!(std::fs::read(repo.path().join("found/reproducer/files/etc/.rate")).unwrap(), b"0");
}

#[test]
fn an_interrupt_prints_the_verdict_so_far_and_keeps_the_reproducer() {
    let repo = start(&[
        ("p.c", TWO_WAYS),
        ("inquest.toml", &MANIFEST.replace("$CC", "test ! -e slow || sleep 100; $CC")),
    ]);
    repo.commit("Build slowly", &[("slow", "")]);
    std::fs::remove_file(repo.path().join("slow")).unwrap();
    repo.edit("Break small", "p.c", "layout(2, 2)", "layout(2, 0)");
    let mut call = investigate(&repo, "", &["--good", "v1", "--json"]);
    let piped = call.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let report = gdb("SIGFPE", &[("layout", 5), ("small", 9), ("main", 13)]);
    child.stdin.take().unwrap().write_all(report.as_bytes()).unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(progress.any(|line| line.ends_with(" fails")));
    tool("sh", ["-c", &format!("kill -INT {}", child.id())]).text();
    assert!(progress.any(|line| line.contains("interrupted")));
    let output = child.wait_with_output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &answer["state"]), (Some(1), &"cancelled".into()));
    assert_eq!(answer["steps"][0]["result"], "fails");
    assert_eq!(std::fs::read(repo.path().join("found/reproducer/stdin")).unwrap(), b"s");
}
