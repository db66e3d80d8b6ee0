//! The JSON of `investigate` and `demo`. Every key is always present.

use inquest_proto::{
    stages::Stage,
    v1::{Investigation, RankedElement, Suspect},
};
use serde_json::{Value, json};

use super::{Replay, match_json, steps_json};
use crate::output::enum_word;

pub(super) fn summary(it: &Investigation, replay: Option<&Replay>) -> Value {
    let bucket = it.bucket.clone().unwrap_or_default();
    let verdict = it.verdict.clone().unwrap_or_default();
    let ranking = it.commit_ranking.clone().unwrap_or_default();
    let verification = it.latest_verification().cloned().unwrap_or_default();
    let generated = it.reproduction.as_ref().and_then(|part| part.tests.clone()).unwrap_or_default();
    let commit = |commit: &Suspect| {
        json!({
            "sha": commit.sha,
            "score": commit.score,
            "reasons": commit.reasons,
            "verified": commit.verified,
            "subject": commit.subject,
            "rankBeforeVerification": ranking.suspects.iter().position(|it| it.sha == commit.sha).map(|at| at + 1),
        })
    };
    let stages = Stage::ALL.iter().map(|stage| {
        let outcome = stage.outcome(it).cloned().unwrap_or_default();
        let status = enum_word(outcome.status().as_str_name());
        json!({ "name": stage.name(), "status": status, "summary": outcome.summary, "detail": outcome.detail })
    });
    json!({
        "state": enum_word(it.state().as_str_name()),
        "summary": verdict.summary,
        "bucket": { "id": bucket.id, "signature": bucket.signature },
        "reproducer": replay.map(|replay| json!({
            "path": replay.path.to_string_lossy(),
            "command": replay.command,
            "match": match_json(generated.r#match()),
            "difference": generated.difference,
        })),
        "match": match_json(verification.r#match()),
        "lines": verdict.lines.iter().map(line).collect::<Value>(),
        "spectrumLines": it.localization.iter().flat_map(|part| &part.lines).map(line).collect::<Value>(),
        "commits": verdict.commits.iter().map(commit).collect::<Value>(),
        "finding": enum_word(verification.finding().as_str_name()).replace(' ', "_"),
        "builds": verification.steps.len(),
        "steps": steps_json(&verification),
        "followsTest": verification.follows_test,
        "stages": stages.collect::<Value>(),
    })
}

fn line(line: &RankedElement) -> Value {
    json!({
        "file": line.file,
        "line": line.line,
        "score": line.score,
        "function": line.function,
        "source": line.source,
        "reasons": line.reasons,
    })
}
