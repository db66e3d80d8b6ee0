//! Tests the readers of coverage files and JUnit XML.

use inquest_localize_engine::LoadedSpectra;

use crate::read::{SAVES, read_with};

const RESULTS: &str = r#"<?xml version="1.0"?><testsuites tests="9"><testsuite name="s" failures="0">
<testcase classname="shop.CartTest" name="adds"/>
<testcase classname="shop.CartTest" name="drops"><failure message="a &lt; b">expected 2</failure></testcase>
<testcase classname="shop.CartTest" name="later"><skipped/></testcase></testsuite></testsuites>"#;
const EXPECTED: &str = "+ a.c:1 a.c:2 | - a.c:1 a.c:3";

fn read(files: &[(&str, &str)]) -> Result<LoadedSpectra, String> {
    let files: Vec<_> = files.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    read_with(&files, &[""], &[])
}

/// Each test's outcome and lines.
fn rows(LoadedSpectra { spectra, .. }: &LoadedSpectra) -> String {
    let row = |(row, test): (u32, &inquest_localize_engine::Test)| {
        let lines: String =
            spectra.covered_by(row).iter().map(|&it| format!(" {}", spectra.name(it))).collect();
        format!("{}{lines}", if test.failed { '-' } else { '+' })
    };
    (0..).zip(spectra.tests()).map(row).collect::<Vec<_>>().join(" | ")
}

fn lcov(lines: [u32; 3]) -> String {
    let [a, b, c] = lines;
    format!(
        "SF:./a.c\nFN:1,f\nFN:3,_ZN4Cart4dropEv\nDA:1,{a}\nDA:2,{b},checksum\nDA:3,{c}\nLF:3\nend_of_record\n"
    )
}

#[test]
fn lcov_names_its_tests_in_any_of_its_ways_and_however_it_was_saved() {
    let (adds, drops) = (lcov([1, 5, 0]), lcov([1, 0, 1]));
    let joined =
        format!("TN:drops\n{}TN:shop_CartTest_adds\n{adds}TN:drops\n{}", lcov([1, 0, 0]), lcov([0, 0, 1]));
    let (unnamed, of_suite) = (format!("TN:\n{drops}"), format!("TN:suite\n{adds}"));
    for coverage in [
        vec![("all.info", &*joined)],
        vec![("adds.info", &adds), ("cov-CartTest.drops.info", &unnamed)],
        vec![("shop.CartTest#adds/lcov.info", &of_suite), ("drops/lcov.info", &drops)],
    ] {
        let loaded =
            read(&[&coverage[..], &[("junit.xml", RESULTS), ("notes.txt", "other")]].concat()).unwrap();
        assert_eq!((rows(&loaded).as_str(), loaded.warnings.len()), (EXPECTED, 0));
        let functions: Vec<_> =
            loaded.spectra.locations().iter().map(|location| &*location.function).collect();
        assert_eq!(functions, ["f", "f", "Cart::drop()"]);
    }
    // The first two variants apply only to a matrix: tabs for spaces, and lines padded with commas.
    for save in SAVES.iter().skip(2) {
        let files = [("all.info", &save(&joined)[..]), ("junit.xml", &save(RESULTS))];
        assert_eq!(rows(&read_with(&files, &["junit.xml", "all.info"], &[]).unwrap()), EXPECTED);
    }
    let files = [("adds.info", adds.as_bytes()), ("drops.info", drops.as_bytes())];
    assert_eq!(rows(&read_with(&files, &[""], &["drops"]).unwrap()), EXPECTED);
    assert!(read_with(&files, &[""], &["nope"]).unwrap_err().starts_with("no test has the name \"nope\""));
    assert!(read_with(&files, &[""], &[]).unwrap_err().starts_with("nothing says which tests fail"));
}

