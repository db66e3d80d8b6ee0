//! Prints a ranking of commits, and the result of verifying it.

use std::fmt::Write;

use anyhow::Result;
use console::style;
use inquest_client::json::{enum_word, match_level, verification_steps};
use inquest_proto::v1::{CommitRanking, Suspect, SyntaxChange, Verification};
use serde_json::{Value, json};

use crate::output::{self, Output, plain, plain_lines, short_sha};

/// The text shows the best hunk of this many suspects.
const HUNKS_SHOWN: usize = 3;

pub(crate) fn show(ranking: &CommitRanking, verification: Option<&Verification>, out: Output) -> Result<()> {
    let outcome = ranking.outcome.clone().unwrap_or_default();
    let verification_json = |verification: &Verification| {
        let outcome = verification.outcome.clone().unwrap_or_default();
        let finding = verification.finding().as_str_name().trim_start_matches("FINDING_").to_lowercase();
        json!({
            "finding": (verification.finding != 0).then_some(finding),
            "summary": outcome.summary,
            "log": outcome.detail,
            "remaining": verification.remaining,
            "steps": verification_steps(verification),
            "match": match_level(verification.r#match()),
            "followsTest": verification.follows_test,
        })
    };
    let value = json!({
        "commits": ranking.suspects.iter().map(as_json).collect::<Vec<_>>(),
        "good": ranking.good,
        "bad": ranking.bad,
        "candidates": ranking.candidate_count,
        "guess": ranking.guess && verification.is_none_or(|verification| verification.culprit.is_none()),
        "notes": outcome.detail.lines().collect::<Vec<_>>(),
        "verification": verification.map(verification_json),
    });
    out.show(&value, || {
        match verification.map(|it| (it.outcome.clone().unwrap_or_default(), it.culprit.is_some())) {
            None => as_text(ranking),
            Some((outcome, is_verified)) => {
                // The test's output lets the user check that it fails for the expected reason. It is omitted if the
                // verification has already matched it with the report.
                let is_compared = is_verified && verification.is_some_and(|it| !it.follows_test);
                let log = if outcome.detail.is_empty() || is_compared {
                    String::new()
                } else {
                    plain_lines(&last_lines(&outcome.detail), "  | ") + "\n"
                };
                let culprit = CommitRanking {
                    outcome: None,
                    suspects: ranking.suspects.iter().take(1).cloned().collect(),
                    ..ranking.clone()
                };
                format!(
                    "{}\n{log}{}",
                    style(plain(&outcome.summary)).bold(),
                    as_text(if is_verified { &culprit } else { ranking })
                )
            }
        }
    })
}

pub(crate) fn as_text(ranking: &CommitRanking) -> String {
    let mut text = String::new();
    if let Some(outcome) = &ranking.outcome {
        let _ = writeln!(text, "{}", style(plain(&outcome.summary)).bold());
        if !outcome.detail.is_empty() {
            let _ = writeln!(text, "{}", plain_lines(&outcome.detail, ""));
        }
    }
    for (index, suspect) in ranking.suspects.iter().enumerate() {
        describe(&mut text, index, suspect);
    }
    text
}

fn last_lines(log: &str) -> String {
    const SHOWN: usize = 15;
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(SHOWN)..].join("\n")
}

fn as_json(suspect: &Suspect) -> Value {
    let change = |change: &SyntaxChange| {
        let [action, construct] =
            [change.action().as_str_name(), change.construct().as_str_name()].map(enum_word);
        json!({"action": action, "construct": construct, "name": change.name, "scope": change.scope})
    };
    json!({
        "sha": suspect.sha,
        "score": suspect.score,
        "reasons": suspect.reasons,
        "subject": suspect.subject,
        "author": suspect.author,
        "time": suspect.commit_time,
        "hunk": suspect.hunk.as_ref().map(|hunk| json!({"file": hunk.file, "line": hunk.line, "text": hunk.text})),
        "changes": suspect.changes.iter().map(change).collect::<Vec<_>>(),
        "risk": suspect.risk,
        "sameChanges": suspect.same_changes,
        "repository": (!suspect.repository.is_empty()).then_some(&suspect.repository),
        "verified": suspect.verified,
    })
}

fn describe(text: &mut String, index: usize, suspect: &Suspect) {
    let (id, subject) = (style(plain(short_sha(&suspect.sha))).yellow(), plain(&suspect.subject));
    let time = output::time(suspect.commit_time);
    let byline = format!("{}, {}", plain(&suspect.author), time.split('T').next().unwrap_or_default());
    let _ =
        writeln!(text, "\n{:>2}. {id}  {:.2}  {subject}  {}", index + 1, suspect.score, style(byline).dim());
    if !suspect.repository.is_empty() {
        let _ = writeln!(text, "    in {}", plain(&suspect.repository));
    }
    for reason in &suspect.reasons {
        let _ = writeln!(text, "    {}", plain(reason));
    }
    let Some(hunk) = suspect.hunk.as_ref().filter(|_| index < HUNKS_SHOWN) else {
        return;
    };
    let _ = writeln!(text, "      {}", style(format!("{}:{}", plain(&hunk.file), hunk.line)).cyan());
    for line in hunk.text.lines() {
        let shown = style(plain_lines(line, "      "));
        let shown = match line.as_bytes().first() {
            Some(b'+') => shown.green(),
            Some(b'-') => shown.red(),
            _ => shown.dim(),
        };
        let _ = writeln!(text, "{shown}");
    }
}
