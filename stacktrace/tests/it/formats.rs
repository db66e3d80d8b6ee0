//! The sanitizers, gdb, Python and Java.

use inquest_stacktrace::{Role, parse, parse_all};

use crate::{ASAN, GDB, JAVA, PYTHON, check};

fn roles(text: &str) -> Vec<Role> {
    parse(text).unwrap().related.iter().map(|stack| stack.role).collect()
}

#[test]
fn asan_keeps_the_other_stacks_apart() {
    let start = "_start (/opt/my shop (old)/shop+0x1150)";
    check(
        ASAN,
        &[
            "heap-use-after-free",
            "row_total (/home/dev/my shop (old)/src/row.c:41)",
            "main (src/main.c:9)",
            start,
        ],
    );
    assert_eq!(roles(ASAN), [Role::Freed, Role::Allocated]);
    let top = &parse(ASAN).unwrap().frames[0];
    assert_eq!((top.column, top.address), (Some(12), Some(0x55d1a0)));
}

#[test]
fn sanitizer_frames_lose_their_cpp_parameters() {
    for (frame, expected) in [
        (
            "in void ns::put<int, char>(int, char const*) my src/a.cc:3:1",
            "ns::put<int, char> (my src/a.cc:3)",
        ),
        (
            "in std::function<void ()>::operator()() const /inc/f.h:5",
            "std::function<void ()>::operator() (/inc/f.h:5)",
        ),
        ("in operator<<(std::ostream&, Row const&) a.cc:4", "operator<< (a.cc:4)"),
        ("in operator new(unsigned long) (/lib/libasan.so+0x10)", "operator new (/lib/libasan.so+0x10)"),
        ("in (anonymous namespace)::f(int) a.cc:2", "(anonymous namespace)::f (a.cc:2)"),
        (r"in f C:\Program Files (x86)\shop\a.c:7", r"f (C:\Program Files (x86)\shop\a.c:7)"),
        ("in f my dir(2)/a.c:7", "f (my dir(2)/a.c:7)"),
        ("in f\n/src/wrapped.c:7:2", "f (/src/wrapped.c:7)"),
        (" (/bin/shop+0x4a)", "?? (/bin/shop+0x4a)"),
        (" (<unknown module>)", "??"),
    ] {
        check(&format!("    #0 0x4f2 {frame}"), &["", expected]);
    }
}

#[test]
fn a_warning_on_the_crashing_line_is_not_a_second_trace() {
    let text = format!("src/row.c:41:12: runtime error: load of null pointer of type 'int'\n{ASAN}");
    assert_eq!(parse_all(&text), parse_all(ASAN));
    let elsewhere = format!("src/tax.c:2:1: runtime error: shift exponent 40 is too large\n{ASAN}");
    assert_eq!(parse_all(&elsewhere).unwrap()[0].kind, "invalid-shift");
    assert_eq!(parse(&elsewhere), parse(ASAN));
}

#[test]
fn gdb_joins_wrapped_frames_and_skips_locals() {
    let close = "Shop::Till<int>::close (/usr/lib/libshop.so.2)";
    check(GDB, &["SIGFPE", r"share (C:\work\my shop\share.c:3)", close, "??", "main (main.c:8)"]);
    check("#0  0x1 in\nf (a=1) at\na.c:3\n#1  0x2 in cut_off (a=0x", &["", "f (a.c:3)", "cut_off"]);
}

#[test]
fn gdb_finds_the_faulting_thread() {
    let threads = "Thread 2 (LWP 9):\n#0  0x1 in work (p=0x0) at w.c:2\n#1  0x2 in run () at w.c:9\n
Thread 1 (LWP 8):\n#0  0x3 in poll () from /lib/libc.so.6\n";
    let expected = ["SIGSEGV", "work (w.c:2)", "run (w.c:9)"];
    check(&format!("Thread 2 \"w\" received signal SIGSEGV, Segmentation fault.\n{threads}"), &expected);
    let core = "Program terminated with signal 11, Segmentation fault.\n#0  0x1 in work (p=0x0) at w.c:2\n";
    check(&format!("{core}{threads}"), &expected);
    assert_eq!(parse_all(&format!("{core}{threads}")).unwrap().len(), 1);
}

#[test]
fn gdb_printing_a_stack_twice_is_one_trace() {
    let (_, stack) = GDB.split_once('\n').unwrap();
    assert_eq!(parse_all(&format!("{GDB}(gdb) bt full\n{stack}")), parse_all(GDB));
}

#[test]
fn python_gives_the_exception_that_started_the_chain() {
    check(
        PYTHON,
        &["KeyError", "price (/srv/my shop (old)/price.py:3)", "total (/srv/my shop (old)/cart.py:12)"],
    );
    let trace = parse(PYTHON).unwrap();
    assert_eq!((trace.message.as_str(), trace.related[0].title.as_str()), ("'pear'", "shop.errors.Unpriced"));
}

#[test]
fn python_message_lines_are_not_frames() {
    let text = "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()
ValueError: bad template\n  File \"page.html\", line 9, in body\nsee above\n";
    check(text, &["ValueError", "f (a.py:1)"]);
    check(&text.replace("ValueError", "shop.Unpriced"), &["shop.Unpriced", "f (a.py:1)"]);
    assert_eq!(parse_all(text).unwrap().len(), 1);
}

#[test]
fn python_frames_may_be_wrapped_or_the_end_cut_off() {
    check(
        "  File \"a.py\", line 1, in\nf\n    g()\n  File \"b.py\",\nline 2, in g\n",
        &["", "g (b.py:2)", "f (a.py:1)"],
    );
}

#[test]
fn java_completes_the_first_cause_and_sets_suppressed_ones_aside() {
    let check_frame = "java.util.Objects.requireNonNull (Objects.java:233)";
    let frames = ["shop.Checkout.run (Checkout.java:28)", "shop.Main.main (Main.java:8)"];
    check(JAVA, &["java.lang.NullPointerException", check_frame, frames[0], frames[1]]);
    assert_eq!(roles(JAVA), [Role::Wrapper, Role::Other, Role::Other]);
    let modules: Vec<String> = parse(JAVA).unwrap().frames.into_iter().map(|frame| frame.module).collect();
    assert_eq!(modules, ["java.base", "shop-1.2.jar", ""]);
}

#[test]
fn java_message_lines_are_not_frames() {
    let text = "a.BadQuery: syntax error at a.Lexer.next(Lexer.java:1)\nat line 3 (column 4)
  at a.Remote.call(Remote.java:2)\nwhile parsing\n\tat a.Parser.parse(Parser.java:7)\n";
    check(text, &["a.BadQuery", "a.Parser.parse (Parser.java:7)"]);
}

#[test]
fn java_frames_may_be_wrapped_joined_or_cut_off() {
    let expected = ["a.Boom", "a.B.c (B.java:1)", "a.D.e (D.java:2)"];
    check("a.Boom\n\tat\na.B.c(B.java:1)\n\tat a.D.e(D.ja\nva:2)", &expected);
    check("a.Boom: x at a.B.c(B.java:1) at a.D.e(D.java:2)", &expected);
    check(
        "a.Boom\n\tat a.B$$Lambda$4/0x0800c0.run(Unknown Source)\n\tat a.D.e(D.j",
        &["a.Boom", "a.B$$Lambda$4/0x0800c0.run", "a.D.e"],
    );
}
