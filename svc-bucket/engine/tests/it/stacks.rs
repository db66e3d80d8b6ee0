//! Tests of blame and near duplicates, based on the stack alone.

use crate::{check, classify, java, native, python, segv};

#[test]
fn the_caller_of_trusted_code_is_blamed() {
    let found =
        classify(&native("SIGABRT", "__pthread_kill __GI_raise __GI_abort __GI___assert_fail put main"));
    assert_eq!((found.signature.as_str(), found.blamed_frame), ("SIGABRT in put from main", Some(4)));
    assert!(found.explanation.contains("Skipped as trusted: __assert_fail, abort"), "{}", found.explanation);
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
fn a_report_with_a_missing_fact_does_not_link_two_bugs() {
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
fn a_message_separates_reports_only_together_with_the_line() {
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
fn a_callback_is_one_bug_whoever_sent_the_signal() {
    let sent_by = |sender| segv(&format!("on_change g_closure_invoke g_signal_emit {sender} main"));
    check(
        &[sent_by("eject"), sent_by("mount"), segv("on_close g_closure_invoke g_signal_emit eject main")],
        "aab",
    );
}

#[test]
fn a_wild_jump_is_blamed_on_its_caller() {
    for target in ["0x0", "0x7f12aa0450"] {
        let text = format!(
            "#0  {target} in ?? ()\n#1  0x401200 in notify () at a.c:3\n#2  0x401300 in main () at a.c:9"
        );
        assert_eq!(classify(&text).signature, "crash in notify from main");
    }
    let stripped = "#0  0x401130 in ?? ()\n#1  0x401300 in main ()";
    assert_eq!(classify(stripped).blamed_frame, Some(0));
}
