//! Tests of exceptions in the same function, and in different functions with the same name.

use inquest_bucket_engine::Rules;
use inquest_stacktrace::{Format, Trace, parse};

use crate::{check, check_traces, classify, java, python};

const CONTEXT: &str = "\nDuring handling of the above exception, another exception occurred:\n";

#[test]
fn another_line_with_another_name_of_the_code_is_another_bug() {
    let node = |(property, line)| {
        format!(
            "TypeError: Cannot read properties of null (reading '{property}')\n    at pay (/a/till.js:{line}:3)"
        )
    };
    check(&[("customer", 40), ("coupon", 77), ("customer", 44), ("address", 40)].map(node), "abaa");
    let key = |(key, line)| python(&format!("KeyError: '{key}'"), &[("till.py", line, "pay")]);
    check(&[("ann", 40), ("bob", 44)].map(key), "aa");
}

#[test]
fn another_line_with_another_text_is_another_bug() {
    let at = |(line, source)| {
        format!(
            "Traceback (most recent call last):\n  File \"a.py\", line {line}, in pay\n    {source}\nKeyError: 'a'"
        )
    };
    check(&[(40, "prices[item]"), (77, "users[name]"), (44, "prices[item]")].map(at), "aba");
}

#[test]
fn scripts_of_one_name_are_told_apart_by_their_directories() {
    let view = |(file, line)| python("OSError", &[(file, line, "post")]);
    check(&[("/a/orders/views.py", 4), ("/a/users/views.py", 9), ("/b/orders/views.py", 6)].map(view), "aba");
    check(&[("/releases/17/app.py", 4), ("/releases/18/app.py", 9)].map(view), "aa");
}

#[test]
fn unrelated_messages_of_a_library_are_other_bugs_also_on_one_line() {
    let failed =
        |message| java(&format!("a.Failure: {message}"), "org.postgresql.Wire.read com.shop.Cart.save");
    let messages = [
        "ERROR: duplicate key value violates unique constraint",
        "ERROR: deadlock detected",
        "ERROR: column total of relation orders does not exist",
        "ERROR: column price of relation items does not exist",
    ];
    check(&messages.map(failed), "abcc");
}

#[test]
fn the_users_of_a_helper_that_calls_a_library_have_their_own_buckets() {
    let from = |caller| {
        format!(
            "a.Failure: no\n\tat org.postgresql.Wire.read(Wire.java:1)\n\tat com.shop.Db.run(Db.java:2)
\tat com.shop.Db.insert(Db.java:3)\n\tat com.shop.{caller}.save({caller}.java:4)"
        )
    };
    check(&["Cart", "Till", "Cart"].map(from), "aba");
}

#[test]
fn a_cause_in_a_library_of_the_jvm_is_blamed_on_who_waited_for_it() {
    for library in ["io.lettuce", "org.tern"] {
        let waited = |caller| {
            let wrapper = java("a.Wrapper", &format!("com.shop.{caller}.save com.shop.Main.main"));
            let cause = java("a.Failure", &format!("{library}.Wire.read java.lang.Thread.run"));
            format!("{wrapper}\nCaused by: {cause}")
        };
        check(&["Cart", "Till", "Cart"].map(waited), "aba");
        assert!(classify(&waited("Cart")).signature.starts_with("a.Failure in com.shop.Cart.save"));
    }
}

#[test]
fn a_handler_that_raises_through_a_helper_does_not_hide_what_it_caught() {
    let handled = |(caught, line, shift): (&str, u32, u32)| {
        let raised = python("Failed", &[("a.py", 1, "fail"), ("a.py", 20 + shift, "place")]);
        python(caught, &[("a.py", line + shift, "place")]) + CONTEXT + &raised
    };
    let reports =
        [("KeyError: 'a'", 10, 0), ("OSError", 10, 0), ("KeyError: 'b'", 14, 0), ("KeyError: 'c'", 10, 5)];
    check(&reports.map(handled), "abca");
}

#[test]
fn the_words_that_only_say_that_something_failed_do_not_count() {
    let stack = parse("goroutine 1 [running]:\nmain.handle(0x1)\n\t/src/a.go:3 +0x1").unwrap();
    let messages = ["failed to parse invoice: EOF", "failed to charge card: EOF", "cannot charge card: EOF"];
    for format in [Format::Go, Format::Rust] {
        let recorded = |it: &str| Trace { format, kind: "error".into(), message: it.into(), ..stack.clone() };
        check_traces(Rules::built_in(), &messages.map(recorded), "abb");
    }
}

#[test]
fn a_script_in_a_directory_of_programs_is_blamed_unless_an_installer_wrote_it() {
    let through = |function| {
        python("OSError", &[("/v/site-packages/web/api.py", 1, "get"), ("/usr/bin/backup", 2, function)])
    };
    assert_eq!(["main", "<module>"].map(|it| classify(&through(it)).blamed_frame), [Some(1), Some(0)]);
}
