//! Which exception of a chain is the failure, and what is kept of the others.

use inquest_stacktrace::{Frame, Role, Trace, parse};

use crate::{DOTNET_GERMAN, ELIXIR, GO_ERRORS, JAVA, NODE, PHP, PYTHON, RUBY, check, outline};

const REFUSED_CONNECTION: &str = "TypeError: fetch failed
    at node:internal/deps/undici/undici:12:13
    at async price (/srv/shop/price.js:8:5) {
  [cause]: Error: connect ECONNREFUSED 127.0.0.1:80
      at TCPConnectWrap.afterConnect (node:net:16:16)
}";

fn own_frames(frames: &[Frame]) -> Vec<usize> {
    let is_own = |it: &Frame| {
        (it.file.starts_with("/srv/") && !it.file.contains("node_modules"))
            || it.function.starts_with("shop.")
    };
    (0..frames.len()).filter(|at| is_own(&frames[*at])).collect()
}

fn completed(text: &str) -> Trace {
    let mut trace = parse(text).unwrap();
    trace.complete_from_wrappers(own_frames);
    trace
}

#[track_caller]
fn check_completed(text: &str, expected: &[&str]) {
    assert_eq!(outline(&completed(text)), expected);
}

#[test]
fn a_cause_inside_the_runtime_is_completed_from_its_wrapper() {
    let (callback, client) =
        ("TCPConnectWrap.afterConnect (node:net:16)", "?? (node:internal/deps/undici/undici:12)");
    check_completed(REFUSED_CONNECTION, &["Error", callback, client, "price (/srv/shop/price.js:8)"]);
    let mut again = completed(REFUSED_CONNECTION);
    again.complete_from_wrappers(own_frames);
    assert_eq!(again, completed(REFUSED_CONNECTION));
    check(REFUSED_CONNECTION, &["Error", callback]);
    check_completed(
        &REFUSED_CONNECTION.replace("/srv/shop/", "/srv/node_modules/shop/"),
        &["Error", callback],
    );
    let own_cause = REFUSED_CONNECTION.replace("node:net", "/srv/net.js");
    check_completed(&own_cause, &["Error", "TCPConnectWrap.afterConnect (/srv/net.js:16)"]);
}

#[test]
fn a_cause_inside_a_library_continues_from_the_function_that_caught_it() {
    let text = r#"Traceback (most recent call last):
  File "/v/site-packages/db.py", line 4, in query
  File "/v/site-packages/db.py", line 9, in send
OSError: closed
The above exception was the direct cause of the following exception:
Traceback (most recent call last):
  File "/srv/price.py", line 2, in price
    db.query(item)
  File "/v/site-packages/db.py", line 6, in query
  File "/v/site-packages/db.py", line 20, in translate
db.Failure: closed"#;
    let library = ["send (/v/site-packages/db.py:9)", "query (/v/site-packages/db.py:4)"];
    check_completed(text, &["OSError", library[0], library[1], "price (/srv/price.py:2)"]);
    assert_eq!(completed(text).context.of_frame(0, 2).unwrap().source, "db.query(item)");
}

#[test]
fn a_cause_from_another_thread_of_the_jvm_is_completed_from_the_thread_that_waited() {
    let text = "java.util.concurrent.ExecutionException: no\n\tat shop.Till.pay(Till.java:3)
Caused by: java.net.ConnectException\n\tat sun.nio.ch.Net.connect(Net.java:1)";
    check_completed(
        text,
        &["java.net.ConnectException", "sun.nio.ch.Net.connect (Net.java:1)", "shop.Till.pay (Till.java:3)"],
    );
}

const CAUSE: &str = "The above exception was the direct cause of the following exception:";
const CONTEXT: &str = "During handling of the above exception, another exception occurred:";

/// Returns a traceback with one frame, whose function is named after the exception.
fn raised(name: &str) -> String {
    format!("Traceback (most recent call last):\n  File \"a.py\", line 1, in {name}\n{name}Error: no")
}

/// Returns the failure's kind, followed by the role and kind of each other exception.
fn roles(parts: &[&str]) -> String {
    let trace = parse(&parts.join("\n")).unwrap();
    let related: String =
        trace.related.iter().map(|stack| format!(" {:?} {}", stack.role, stack.title)).collect();
    trace.kind + &related
}

