//! Rust, Go, Node, .NET, Ruby and the JVM's thread dumps.

use inquest_stacktrace::{Format, ReportKind, Role, parse, parse_all};

use crate::{
    COLOR_EYRE, DOTNET, DOTNET_GERMAN, GDB, GIN, GO, GO_ERRORS, JAVA_THREADS, NODE, ROLLBAR, RUBY, RUST,
    check, kinds,
};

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
fn node_frames_may_be_wrapped_or_quoted_in_a_message() {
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
    check(
        "A.OuterException: x\n   at\nA.B.C(Int32\ncount)\n   at A.\nB.D()",
        &["A.OuterException", "A.B.C", "A.B.D"],
    );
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
fn a_fatal_message_is_a_trace_without_frames() {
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

const GOROUTINE: &str = "goroutine 7 [running]:\npanic({0x1, 0x2})\n\t/go/src/runtime/panic.go:7 +0x1\nmain.sum(0x0)\n\t/a.go:3 +0x1";

#[test]
fn go_panics_are_read_in_whatever_words_a_server_logs_them() {
    let nil = "runtime error: invalid memory address";
    for (words, message) in [
        ("2031/04/09 10:00:00 http2: panic serving [::1]:80: NIL\n", nil),
        ("server.go:31: echo: http: panic serving 10.0.0.1:80: NIL\n", nil),
        ("10:00:00: NIL\n", nil),
        ("[PANIC RECOVER] NIL ", nil),
        ("E0409 runtime.go:78] Observed a panic: \"no\" (NIL)\n", nil),
        ("level=error Recovered from panic: no till ", "no till"),
        ("it went wrong\n", "it went wrong"),
    ] {
        let text = words.replace("NIL", nil) + GOROUTINE;
        for text in [text.clone(), text.replace(['\n', '\t'], " ").replace("  ", " ")] {
            check(&text, &["panic", "panic (/go/src/runtime/panic.go:7)", "main.sum (/a.go:3)"]);
            assert_eq!(
                (kinds(&text).len(), parse(&text).unwrap().message.as_str()),
                (1, message),
                "in:\n{text}"
            );
        }
    }
    let another = GOROUTINE.replace(" 7 ", " 8 ");
    assert_eq!(kinds(&format!("handler failed: {GOROUTINE}\nhandler failed: {another}")), ["panic", "panic"]);
    let (_, part) = GOROUTINE.split_once('\n').unwrap();
    assert_eq!(parse(part).unwrap().frames, parse(GOROUTINE).unwrap().frames);
}

#[test]
fn go_errors_have_stacks_without_a_goroutine() {
    let trace = parse(GO_ERRORS).unwrap();
    assert_eq!(
        (trace.message.as_str(), trace.frames[0].to_string().as_str()),
        ("no price for item 7", "shop/till.(*Row).Price (/srv/till/row.go:41)")
    );
    let stack = "shop/till.Open\n\tshop/till/a.go:3\nmain.main\n\tC:/work/main.go:9";
    for record in [
        format!("2031-04-09T10:00:00Z\tERROR\ttill/a.go:3\tno till\t{{\"till\": 2}}\n{stack}"),
        format!("2031-04-09T10:00:00Z\tERROR\ttill/a.go:3\tno till\n{stack}"),
        serde_json::json!({"level": "error", "msg": "no till", "stacktrace": stack}).to_string(),
        format!("level=error msg=\"no till\" stack={stack:?}"),
    ] {
        check(&record, &["error", "shop/till.Open (shop/till/a.go:3)", "main.main (C:/work/main.go:9)"]);
        assert_eq!(parse(&record).unwrap().message, "no till");
        assert_eq!(kinds(&format!("{record}\n{record}")).len(), 2);
    }
    assert_eq!(parse(&format!("error=\"no till\n{stack}\"")).unwrap().frames.len(), 2);
    let race = "WARNING: DATA RACE\nRead at 0x1 by goroutine 7:\n  main.a()\n      /a.go:3 +0x1\n\nPrevious write at 0x1 by goroutine 6:\n  main.b()\n      /a.go:9 +0x1\n";
    check(race, &["data-race", "main.a (/a.go:3)"]);
    assert_eq!(parse(race).unwrap().related[0].frames[0].function, "main.b");
}

#[test]
fn gin_names_no_packages_so_its_paths_mark_the_standard_library() {
    let trace = parse(GIN).unwrap();
    assert_eq!((trace.kind.as_str(), trace.message.as_str()), ("panic", "assignment to entry in nil map"));
    assert_eq!(trace.frames[1].to_string(), "(*Row).Total (/home/dev/my shop (old)/row.go:41)");
    for text in [GIN.to_owned(), GIN.replace("/usr/lib/go/src/", "")] {
        let marks: Vec<_> = parse(&text).unwrap().frames.iter().map(|frame| frame.in_app).collect();
        assert_eq!(marks, [Some(false), None, Some(false)]);
    }
}

#[test]
fn rust_errors_and_their_report_handlers() {
    check(COLOR_EYRE, &["panic", "shop::row::price (/home/dev/my shop (old)/src/row.rs:41)", "shop::main"]);
    let without_backtrace =
        "Error:\n   0: no till\n   1: not found\n\nLocation:\n   src/a.rs:7\n\nBacktrace omitted.";
    check(without_backtrace, &["error", "?? (src/a.rs:7)"]);
    assert_eq!(parse(without_backtrace).unwrap().message, "no till");
    let frames = "   0: core::convert::from\n  at /r.rs:1:1\n      a::f\n  at ./a.rs:3:5\n   1: a::main";
    for heading in [
        "Error: no till\n\nCaused by:\n    0: a\n    1: b\n\nStack backtrace:",
        "no till Stack backtrace:",
        "no till",
    ] {
        let text = format!("{heading}\n{frames}");
        check(&text, &["error", "core::convert::from (/r.rs:1)", "a::f (./a.rs:3)", "a::main"]);
        let trace = parse(&text).unwrap();
        assert_eq!(
            (trace.message.as_str(), trace.frames[0].inlined, trace.frames[1].inlined),
            ("no till", true, false)
        );
    }
}

#[test]
fn dotnet_in_every_language_of_the_framework() {
    let file = r"C:\my shop (old)\Row.cs";
    for (at, location, end) in [
        ("à", "dans F:ligne 41", "Fin de la trace de la pile d'exception interne"),
        ("en", "en F:línea 41", "Fin del seguimiento de la pila de la excepción interna"),
        ("in", "in F:riga 41", "Fine della traccia dello stack dell'eccezione interna"),
        ("em", "na F:linha 41", "Fim do rastreamento de pilha de exceções internas"),
        ("bij", "in F:regel 41", "Einde van intern uitzonderingsstackpad"),
        ("vid", "i F:rad 41", "Slut på stackspårning för interna undantag"),
        ("ved", "i F:linje 41", "Slut på staksporing af indre undtagelser"),
        ("kohteessa", "tiedostossa F:rivillä 41", "Sisäisen poikkeuksen pinon jäljityksen loppu"),
        ("a következő helyen:", "hely: F, sor: 41", "A belső kivétel veremkivonatának vége"),
        ("w", "w F:wiersz 41", "Koniec śladu stosu wyjątków wewnętrznych"),
        ("v", "v F:řádek 41", "Konec trasování zásobníku pro vnitřní výjimku"),
        ("konum:", "F içinde: satır 41", "İç özel durum yığını izlemesinin sonu"),
        ("в", "в F:строка 41", "Конец трассировки внутреннего стека исключений"),
        ("σε", "στο F:γραμμή 41", "Τέλος ανίχνευσης στοίβας εσωτερικής εξαίρεσης"),
        ("場所", "場所 F:行 41", "内部例外スタック トレースの終わり"),
        ("위치:", "파일 F:줄 41", "내부 예외 스택 추적의 끝"),
        ("在", "位置 F:行号 41", "内部异常堆栈跟踪的结尾"),
        ("於", "於 F: 行 41", "內部例外狀況堆疊追蹤的結尾"),
        ("عند", "في F:السطر 41", "نهاية تتبع مكدس الاستثناء الداخلي"),
        ("ב-", "ב- F:שורה 41", "סוף מעקב מחסנית של חריגה פנימית"),
        ("\u{fffd}", "dans F:ligne 41", "Fin de la trace de la pile d'exception interne"),
    ] {
        let text = DOTNET_GERMAN
            .replace("bei ", &format!("{at} "))
            .replace(&format!("in {file}:Zeile 41."), &location.replace('F', file))
            .replace("Ende der internen Ausnahmestapelüberwachung", end);
        assert_eq!(parse(&text), parse(DOTNET_GERMAN), "in:\n{text}");
    }
    check(DOTNET_GERMAN, &["System.FormatException", &format!("Shop.Row.Price ({file}:41)")]);
    assert!(parse("The bug is\nin Shop.Row.Price(text)").is_err());
}

#[test]
fn rollbar_and_old_rubies_have_their_own_order() {
    let frames = ["price (/srv/my shop (old)/row.rb:4)", "block in total (/srv/my shop (old)/cart.rb:9)"];
    check(ROLLBAR, &["Shop::Unpriced", frames[0], frames[1]]);
    assert_eq!(
        [ROLLBAR, &ROLLBAR.replace(".rb", ".js")].map(|text| parse(text).unwrap().format),
        [Format::Ruby, Format::Node]
    );
    let reversed = "Traceback (most recent call last):\n\t2: from a.rb:9:in `<main>'\n\t1: from a.rb:5:in `total'\na.rb:2:in `price': no (KeyError)
\t1: from a.rb:9:in `<main>'\na.rb:7:in `total': failed (ArgumentError)";
    check(reversed, &["KeyError", "price (a.rb:2)", "total (a.rb:5)", "<main> (a.rb:9)"]);
    assert_eq!(parse(reversed).unwrap().related[0].title, "ArgumentError");
}
