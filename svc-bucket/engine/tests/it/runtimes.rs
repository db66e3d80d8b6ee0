//! Tests of the built-in rules for each runtime.

use crate::{check, classify};

macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../../../stacktrace/tests/samples/", $name, ".txt"))
    };
}

#[test]
fn each_runtimes_own_code_is_skipped() {
    for (text, signature) in [
        (sample!("valgrind"), "heap-use-after-free in Shop::total"),
        (sample!("backtrace"), "SIGSEGV in shop::Row::total from main"),
        (sample!("kernel"), "null-dereference in till_read from vfs_read"),
        (sample!("rust"), "panic in <shop::Row as core::fmt::Display>::fmt from shop::main::{{closure}}"),
        (sample!("go"), "panic in shop/till.Row.Total from main.main.func1"),
        (sample!("node"), "TypeError in row.<anonymous> from row.Row.total"),
        (sample!("ruby"), "KeyError in row.price from cart.block in total"),
        (
            sample!("dotnet"),
            "System.Collections.Generic.KeyNotFoundException in Shop.Till.Price from Shop.Till.<Total>b__0",
        ),
        (sample!("dotnet-overflow"), "System.StackOverflowException in Shop.Program.Deep"),
        (sample!("java-threads"), "hang in shop.Disk.sync"),
    ] {
        assert_eq!(classify(text).signature, signature);
    }
}

#[test]
fn a_panic_is_one_bug_with_and_without_a_backtrace() {
    let panic =
        |line, frames: &str| format!("thread 'main' panicked at src/a.rs:{line}:5:\nno row\n{frames}");
    let short = "stack backtrace:\n 0: rust_begin_unwind\n 1: a::f\n  at ./src/a.rs:3:5\n 2: a::main";
    let full = "stack backtrace:\n 0: 0x5f01 - std::backtrace_rs::trace\n 1: 0x5f02 - rust_begin_unwind
 2: 0x5f03 - a::f::h0123456789abcdef\n  at /ci/src/a.rs:3:5\n 3: 0x5f04 - a::main::hfedcba9876543210";
    check(&[panic(3, ""), panic(3, short), panic(3, full), panic(9, "")], "aaab");
}

#[test]
fn go_blames_the_first_panic_and_not_the_handler_that_repeats_it() {
    let report = |functions: &str| {
        let frames: String =
            functions.split(' ').map(|name| format!("{name}(0x1)\n\t/src/a.go:3 +0x1\n")).collect();
        format!("panic: no row\n\ngoroutine 1 [running]:\n{frames}")
    };
    let reports = [
        "main.get[...] main.main",
        "main.main.func1 panic strings.Repeat main.get[go.shape.int] main.main",
        "main.put main.main",
    ];
    check(&reports.map(report), "aab");
}

#[test]
fn dotnet_numbers_change_between_builds_but_two_lambdas_are_two() {
    let report =
        |method: &str| format!("System.Exception: no\n   at Shop.Till.{method}()\n   at Shop.Program.Main()");
    let lambdas = ["<>c__DisplayClass3_0.<Pay>b__0", "<>c.<Pay>b__5_0", "<>c.<Pay>b__5_1"];
    check(&lambdas.map(report), "aab");
    check(&["<Pay>d__3.MoveNext", "<Pay>d__7.MoveNext", "Pay", "<Refund>d__3.MoveNext"].map(report), "aaab");
}

#[test]
fn node_bundles_and_rubys_versions_are_joined() {
    let bundled = |hash, name| format!("TypeError: no\n    at {name} (/app/main.{hash}.js:1:200)");
    check(
        &[bundled("0a1b2c3d", "pay"), bundled("99ffee00", "Object.pay"), bundled("0a1b2c3d", "refund")],
        "aab",
    );
    let old = "a.rb:3:in `fetch': no (KeyError)\n\tfrom a.rb:3:in `block in pay'\n\tfrom a.rb:9:in `run'";
    let new = "a.rb:3:in 'Hash#fetch': no (KeyError)\n\tfrom a.rb:3:in 'block (2 levels) in Till#pay'\n\tfrom a.rb:9:in 'Till.run'";
    check(&[old.into(), new.into()], "aa");
}

#[test]
fn gdb_without_a_printed_owner_takes_the_only_thread_that_can_hold_the_lock() {
    let hang = |waiter: &str, others: &[&str]| {
        let threads = others.iter().zip(2..).map(|(name, number)| {
            format!("Thread {number} (LWP 1{number}):\n#0  0x70001 in {name} () at a.c:1\n#1  0x40002 in work () at a.c:2\n")
        });
        let main = format!(
            "#0  0x70003 in pthread_mutex_lock () from /lib/libc.so.6\n#1  0x40004 in {waiter} () at a.c:3"
        );
        classify(&format!("{}Thread 1 (LWP 11):\n{main}", threads.collect::<String>())).signature
    };
    assert_eq!(hang("draw", &["sync_disk", "pthread_cond_wait"]), "hang in sync_disk from work");
    assert_eq!(hang("draw", &["sync_disk", "compact"]), "hang in draw");
}
