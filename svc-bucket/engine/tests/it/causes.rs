//! Tests of reports that are not grouped by their own stacks.

use inquest_bucket_engine::{Category, Rules};
use inquest_stacktrace::{Cause, Evidence, Format, ReportKind, Thread, ThreadState, Trace, Unwound, parse};

use crate::{check, check_traces, classify, java, native, python, segv};

fn trace(functions: &str) -> Trace {
    parse(&segv(functions)).unwrap()
}

#[track_caller]
fn check_built_in(traces: &[Trace], expected: &str) {
    check_traces(Rules::built_in(), traces, expected);
}

#[test]
fn out_of_memory_reports_are_separated_by_stacks_that_have_code_to_blame() {
    let oom = |message, stack| java(&format!("java.lang.OutOfMemoryError: {message}"), stack);
    let reports = [
        oom("Java heap space", "a.B.c"),
        oom("Java heap space", "a.D.e"),
        python("MemoryError", &[("a.py", 1, "f")]),
        native("SIGABRT", "abort __cxa_throw std::__throw_bad_alloc put"),
        oom("Requested array size exceeds VM limit", "a.B.c"),
        java("a.Boom", "a.B.c"),
        oom("GC overhead limit exceeded", "a.B.c"),
        oom("Java heap space", "java.util.Timer.run"),
        python("MemoryError", &[("/usr/lib/python3.11/json/decoder.py", 1, "decode")]),
    ];
    check(&reports, "abcdefagg");
    assert_eq!(classify(&reports[0]).signature, "out of memory in a.B.c");
    assert_eq!([0, 7].map(|at| classify(&reports[at]).has_misleading_stack()), [false, true]);
    assert_eq!(classify(&reports[0]).category, Category::OutOfMemory);
}

#[test]
fn a_fault_inside_the_allocator_is_a_corrupt_heap_but_a_double_free_is_its_callers() {
    let double_free =
        |caller| native("SIGABRT", &format!("abort __libc_message malloc_printerr _int_free free {caller}"));
    let reports = [
        segv("_int_malloc malloc put"),
        segv("malloc_consolidate free get"),
        double_free("put"),
        double_free("get"),
    ];
    check(&reports, "abcd");
    check(&[segv("_int_malloc malloc put"), segv("malloc_consolidate free put"), segv("put")], "aab");
    assert_eq!(classify(&reports[0]).signature, "corrupt heap in put");
    let deep = segv(&format!("_int_malloc malloc{}", " sum".repeat(300)));
    assert_eq!(classify(&deep).category, Category::StackOverflow);
}

#[test]
fn a_corrupt_stack_keeps_only_the_function_that_was_overrun() {
    let canary = |rest| native("SIGABRT", &format!("abort __fortify_fail __stack_chk_fail {rest}"));
    let overrun = |top: &str| format!("#0  {top}\n#1  0x4141414141414141 in ?? ()");
    let reports = [
        canary("put save"),
        canary("put load"),
        overrun("0x401000 in put () at a.c:3"),
        canary("get save"),
        overrun("0x6f6c6c65486f6c6c in ?? ()"),
        overrun("0x42424242 in ?? ()"),
    ];
    check(&reports, "aaabcc");
    assert_eq!(classify(&reports[0]).signature, "corrupt stack in put");
}

#[test]
fn a_flipped_bit_is_no_bug_of_the_code() {
    let at = |functions, address| Trace { fault_address: Some(address), ..trace(functions) };
    let evidence = vec![Evidence { cause: Cause::BitFlip, detail: "the code differs by a bit".into() }];
    let traces = [
        at("put main", 0x0004_7f12_3456_7000),
        at("get main", 0x0080_5555_5555_8010),
        Trace { evidence, ..trace("sum main") },
        at("put main", 0x7f12_3456_7000),
        at("put main", 0x0006_7f12_3456_7000),
        at("put main", 1 << 48),
    ];
    check_built_in(&traces, "aaabbb");
    let found = Rules::built_in().classify(&traces[0]);
    assert!(
        found.has_misleading_stack() && found.explanation.contains("except for bit 50"),
        "{}",
        found.explanation
    );
}

/// A hang, whose first thread is the trace's own. Each thread is given as its functions, the lock that it holds and the
/// lock that it waits for.
fn hang(threads: &[(&str, &str, &str)]) -> Trace {
    let mut threads = threads.iter().map(|(functions, holds, waits_for)| Thread {
        state: ThreadState {
            holds: vec![(*holds).into()],
            waits_for: (*waits_for).into(),
            ..Default::default()
        },
        frames: trace(functions).frames,
    });
    let Thread { state, frames } = threads.next().unwrap();
    Trace {
        report_kind: ReportKind::Hang,
        thread: state,
        frames,
        threads: threads.collect(),
        ..trace("main")
    }
}

#[test]
fn a_hang_is_blamed_on_the_holder_of_the_lock() {
    let holder = ("nanosleep sync_disk work", "a", "");
    let traces = [
        hang(&[("pthread_mutex_lock draw main", "", "a"), holder]),
        hang(&[
            ("pthread_mutex_lock click main", "", "b"),
            ("idle", "", ""),
            ("pthread_mutex_lock relay", "b", "a"),
            holder,
        ]),
        hang(&[("pthread_mutex_lock draw main", "", "a"), ("compact work", "a", "")]),
        trace("sync_disk work"),
    ];
    check_built_in(&traces, "aabc");
    let found = Rules::built_in().classify(&traces[1]);
    assert_eq!((found.signature.as_str(), found.blamed_thread), ("hang in sync_disk from work", Some(2)));
}

