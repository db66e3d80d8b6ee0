//! Tests ingestion: real third-party clients, the two-phase protocol, and the scrubbing of secrets.

mod dumps;
mod phases;
mod sdks;

use std::{
    fs,
    path::Path,
    process::{Command, Output},
};

use inquest_tests::{Server, in_repository};
use serde_json::Value;

/// The parts of `http://KEY@HOST/PROJECT`.
struct Dsn<'a> {
    whole: &'a str,
    key: &'a str,
    host: &'a str,
}

fn dsn(server: &Server) -> Dsn<'_> {
    let whole = server.processes[0].address("dsn");
    let (key, place) = whole.strip_prefix("http://").unwrap().split_once('@').unwrap();
    Dsn { whole, key, host: place.split_once('/').unwrap().0 }
}

/// Runs a client without the caller's environment, which might set a proxy or another endpoint.
fn run(client: &mut Command) -> Output {
    client.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    client.env("NODE_PATH", in_repository("target/tools/node/node_modules"));
    client.output().expect("the client runs; `scripts/install-tools test` installs it")
}

/// Waits until a program's buckets have this many hits in total, and returns them, most hits first.
#[track_caller]
fn await_buckets(server: &Server, program: &str, hits: u64) -> Vec<Value> {
    let count = |bucket: &Value| bucket["count"].as_u64().unwrap();
    let sum = |list: &Value| list["buckets"].as_array().unwrap().iter().map(count).sum::<u64>();
    let list = server.await_json(&["buckets", "list", "--program", program], |list| sum(list) >= hits);
    assert_eq!(sum(&list), hits, "{list}");
    list["buckets"].as_array().unwrap().clone()
}

#[track_caller]
fn named<'a>(buckets: &'a [Value], words: &str) -> &'a Value {
    let found = buckets.iter().find(|bucket| bucket["signature"].as_str().unwrap().contains(words));
    found.unwrap_or_else(|| panic!("no {words} in {buckets:?}"))
}

fn first_sample(server: &Server, bucket: &Value) -> Value {
    let samples = server.client(["buckets", "samples", bucket["id"].as_str().unwrap()]).json();
    samples["samples"][0].clone()
}

/// Whether any file below the directory contains the text.
fn contains_text(directory: &Path, text: &str) -> bool {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).any(|path| match fs::read(&path) {
        Ok(bytes) => memchr::memmem::find(&bytes, text.as_bytes()).is_some(),
        Err(_) => path.is_dir() && contains_text(&path, text),
    })
}

#[track_caller]
fn assert_scrubbed(server: &Server, kept: &str, secrets: &[&str]) {
    let data = server.processes[0].data();
    assert!(contains_text(data, kept), "the search does not even find {kept}");
    secrets.iter().for_each(|secret| assert!(!contains_text(data, secret), "{secret} is stored"));
}
