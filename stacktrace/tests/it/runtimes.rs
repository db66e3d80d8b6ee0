//! Rust, Go, Node, .NET, Ruby and the JVM's thread dumps.

use inquest_stacktrace::{Format, ReportKind, Role, parse, parse_all};

use crate::{DOTNET, GDB, GO, JAVA_THREADS, NODE, RUBY, RUST, check};

#[test]
fn rust_names_its_thread_and_its_frames() {
    let unwind = "__rustc::rust_begin_unwind (/rustc/5980/library/std/src/panicking.rs:689)";
    let own = "<shop::Row as core::fmt::Display>::fmt (/home/dev/my shop (old)/src/row.rs:41)";
    check(RUST, &["panic", unwind, own, "shop::main::{{closure}}"]);
    let trace = parse(RUST).unwrap();
    assert_eq!((trace.thread.name.as_str(), trace.message.as_str()), ("till 1", "no price for item 7"));
}

#[test]
fn rust_of_other_versions_and_builds() {
    check(
        "thread 'main' panicked at 'no, it's', src/a.rs:3:5\nnote: run with",
        &["panic", "?? (src/a.rs:3)"],
    );
    check("thread 'main' panicked at 'left\n right', src/a.rs:3:5", &["panic", "?? (src/a.rs:3)"]);
    let release = "thread 'main' panicked at src/a.rs:3:5:\nno\nstack backtrace:\n 0: core::panicking::panic\n 1: a::f::h0123456789abcdef";
    check(release, &["panic", "core::panicking::panic", "a::f (src/a.rs:3)"]);
    check("Error: no till\n\nStack backtrace:\n   0: a::f\n  at ./a.rs:3:5", &["error", "a::f (./a.rs:3)"]);
}

#[test]
fn go_leaves_out_who_created_the_goroutine() {
    let total = "shop/till.(*Row).Total (/home/dev/my shop (old)/till/row.go:41)";
    check(GO, &["panic", total, "main.main.func1 (C:/work/main.go:9)"]);
    assert_eq!(parse(GO).unwrap().fault_address, Some(8));
    let served = "2031/04/09 10:00:00 http: panic serving 10.0.0.1:80: no till
goroutine 7 gp=0xc0 m=0 mp=0x5 [running, locked to thread]:\nmain.sum[...]({0x1}, 0x2)\n\t/a.go:3 +0x1 fp=0x1 sp=0x2 pc=0x3";
    check(served, &["panic", "main.sum[...] (/a.go:3)"]);
    check(
        &served.replace("no till", "runtime error: index out of range"),
        &["panic", "main.sum[...] (/a.go:3)"],
    );
}

#[test]
fn node_gives_the_first_cause() {
    let frames = [
        "TypeError",
        "?? (/srv/my shop (old)/row.js:1)",
        "Array.map",
        "Row.total [as sum] (/srv/my shop/row.mjs:1)",
        r"new Till (C:\work\till.js:2)",
        "Module._compile (node:internal/modules/cjs/loader:1521)",
    ];
    check(NODE, &frames);
    let related = parse(NODE).unwrap().related;
    assert_eq!((related[0].role, related[0].frames[1].function.as_str()), (Role::Wrapper, "main"));
}

#[test]
fn vitest_has_its_own_form_of_frames() {
    let printed = " ❯ shop.test.js (1 test | 1 failed) 7ms\n FAIL  shop.test.js > total\nTypeError: no till\n ❯ Row.total src/row.ts:4:9\n\
        \x20     3| total() {\n      4|   till.open();\n       |        ^\n      5| }\n      6| \n ❯ shop.test.js:2:20\n";
    check(printed, &["TypeError", "Row.total (src/row.ts:4)", "?? (shop.test.js:2)"]);
}

#[test]
fn node_frames_may_be_wrapped_or_stand_in_a_message() {
    check(
        "Uncaught RangeError [ERR_SIZE]: no\n    at f\n(/a.js:1:2)\n    at g (/a.j",
        &["RangeError", "f (/a.js:1)"],
    );
    check("Refused: remote said\n    at f (a.js:1:2)", &["Refused", "f (a.js:1)"]);
    check(
        "Error: remote said\n  at far (/r.js:1:1)\nwhile paying\n    at f (/a.js:1:2)",
        &["Error", "f (/a.js:1)"],
    );
}

/// These three samples are what .NET 10 printed.
#[test]
fn dotnet_gives_the_innermost_exception() {
    for text in [DOTNET, include_str!("../samples/dotnet-aggregate.txt")] {
        let traces = parse_all(text).unwrap();
        let [trace] = &traces[..] else { panic!("{traces:#?}") };
        assert_eq!(
            (trace.format, trace.kind.as_str()),
            (Format::Dotnet, "System.Collections.Generic.KeyNotFoundException")
        );
        assert_eq!(trace.frames[1].to_string(), "Shop.Till`1.Price (/src/my shop (old)/Shop.cs:3)");
        assert_eq!(
            (trace.related.len(), trace.related[0].frames.last().unwrap().function.as_str()),
            (1, "Shop.Program.Main")
        );
    }
    let deep = "Shop.Program.Deep";
    let overflow = include_str!("../samples/dotnet-overflow.txt");
    check(overflow, &["System.StackOverflowException", deep, deep, deep, "Shop.Program.Main"]);
}

