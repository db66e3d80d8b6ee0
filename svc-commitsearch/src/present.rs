//! Converts the engine's results to API messages.

use std::time::{Duration, UNIX_EPOCH};

use inquest_commitsearch_engine::{self as engine, Commit, Exclusion, Range, Ranking};
use inquest_proto::v1::syntax_change::{Action, Construct};
use inquest_proto::v1::{CommitRanking, Hunk, StageOutcome, Suspect, SyntaxChange};

/// The default number of suspects that a search returns.
pub const DEFAULT_SUSPECTS: usize = 10;
/// Only this many suspects include a hunk, so that a long ranking fits in a gRPC message.
const MAX_HUNKS: usize = 100;
const MAX_LINE_BYTES: usize = 300;

/// Converts the first `count` suspects of a ranking, and adds a summary of what was searched.
pub fn commit_ranking(range: &Range, ranking: &Ranking, count: usize) -> CommitRanking {
    across_repositories(range, &[], ranking, count)
}

/// Like [`commit_ranking`], for a ranking of several repositories. `others` has the name and range of each repository
/// after the first.
pub(crate) fn across_repositories(
    range: &Range,
    others: &[(String, Range)],
    ranking: &Ranking,
    count: usize,
) -> CommitRanking {
    let named = |found: &engine::Suspect| {
        let source = found.source.checked_sub(1).and_then(|at| others.get(at));
        Suspect { repository: source.map(|(name, _)| name.clone()).unwrap_or_default(), ..suspect(found) }
    };
    let mut suspects: Vec<Suspect> = ranking.suspects.iter().take(count).map(named).collect();
    suspects
        .iter_mut()
        .skip(MAX_HUNKS)
        .for_each(|suspect| (suspect.hunk, suspect.changes) = Default::default());
    let candidates = range.commits.len() + others.iter().map(|(_, range)| range.commits.len()).sum::<usize>();
    let mut searched = format!("{} after {}", commits(candidates), range.good_name);
    if !others.is_empty() {
        searched += &format!(" in {} repositories", others.len() + 1);
    }
    let mut outcome = match (ranking.suspects.is_empty(), &ranking.guess) {
        (true, _) => StageOutcome::partial(format!("no suspect among {searched}")),
        (_, Some(_)) => StageOutcome::partial(format!("ranked {searched}, but the order is only a guess")),
        (_, None) => StageOutcome::succeeded(format!("ranked {searched}")),
    };
    let notes = range
        .notes
        .iter()
        .chain(&ranking.notes)
        .cloned()
        .chain(excluded(ranking))
        .chain(ranking.guess.clone());
    outcome.detail = notes.collect::<Vec<_>>().join("\n");
    CommitRanking {
        outcome: Some(outcome),
        good: range.good.to_string(),
        bad: range.bad.to_string(),
        good_label: range.good_name.clone(),
        candidate_count: candidates as u32,
        suspects,
        guess: ranking.guess.is_some(),
    }
}

pub(crate) fn no_ranking(cause: String) -> CommitRanking {
    CommitRanking { outcome: Some(StageOutcome::failed(cause)), ..CommitRanking::default() }
}

pub(crate) fn suspect(suspect: &engine::Suspect) -> Suspect {
    Suspect {
        score: suspect.score,
        reasons: suspect.reasons.iter().map(|reason| truncated(reason)).collect(),
        hunk: suspect.hunk.as_ref().map(hunk),
        same_changes: suspect.same_changes.iter().map(ToString::to_string).collect(),
        changes: suspect.changes.iter().map(syntax_change).collect(),
        risk: suspect.risk,
        ..unranked(&suspect.commit)
    }
}

pub(crate) fn hunk(hunk: &engine::Hunk) -> Hunk {
    Hunk { file: hunk.file.clone(), line: hunk.line, text: hunk.text.clone() }
}

fn syntax_change(change: &engine::SyntaxChange) -> SyntaxChange {
    let action = match change.action {
        engine::Action::Added => Action::Added,
        engine::Action::Removed => Action::Removed,
        engine::Action::Changed => Action::Changed,
    };
    let construct = match change.construct {
        engine::Construct::Class => Construct::Class,
        engine::Construct::Method => Construct::Method,
        engine::Construct::Key => Construct::Key,
        engine::Construct::Condition => Construct::Condition,
        engine::Construct::Loop => Construct::Loop,
        engine::Construct::Reference => Construct::Reference,
    };
    let (name, scope) = (change.name.clone(), change.scope.clone());
    SyntaxChange { action: action.into(), construct: construct.into(), name, scope }
}

pub(crate) fn unranked(commit: &Commit) -> Suspect {
    let time = UNIX_EPOCH.checked_add(Duration::from_secs(commit.time.try_into().unwrap_or_default()));
    Suspect {
        sha: commit.id.to_string(),
        subject: truncated(&commit.subject),
        author: truncated(&commit.author),
        commit_time: time.map(inquest_proto::time::timestamp),
        ..Suspect::default()
    }
}

pub(crate) fn commits(count: usize) -> String {
    counted(count, "commit")
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Truncates a text of unbounded length, such as a commit's subject or a build's error.
pub(crate) fn truncated(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_LINE_BYTES)].to_owned()
}

fn excluded(ranking: &Ranking) -> Option<String> {
    let kinds = [
        (Exclusion::Cosmetic, "with only formatting or comments"),
        (Exclusion::Ignored, "listed in .git-blame-ignore-revs"),
        (Exclusion::Filtered, "outside the chosen paths"),
        (Exclusion::PlainMerge, "merging without changes"),
    ];
    let describe = |(kind, words): (Exclusion, &str)| {
        let count = ranking.excluded.iter().filter(|(_, reason)| *reason == kind).count();
        (count > 0).then(|| format!("{} {words}", commits(count)))
    };
    let parts: Vec<String> = kinds.into_iter().filter_map(describe).collect();
    (!parts.is_empty()).then(|| format!("Not ranked: {}.", parts.join(", ")))
}
