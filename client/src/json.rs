//! The JSON forms of investigations and fix checks that the command line and the MCP server share. Every key is
//! always present, which protobuf's own JSON form does not guarantee.

use inquest_proto::{
    stages::Stage,
    v1::{
        CauseHunk, FixCheck, FixCheckStep, Investigation, Match, RankedElement, Suspect, TestInput, Trace,
        Verification, VerificationStep,
    },
};
use inquest_stacktrace::Frame;
use serde_json::{Value, json};

/// The files that were saved for an investigation, and the commands that use them.
#[derive(Default)]
pub struct SavedFiles<'a> {
    pub directory: &'a str,
    pub patch: Option<&'a str>,
    pub replay_command: Option<&'a str>,
    pub check_command: Option<&'a str>,
}

/// Returns an investigation's results. The keys that refer to files are null unless `saved` names the files.
pub fn investigation(it: &Investigation, saved: &SavedFiles) -> Value {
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
        "reproducer": saved.replay_command.map(|command| json!({
            "path": saved.directory,
            "command": command,
            "match": match_level(generated.r#match()),
            "difference": generated.difference,
        })),
        "match": match_level(verification.r#match()),
        "lines": verdict.lines.iter().map(line).collect::<Value>(),
        "spectrumLines": it.localization.iter().flat_map(|part| &part.lines).map(line).collect::<Value>(),
        "commits": verdict.commits.iter().map(commit).collect::<Value>(),
        "cause": it.narrowing().map(|narrowing| json!({
            "hunks": narrowing.hunks.iter().map(hunk).collect::<Value>(),
            "commitHunks": narrowing.commit_hunk_count,
            "minimal": narrowing.minimal,
        })),
        "fix": it.fix_proposal.as_ref().filter(|fix| !fix.patch.is_empty()).map(|fix| json!({
            "path": saved.patch,
            "patch": fix.patch,
            "description": fix.description,
            "givesUp": fix.gives_up,
            "checks": fix.check.as_ref().map(fix_check_steps),
        })),
        "checkFix": saved.check_command.map(|command| json!({
            "path": saved.directory,
            "command": command,
        })),
        "finding": enum_word(verification.finding().as_str_name()).replace(' ', "_"),
        "builds": verification.steps.len(),
        "steps": verification_steps(&verification),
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

/// Returns the commits that a verification has tried.
pub fn verification_steps(verification: &Verification) -> Value {
    let step = |step: &VerificationStep| {
        json!({
            "sha": step.sha,
            "subject": step.subject,
            "result": enum_word(step.result().as_str_name()),
            "reason": step.reason,
            "runs": step.run_count,
            "failures": step.failure_count,
            "match": match_level(step.r#match()),
        })
    };
    verification.steps.iter().map(step).collect()
}

/// Returns how well two failures match, or null if they were not compared.
pub fn match_level(level: Match) -> Value {
    (level != Match::Unspecified).then(|| enum_word(level.as_str_name())).into()
}

/// Returns the result of checking a fix.
pub fn fix_check(check: &FixCheck) -> Value {
    json!({
        "result": enum_word(check.result().as_str_name()),
        "summary": check.summary,
        "commit": check.commit,
        "checks": fix_check_steps(check),
        "input": check.failing_input.as_ref().map(test_input),
        "failure": check.failure.as_ref().map(trace_text),
        "match": match_level(check.r#match()),
    })
}

fn fix_check_steps(check: &FixCheck) -> Value {
    let step = |step: &FixCheckStep| {
        let outcome = step.outcome.clone().unwrap_or_default();
        let status = enum_word(outcome.status().as_str_name());
        json!({ "name": step.name, "status": status, "summary": outcome.summary, "detail": outcome.detail })
    };
    check.steps.iter().map(step).collect()
}

/// Returns a test's input. Each part is a string if it is valid UTF-8, and otherwise a list of bytes.
pub fn test_input(input: &TestInput) -> Value {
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

/// Formats a trace as its kind and message, followed by its frames, innermost first.
pub fn trace_text(trace: &Trace) -> String {
    let heading =
        [&*trace.kind, &trace.message].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let frames = trace.frames.iter().map(|frame| format!("\n  {}", Frame::from(frame)));
    heading.join(": ") + &frames.collect::<String>()
}

/// Returns an enum value's name in lower case and without its prefix, such as `verified` for `STATE_VERIFIED`.
pub fn enum_word(name: &str) -> String {
    name.split_once('_').map_or(name, |(_, word)| word).to_lowercase().replace('_', " ")
}