#[test]
fn dotnet_framework_and_mono() {
    let framework = r"System.Exception: outer ---> Shop.TillException (0x80004005): inner
   at Shop.Till.Close(String why,
Int32 count)
in C:\My (x86)\Till.cs:line 3
--- End of stack trace from previous location ---
   at Shop.Till..ctor()";
    check(framework, &["Shop.TillException", r"Shop.Till.Close (C:\My (x86)\Till.cs:3)", "Shop.Till..ctor"]);
    let bare_inner = "A.OuterException: x\n ---> A.InnerException: y\n   --- End of inner exception stack trace ---\n   at A.B.C()";
    check(bare_inner, &["A.OuterException", "A.B.C"]);
    let mono = "System.FormatException: x\n  at A.B.C (System.String s) [0x00001] in /a/B.cs:7\n  at A.B.D () [0x00002] in <9f3a>:0";
    check(mono, &["System.FormatException", "A.B.C (/a/B.cs:7)", "A.B.D"]);
}

#[test]
fn frames_that_begin_alike_go_to_their_own_runtime() {
    for (frame, format) in [
        ("Object.run (/app/a.js:1:2)", Format::Node),
        ("Shop.Till.Close(String why)", Format::Dotnet),
        ("Shop.Main(System.String[])", Format::Dotnet),
        ("Shop.Close(Shop.java)", Format::Java),
        ("shop.Till.close(Native method)", Format::Java),
        ("shop.Till.close(SourceFile:3)", Format::Java),
        ("0x4F2: close (a.c:3)", Format::Valgrind),
    ] {
        assert_eq!(parse(&format!("  at {frame}")).map(|trace| trace.format), Ok(format), "{frame}");
    }
}

#[test]
fn ruby_gives_the_first_cause() {
    let row = "(/srv/my shop (old)/row.rb:1)";
    let block = "block in Cart#total (C:/work/cart.rb:3)";
    check(RUBY, &["KeyError", &format!("Hash#fetch {row}"), &format!("Row#price {row}"), block]);
    assert_eq!(parse(RUBY).unwrap().related[0].title, "Shop::Failed");
    let run = |class| format!("a.rb:1:in `f': no ({class})\n\tfrom a.rb:2:in `<main>'\n");
    assert_eq!(parse_all(&(run("KeyError") + &run("TypeError"))).unwrap().len(), 2);
}

#[test]
fn ruby_backtraces_in_logs() {
    for heading in
        ["KeyError (no pear):", "E, [10:00:00 #7] ERROR -- : no pear (KeyError)", "KeyError: no pear"]
    {
        check(
            &format!("{heading}\napp/a.rb:1:in `f'\napp/b.rb:2:in `g'"),
            &["KeyError", "f (app/a.rb:1)", "g (app/b.rb:2)"],
        );
    }
    assert!(parse("a.rb:1:in `f': warning: this is deprecated").is_err());
}

#[test]
fn a_thread_dump_shows_who_holds_the_lock() {
    check(JAVA_THREADS, &["", "shop.Till.close (Till.java:4)", "shop.Main.main (Main.java:8)"]);
    let android = "\"main\" prio=5 tid=1 Blocked\n  | group=\"main\"\n  at a.B.c(B.java:1)
  - waiting to lock <0x0a> (a a.B) held by thread 12\n\"sync 1\" prio=5 tid=12 Sleeping\n  at a.D.e(D.java:2)";
    for text in [JAVA_THREADS, android] {
        let trace = parse(text).unwrap();
        let blockers: Vec<&str> = trace.blockers().map(|thread| thread.state.name.as_str()).collect();
        assert_eq!((trace.report_kind, blockers), (ReportKind::Hang, vec!["sync 1"]));
    }
}

#[test]
fn last_words_are_a_report_without_a_stack() {
    check(
        "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory",
        &["out-of-memory"],
    );
    check("memory allocation of 64 bytes failed", &["out-of-memory"]);
    let log = format!("memory allocation of 64 bytes failed\n{GO}");
    let kinds: Vec<String> = parse_all(&log).unwrap().into_iter().map(|trace| trace.kind).collect();
    assert_eq!((kinds, parse(&log)), (vec!["out-of-memory".to_owned(), "panic".to_owned()], parse(GO)));
    let debugged = format!("terminate called after throwing an instance of 'std::bad_alloc'\n{GDB}");
    assert_eq!(parse_all(&debugged), parse_all(GDB));
}

#[test]
fn faulthandler_gives_every_thread() {
    let text = "Fatal Python error: Aborted\n\nThread 0x1f (most recent call first):\n  File \"a.py\", line 2 in fetch\n\n\
                Current thread 0x2f (most recent call first):\n  File \"a.py\", line 4 in settle\n";
    let trace = inquest_stacktrace::parse(text).unwrap();
    assert_eq!((trace.thread.id.as_str(), trace.frames[0].function.as_str()), ("0x2f", "settle"));
    assert_eq!((trace.threads.len(), trace.threads[0].frames[0].function.as_str()), (1, "fetch"));
}
