//! Which traces share a bucket, and what their signatures say.

use std::collections::HashMap;
use std::convert::Infallible;

use inquest_bucket_engine::{Classification, Index, Label, Rules, RulesError};
use inquest_stacktrace::parse;

/// A native trace of these functions, innermost first.
fn native(kind: &str, functions: &str) -> String {
    let frame = |(depth, name)| format!("#{depth}  0x4{depth} in {name} () at shop.c:{}\n", depth + 1);
    let frames: String = functions.split(' ').enumerate().map(frame).collect();
    if kind.is_empty() { frames } else { format!("Program received signal {kind}, Fault.\n{frames}") }
}

fn segv(functions: &str) -> String {
    native("SIGSEGV", functions)
}

fn java(heading: &str, functions: &str) -> String {
    functions.split(' ').fold(heading.to_owned(), |text, name| format!("{text}\n\tat {name}(Shop.java:3)"))
}

/// Frames are `(file, line, function)`, innermost first.
fn python(last_line: &str, frames: &[(&str, u32, &str)]) -> String {
    let frame =
        |(file, line, name): &(&str, u32, &str)| format!("  File \"{file}\", line {line}, in {name}\n");
    format!(
        "Traceback (most recent call last):\n{}{last_line}",
        frames.iter().rev().map(frame).collect::<String>()
    )
}

fn classify(text: &str) -> Classification {
    Rules::built_in().classify(&parse(text).unwrap())
}

/// Checks the buckets of reports in this order, as letters: "aab" puts the first two together.
#[track_caller]
fn check(reports: &[String], expected: &str) {
    let mut index = Index::new(Rules::built_in(), "shop");
    let mut letters = HashMap::new();
    let letter = |report: &String| {
        let next = char::from(b'a' + letters.len() as u8);
        *letters.entry(index.assign(&classify(report)).bucket).or_insert(next)
    };
    assert_eq!(reports.iter().map(letter).collect::<String>(), expected);
}

#[test]
fn the_caller_of_trusted_code_is_blamed() {
    let found =
        classify(&native("SIGABRT", "__pthread_kill __GI_raise __GI_abort __GI___assert_fail put main"));
    assert_eq!((found.signature.as_str(), found.blamed_frame), ("SIGABRT in put from main", 4));
    assert!(
        found.explanation.contains("Passed over as trusted: __assert_fail, abort"),
        "{}",
        found.explanation
    );
    assert_eq!(classify(&segv("__memmove_avx_unaligned_erms put")).signature, "SIGSEGV in put");
    assert_eq!(classify(&segv("strip_blanks put")).signature, "SIGSEGV in strip_blanks from put");
    let handled = "#0  log_crash () at a.c:1\n#1  <signal handler called>\n#2  put () at a.c:9";
    assert_eq!(classify(handled).signature, "crash in put");
}

#[test]
fn libraries_are_blamed_only_without_own_code() {
    let stdlib = ("/usr/lib/python3.11/json/decoder.py", 1, "decode");
    let library = ("/venv/lib/python3.11/site-packages/fetch/__init__.py", 2, "get");
    let signature = |frames| classify(&python("OSError", frames)).signature;
    assert_eq!(signature(&[stdlib, library, ("/srv/cart.py", 3, "load")]), "OSError in cart.load");
    assert_eq!(classify(&python("OSError", &[stdlib, library])).signature, "OSError in fetch.get");
}

#[test]
fn spellings_of_one_function_are_one_bug() {
    let spellings = ["put", "IA__put", "__GI_put", "put.isra.0", "put.part.3.cold", "put<int>", "memcpy put"];
    check(&spellings.map(|name| segv(&format!("{name} save main"))), "aaaaaaa");
}

#[test]
fn another_kind_or_another_caller_is_another_bug() {
    let reports =
        [segv("put save main"), native("SIGFPE", "put save main"), segv("put load main"), segv("put main")];
    check(&reports, "abcd");
}

#[test]
fn a_report_that_leaves_something_unsaid_is_no_bridge() {
    check(&[native("", "put save main"), segv("put save main"), native("SIGFPE", "put save main")], "aab");
    check(&[segv("put save main"), segv("put"), segv("put load main")], "aab");
}

#[test]
fn the_bottom_of_the_stack_may_differ() {
    check(
        &[segv("put save run main"), segv("put save work pool start_thread clone"), segv("put save")],
        "aaa",
    );
}

