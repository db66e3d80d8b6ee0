//! Combines text matches, votes and risk into one list of suspects.

mod candidate;
mod explain;
mod features;
mod hunk;
mod suspect;

use std::collections::HashMap;

use candidate::Candidate;
pub use features::{FEATURE_NAMES, Features, STACK_WEIGHTS, WEIGHTS, chances};
pub use hunk::Hunk;
pub(crate) use hunk::hunk_text;
pub use suspect::{Ranking, Suspect};

use crate::change::Change;
use crate::error::Result;
use crate::reviews::comments_on;
use crate::risk::{self, History};
use crate::text::{Symptom, TextSearch, normalize_symptom};
use crate::votes::{self, Vote, VoteKind};
use crate::{Commit, CommitId, PathFilter, Query, Range, Repository};

/// The most duplicates (commits that make the same change) that are listed for a suspect.
const MAX_DUPLICATES: usize = 10;
/// The probability that the culprit is one of the commits that touched a line labelled faulty.
const LABEL_TRUST: f64 = 0.9;

impl Repository {
    /// Ranks the commits of the range. No commit newer than `bad` is read.
    pub fn rank(&self, range: &Range, query: &Query) -> Result<Ranking> {
        rank(&[(self, range)], query)
    }
}

/// Ranks the commits of several repositories in one list.
pub fn rank(sources: &[(&Repository, &Range)], query: &Query) -> Result<Ranking> {
    let symptom = console::strip_ansi_codes(query.symptom);
    let parsed = query.trace.is_none().then(|| inquest_stacktrace::parse(query.symptom).ok()).flatten();
    let trace = query.trace.or(parsed.as_ref());
    // Normalise the symptom, so that a trace ranks the same whether it was passed as text or parsed.
    let stack = trace.filter(|trace| !trace.frames.is_empty());
    let symptom = stack.map_or(symptom.clone(), |trace| normalize_symptom(&symptom, trace).into());
    let query = Query { symptom: &symptom, trace, ..*query };
    let (mut candidates, mut changes, mut comments) = (Vec::new(), Vec::new(), Vec::new());
    let everything = PathFilter::default();
    for (source, &(repository, range)) in sources.iter().enumerate() {
        // Like the filter, the suspicious lines apply only to the first repository.
        let query = if source == 0 { query } else { Query { filter: &everything, lines: &[], ..query } };
        let own_changes = repository.changes(&range.commits, query.filter)?;
        let own_comments = comments_on(&range.commits, &query.knowledge.comments);
        let culprits = &query.knowledge.culprits;
        let history =
            History { commits: &range.commits, changes: &own_changes, comments: &own_comments, culprits };
        candidates.extend(candidates_of((source, repository, range), history, &query)?);
        changes.extend(own_changes);
        comments.extend(own_comments);
    }
    let commits: Vec<&Commit> = candidates.iter().map(|candidate| candidate.commit).collect();
    let words = Symptom::new(query.symptom, trace.filter(|_| stack.is_none()));
    let search = TextSearch::new(words, &commits, &changes, &comments, &query.knowledge.symptoms);

    let ranked: Vec<usize> = (0..changes.len()).filter(|&at| changes[at].excluded.is_none()).collect();
    let features = features::gather(&ranked, &candidates, &changes, &search);
    let describe = |((&at, features), score): ((&usize, &Features), f64)| {
        let (candidate, shared) = (&candidates[at], search.shared(at));
        let (hunk, syntax) = hunk::best(&changes[at], &candidate.votes, &search, at).unzip();
        let changes = syntax.unwrap_or_default();
        let suspect = Suspect {
            commit: candidate.commit.clone(),
            source: candidate.source,
            score,
            features: *features,
            is_supported: !candidate.votes.is_empty() || !shared.is_empty(),
            risk: candidate.risk.chance(),
            reasons: explain::reasons(candidate, &shared, &changes),
            hunk,
            changes,
            same_changes: candidate.duplicates.clone(),
        };
        (at, suspect)
    };
    let scores = with_labels(
        chances(&features, if stack.is_some() { &STACK_WEIGHTS } else { &WEIGHTS }),
        ranked.iter().map(|at| &candidates[*at]),
    );
    let mut suspects: Vec<_> = ranked.iter().zip(&features).zip(scores).map(describe).collect();
    suspects.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let first = suspects.first().filter(|_| suspects.len() > 1);
    Ok(Ranking {
        has_stack: stack.is_some(),
        guess: first.and_then(|(at, first)| {
            explain::guess_reason(first, &candidates[*at].votes, &search.shared(*at))
        }),
        suspects: suspects.into_iter().map(|(_, suspect)| suspect).collect(),
        excluded: commits
            .iter()
            .zip(&changes)
            .filter_map(|(commit, change)| Some((commit.id, change.excluded?)))
            .collect(),
        notes: explain::notes(&candidates, &changes),
    })
}

