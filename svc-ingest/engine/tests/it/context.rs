//! Tests that an event's context is stored, scrubbed by its structure, and bounded in size.

use inquest_ingest_engine::{scrub, sentry::read_event};
use inquest_stacktrace::{MAX_CONTEXT_BYTES, Trace};
use serde_json::{Value, json};

use crate::{failure, trace};

fn scrubbed(event: &str) -> Trace {
    let mut trace = trace(&failure(read_event(event.as_bytes()))).clone();
    scrub::trace(&mut trace);
    trace
}

fn event_with(frames: Value) -> Value {
    json!({"platform": "python", "exception": {"values": [{"type": "KeyError", "stacktrace": {"frames": frames}}]}})
}

fn variables(vars: Value) -> Value {
    let trace = scrubbed(&event_with(json!([{"function": "f", "vars": vars}])).to_string());
    let known = trace.context.frames[0].variables.iter();
    Value::Object(known.map(|(name, json)| (name.clone(), serde_json::from_str(json).unwrap())).collect())
}

#[test]
fn an_event_keeps_all_its_evidence() {
    let inner = json!({"function": "load", "context_line": "    return rows[key]", "pre_context": ["def load(key):"], "vars": {"key": "'a'"}});
    let event = json!({
        "platform": "python",
        "exception": {"values": [
            {"type": "KeyError", "value": "'a'", "stacktrace": {"frames": [{"function": "view"}, inner]}},
            {"type": "LookupError", "value": "no row a", "stacktrace": {"frames": [{"function": "view", "vars": {"n": "1"}}]}},
        ]},
        "request": {
            "method": "POST", "url": "https://shop.example/rows#top", "query_string": [["page", "2 3"]],
            "headers": {"Accept": "text/csv"}, "data": {"rows": [1, null]},
        },
        "modules": {"flask": "3.1.3"},
        "extra": {"order": {"lines": [{"count": 2}]}},
        "contexts": {"job": {"retries": [1, 2]}, "os": {"name": "Linux"}},
        "logentry": {"message": "cannot load %s", "formatted": "cannot load a"},
    });
    let trace = scrubbed(&event.to_string());
    assert_eq!(trace.related[0].message, "no row a");
    let expected = json!({
        "frames": [
            {"stack": 0, "depth": 0, "source": "    return rows[key]", "before": ["def load(key):"], "after": [], "variables": {"key": "\"'a'\""}},
            {"stack": 1, "depth": 0, "source": "", "before": [], "after": [], "variables": {"n": "\"1\""}},
        ],
        "request": {
            "method": "POST", "url": "https://shop.example/rows", "query": "page=2%203",
            "headers": {"Accept": "text/csv"}, "body": r#"{"rows":[1,null]}"#,
        },
        "packages": {"flask": "3.1.3"},
        "details": {"extra.order": r#"{"lines":[{"count":2}]}"#, "contexts.job": r#"{"retries":[1,2]}"#},
        "logged_message": "cannot load a",
    });
    assert_eq!(serde_json::to_value(&trace.context).unwrap(), expected);
}

#[test]
fn variables_lose_their_secrets_and_keep_their_shape() {
    let given = json!({
        "db_password": "'correct horse'",
        "args": ["'bob'", "'correct horse'"],
        "user": {"email": "'ada@example.com'", "note": "'write to ada@example.com'", "age": "36"},
        "settings": {"api_key": ["'first'", "'second'"], "password": "None", "debug": true},
        "command": ["'mysql'", "'-pS3cr3tPass'"],
        "pairs": [{"name": "'DB_PASSWORD'", "value": "'opensesame'"}],
        "client": "<Client token='ghp_abcdefghijklmnopqrstuvwxyz0123456789'>",
        "key": "'colour'",
    });
    let expected = json!({
        "db_password": "[secret]",
        "args": ["'bob'", "'[secret]'"],
        "user": {"email": "[personal]", "note": "'write to [email]'", "age": "36"},
        "settings": {"api_key": "[secret]", "password": "None", "debug": true},
        "command": ["'mysql'", "'-p[secret]'"],
        "pairs": [{"name": "'DB_PASSWORD'", "value": "'[secret]'"}],
        "client": "<Client token='[secret]'>",
        "key": "'colour'",
    });
    assert_eq!(variables(given), expected);
}

#[test]
fn a_request_loses_its_secrets() {
    let mut event = event_with(json!([{"function": "f", "vars": {
        "header": "'k9Zx41QmT7'", "args": ["'77aa88bb'", "'Zq8812xx'", "'hunter 22'", "'nested-copy'"],
        "credentials": {"first": "'nested-copy'"},
    }}]));
    event["request"] = json!({
        "url": "https://bob:pw12345@shop.example/a?api_key=Zq8812xx&page=2",
        "headers": {"Authorization": "Bearer k9Zx41QmT7", "Cookie": "session=77aa88bb", "X-Forwarded-For": "203.0.113.9"},
        "data": "name=a&password=hunter+22&phone=5550123",
    });
    let context = serde_json::to_string(&scrubbed(&event.to_string()).context).unwrap();
    for secret in
        ["pw12345", "Zq8812xx", "k9Zx41QmT7", "77aa88bb", "203.0.113.9", "hunter", "5550123", "nested-copy"]
    {
        assert!(!context.contains(secret), "{secret} is in {context}");
    }
    assert!(context.contains("page=2") && context.contains("name=a"), "{context}");
}

#[test]
fn a_secret_found_in_the_message_is_also_hidden_in_the_variables() {
    let mut event = event_with(json!([{"function": "f", "vars": {"parts": ["'shop'", "'0pen5esame'"]}}]));
    event["exception"]["values"][0]["value"] = "no route to postgres://shop:0pen5esame@db/orders".into();
    assert_eq!(
        scrubbed(&event.to_string()).context.frames[0].variables["parts"],
        r#"["'shop'","'[secret]'"]"#
    );
}

#[test]
fn large_variables_do_not_cause_an_event_to_be_rejected() {
    let many = json!({"function": "inner", "in_app": false, "vars": {"rows": vec![json!({"": 0}); 300]}});
    let mut frames = vec![many; 400];
    frames[0] = json!({"function": "main", "in_app": true, "vars": {"own": "1", "deep": "DEEP", "long": "x".repeat(50_000)}});
    let event =
        event_with(frames.into()).to_string().replace("\"DEEP\"", &("[".repeat(500) + &"]".repeat(500)));
    let trace = scrubbed(&event);
    assert_eq!(trace.frames.len(), 400);
    assert_eq!(trace.context.of_frame(0, 399).unwrap().variables.len(), 3);
    let bytes = trace.context.frames.iter().flat_map(|frame| frame.variables.values()).map(String::len);
    assert!(bytes.sum::<usize>() <= MAX_CONTEXT_BYTES);
}