#[test]
fn recursion_depth_does_not_matter() {
    check(
        &[segv("leaf sum main"), segv("leaf sum sum sum main"), segv("leaf sum term sum term sum main")],
        "aaa",
    );
    let overflow = |top: &str, turns| {
        java("java.lang.StackOverflowError", &format!("{top}{}", " a.P.sum a.P.term".repeat(turns)))
    };
    check(&[overflow("a.P.term", 30), overflow("a.P.peek", 500), overflow("a.P.sum a.P.term", 9)], "aaa");
    let deep = |top: &str| segv(&format!("{top}{}", " sum term".repeat(300)));
    check(&[deep("peek"), deep("term")], "aa");
}

#[test]
fn generated_names_are_one_bug_but_two_lambdas_are_two() {
    let report = |lambda, run| {
        let generated =
            format!("a.B$$Lambda${run}/0x0{run}c.run jdk.proxy2.$Proxy{run}.go a.C$$SpringCGLIB$${run}.go");
        java("a.Boom", &format!("a.B.lambda$go${lambda} {generated}"))
    };
    check(&[report(0, 14), report(0, 87), report(1, 14)], "aab");
    check(&[3, 3, 9].map(|line| python("KeyError", &[("a.py", line, "<lambda>")])), "aab");
}

#[test]
fn a_message_parts_reports_only_together_with_the_line() {
    let raised =
        |line, message| python(&format!("ValueError: {message}"), &[("a.py", line, "f"), ("a.py", 40, "g")]);
    let reports = [
        raised(3, "order 17 of 'ann' is at 0x7f3a"),
        raised(3, "order 9f31-c2 of 'bob' is at 0x11"),
        raised(5, "order 4 of 'eve' is at 0x2"),
        raised(9, "the till is closed"),
    ];
    check(&reports, "aaab");
}

#[test]
fn stacks_without_symbols_are_told_apart_by_what_randomisation_keeps() {
    let bare = |address: u64| format!("#0  {address:#x} in ?? ()\n#1  {:#x} in ?? ()", address + 0x80);
    check(&[bare(0x5555_1234), bare(0x7777_0234), bare(0x5555_1500)], "aab");
    check(&[0x10, 0x10, 0x90].map(|offset| format!("#0 0x5{offset} (/bin/shop+{offset:#x})")), "aab");
}

#[test]
fn ids_are_fixed_by_the_first_report_and_the_scope() {
    let id = |scope| Index::new(Rules::built_in(), scope).assign(&classify(&segv("put main"))).bucket;
    assert_eq!(id("shop"), "2d4051ac9de26d2f", "stored ids depend on this; see SIGNATURE_VERSION");
    assert_ne!(id("shop"), id("bank"));
}

#[test]
fn a_stored_index_goes_on_as_it_was() {
    let mut store: HashMap<u64, String> = HashMap::new();
    let mut assign = |functions: &str| {
        let mut index = Index::new(Rules::built_in(), "shop");
        let report = classify(&segv(functions));
        let stored = |key: inquest_bucket_engine::ShelfKey| {
            Ok::<_, Infallible>(store.get(&key.0).map(|shelf| serde_json::from_str(shelf).unwrap()))
        };
        let Ok(()) = index.load(&report, stored);
        let assignment = index.assign(&report);
        store.extend(index.changed().map(|(key, shelf)| (key.0, serde_json::to_string(shelf).unwrap())));
        assignment
    };
    // More callers than one shelf holds.
    let first: Vec<String> = (0..200).map(|n| assign(&format!("put caller{n} main")).bucket).collect();
    for (n, bucket) in first.iter().enumerate() {
        let near = assign(&format!("put caller{n} work"));
        assert!(near.bucket == *bucket && near.likeness.is_some() && !first[..n].contains(bucket));
    }
}

#[test]
fn rules_are_data() {
    let rules = Rules::parse(&Rules::BUILT_IN.replace("'die',", "'die', 'put',")).unwrap();
    assert_eq!(rules.classify(&parse(&segv("put save")).unwrap()).signature, "SIGSEGV in save");
    let changed = |from, to| Rules::parse(&Rules::BUILT_IN.replace(from, to)).unwrap_err();
    assert!(matches!(changed("'die'", "'('"), RulesError::Pattern(_)));
    assert!(matches!(changed("handlers =", "handler ="), RulesError::Syntax(_)));
    assert!(matches!(changed("depth = 8", "depth = 0"), RulesError::Similarity));
}

#[test]
fn a_label_names_the_point_of_failure() {
    let label = |text: &str| Label::of("shop", "1.2", &parse(text).unwrap()).to_string();
    assert_eq!(label("#0 0x5f in memcpy (/lib/libc.so.6+0x40)"), "shop,libc.so.6,1.2,64");
    assert_eq!(label(&segv("put")), "shop,shop.c,1.2,1");
}