#[test]
fn a_deadlock_is_one_bug_from_any_of_its_threads() {
    let (pay, refund) = (("pthread_mutex_lock pay", "a", "b"), ("pthread_mutex_lock refund", "b", "a"));
    let traces = [
        hang(&[pay, refund]),
        hang(&[refund, pay]),
        hang(&[("draw main", "", "b"), pay, refund]),
        hang(&[pay, ("audit", "b", "a")]),
    ];
    check_built_in(&traces, "aaab");
    assert_eq!(Rules::built_in().classify(&traces[2]).signature, "deadlock in pay, refund");
}

#[test]
fn reports_without_a_stack_are_grouped_by_kind_and_fixed_words() {
    let report = |report_kind, kind: &str, message: &str| Trace {
        format: Format::Other,
        report_kind,
        kind: kind.into(),
        message: message.into(),
        ..Trace::default()
    };
    let traces = [
        report(ReportKind::InstallFailure, "1603", "can't write 'my shop.dll' to /opt/a after 3 tries."),
        report(ReportKind::InstallFailure, "1603", "can't write 'till' to C:\\b after 12 tries"),
        report(ReportKind::InstallFailure, "1618", "can't write 'till' to /opt/a after 3 tries"),
        report(ReportKind::InstallFailure, "1603", "can't read 'till' to /opt/a after 3 tries"),
        report(ReportKind::Custom, "1603", "can't write 'till' to /opt/a after 3 tries"),
    ];
    check_built_in(&traces, "aabcd");
    assert_eq!(
        Rules::built_in().classify(&traces[0]).signature,
        "install failure 1603: can't write to after tries"
    );
    check_built_in(
        &ReportKind::ALL.map(|report_kind| Trace { report_kind, ..trace("put main") }),
        "abcdefgh",
    );
}

#[test]
fn a_fingerprint_replaces_or_refines_the_classification() {
    let with = |functions, parts: &[&str]| Trace {
        fingerprint: parts.iter().map(|part| (*part).into()).collect(),
        ..trace(functions)
    };
    check_built_in(
        &[with("put main", &["db"]), with("get run", &["db"]), with("put main", &["d", "b"])],
        "aab",
    );
    let refined = [
        with("put save run main", &["{{ default }}", "eu"]),
        with("put save run work", &["{{default}}", "eu"]),
        with("put save run main", &["{{ default }}", "us"]),
        with("get save run main", &["{{ default }}", "eu"]),
        with("put save run main", &["{{ default }}"]),
        with("put save run main", &[]),
    ];
    check_built_in(&refined, "aabcdd");
    let by_function = ["put save", "memcpy put load", "get save"].map(|it| with(it, &["{{ function }}"]));
    check_built_in(&by_function, "aab");
    let within = ["put save", "put load", "get save"].map(|it| with(it, &["in {{ function }}!"]));
    check_built_in(&within, "aab");
    assert_eq!(Rules::built_in().classify(&within[0]).signature, "in put!");
    let unknown = ["put save", "get save"].map(|it| with(it, &["{{ tags.tenant }}"]));
    check_built_in(&unknown, "ab");
    let script = |file| Trace {
        fingerprint: vec!["{{ module }}".into()],
        ..parse(&python("E", &[(file, 1, "f")])).unwrap()
    };
    assert_eq!(Rules::built_in().classify(&script("cart.py")).signature, "cart");
}

#[test]
fn in_app_flags_decide_which_code_is_the_applications() {
    let mut marked = trace("memcpy query save main");
    marked.frames.iter_mut().for_each(|frame| frame.in_app = Some(frame.function != "query"));
    assert_eq!(Rules::built_in().classify(&marked).signature, "SIGSEGV in save from main");
    let mut installed =
        parse(&python("OSError", &[("/v/site-packages/shop/a.py", 1, "f"), ("b.py", 1, "g")])).unwrap();
    installed.frames[0].in_app = Some(true);
    assert_eq!(Rules::built_in().classify(&installed).signature, "OSError in a.f from b.g");
}

#[test]
fn a_caller_found_by_stack_scanning_does_not_separate_reports() {
    let mut scanned = trace("put stale save main");
    scanned.frames[1].unwound = Unwound::Scan;
    check_built_in(&[trace("put save main"), scanned, trace("put other save main")], "aab");
}

#[test]
fn an_installers_code_separates_buckets_and_a_logged_message_is_in_its_signature() {
    let failed = |message: &str| Trace {
        report_kind: ReportKind::InstallFailure,
        message: message.into(),
        ..Trace::default()
    };
    let traces = ["error 0x8007A005 in step 1", "error 0x8007a005 in step 2", "error 0x80070070 in step 1"];
    check_traces(Rules::built_in(), &traces.map(failed), "aab");

    let logged = Trace {
        report_kind: ReportKind::Custom,
        message: "disk 2 is full".into(),
        ..parse(&segv("put")).unwrap()
    };
    assert!(Rules::built_in().classify(&logged).signature.ends_with("in put: disk is full"));
}
