//! Tests of distinguishing the application's code from the libraries that it calls.

use inquest_bucket_engine::{OwnPackages, Rules};
use inquest_stacktrace::{Format, RelatedStack, Role, Trace, parse};

use crate::{check, check_traces, classify, java, python};

const DRIVER: &str =
    "org.tern.net.Wire.fail org.tern.net.Wire.read org.tern.Statement.run org.tern.Pool.call";

#[track_caller]
fn check_blamed(text: &str, function: &str) {
    let frames = parse(text).unwrap().frames;
    assert_eq!(frames[classify(text).blamed_frame.unwrap()].function, function);
}

#[test]
fn the_caller_of_a_library_that_no_list_has_is_blamed() {
    let bottoms = [
        "com.shop.Main.main",
        "jdk.internal.reflect.DirectMethodHandleAccessor.invoke io.kite.Router.route io.kite.Worker.run",
        "org.springframework.web.Dispatcher.handle java.lang.Thread.run",
    ];
    for bottom in bottoms {
        let from = |caller| java("org.tern.Failure: no", &format!("{DRIVER} com.shop.{caller} {bottom}"));
        check_blamed(&from("Cart.save"), "com.shop.Cart.save");
        check(&["Cart.save", "Till.pay", "Cart.save"].map(from), "aba");
    }
}

#[test]
fn bugs_stay_apart_when_the_shape_of_the_stack_misleads() {
    let in_thread = |caller| java("a.Boom", &format!("{DRIVER} com.shop.{caller} com.shop.Job.run"));
    check(&["Cart.save", "Till.pay"].map(in_thread), "ab");
    let framework = "io.kite.Router.route io.kite.Server.main";
    check(&["Cart.save", "Till.pay"].map(|it| java("a.Boom", &format!("com.shop.{it} {framework}"))), "ab");
}

#[test]
fn jars_and_source_files_show_what_was_built_here() {
    let logged = "a.Boom\n\tat org.tern.Wire.fail(Wire.java:1) ~[tern-2.1.jar:2.1]
\tat com.shop.Cart.save(Cart.java:2) ~[classes/:na]\n\tat io.kite.Router.route(Router.java:3) ~[kite-1.0.jar:1.0]";
    check_blamed(logged, "com.shop.Cart.save");
    let dotnet = "Tern.Failure: no\n   at Tern.Wire.Fail()\n   at Shop.Cart.Save() in /src/Cart.cs:line 2
   at Kite.Router.Route()";
    check_blamed(dotnet, "Shop.Cart.Save");
}

#[test]
fn in_app_flags_and_the_repository_override_the_shape_of_the_stack() {
    let mut trace =
        parse(&java("a.Boom", "org.tern.Wire.fail com.shop.Cart.save io.kite.Server.main")).unwrap();
    let blamed = |trace: &Trace, packages: &[&str]| {
        let own = OwnPackages(packages.iter().map(|it| (*it).into()).collect());
        Rules::built_in().classify_in(trace, &own).blamed_frame.unwrap()
    };
    assert_eq!(
        [&[][..], &["java:com.shop"], &["java:org.tern"], &["java:com.sho"]].map(|it| blamed(&trace, it)),
        [2, 1, 0, 2]
    );
    trace.frames[1].in_app = Some(true);
    assert_eq!(blamed(&trace, &[]), 1);

    let frames = [("/v/site-packages/shop/cart.py", 1, "save"), ("/srv/run.py", 2, "main")];
    let installed = parse(&python("OSError", &frames)).unwrap();
    assert_eq!([&[][..], &["python:shop"], &["node:shop"]].map(|it| blamed(&installed, it)), [1, 0, 1]);
}

#[test]
fn a_crate_that_records_errors_is_skipped() {
    let from = |caller| {
        format!(
            "Error: no\n\nStack backtrace:\n 0: anyhow::error::<impl anyhow::Error>::msg\n 1: shop::{caller}\n 2: shop::main"
        )
    };
    check_blamed(&from("pay"), "shop::pay");
    check(&["pay", "ship"].map(from), "ab");
}

#[test]
fn failures_in_two_libraries_below_one_function_are_two_bugs() {
    let below = |library: &str, function, line, message: &str| {
        let file = format!("/v/site-packages/{library}/core.py");
        python(&format!("ValueError: {message}"), &[(&file, 9, function), ("/srv/cart.py", line, "load")])
    };
    let reports = [
        below("fetch", "get", 3, "bad value"),
        below("fetch", "get", 5, "bad value"),
        below("sheets", "get", 3, "bad value"),
        below("fetch", "post", 8, "bad value"),
    ];
    check(&reports, "aabc");
}

#[test]
fn a_handlers_own_exception_does_not_hide_what_it_caught() {
    let raised = |top, caught: &str| {
        let handled = parse(&python("E", &[("a.py", 9, "read"), ("a.py", 2, "load")])).unwrap().frames;
        let related = vec![RelatedStack {
            role: Role::Other,
            title: caught.into(),
            message: String::new(),
            frames: handled,
        }];
        Trace { related, ..parse(&python("TypeError", &[("a.py", 4, top), ("a.py", 5, "load")])).unwrap() }
    };
    let traces = [("load", "KeyError"), ("load", "OSError"), ("compute", "KeyError"), ("compute", "OSError")]
        .map(|it| raised(it.0, it.1));
    check_traces(Rules::built_in(), &traces, "abcc");
}

#[test]
fn go_errors_that_one_function_records_are_grouped_by_message() {
    let stack = parse("goroutine 1 [running]:\nmain.handle(0x1)\n\t/src/a.go:3 +0x1").unwrap().frames;
    let recorded = |message: &str| Trace {
        format: Format::Go,
        kind: "*fmt.wrapError".into(),
        message: message.into(),
        frames: stack.clone(),
        ..Trace::default()
    };
    let messages = [
        "load cart: no cart for ann",
        "load cart: no cart for bob",
        "load cart: permission denied",
        "save order: permission denied",
    ];
    check_traces(Rules::built_in(), &messages.map(recorded), "aabc");
}

#[test]
fn a_cause_without_the_applications_frames_is_blamed_on_who_asked_for_the_work() {
    let refused = |caller| {
        format!(
            "TypeError: fetch failed\n    at async {caller} (/srv/shop.js:8:5) {{
  [cause]: Error: connect ECONNREFUSED\n      at TCPConnectWrap.afterConnect (node:net:16:16)\n}}"
        )
    };
    check(&["price", "stock", "price"].map(refused), "aba");
    assert_eq!(classify(&refused("price")).signature, "Error in shop.price");
}
