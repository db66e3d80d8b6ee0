//! lldb, WinDbg, coredumpctl, HotSpot, glog and Apple.

use inquest_stacktrace::{MAX_LINE_BYTES, ReportKind, parse};

use crate::{APPLE, COREDUMPCTL, GLOG, HS_ERR, IPS, LLDB, WINDBG, check, kinds};

fn marks(text: &str) -> Vec<Option<bool>> {
    parse(text).unwrap().frames.iter().map(|frame| frame.in_app).collect()
}

#[test]
fn the_failed_thread_is_selected_and_the_others_are_kept() {
    for (text, id, name) in [
        (LLDB, "2", "till"),
        (WINDBG, "9a8", "till"),
        (COREDUMPCTL, "812", ""),
        (APPLE, "1", "till"),
        (IPS, "1", "till"),
    ] {
        let trace = parse(text).unwrap();
        assert_eq!(
            (trace.thread.id.as_str(), trace.thread.name.as_str(), trace.threads.len()),
            (id, name, 1)
        );
    }
    for text in [LLDB, HS_ERR, APPLE, IPS] {
        assert_eq!(parse(text).unwrap().fault_address, Some(0x18));
    }
}

#[test]
fn lldb_prints_a_stack_several_times_in_one_session() {
    let expected = [
        "SIGSEGV",
        "price (row.h:3)",
        "shop::total (row.cc:41)",
        "?? (librow.dylib)",
        "-[Till close:] (shop)",
    ];
    check(LLDB, &expected);
    let selected = format!(
        "{LLDB}(lldb) up\nframe #1: 0x0000000100003f10 shop`shop::total(name=\"a\") at row.cc:41:12\n"
    );
    assert_eq!((kinds(&selected).len(), parse(&selected)), (1, parse(LLDB)));
    let attached =
        parse("* thread #1, stop reason = signal SIGSTOP\n  * frame #0: 0x1 shop`spin + 4").unwrap();
    assert_eq!(attached.report_kind, ReportKind::Hang);
}

#[test]
fn windbg_has_other_columns_for_each_command() {
    let frames = [
        r"Row::operator() (C:\my shop (old)\row.h:3)",
        r"Cart<unsigned int>::Total (C:\my shop (old)\cart.cpp:41)",
    ];
    check(WINDBG, &["EXCEPTION_STACK_OVERFLOW", frames[0], frames[1], "?? (row+0x1a2b)"]);
    for line in [
        "0012ff00 00401020 shop!Row::Total+0x2e",
        "00 0012ff00 00401020 00000001 00000002 00000003 shop!Row::Total+0x2e (FPO: [Non-Fpo]) (CONV: thiscall)",
        "00        40 000000a1`0012ff00 00007ff6`00401020 shop!Row::Total(int item = 0n7, char * name = 0x0 \"\")+0x2e",
        "00 shop!Row::Total",
    ] {
        check(line, &["", "Row::Total (shop)"]);
    }
    assert!(parse("0012ff00 00401020 00000001 ntdll").is_err());
}

#[test]
fn windbg_prefers_the_stack_of_the_exception() {
    let dumping = "0:000> k\nChildEBP RetAddr\n0012f000 00401000 ntdll!NtGetContextThread+0x14\n";
    let failing = "0012ff00 00401020 shop!Row::Total+0x2e";
    for commands in [
        "0:000> !analyze -v\nExceptionCode: c0000094\nSTACK_TEXT:",
        "ExceptionCode: c0000094\n0:000> .ecxr\n0:000> k\nChildEBP RetAddr",
    ] {
        check(
            &format!("{dumping}{commands}\n{failing}"),
            &["EXCEPTION_INT_DIVIDE_BY_ZERO", "Row::Total (shop)"],
        );
    }
    let trace = parse(&format!("PAGE_FAULT_IN_NONPAGED_AREA (50)\nSTACK_TEXT:\n{failing}")).unwrap();
    assert_eq!(
        (trace.report_kind, trace.kind.as_str()),
        (ReportKind::KernelCrash, "PAGE_FAULT_IN_NONPAGED_AREA")
    );
}

#[test]
fn coredumpctl_gives_offsets_and_build_ids() {
    check(
        COREDUMPCTL,
        &["SIGSEGV", "shop::Row::total (librow.so.1+0x103d8)", "?? (/opt/my shop (old)/shop+0x1111)", "??"],
    );
    let trace = parse(COREDUMPCTL).unwrap();
    assert_eq!(
        (trace.modules[0].build_id.as_str(), trace.command_line.as_str()),
        ("524acc06", "/opt/shop --till 2")
    );
    let journal = "Stack trace of thread 7:\n#0  0x0000551000001111 total (shop)\nsystemd[1]: Main process exited, code=dumped, status=6/ABRT";
    check(journal, &["SIGABRT", "total (shop)"]);
}

