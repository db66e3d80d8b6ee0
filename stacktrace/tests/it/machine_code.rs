//! Valgrind, the kernel, and frames that are a module and an offset.

use inquest_stacktrace::{ReportKind, Role, parse, parse_all};

use crate::{ASAN, BACKTRACE, KERNEL, KERNEL_ARM, KLEE, TOMBSTONE, VALGRIND, check};

#[test]
fn valgrind_names_its_errors_as_the_sanitizers_do() {
    let below = "(below main) (libc_start_call_main.h:58)";
    check(
        VALGRIND,
        &["heap-use-after-free", "Shop::total (row.cc:41)", "?? (/opt/my shop (old)/shop)", below],
    );
    let roles: Vec<Role> = parse(VALGRIND).unwrap().related.iter().map(|stack| stack.role).collect();
    assert_eq!(roles, [Role::Freed, Role::Allocated]);
    check("   at 0x4F2: f\n(a.c:3)\n   by 0x4F3: cut_off", &["", "f (a.c:3)", "cut_off"]);
}

#[test]
fn an_oops_is_one_trace_without_the_frames_that_were_guessed() {
    check(KERNEL, &["null-dereference", "till_read (till)", "vfs_read", "do_syscall_64"]);
    let traces = parse_all(KERNEL).unwrap();
    let modules: Vec<&str> = traces[0].modules.iter().map(|module| module.path.as_str()).collect();
    assert_eq!((traces.len(), traces[0].fault_address, modules), (1, Some(0x78), vec!["till", "ext4"]));
}

#[test]
fn oopses_of_other_processors_and_kernel_versions() {
    let heading = "Unable to handle kernel paging request at virtual address 0000000000001ec0";
    for body in [
        "pc : till_read+0x1c/0x68 [till]\nlr : vfs_read+0x3c/0x90\nCall trace:\n till_read+0x1c/0x68 [till] (P)\n vfs_read+0x3c/0x90",
        "PC is at till_read+0x18/0x64 [till]\n[<c01f3218>] (till_read [till]) from [<c01f32a0>] (vfs_read+0x3c/0x5c)",
        "IP: [<ffffffffc0841d99>] till_read+0x19/0x240 [till]\nCall Trace:\n [<ffffffff81001d99>] ? stale+0x1/0x2\n [<ffffffff81001d00>] vfs_read+0x3c/0x5c",
    ] {
        check(&format!("{heading}\n{body}"), &["page-fault", "till_read (till)", "vfs_read"]);
    }
}

#[test]
fn decoded_kasan_reports_warnings_and_lockups() {
    let kasan = "BUG: KASAN: slab-use-after-free in till_read+0x1/0x2 drivers/till.c:9\nCall Trace:
 row_get include/row.h:3 [inline]\n till_read+0x1/0x2 drivers/till.c:9\nFreed by task 7:\n till_close+0x1/0x2 (drivers/till.c:20)";
    check(kasan, &["slab-use-after-free", "row_get (include/row.h:3)", "till_read (drivers/till.c:9)"]);
    let trace = parse(kasan).unwrap();
    assert_eq!((trace.frames[0].inlined, trace.related[0].role), (true, Role::Freed));
    for (heading, report_kind) in [
        ("WARNING: CPU: 0 PID: 1 at drivers/till.c:9 till_read+0x1/0x2", ReportKind::BrokenInvariant),
        ("INFO: task till:7 blocked for more than 120 seconds.", ReportKind::Hang),
        ("Kernel panic - not syncing: no till", ReportKind::KernelCrash),
    ] {
        assert_eq!(
            parse(&format!("{heading}\nCall Trace:\n till_read+0x1/0x2")).unwrap().report_kind,
            report_kind
        );
    }
}

#[test]
fn backtrace_symbols_gives_offsets_and_plain_names() {
    let frames = [
        "SIGSEGV",
        "?? (./shop+0x1239)",
        "__restore_rt (/lib/libc.so.6+0x3c050)",
        "shop::Row::total (/opt/my shop (old)/librow.so)",
        "main (./shop+0x13a6)",
        "__libc_start_main (/lib/libc.so.6+0x27305)",
        "?? (./shop+0x1111)",
    ];
    check(BACKTRACE, &frames);
}

#[test]
fn a_plain_list_of_offsets_needs_two_frames() {
    check(
        "#0 shop.exe+0x23f5\n#1 row.dll!Row::Total+0x10\n2  librow.so + 0x40",
        &["", "?? (shop.exe+0x23f5)", "Row::Total (row.dll)", "?? (librow.so+0x40)"],
    );
    assert!(parse("the index is\nbase+0x10").is_err());
}

