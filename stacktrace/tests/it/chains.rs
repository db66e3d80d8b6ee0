//! Which exception of a chain is the failure, and what is kept of the others.

use inquest_stacktrace::parse;

use crate::check;

const REFUSED_CONNECTION: &str = "TypeError: fetch failed
    at node:internal/deps/undici/undici:12:13
    at async price (/srv/shop/price.js:8:5) {
  [cause]: Error: connect ECONNREFUSED 127.0.0.1:80
      at TCPConnectWrap.afterConnect (node:net:16:16)
}";

#[test]
fn a_cause_inside_the_runtime_is_completed_from_its_wrapper() {
    let (callback, client) =
        ("TCPConnectWrap.afterConnect (node:net:16)", "?? (node:internal/deps/undici/undici:12)");
    check(REFUSED_CONNECTION, &["Error", callback, client, "price (/srv/shop/price.js:8)"]);
    let mut again = parse(REFUSED_CONNECTION).unwrap();
    again.complete_from_wrappers();
    assert_eq!(Ok(again), parse(REFUSED_CONNECTION));
    check(&REFUSED_CONNECTION.replace("/srv/shop/", "/srv/node_modules/shop/"), &["Error", callback]);
    let own_cause = REFUSED_CONNECTION.replace("node:net", "/srv/net.js");
    check(&own_cause, &["Error", "TCPConnectWrap.afterConnect (/srv/net.js:16)"]);
}

#[test]
fn a_cause_inside_a_library_goes_on_from_the_function_that_caught_it() {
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
    check(text, &["OSError", library[0], library[1], "price (/srv/price.py:2)"]);
    assert_eq!(parse(text).unwrap().context.of_frame(0, 2).unwrap().source, "db.query(item)");
}

#[test]
fn a_cause_from_another_thread_of_the_jvm_is_completed_from_the_thread_that_waited() {
    let text = "java.util.concurrent.ExecutionException: no\n\tat shop.Till.pay(Till.java:3)
Caused by: java.net.ConnectException\n\tat sun.nio.ch.Net.connect(Net.java:1)";
    check(
        text,
        &["java.net.ConnectException", "sun.nio.ch.Net.connect (Net.java:1)", "shop.Till.pay (Till.java:3)"],
    );
}