#[test]
fn the_coverage_of_a_whole_suite_is_recognised() {
    let json = r#"{"meta": {"show_contexts": false}, "files": {"a.py": {"executed_lines": [1], "missing_lines": [2]}}}"#;
    for (name, text, advice) in [
        ("lcov.info", &*lcov([1, 1, 1]), "--test-name"),
        ("cover.out", "mode: set\na.go:1.1,2.2 1 1\n", "-coverprofile"),
        ("jacoco.xml", &jacoco(""), "mvn test"),
        ("coverage.json", json, "--cov-context=test"),
    ] {
        for results in [&[][..], &[("junit.xml", RESULTS)]] {
            let error = read(&[&[(name, text)], results].concat()).unwrap_err();
            assert!(error.contains("of a whole suite") && error.contains(advice), "{error}");
        }
    }
}

#[test]
fn go_blocks_repeat_and_share_lines() {
    let profile = |count| {
        format!(
            "mode: count\nm/a b.go:1.9,2.8 1 1\nm/a b.go:2.8,3.2 1 {count}\nmode: count\nm/a b.go:1.9,2.8 1 0\n"
        )
    };
    let loaded = read(&[("adds.out", &profile(0)), ("drops.out", &profile(4)), ("r.xml", RESULTS)]).unwrap();
    assert_eq!(rows(&loaded), "+ m/a b.go:1 m/a b.go:2 | - m/a b.go:1 m/a b.go:2 m/a b.go:3");
}

#[test]
fn cobertura_keeps_files_of_one_name_apart() {
    let report = |hits: u32| {
        let class = |package: &str, hits: u32| {
            let line = format!(r#"<lines><line number="4" hits="{hits}"/></lines>"#);
            format!(
                r#"<package name="{package}"><classes><class name="U" filename="U.java"><methods><method name="f">{line}
                </method></methods>{line}</class></classes></package>"#
            )
        };
        format!(
            "<!-- <a> --><coverage><packages>{}{}</packages></coverage>",
            class("a.b", 1),
            class("c", hits)
        )
    };
    let loaded = read(&[("adds.xml", &report(0)), ("drops.xml", &report(2)), ("r.xml", RESULTS)]).unwrap();
    assert_eq!(rows(&loaded), "+ a/b/U.java:4 | - a/b/U.java:4 c/U.java:4");
    assert_eq!(loaded.spectra.locations()[0].function, "U.f");
}

/// Line 3 is covered, and 4 to 6 are not.
fn jacoco(session: &str) -> String {
    let lines: String =
        (3..=6).map(|nr| format!(r#"<line nr="{nr}" mi="1" ci="{}"/>"#, u8::from(nr == 3))).collect();
    format!(
        r#"<?xml version="1.0"?><!DOCTYPE report PUBLIC "-//JACOCO//DTD Report 1.1//EN" "report.dtd"><report name="r">
        <sessioninfo id="{session}"/><package name="shop"><class name="shop/Cart" sourcefilename="Cart.java">
        <method name="drop" line="3"/></class><sourcefile name="Cart.java">{lines}</sourcefile></package></report>"#
    )
}

#[test]
fn a_failures_stack_gives_the_lines_that_jacoco_misses_before_a_throw() {
    let thrown = "java.lang.IllegalStateException\n\tat shop.Cart.drop(Cart.java:5)\n\tat shop.CartTest.drops(CartTest.java:9)";
    let results = RESULTS.replace("expected 2", &format!("<![CDATA[{thrown}]]>"));
    let files =
        [("1.xml", &*jacoco("shop.CartTest#adds")), ("drops.xml", &jacoco("host-1f")), ("r.xml", &results)];
    assert_eq!(
        rows(&read(&files).unwrap()),
        "+ shop/Cart.java:3 | - shop/Cart.java:3 shop/Cart.java:4 shop/Cart.java:5"
    );
}

#[test]
fn a_run_that_crashed_is_named_and_keeps_what_it_wrote() {
    let (adds, whole) = (lcov([1, 5, 0]), lcov([1, 0, 1]));
    let with =
        |drops: &str| read(&[("adds.info", &adds), ("drops.info", drops), ("r.xml", RESULTS)]).unwrap();
    let cut = with(&whole[..whole.find("3,1").unwrap()]);
    assert!(rows(&cut).ends_with("- a.c:1") && cut.warnings[0].contains("drops.info is cut short"));
    let empty = with("");
    assert!(
        empty.warnings[1].ends_with("by their stacks, if any: shop.CartTest.drops"),
        "{:?}",
        empty.warnings
    );
    assert!(empty.spectra.require_failure().is_err());
}

#[test]
fn tests_that_both_pass_and_fail_are_left_out_and_parameters_fail_together() {
    let results = r#"<testsuite><testcase name="a"><flakyFailure/></testcase><testcase name="b"><error/></testcase>
        <testcase name="b"/><testcase name="c[1]"/><testcase name="c[-1]"><failure/><rerunFailure/></testcase></testsuite>"#;
    let with = |names: &[&str]| {
        let coverage: String = names.iter().map(|name| format!("TN:{name}\n{}", lcov([1, 0, 0]))).collect();
        read(&[("a.info", &coverage), ("r.xml", results)])
    };
    let loaded = with(&["a", "b", "c", "d"]).unwrap();
    assert_eq!(rows(&loaded), "- a.c:1");
    assert!(loaded.warnings[0].ends_with("left out: d") && loaded.warnings[1].ends_with("left out: a, b"));
    assert_eq!(rows(&with(&["c[1]", "c[-1]"]).unwrap()), "+ a.c:1 | - a.c:1");
    assert!(with(&["a", "c_1_"]).unwrap_err().ends_with("name it in full"));
    assert!(with(&["x", "y"]).unwrap_err().starts_with("no test of the coverage, such as \"x\""));
}

#[test]
fn contexts_leave_out_import_time_and_warn_of_the_sysmon_core() {
    let results = r#"<testsuite><testcase classname="t.test_a" name="one"/><testcase classname="t.test_a" name="two"/>
        <testcase classname="t.test_a" name="six"><failure/></testcase></testsuite>"#;
    let json = r#"{"meta": {"show_contexts": true}, "files": {"a.py": {"executed_lines": [1, 2, 3, 4], "contexts":
        {"1": [""], "2": ["t/test_a.py::one|setup"], "3": ["t/test_a.py::two|run"], "4": ["test_a.six"]}}}}"#;
    let loaded = read(&[("c.json", json), ("r.xml", results)]).unwrap();
    assert_eq!(rows(&loaded), "+ a.py:2 | + a.py:3 | - a.py:4");
    assert!(loaded.warnings[0].contains("COVERAGE_CORE=ctrace"));
}

