//! Deciding whether two failures are the same.

use inquest_stacktrace::Match::{Same, Similar, Unrelated};
use inquest_stacktrace::{
    Call, Failure, FaultKind, Format, Frame, Trace, compare, message_pattern, short_name,
};

/// Reads `KIND function@file:line ...`, in which the file and the line are optional. A frame that begins with
/// `-` is a library's.
fn failure(format: Format, text: &str) -> Failure {
    let mut words = text.split(' ');
    let kind = words.next().unwrap().to_owned();
    let frame = |word: &str| {
        let (function, location) = word.split_once('@').unwrap_or((word, ""));
        let (file, line) = location.split_once(':').unwrap_or((location, ""));
        Frame { function: function.into(), file: file.into(), line: line.parse().ok(), ..Frame::default() }
    };
    let trace = Trace { format, kind, frames: words.map(frame).collect(), ..Trace::default() };
    Failure::new(&trace, |_, frame| (!frame.function.starts_with('-')).then(|| Call::at(frame)))
}

#[test]
fn a_crash_is_the_same_only_with_the_same_kind_location_and_callers() {
    use Format::{Gdb, Sanitizer};
    let crash = failure(Sanitizer, "SIGSEGV copy@/b/p.c:10 text@/b/p.c:20 value@/b/p.c:40 main@/b/p.c:90");
    for (expected, format, report) in [
        (Same, Sanitizer, "SEGV -memcpy copy@/ci/p.c:10 text@/ci/p.c:20 value@/ci/p.c:40 main@/ci/p.c:90"),
        (Same, Gdb, "SIGBUS copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
        (Same, Gdb, "SIGSEGV copy@p.c:10 value@p.c:40 main@p.c:90"),
        (Same, Gdb, "SIGSEGV text@p.c:20 value@p.c:40 main@p.c:90"),
        (Same, Gdb, "SIGSEGV copy.isra.0 text.part.3 value main"),
        (Same, Gdb, "SIGSEGV copy@p.c:10 text@p.c:20 value@p.c:40 array@p.c:30 value@p.c:50 main@p.c:90"),
        (Same, Sanitizer, "deadly-signal copy@p.c:10 text@p.c:20"),
        (Same, Sanitizer, "SIGSEGV -memcpy text@p.c:20 value@p.c:40 main@p.c:90"),
        (Similar, Sanitizer, "SIGSEGV text@p.c:20 value@p.c:40 main@p.c:90"),
        (Similar, Gdb, "SIGSEGV text value main"),
        (Similar, Gdb, "SIGSEGV copy@p.c:12 text@p.c:20 value@p.c:40 main@p.c:90"),
        (Similar, Gdb, "SIGSEGV copy@p.c:10 text@p.c:22 value@p.c:40 main@p.c:90"),
        (Similar, Gdb, "SIGSEGV copy@p.c:10 array@p.c:31 value@p.c:50 main@p.c:90"),
        (Similar, Gdb, "SIGSEGV copy@p.c:10 text@p.c:20 value@p.c:40 value@p.c:44 import@p.c:70 main@p.c:91"),
        (Similar, Sanitizer, "heap-buffer-overflow copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
        (Unrelated, Gdb, "SIGSEGV text@p.c:25 value@p.c:40 main@p.c:90"),
        (Unrelated, Gdb, "SIGSEGV copy@q.c:10 main@p.c:90"),
        (Unrelated, Gdb, "SIGFPE copy@p.c:10 text@p.c:20 value@p.c:40 main@p.c:90"),
        (Unrelated, Gdb, "SIGSEGV -memcpy -_start"),
    ] {
        assert_eq!(compare(&failure(format, report), &crash).level, expected, "{report}");
    }
}

#[test]
fn a_difference_is_described() {
    let report = failure(Format::Gdb, "SIGFPE ratio@p.c:3 import@p.c:5 main@p.c:9");
    let difference = |crash| compare(&report, &failure(Format::Sanitizer, crash)).difference;
    assert_eq!(difference("SIGFPE ratio@p.c:3 import@p.c:5 main@p.c:9"), "");
    assert_eq!(difference("SIGFPE ratio@p.c:4"), "SIGFPE in ratio (p.c:4), in place of line 3");
    assert_eq!(
        difference("SIGFPE ratio@p.c:3 export@p.c:6 main@p.c:8"),
        "SIGFPE in ratio (p.c:3), called from export (p.c:6) in place of import (p.c:5)"
    );
}

#[test]
fn exceptions_are_told_apart_by_class_package_and_file() {
    let level = |format, a, b| compare(&failure(format, a), &failure(format, b)).level;
    let report =
        "java.lang.NullPointerException com.shop.Cart.total@Cart.java:7 com.shop.App.main@App.java:3";
    assert_eq!(level(Format::Java, report, "NullPointerException com.shop.Cart.total@Cart.java:7"), Same);
    assert_eq!(level(Format::Java, report, "NullPointerException com.shop.Cart.tax@Cart.java:7"), Unrelated);
    assert_eq!(level(Format::Python, "KeyError get@a.py:7", "IndexError get@a.py:7"), Unrelated);
    let through = "KeyError get@factory.py:7 get@api.py:2 load@db.py:9";
    assert_eq!(
        level(Format::Python, through, "KeyError get@factory.py:7 get@api.py:2 save@db.py:20"),
        Similar
    );
    assert_eq!(level(Format::Python, "KeyError <listcomp>@a.py:7 f@a.py:7", "KeyError f@a.py:7"), Same);
}

#[test]
fn a_panic_has_the_kind_of_its_runtime_error() {
    let fault = |format, message: &str| {
        Trace { format, kind: "panic".into(), message: message.into(), ..Trace::default() }.fault()
    };
    let index = fault(Format::Go, "runtime error: index out of range [0] with length 0");
    assert_eq!(index, fault(Format::Go, "runtime error: index out of range [7] with length 3"));
    assert_ne!(index, fault(Format::Go, "runtime error: invalid memory address or nil pointer dereference"));
    assert_ne!(
        fault(Format::Rust, "attempt to add with overflow"),
        fault(Format::Rust, "index out of bounds: the len is 3 but the index is 4")
    );
    assert_eq!(fault(Format::Rust, "no such account: 7"), FaultKind::Panic(String::new()));
}

#[test]
fn a_stack_overflow_is_known_by_its_cycle_and_a_hang_by_its_function() {
    let level = |a, b| compare(&failure(Format::Sanitizer, a), &failure(Format::Sanitizer, b)).level;
    let report = "stack-overflow text value array value array value array";
    assert_eq!(level(report, "stack-overflow array value array value array value"), Same);
    assert_eq!(level(report, "stack-overflow text copy copy copy copy"), Unrelated);
    let long = format!("stack-overflow{}", " eval call eval name eval item".repeat(40));
    assert_eq!(level(&long, "stack-overflow eval call eval name eval item eval call"), Same);
    assert_eq!(
        level(
            &long,
            "stack-overflow eval call eval call eval call eval call eval call eval call eval call eval"
        ),
        Similar
    );
    assert_eq!(level("SIGSEGV text@p.c:20", "hang text@p.c:20"), Unrelated);
    assert_eq!(level("hang text@p.c:20", "SIGSEGV text@p.c:20"), Unrelated);
    assert_eq!(level("hang text@p.c:20", "hang text@p.c:29"), Same);
    let signature = |text| failure(Format::Sanitizer, text).signature();
    assert_eq!(signature("hang text@p.c:20"), signature("hang text@p.c:29"));
    assert_ne!(signature("SIGFPE text@p.c:20"), signature("SIGFPE text@p.c:29"));
}

#[test]
fn names_and_messages_lose_what_differs_between_builds_and_inputs() {
    for name in [
        "parse.constprop.0",
        "parse.lto_priv.0",
        "json::Reader::parse(char const*, std::pair<int, int>) const",
        "int json::Reader<std::string>::parse<int>(int)",
        "(anonymous namespace)::parse(int)",
        "parse[abi:cxx11](int)",
        "parse@plt",
        "com.shop.Reader.parse",
        "example.com/shop.(*Reader).parse.func1",
    ] {
        assert_eq!(short_name(name), "parse", "{name}");
    }
    assert_eq!(message_pattern("can't read 'a b' at 0x1f, line 7"), "can t read at line");
}

#[test]
fn a_debugger_may_hide_an_overload_that_another_calls() {
    let crash = failure(Format::Sanitizer, "SIGSEGV read@p.c:10 parse@p.c:50 parse@p.c:30 main@p.c:90");
    let level = |format, line| {
        compare(&failure(format, &format!("SIGSEGV read@p.c:10 parse@p.c:{line} main@p.c:90")), &crash).level
    };
    assert_eq!(
        [level(Format::Gdb, 30), level(Format::Gdb, 35), level(Format::Sanitizer, 30)],
        [Same, Similar, Similar]
    );
}
