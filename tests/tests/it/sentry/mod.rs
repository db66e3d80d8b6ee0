//! Tests migration from Sentry, with three major versions of the real sentry-cli, Sentry's SDK, esbuild, ProGuard and
//! Apple's formats.

mod debug_files;
mod releases;
mod routes;
mod source_maps;
mod web_app;

use std::{env, path::Path};

use inquest_tests::{Call, HttpResponse, Server, curl, in_repository, tool};
use serde_json::Value;

/// The packages of sentry-cli in `tests/clients/package.json`, by their major version.
const VERSION_2: &str = "sentry-cli-2/bin/sentry-cli";
const VERSION_3: &str = "@sentry/cli/bin/sentry-cli";
const VERSION_4: &str = "sentry-cli-4/dist/bin.cjs";

/// The settings of a release pipeline: a server address, a token and a project.
struct Pipeline {
    url: String,
    token: String,
    project: String,
    home: tempfile::TempDir,
}

impl Pipeline {
    /// Creates a pipeline whose token may read and write the project `default`.
    fn of(server: &Server) -> Self {
        Self::with_token(server, "default", "read,write")
    }

    fn with_token(server: &Server, project: &str, scopes: &str) -> Self {
        let made = server.client(["tokens", "create", "--project", project, "--scope", scopes]).json();
        Self {
            url: format!("http://{}", server.processes[0].address("http")),
            token: made["secret"].as_str().unwrap().to_owned(),
            project: project.into(),
            home: tempfile::tempdir().unwrap(),
        }
    }

    /// Creates a Node call with only the pipeline's settings, so that Sentry's tools contact only the test's server.
    fn node(&self, directory: &Path, script: &Path) -> Call {
        let mut call = tool("node", [script]).dir(directory);
        call.command.env_clear().env("PATH", env::var_os("PATH").unwrap()).envs([
            ("SENTRY_URL", self.url.as_str()),
            ("SENTRY_AUTH_TOKEN", &self.token),
            ("SENTRY_ORG", "acme"),
            ("SENTRY_PROJECT", &self.project),
            ("SENTRY_DISABLE_UPDATE_CHECK", "1"),
            ("SENTRY_CLI_NO_UPDATE_CHECK", "1"),
            ("SENTRY_CLI_NO_TELEMETRY", "1"),
        ]);
        call.env("HOME", self.home.path()).env("NODE_PATH", in_repository("target/tools/node/node_modules"))
    }

    /// Creates a sentry-cli call. `line` is split at spaces.
    fn cli(&self, version: &str, directory: &Path, line: &str) -> Call {
        let script = in_repository("target/tools/node/node_modules").join(version);
        line.split(' ').fold(self.node(directory, &script), Call::arg)
    }

    fn call(&self, path: &str, arguments: &[&str]) -> HttpResponse {
        let token = format!("Authorization: Bearer {}", self.token);
        curl(&format!("{}/api/0/{path}", self.url), &[&["-H", &token], arguments].concat())
    }
}

fn dsn(server: &Server) -> &str {
    server.processes[0].address("dsn")
}

/// Sends an event as an SDK does.
#[track_caller]
fn send(dsn: &str, event: &Value) {
    let answer = post(dsn, "store", &event.to_string());
    assert_eq!(answer.status, 200, "{answer:?}");
}

fn post(dsn: &str, route: &str, body: &str) -> HttpResponse {
    let (key, place) = dsn.strip_prefix("http://").unwrap().split_once('@').unwrap();
    let (host, project) = place.split_once('/').unwrap();
    curl(&format!("http://{host}/api/{project}/{route}/?sentry_key={key}"), &["--data-binary", body])
}

/// Waits until the buckets, most hits first, have these words in their signatures and these counts.
#[track_caller]
fn await_buckets(server: &Server, wanted: &[(&str, u64)]) -> Vec<Value> {
    let fits = |(bucket, (words, count)): (&Value, &(&str, u64))| {
        bucket["signature"].as_str().unwrap().contains(words) && bucket["count"] == *count
    };
    let list = server.await_json(&["buckets", "list"], |list| {
        let buckets = list["buckets"].as_array().unwrap();
        buckets.len() == wanted.len() && buckets.iter().zip(wanted).all(fits)
    });
    list["buckets"].as_array().unwrap().clone()
}

/// Waits until this many reports are counted in total.
#[track_caller]
fn await_reports(server: &Server, count: u64) -> Value {
    let sum = |list: &Value| {
        list["buckets"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap()).sum::<u64>()
    };
    server.await_json(&["buckets", "list"], |list| sum(list) == count)
}

/// Runs a command that prints a list, and returns the value of one key in each item.
#[track_caller]
fn listed(server: &Server, command: &[&str], list: &str, key: &str) -> Vec<String> {
    let items = server.client(command).json()[list].as_array().cloned().unwrap_or_default();
    items.iter().map(|item| item[key].as_str().unwrap_or_default().to_owned()).collect()
}

fn missing(server: &Server) -> Vec<String> {
    listed(server, &["symbols", "missing"], "missingSymbols", "module")
}

fn formats(server: &Server) -> Vec<String> {
    listed(server, &["symbols", "list"], "symbolFiles", "format")
}

/// Returns `function file:line` for each frame of a trace in JSON.
fn frames(trace: &Value) -> Vec<String> {
    let frame = |frame: &Value| {
        let [function, file] = ["function", "file"].map(|key| frame[key].as_str().unwrap_or_default());
        format!("{function} {}:{}", file.rsplit('/').next().unwrap(), frame["line"])
    };
    trace["frames"].as_array().unwrap().iter().map(frame).collect()
}