#[test]
fn python_follows_explicit_causes_only() {
    let [a, b, c] = &["A", "B", "C"].map(raised);
    assert_eq!(roles(&[a, CONTEXT, b]), "BError Other AError");
    assert_eq!(roles(&[a, CAUSE, b, CAUSE, c]), "AError Wrapper BError Wrapper CError");
    assert_eq!(roles(&[a, CONTEXT, b, CAUSE, c]), "BError Wrapper CError Other AError");
    assert_eq!(roles(&[a, CAUSE, b, CONTEXT, c]), "CError Other BError Other AError");
    // The text ends before the next exception, or that exception's cause was never raised.
    assert_eq!(roles(&[a, CONTEXT]), "AError");
    assert_eq!(roles(&["OSError: bare", CAUSE, b]), "BError");
}

#[test]
fn a_groups_first_member_is_the_failure() {
    let [group, a, b, c] = &["Group", "A", "B", "C"].map(raised);
    let (first, second, end) = ("+-+-------- 1 --------", "+-------- 2 --------", "+----------------");
    assert_eq!(roles(&[group, first, a, second, b, end]), "AError Wrapper GroupError Other BError");
    assert_eq!(roles(&[group, first, a, CONTEXT, b, end]), "BError Wrapper GroupError Other AError");
    assert_eq!(roles(&[group, first, CAUSE, a, end]), "AError Wrapper GroupError");
    assert_eq!(roles(&[group, first, a, end, CAUSE, c]), "AError Wrapper GroupError Wrapper CError");
    assert_eq!(roles(&[group, first, a, end, CONTEXT, c]), "CError Other AError Other GroupError");
    check(
        &[group, first, "| ValueError: bare", second, b, end].join("\n"),
        &["ValueError", "Group (a.py:1)"],
    );
}

#[test]
fn a_wrapper_keeps_its_message() {
    for (text, message) in [
        (PYTHON, "no price for item 7"),
        (NODE, "order 17"),
        (PHP, "order 17 failed"),
        (GO_ERRORS, "cannot close the till"),
        (DOTNET_GERMAN, "Kasse klemmt"),
    ] {
        let wrapper = &parse(text).unwrap().related[0];
        assert_eq!((wrapper.role, wrapper.message.as_str()), (Role::Wrapper, message));
    }
    for text in [JAVA, RUBY] {
        let wrapper = &parse(text).unwrap().related[0];
        assert!(!wrapper.message.is_empty() && text.lines().next().unwrap().contains(&wrapper.message));
    }
    assert_eq!(parse(ELIXIR).unwrap().related[0].frames[0].function, "Shop.Cart.total");
}

#[test]
fn the_order_of_raising_starts_with_the_exception_that_was_being_handled() {
    let caught = |name: &str| raised(name).replace(&format!("in {name}"), "in f");
    let [a, b, c] = &["A", "B", "C"].map(caught);
    let trace = parse(&[a, CONTEXT, b, CONTEXT, c].join("\n")).unwrap();
    let order: Vec<_> = trace.exceptions().map(|(stack, it)| (stack, it.kind)).collect();
    assert_eq!(order, [(2, "AError".into()), (1, "BError".into()), (0, "CError".into())]);
    let first = trace.first_raised();
    assert_eq!(
        (&*first.kind, &*first.related[1].title, first.related[1].role),
        ("AError", "CError", Role::Wrapper)
    );
}

#[test]
fn reactor_gives_the_whole_stack_below_its_own_notes() {
    let text = "a.Boom: no\n\tat shop.Till.pay(Till.java:4)
\tSuppressed: reactor.core.publisher.FluxOnAssembly$OnAssemblyException:
Error has been observed at the following site(s):\n\t*__checkpoint HTTP GET
Original Stack Trace:\n\t\tat shop.Till.pay(Till.java:4)\n\t\tat shop.Router.route(Router.java:14)";
    check(text, &["a.Boom", "shop.Till.pay (Till.java:4)", "shop.Router.route (Router.java:14)"]);
}

#[test]
fn lambda_names_the_exception_above_its_traceback() {
    let text = "[ERROR] KeyError: 'body'\nTraceback (most recent call last):
  File \"/var/task/app.py\", line 12, in handler\n    return event[key]\nEND RequestId: 1";
    check(text, &["KeyError", "handler (/var/task/app.py:12)"]);
}