/// Mixes the votes of labelled lines into the scores. A person's label outweighs all features, which then mostly
/// determine the order of the commits that touched no labelled line.
fn with_labels<'c, 'r: 'c>(
    scores: Vec<f64>,
    candidates: impl Iterator<Item = &'c Candidate<'r>>,
) -> Vec<f64> {
    let support = |candidate: &Candidate| -> f64 {
        candidate.votes.iter().filter(|vote| vote.kind == VoteKind::Labels).map(|vote| vote.weight).sum()
    };
    let supports: Vec<f64> = candidates.map(support).collect();
    let total: f64 = supports.iter().sum();
    if total == 0.0 {
        return scores;
    }
    let mixed = |(score, support): (f64, f64)| (1.0 - LABEL_TRUST) * score + LABEL_TRUST * support / total;
    scores.into_iter().zip(supports).map(mixed).collect()
}

fn candidates_of<'a>(
    (source, repository, range): (usize, &Repository, &'a Range),
    history: History,
    query: &Query,
) -> Result<Vec<Candidate<'a>>> {
    let votes = votes::collect((repository, range, query.filter), history.changes, query)?;
    let (risks, fault_evidence) =
        (repository.risks(range, history), risk::fault_evidence(history.commits, history.changes));
    let (branch, good_branch) =
        range.good_branch.as_ref().map_or(("", &[][..]), |(name, commits)| (name, commits));
    let duplicates = duplicates(history, good_branch, &repository.changes(good_branch, query.filter)?);
    let candidate = |(at, (votes, duplicates)): (usize, (Vec<Vote>, Vec<CommitId>))| {
        let commit = &range.commits[at];
        let earlier =
            range.shipped.as_ref().filter(|(ids, _)| ids.contains(&commit.id)).map(|(_, name)| name.as_str());
        let backported = good_branch.iter().any(|other| duplicates.contains(&other.id)).then_some(branch);
        let evidence = fault_evidence[at].map(|(evidence, by)| (evidence, range.commits[by].id));
        Candidate {
            commit,
            source,
            votes,
            risk: risks[at],
            evidence,
            duplicates,
            shipped_in: earlier.or(backported),
        }
    };
    Ok(votes.into_iter().zip(duplicates).enumerate().map(candidate).collect())
}

/// For each commit of the history, finds the other commits in the history or on `branch` that make the same change.
/// They have the same patch id, or are linked by a "cherry picked from commit" line.
fn duplicates(history: History, branch: &[Commit], branch_changes: &[Change]) -> Vec<Vec<CommitId>> {
    #[derive(PartialEq, Eq, Hash)]
    enum Mark {
        Patch(u64),
        Origin(CommitId),
    }
    let marks = |(commit, change): (&Commit, &Change)| {
        let named = commit.message.split("cherry picked from commit ").skip(1);
        let origins = named.filter_map(|rest| CommitId::from_hex(rest.split(')').next()?)).chain([commit.id]);
        origins.map(Mark::Origin).chain(change.patch.map(Mark::Patch)).collect::<Vec<_>>()
    };
    let own = || history.commits.iter().zip(history.changes);
    let mut commits_by_mark: HashMap<Mark, Vec<CommitId>> = HashMap::new();
    for entry in branch.iter().zip(branch_changes).chain(own()) {
        marks(entry).into_iter().for_each(|mark| commits_by_mark.entry(mark).or_default().push(entry.0.id));
    }
    let others = |entry: (&Commit, &Change)| {
        let mut duplicates = Vec::new();
        for &id in marks(entry).iter().flat_map(|mark| commits_by_mark[mark].iter().take(MAX_DUPLICATES)) {
            duplicates.extend(
                (id != entry.0.id && !duplicates.contains(&id) && duplicates.len() < MAX_DUPLICATES)
                    .then_some(id),
            );
        }
        duplicates
    };
    own().map(others).collect()
}
