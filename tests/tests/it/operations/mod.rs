//! Tests production use: replicas, backups, access control, TLS, telemetry, settings and pipelines.

mod backups;
mod connections;
mod damage;
mod erasure;
mod guards;
mod nats;
mod notifications;
mod pipelines;
mod quotas;
mod replicas;
mod retention;
mod settings;
mod telemetry;
mod tls;

use inquest_tests::Server;
use serde_json::Value;

/// Sends a crash in the helper `check_FUNCTION`, which `function` calls.
fn send(server: &Server, program: &str, function: &str) {
    let text = format!(
        "Program received signal SIGSEGV, Fault.\n#0  check () at check.c:2\n#1  {function} () at a.c:7\n"
    );
    let call = server.client(["report", "-", "--whole", "--program", program, "--version", "1.0"]);
    call.stdin(text.replace("check", &format!("check_{function}"))).text();
}

/// Returns the value of one key in each item of a list, as text.
fn column(list: &Value, key: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    list.as_array().into_iter().flatten().map(|item| text(&item[key])).collect()
}

/// Waits until the buckets have this many hits in total, and returns them.
#[track_caller]
fn buckets(server: &Server, hits: u64) -> Value {
    let sum = |list: &Value| {
        column(&list["buckets"], "count").iter().map(|it| it.parse::<u64>().unwrap()).sum::<u64>()
    };
    let list = server.await_json(&["buckets", "list"], |list| sum(list) >= hits);
    assert_eq!(sum(&list), hits, "{list}");
    list["buckets"].clone()
}

/// Creates a token, and returns its secret.
fn token(server: &Server, project: &str, scopes: &str) -> String {
    let made = server.client(["tokens", "create", "--project", project, "--scope", scopes]).json();
    made["secret"].as_str().unwrap().to_owned()
}