#[test]
fn hotspot_joins_its_two_stacks_and_marks_its_own_frames() {
    let frames = [
        "?? (row.dll+0x1234)",
        "??",
        "shop.Row.total",
        "shop.Main$$Lambda.run",
        "java.lang.Thread.run (java.base)",
        "StubRoutines::call_stub",
    ];
    check(HS_ERR, &[&["EXCEPTION_ACCESS_VIOLATION"], &frames[..]].concat());
    assert_eq!(marks(HS_ERR), [None, None, None, Some(false), Some(false), Some(false)]);
    check(
        "SIGBUS (0x7) at pc=0x1, pid=7\nProblematic frame:\nC  [librow.so+0x12]  total+0x2",
        &["SIGBUS", "total (librow.so+0x12)"],
    );
    check("# There is insufficient memory for the Java Runtime Environment to continue.", &["out-of-memory"]);
}

#[test]
fn signal_handler_frames_of_glog_and_abseil_are_dropped() {
    check(GLOG, &["SIGSEGV", "shop::Row::total", "(anonymous namespace)::Close<>", "??"]);
    let glog = "PC: @ 0x4f21 total()\n*** SIGFPE (@0x4f21) received by PID 7; stack trace: ***\n  @ 0x7f13 (unknown)\n  @ 0x4f21 total()\n  @ 0x4f99 main";
    check(glog, &["SIGFPE", "total", "main"]);
    let failed =
        "F0409 10:00:00.1 7 a.cc:3] no till\n*** Check failure stack trace: ***\n  @ 0x4f21 total()\n"
            .to_owned()
            + &GLOG.replace("SIGSEGV", "SIGABRT");
    assert_eq!(
        (kinds(&failed), parse(&failed).unwrap().message),
        (vec!["SIGABRT".to_owned()], "no till".to_owned())
    );
}

#[test]
fn apple_tells_the_application_from_the_system() {
    check(
        APPLE,
        &[
            "SIGSEGV",
            "objc_msgSend (libobjc.A.dylib)",
            "Row.price(of:) (Row.swift:41)",
            "?? (My Shop+0x2c44)",
        ],
    );
    for text in [APPLE, IPS] {
        assert_eq!(marks(text), [Some(false), Some(true), Some(true)]);
        let trace = parse(text).unwrap();
        let module = &trace.modules[0];
        assert_eq!(
            (module.path.as_str(), module.debug_id.as_str()),
            ("My Shop", "524acc06-0000-1111-2222-333344445555")
        );
        assert_eq!((trace.frames[1].offset, module.size), (Some(0x4a10), Some(0x10000)));
    }
    // The application may be in the framework.
    assert_eq!(
        marks(&APPLE.replace("libobjc.A.dylib", "RowKit").replace("0x181000020", "0x104000020")),
        [None; 3]
    );
}

#[test]
fn apple_reports_exceptions_stack_overflows_and_hangs() {
    let thrown =
        "0  CoreFoundation  0x180001000 __exceptionPreprocess + 164\n1  Shop  0x100001000 -[Row total] + 8\n";
    let frames = ["__exceptionPreprocess (CoreFoundation)", "-[Row total] (Shop)"];
    for heading in [
        "*** Terminating app due to uncaught exception 'NSRangeException', reason: 'no'\n*** First throw call stack:\n(",
        "Fatal Exception: NSRangeException\nno",
    ] {
        check(&format!("{heading}\n{thrown}"), &["NSRangeException", frames[0], frames[1]]);
    }
    let with = |lines: &str| parse(&APPLE.replace("Thread 0::", &format!("{lines}\nThread 0::"))).unwrap();
    assert_eq!(with(&format!("Last Exception Backtrace:\n{thrown}")).frames[1].function, "-[Row total]");
    assert_eq!(with("Exception Message: Thread stack size exceeded").kind, "stack-overflow");
    assert_eq!(with("Termination Reason: FRONTBOARD 0x8BADF00D").report_kind, ReportKind::Hang);
    assert_eq!(parse(&APPLE.replace("Crashed:", "Crashed ↩:")), parse(APPLE));
    let crashlytics = parse(&format!("Crashed: main\n{thrown}\nsync\n{thrown}")).unwrap();
    assert_eq!(crashlytics.threads[0].state.name, "sync");
}

#[test]
fn an_ips_report_may_be_long_on_one_line_or_cut_off() {
    let long = IPS.replace(r#""id":1,"#, &format!(r#""id":1,"queue":"{}","#, "q".repeat(2 * MAX_LINE_BYTES)));
    let (_, body) = IPS.split_once('\n').unwrap();
    let body: serde_json::Value = serde_json::from_str(body).unwrap();
    let repeated = IPS.replace("\"faultingThread", "\"asiBacktraces\" : [\"0  Shop  0x100001000 a + 1\\n1  Shop  0x100002000 b + 2\"],\n\"faultingThread");
    for text in [long, repeated, body.to_string(), format!("{body:#}")] {
        assert_eq!(parse(&text), parse(IPS));
    }
    check(&IPS[..IPS.find("11332").unwrap()], &["SIGSEGV", "objc_retain", "Row.price(of:) (Row.swift:41)"]);
}