#[test]
fn damaged_files_are_refused_with_the_cause_and_none_panics() {
    let deep = format!("<coverage>{}", "<a>".repeat(200));
    for (text, cause) in [
        ("TN:a\nSF:a.c\nDA:x,1\nend_of_record\n", "f, line 3: x,1 is not a line and its count"),
        ("mode: set\na.go:9.1,1.1 1 1\na.go:1.1,2.1 1 1\n", "f, line 2: a.go:9.1"),
        ("<coverage><a></b></coverage>", "f: at byte"),
        (&deep, "nested past the limit"),
        ("SQLite format 3\0 and no more", "not coverage.py's data"),
    ] {
        let error = read_with(&[("f", text.as_bytes())], &["f"], &[]).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let (mut rng, mut readable) = (fastrand::Rng::with_seed(5), 0);
    let samples = [format!("TN:drops\n{}", lcov([1, 0, 1])), jacoco("drops"), RESULTS.to_owned()];
    for round in 0..600 {
        let mut files = samples.clone().map(String::into_bytes);
        let file = &mut files[round % 3];
        let (at, length) = (rng.usize(..file.len()), rng.usize(..20));
        file.splice(at..file.len().min(at + length), (0..rng.usize(..3)).map(|_| rng.u8(..)));
        readable += usize::from(
            read_with(&[("a", &files[0]), ("b", &files[1]), ("c", &files[2])], &[""], &[]).is_ok(),
        );
    }
    assert!((100..600).contains(&readable), "{readable}");
}

#[test]
fn a_count_below_zero_is_a_line_that_ran() {
    let cobertura = r#"<coverage><class filename="a.c"><line number="1" hits="1"/><line number="3" hits="-2"/></class></coverage>"#;
    for drops in [
        &*lcov([1, 0, 7]).replace(",7", ",-7"),
        cobertura,
        "mode: count\na.c:1.1,1.9 1 1\na.c:3.1,3.9 1 -5\n",
    ] {
        let loaded =
            read(&[("adds.info", &lcov([1, 5, 0])), ("drops.out", drops), ("r.xml", RESULTS)]).unwrap();
        assert_eq!(rows(&loaded), EXPECTED, "{drops}");
    }
}

#[test]
fn the_empty_cases_before_a_tests_last_attempt_are_failed_reruns() {
    let cases = r#"<testcase name="adds"/><testcase name="drops"/><testcase name="once"/><testcase name="drops"/>
        <testcase name="once"/><testcase name="drops"><failure/></testcase>"#;
    let coverage =
        format!("TN:adds\n{}TN:drops\n{}TN:once\n{}", lcov([1, 5, 0]), lcov([1, 0, 1]), lcov([1, 1, 1]));
    let with = |suite: &str| {
        read(&[("a.info", &coverage), ("r.xml", &format!("<testsuite {suite}>{cases}</testsuite>"))]).unwrap()
    };
    for suite in [r#"name="pytest""#, r#"name="shop" tests="3""#] {
        let loaded = with(suite);
        assert_eq!(rows(&loaded), EXPECTED);
        assert!(loaded.warnings[0].ends_with("both passed and failed, and are left out: once"));
    }
    // A suite that counts every case really ran the test several times.
    assert!(with(r#"tests="6""#).warnings[0].ends_with("both passed and failed, and are left out: drops"));
}

#[test]
fn tests_that_differ_only_in_punctuation_are_told_apart() {
    for (class, start, [passes, fails]) in [
        ("t.test_a", "t/test_a.py::", ["p[a/b]", "p[a.b]"]),
        ("t.test_a", "", ["p[a b]", "p[a-b]"]),
        ("shop", "", ["TestP/a.b", "TestP/a/b"]),
    ] {
        let results = format!(
            r#"<testsuite><testcase classname="{class}" name="{passes}"/><testcase classname="{class}" name="{fails}"><failure/></testcase></testsuite>"#
        );
        let coverage =
            format!("TN:{start}{passes}\n{}TN:{start}{fails}\n{}", lcov([1, 5, 0]), lcov([1, 0, 1]));
        assert_eq!(rows(&read(&[("a.info", &coverage), ("r.xml", &results)]).unwrap()), EXPECTED);
    }
}

#[test]
fn clover_is_not_taken_for_cobertura() {
    let report = |file: &str, method: &str, [second, third]: [&str; 2]| {
        format!(
            r#"<?xml version="1.0"?><coverage generated="7"><project><package name="p"><file {file}><class name="Cart"/>
            <line num="1" type="method" {method} count="1"/><line num="1" type="stmt" count="1"/>
            <line num="2" {second}/><line num="3" {third}/></file></package></project></coverage>"#
        )
    };
    let (statement, condition) = (
        [r#"type="stmt" count="2""#, r#"type="stmt" count="0""#],
        [r#"type="cond" truecount="0" falsecount="1""#, r#"type="cond" truecount="0" falsecount="0""#],
    );
    for (file, method, [ran, missed]) in [
        (r#"name="a.c""#, r#"name="drop""#, statement),
        (r#"name="other.c" path="a.c""#, r#"signature="drop(int) : void""#, condition),
    ] {
        let (adds, drops) = (report(file, method, [ran, missed]), report(file, method, [missed, ran]));
        let loaded = read(&[("adds/clover.xml", &adds), ("drops.xml", &drops), ("r.xml", RESULTS)]).unwrap();
        assert_eq!(
            (rows(&loaded).as_str(), loaded.spectra.locations()[2].function.as_str()),
            (EXPECTED, "Cart.drop")
        );
        assert!(read(&[("clover.xml", &adds)]).unwrap_err().contains("of a whole suite"));
    }
}
