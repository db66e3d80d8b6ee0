//! Tests of ranking by words, frames and log lines.

use inquest_commitsearch_engine::{Error, Exclusion, PathFilter};

use crate::fixture::{Fixture, TABLE, python_trace, rank_at, scored};

fn with_fillers(files: &[(&str, &str)]) -> Fixture {
    let repo = Fixture::with(files);
    for name in ["a", "b", "c", "d", "e", "f"] {
        repo.filler(name);
    }
    repo
}

#[test]
fn words_are_found_in_messages_paths_lines_and_function_names() {
    let repo = with_fillers(&[("table.c", TABLE)]);
    repo.edit("table.c", "base = table->offset", "base = readHTTPHeader2()", "One");
    repo.edit("table.c", "length = 0", "length = 1", "Two");
    repo.write("people/suggest_rules.bin", [0, 1, 2]);
    repo.commit("Three");
    repo.write("limit.txt", "9");
    repo.commit("Four\n\nRound the invoice total.");

    assert_eq!(scored(&repo.rank("no http header arrives", &[])), ["One"]);
    assert_eq!(scored(&repo.rank("clear fails", &[])), ["Two"]);
    assert_eq!(scored(&repo.rank("\u{1b}[1;31mclear\u{1b}[0m fails", &[])), ["Two"]);
    assert_eq!(scored(&repo.rank("PeopleSuggestException", &[])), ["Three"]);
    let ranking = repo.rank("Invoices have wrong totals", &[]);
    assert_eq!(scored(&ranking), ["Four"]);
    assert_eq!(ranking.suspects[0].reasons, ["its message shares words with the symptom: Invoices, totals"]);
    assert_eq!(ranking.guess, None);
}

#[test]
fn a_suspect_shows_the_hunk_that_matches() {
    let repo = with_fillers(&[("table.c", TABLE)]);
    repo.replace("table.c", "count_access(table)", "trace(table)");
    repo.edit("table.c", "offset = 0", "offset = spare_cells()", "Tune");
    let hunk = repo.rank("no spare cells", &[]).suspects[0].hunk.clone().unwrap();
    assert_eq!((hunk.file.as_str(), hunk.line, hunk.function.as_str()), ("table.c", 14, "clear"));
    assert_eq!(
        hunk.text,
        "@@ -14,1 +14,1 @@ clear\n-    table->offset = 0;\n+    table->offset = spare_cells();"
    );
}