#[test]
fn a_tombstone_has_its_threads() {
    check(
        TOMBSTONE,
        &["SIGSEGV", "shop::Row::total (/data/app/lib/librow.so+0x103d8)", "?? (/data/app/base.apk+0x2040)"],
    );
    let trace = parse(TOMBSTONE).unwrap();
    assert_eq!([&trace.thread.name, &trace.threads[0].state.name], ["till 1", "main"]);
    assert_eq!(trace.fault_address, Some(0x18));
}

#[test]
fn build_ids_fill_the_modules() {
    for (text, path, build_id) in
        [(ASAN, "/opt/my shop (old)/shop", "7649c26b"), (TOMBSTONE, "/data/app/lib/librow.so", "524acc06")]
    {
        let module = &parse(text).unwrap().modules[0];
        assert_eq!((module.path.as_str(), module.build_id.as_str()), (path, build_id));
    }
}

#[test]
fn where_a_thread_was_started_is_no_trace_of_its_own() {
    let asan = format!("{ASAN}Thread T1 created by T0 here:\n    #0 0x55d1a0 in main a.c:3\n==811==ABORTING");
    assert_eq!(parse_all(&asan), parse_all(ASAN));
    let helgrind = format!("==811== Thread #2 was created\n==811==    at 0x4F2: main (a.c:3)\n{VALGRIND}");
    assert_eq!(parse_all(&helgrind), parse_all(VALGRIND));
}

#[test]
fn arm_kernels_print_each_call_with_its_callee() {
    check(KERNEL_ARM, &["page-fault", "till_read (till)", "vfs_read", "ksys_read"]);
    let others = "[   12.6] ---[ end trace 0 ]---\n[   12.7] CPU1: stopping\n[   12.8]  show_stack from dump_stack+0x1/0x2";
    assert_eq!(parse_all(&format!("{KERNEL_ARM}{others}")), parse_all(KERNEL_ARM));
    let warning = "[ 1.1] WARNING: CPU: 0 PID: 1 at drivers/till.c:9 till_read+0x1/0x2
[ 1.2] [<c0101000>] (dump_stack) from [<c0102000>] (__warn+0x7c/0x1a0)
[ 1.3] [<c0102000>] (__warn) from [<bf000000>] (till_read+0x1/0x2 [till])";
    check(warning, &["warning", "dump_stack", "__warn", "till_read (till)"]);
}

#[test]
fn klee_concatenates_the_frame_number_and_the_assembly_line() {
    check(KLEE, &["division-by-zero", "share (/srv/my shop (old)/row.c:3)", "main (main.c:8)"]);
}

#[test]
fn crash_handlers_print_less_than_debuggers() {
    let modules = "Exception 0xC00000FD\n  #0  0x00007FF600001000  My Shop.exe\n  #1  0x00007FFA00002000  C:\\Windows\\ROW.DLL";
    check(modules, &["EXCEPTION_STACK_OVERFLOW", "?? (My Shop.exe)", r"?? (C:\Windows\ROW.DLL)"]);
    let registers = format!("(EXCEPTION_BREAKPOINT)\n{}", "RAX=0 RBX=0\n".repeat(20));
    assert_eq!(parse(&modules.replace("0xC00000FD", &registers)).unwrap().kind, "EXCEPTION_BREAKPOINT");
    let cut_short = "./shop(+0x1239)[0x551239]\n/lib/libc.so.6(+0x3c050)[0x7f3c050]\n./shop(main+0x10)[0x5513a6]\nBus error (core dumped)";
    check(
        cut_short,
        &["SIGBUS", "?? (./shop+0x1239)", "__restore_rt (/lib/libc.so.6+0x3c050)", "main (./shop+0x13a6)"],
    );
    let service = "SIGSEGV(SEGV_MAPERR)\n1 #00 pc 00001000 /lib/librow.so (total+8) [arm64-v8a::0a1b]\n2 #01\tpc 00002000\t/system/libc.so [arm64-v8a] [1.2]";
    check(service, &["SIGSEGV", "total (/lib/librow.so+0x1000)", "?? (/system/libc.so+0x2000)"]);
    assert_eq!(
        parse(service).unwrap().frames.iter().map(|frame| frame.in_app).collect::<Vec<_>>(),
        [None, Some(false)]
    );
}
