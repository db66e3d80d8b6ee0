//! Logs with several failures, and lines that more than one reader would accept.

use inquest_stacktrace::{Format, parse, parse_all};

use crate::{APPLE, GDB, HS_ERR, IPS, KERNEL, NODE, PHP, PYTHON, SAMPLES, check, kinds, outline};

#[test]
fn a_log_loses_none_of_its_failures() {
    let noise = [
        "",
        "retrying\n",
        "2031-04-09 10:00:00 INFO till: closed (3 open)\n",
        "GET /total 200 7ms\nGET / 200 1ms\n",
    ];
    let mut random = fastrand::Rng::with_seed(17);
    for _ in 0..300 {
        let samples: Vec<&str> = (0..6).map(|_| SAMPLES[random.usize(..SAMPLES.len())]).collect();
        let log: String =
            samples.iter().flat_map(|sample| [*sample, noise[random.usize(..noise.len())]]).collect();
        let expected: Vec<_> = samples.iter().map(|sample| outline(&parse(sample).unwrap())).collect();
        assert_eq!(parse_all(&log).unwrap().iter().map(outline).collect::<Vec<_>>(), expected, "in:\n{log}");
    }
}

#[test]
fn a_trace_among_the_lines_of_another_runtimes_is_kept() {
    let short = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n  File \"a.py\", line 2, in g\nKeyError: 7\n";
    for (outer, middle) in [(GDB, "#2 "), (KERNEL, "[  812.500640]")] {
        let (head, tail) = outer.split_at(outer.find(&format!("\n{middle}")).unwrap() + 1);
        let traces = parse_all(&format!("{head}{short}{tail}")).unwrap();
        assert_eq!(
            traces.iter().map(outline).collect::<Vec<_>>(),
            [outer, short].map(|it| outline(&parse(it).unwrap()))
        );
    }
}

#[test]
fn the_reader_that_finds_more_frames_wins() {
    // The first frame alone fits both the `module+offset` format and the sanitizer format.
    let frames = "#0 0x4f2 shop+0x12\n#1 0x4f3 in total a.c:3\n#2 0x4f4 in main a.c:9";
    let trace =
        parse(&format!("==7==ERROR: AddressSanitizer: SEGV on unknown address 0x0\n{frames}")).unwrap();
    assert_eq!((trace.format, trace.frames.len()), (Format::Sanitizer, 3));
    // The JVM's reader accepts only the first of these frames.
    check("Error: no\n  at a.f (a.js:1)\n  at b.js:2", &["Error", "a.f (a.js:1)", "?? (b.js:2)"]);
    check("a.Boom\n  at a.B.f (B.java:1)", &["a.Boom", "a.B.f (B.java:1)"]);
}

#[test]
fn a_failure_printed_twice_is_one_trace() {
    let displayed = PHP.replace("PHP Fatal error: ", "Fatal error:");
    let summary = &HS_ERR[..HS_ERR.find("Current thread").unwrap()];
    for (first, second, fuller) in [
        (PHP, &*displayed, PHP),
        (summary, HS_ERR, HS_ERR),
        (APPLE, &IPS.replace("objc_retain", "objc_msgSend"), APPLE),
    ] {
        assert_eq!(parse_all(&format!("{first}{second}")), parse_all(fuller));
    }
    assert_eq!(kinds(&format!("{PHP}{}", displayed.replace("Cart::total", "Cart::count"))).len(), 2);
}

#[test]
fn a_later_failure_is_preferred_to_a_warning() {
    for (warning, failure) in [
        ("a.js:1 slow\nwarn @ a.js:1\nrun @ a.js:9\n", NODE),
        ("PHP Warning:  no in /a.php on line 3\nPHP Stack trace:\nPHP   1. {main}() /a.php:0\n", PYTHON),
    ] {
        let log = format!("{warning}{failure}");
        assert_eq!((kinds(&log).len(), parse(&log)), (2, parse(failure)));
    }
}

const BARE_PANIC: &str = "thread 'b' panicked at src/b.rs:9:5:\nboom\n";

#[test]
fn a_panic_without_a_backtrace_does_not_take_that_of_a_later_error() {
    let stack = "\nCaused by:\n    gone\n\nStack backtrace:\n   0: shop::run\n   1: shop::main\n";
    assert_eq!(kinds(&format!("{BARE_PANIC}Error: no config\n{stack}")), ["panic", "error"]);
    assert_eq!(kinds(&format!("{BARE_PANIC}{stack}")), ["panic"]);
}

#[test]
fn a_failure_without_a_stack_is_kept_beside_another_of_its_runtime() {
    assert_eq!(
        kinds(&format!("{BARE_PANIC}memory allocation of 64 bytes failed")),
        ["panic", "out-of-memory"]
    );
    let words = "FATAL ERROR: Reached heap limit Allocation failed - JavaScript heap out of memory\n";
    for log in [format!("{NODE}{}{words}", "\nserving".repeat(30)), format!("{words}{NODE}")] {
        assert_eq!(kinds(&log).len(), 2, "{log}");
    }
}
