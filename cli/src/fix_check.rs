//! Has a server check a fix, and shows the answer.

use anyhow::{Context, Result};
use console::style;
use inquest_proto::v1::fix_service_client::FixServiceClient;
use inquest_proto::v1::{CheckFixRequest, FixCheck, FixCheckStep, TestInput, Trace, fix_check};
use inquest_stacktrace::Frame;
use serde_json::{Value, json};

use crate::client::Client;
use crate::output::{enum_word, plain, plain_lines};
use crate::verdict::{match_json, section, test_rows};

const FAILURE_LINES_SHOWN: usize = 8;

/// Tells `ended` of each check as it ends.
pub(crate) async fn run(
    client: &Client,
    request: CheckFixRequest,
    mut ended: impl FnMut(&FixCheckStep),
) -> Result<FixCheck> {
    let mut checks = client.of(FixServiceClient::new).check_fix(request).await?.into_inner();
    let mut told = 0;
    loop {
        let check = checks.message().await?.context("the server stopped before the checks ended")?;
        check.steps.iter().skip(std::mem::replace(&mut told, check.steps.len())).for_each(&mut ended);
        if check.result() != fix_check::Result::Unspecified {
            return Ok(check);
        }
    }
}

pub(crate) fn text(check: &FixCheck) -> String {
    let input = check.failing_input.as_ref().map(|input| test_rows(input, &check.test_file));
    let failure = check.failure.as_ref().map(trace_text).unwrap_or_default();
    let failure = plain_lines(&failure, "").lines().take(FAILURE_LINES_SHOWN).map(str::to_owned).collect();
    let mut sections = vec![
        style(plain(&check.summary)).bold().to_string(),
        section(if check.test_file.is_empty() { "Input" } else { "Test" }, input.unwrap_or_default()),
        section("Failure", failure),
    ];
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

/// Every key is always present.
pub(crate) fn json(check: &FixCheck) -> Value {
    json!({
        "result": enum_word(check.result().as_str_name()),
        "summary": check.summary,
        "commit": check.commit,
        "checks": steps_json(check),
        "input": check.failing_input.as_ref().map(input_json),
        "failure": check.failure.as_ref().map(trace_text),
        "match": match_json(check.r#match()),
    })
}

pub(crate) fn steps_json(check: &FixCheck) -> Value {
    let step = |step: &FixCheckStep| {
        let outcome = step.outcome.clone().unwrap_or_default();
        let status = enum_word(outcome.status().as_str_name());
        json!({ "name": step.name, "status": status, "summary": outcome.summary, "detail": outcome.detail })
    };
    check.steps.iter().map(step).collect()
}

/// A part that is UTF-8 is a string, and any other is a list of its bytes.
pub(crate) fn input_json(input: &TestInput) -> Value {
    let part = |bytes: &Vec<u8>| str::from_utf8(bytes).map_or_else(|_| json!(bytes), |text| json!(text));
    let named = |parts: &std::collections::BTreeMap<String, Vec<u8>>| -> Value {
        parts
            .iter()
            .map(|(name, bytes)| (name.clone(), part(bytes)))
            .collect::<serde_json::Map<_, _>>()
            .into()
    };
    json!({
        "args": input.args.iter().map(part).collect::<Value>(),
        "stdin": part(&input.stdin),
        "files": named(&input.files),
        "env": named(&input.env),
    })
}

/// The kind and the message, and then the frames, the innermost first.
pub(crate) fn trace_text(trace: &Trace) -> String {
    let heading =
        [&*trace.kind, &trace.message].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let frames = trace.frames.iter().map(|frame| format!("\n  {}", Frame::from(frame)));
    heading.join(": ") + &frames.collect::<String>()
}
