//! The JSON of `investigate` and `demo`. Every key is always present.

use std::path::Path;

use inquest_proto::{
    stages::Stage,
    v1::{CauseHunk, Investigation, RankedElement, Suspect},
};
use serde_json::{Value, json};

use super::{Saved, match_json, steps_json};
use crate::{fix_check, output::enum_word};

pub(super) fn summary(it: &Investigation, saved: Option<&Saved>) -> Value {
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
        "reproducer": saved.filter(|saved| saved.replay.is_some()).map(|saved| json!({
            "path": saved.path.to_string_lossy(),
            "command": saved.replay,
            "match": match_json(generated.r#match()),
            "difference": generated.difference,
        })),
        "match": match_json(verification.r#match()),
        "lines": verdict.lines.iter().map(line).collect::<Value>(),
        "spectrumLines": it.localization.iter().flat_map(|part| &part.lines).map(line).collect::<Value>(),
        "commits": verdict.commits.iter().map(commit).collect::<Value>(),
        "cause": it.narrowing().map(|narrowing| json!({
            "hunks": narrowing.hunks.iter().map(hunk).collect::<Value>(),
            "commitHunks": narrowing.commit_hunk_count,
            "minimal": narrowing.minimal,
        })),
        "fix": it.fix_proposal.as_ref().filter(|fix| !fix.patch.is_empty()).map(|fix| json!({
            "path": saved.and_then(|saved| saved.patch.as_deref()).map(Path::to_string_lossy),
            "patch": fix.patch,
            "description": fix.description,
            "givesUp": fix.gives_up,
            "checks": fix.check.as_ref().map(fix_check::steps_json),
        })),
        "checkFix": saved.filter(|saved| saved.check.is_some()).map(|saved| json!({
            "path": saved.path.to_string_lossy(),
            "command": saved.check,
        })),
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

fn hunk(it: &CauseHunk) -> Value {
    json!({
        "file": it.file,
        "firstLine": it.first_line,
        "lastLine": it.last_line,
        "decisive": it.decisive,
        "text": it.hunk.as_ref().map(|hunk| &hunk.text),
    })
}