#[test]
fn a_list_that_nothing_supports_says_that_it_is_a_guess() {
    let ranking = with_fillers(&[("table.c", TABLE)]).rank("zebra", &[]);
    assert!(ranking.guess.unwrap().contains("nothing in the symptom points"));
    assert_eq!(ranking.suspects[0].commit.subject, "f");
    assert!(ranking.suspects.iter().all(|s| !s.is_supported && !s.reasons.is_empty()));
    assert!((ranking.suspects.iter().map(|s| s.score).sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn vendored_and_generated_files_count_less() {
    let repo = with_fillers(&[("table.c", TABLE)]);
    for (path, message) in [("own/x.go", "Own"), ("vendor/x.go", "Vendored"), ("api/x.pb.go", "Generated")] {
        repo.write(path, format!("var checksumMismatch = {}\n", path.len()));
        repo.commit(message);
    }
    assert_eq!(scored(&repo.rank("checksum mismatch", &[]))[0], "Own");
}

#[test]
fn a_path_filter_excludes_the_other_parts_of_a_monorepo() {
    let repo = Fixture::with(&[("pay/table.c", TABLE), ("payroll/table.c", TABLE)]);
    repo.edit("pay/table.c", "slot >=", "slot >", "Pay");
    let other = repo.edit("payroll/table.c", "slot >=", "slot >", "Payroll");
    for filter in ["pay", "./pay/", "pay/*.c", "!payroll", "pay\\table.c"] {
        let ranking = rank_at(&repo.path(), "slot", &[], &[filter]);
        assert_eq!(scored(&ranking), ["Pay"], "{filter}");
        assert_eq!(ranking.excluded, [(other, Exclusion::Filtered)]);
    }
    assert!(matches!(PathFilter::new(["../pay"]), Err(Error::BadPathFilter(_))));
}

#[test]
fn frames_match_files_by_whole_components() {
    let code = "def load(key):\n    return CACHE[key]\n";
    let paths = ["app/store.py", "app/restore.py", "tools/store.py", "main.py"];
    let repo = Fixture::with(&paths.map(|path| (path, code)));
    for (path, message) in paths.iter().zip(["A", "B", "C", "D"]) {
        repo.edit(path, "[key]", "[key + 1]", message);
    }
    let blamed = |path: &str| {
        let ranking = repo.rank(&python_trace(path, 2, "load"), &[]);
        let framed = ranking.suspects.into_iter().filter(|suspect| suspect.reasons[0].contains("frame 1"));
        let mut subjects: Vec<String> = framed.map(|suspect| suspect.commit.subject).collect();
        subjects.sort();
        subjects
    };
    assert_eq!(blamed("/home/ci/build 7/app/store.py"), ["A"]);
    assert_eq!(blamed("C:\\build\\tools\\store.py"), ["C"]);
    assert_eq!(blamed("/srv/main.py"), ["D"]);
    assert_eq!(blamed("store.py"), ["A", "C"]);
    assert!(blamed("/srv/app/keystore.py").is_empty());
}

#[test]
fn a_frame_with_a_stale_line_is_found_by_its_function() {
    let repo = Fixture::with(&[("m.py", "def one():\n    return 1\n\ndef two():\n    return 2\n")]);
    repo.edit("m.py", "return 2", "return 20", "Second");
    repo.edit("m.py", "return 1", "return 10", "First");
    let ranking = repo.rank(&python_trace("m.py", 2, "two"), &[]);
    assert_eq!(ranking.suspects[0].commit.subject, "Second");
    assert_eq!(ranking.suspects[0].reasons[0], "changed two, frame 1 of the trace");
}

#[test]
fn a_function_that_a_frame_calls_is_suspect_after_it_has_returned() {
    let caller = "def show(key):\n    return NAMES[index.pick(key)]\n";
    let repo = Fixture::with(&[("m.py", caller), ("index.py", "def pick(k):\n    return k\n")]);
    repo.edit("index.py", "return k", "return k + 1", "Shift");
    repo.filler("a");
    let ranking = repo.rank(&python_trace("m.py", 2, "show"), &[]);
    assert_eq!(ranking.suspects[0].reasons[0], "changed pick, which is called at frame 1 of the trace");
}

#[test]
fn a_frame_without_a_file_still_names_a_function() {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    repo.edit("table.c", "slot >=", "slot >", "Widen");
    let trace = "Program received signal SIGSEGV, Segmentation fault.\n\
                 #0  0x0000555555555140 in lookup ()\n#1  0x0000555555555190 in main ()\n";
    assert_eq!(repo.rank(trace, &[]).suspects[0].reasons[0], "changed lookup, which the trace names");
}

#[test]
fn bytes_that_are_not_text_do_no_harm() {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    repo.write("old.c", b"/* caf\xe9 */ char *s = \"\xff\\");
    repo.write("empty.py", "");
    repo.write("wide.txt", "é".repeat(60_000));
    repo.commit("Import the Größe");
    assert_eq!(
        scored(&repo.rank("GRÖßE", &[("old.c", 1), ("empty.py", 1), ("gone.c", 1)])),
        ["Import the Größe"]
    );
}

#[test]
fn a_log_line_leads_to_the_function_that_prints_it() {
    let code = "def send(mail):\n    tries = 3\n    if not post(mail, tries):\n        \
                log.error(\"gave up on the relay after %d tries\", tries)\n\ndef keep(mail):\n    return 1\n";
    let repo = with_fillers(&[("m.py", code)]);
    repo.edit("m.py", "= 3", "= 0", "Printer");
    repo.edit("m.py", "return 1", "return 2", "Neighbour");
    let ranking = repo.rank("12:00:01 ERROR gave up on the relay after 0 tries", &[]);
    assert_eq!(scored(&ranking), ["Printer"]);
    assert!(
        ranking.suspects[0].reasons[0].starts_with("changed send, which prints \"gave up on the relay after")
    );
}

#[test]
fn a_failing_test_leads_to_the_function_that_it_is_named_for_or_calls() {
    let tests =
        "def test_parse_date():\n    pass\n\ndef test_leap_years():\n    assert february(2024) == 29\n";
    let code = "def parseDate(text):\n    return 1\n\n\ndef february(year):\n    return 2\n";
    let repo = with_fillers(&[("tests/test_time.py", tests), ("m.py", code)]);
    repo.edit("m.py", "return 1", "return 10", "Named");
    repo.edit("m.py", "return 2", "return 20", "Called");
    for (test, subject) in [("test_parse_date", "Named"), ("test_leap_years", "Called")] {
        let ranking = repo.rank(&format!("FAILED tests/test_time.py::{test}"), &[]);
        assert_eq!(scored(&ranking)[0], subject);
        assert!(ranking.suspects[0].reasons[0].contains(test), "{:?}", ranking.suspects[0].reasons);
    }
}

#[test]
fn a_location_in_a_log_votes_like_a_frame() {
    let repo = with_fillers(&[("src/table.c", TABLE)]);
    repo.edit("src/table.c", "slot >=", "slot >", "There");
    repo.edit("src/table.c", "length = 0", "length = 1", "Elsewhere");
    let ranking = repo.rank("WARN src/table.c:6: assertion failed", &[]);
    assert_eq!(scored(&ranking)[0], "There");
    assert!(ranking.suspects[0].reasons[0].starts_with("changed src/table.c:6"));
}

#[test]
fn a_cherry_pick_is_the_same_change() {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    repo.git(&["checkout", "-q", "-b", "side"]);
    let original = repo.edit("table.c", "slot >=", "slot >", "Widen");
    repo.git(&["checkout", "-q", "main"]);
    repo.edit("table.c", "\"table.h\"\n", "\"table.h\"\n#include <stdio.h>\n", "Shift");
    repo.git(&["cherry-pick", "side"]);
    let copy = repo.id("HEAD");
    repo.git(&["merge", "-q", "-m", "Merge", "side"]);
    let ranking = repo.rank("slot", &[]);
    let twins = |id| ranking.suspects.iter().find(|it| it.commit.id == id).unwrap().same_changes.clone();
    assert_eq!(
        (twins(original), twins(copy), twins(repo.id("HEAD~2"))),
        (vec![copy], vec![original], vec![])
    );
}

const PRICE: &str = "def price(item):\n    tax = item.get('tax', 0)\n    return sum([\n        item['cents'],\n        tax\n    ])\n";

#[test]
fn a_formatting_commit_is_excluded_and_the_line_keeps_its_author() {
    let fixture = Fixture::with(&[("shop.py", PRICE), ("shop.js", "const a = 'it\\'s'\nf(a)\n")]);
    fixture.edit("shop.py", "'cents'", "'cost'", "Rename the key");
    fixture.write("shop.py", PRICE.replace("cents", "cost").replace('\'', "\"").replace("tax\n", "tax,\n"));
    fixture.write("shop.js", "const a = \"it's\";\nf(a);\n");
    let formatter = fixture.commit("Format the code");
    fixture.edit("shop.py", "0)", "(0,))", "Make a tuple");
    fixture.edit("shop.py", "(0,)", "(0)", "Make it a number");
    let ranking = fixture.rank(&python_trace("shop.py", 4, "price"), &[]);
    assert_eq!(
        (scored(&ranking)[0], &ranking.excluded[..]),
        ("Rename the key", &[(formatter, Exclusion::Cosmetic)][..])
    );
}

#[test]
fn the_exceptions_name_in_a_subject_counts_for_nothing_and_a_trace_ranks_the_same_as_text_and_parsed() {
    let fixture = Fixture::with(&[("shop.py", PRICE), ("other.py", "x = 1\n")]);
    fixture.edit("shop.py", "'tax', 0", "'vat', 0", "Rename the key");
    fixture.edit("other.py", "1", "2", "Fix a KeyError, since KeyError is bad");
    let text = python_trace("shop.py", 4, "price");
    let ranking = fixture.rank(&text, &[]);
    assert_eq!(scored(&ranking), ["Rename the key"]);

    let (repository, trace) = (fixture.open(), inquest_stacktrace::parse(&text).unwrap());
    let (filter, knowledge) = (&Default::default(), &Default::default());
    let query = inquest_commitsearch_engine::Query {
        symptom: "",
        trace: Some(&trace),
        lines: &[],
        filter,
        knowledge,
    };
    let parsed = repository.rank(&repository.range(Some("v1"), "HEAD").unwrap(), &query).unwrap();
    assert_eq!(parsed.suspects[0].score, ranking.suspects[0].score);
}
