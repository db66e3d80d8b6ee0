//! Joins the signals into one list of suspects.

mod clues;
mod explain;
mod hunk;

use std::collections::HashMap;

pub use clues::{CLUE_NAMES, Clues, STACK_WEIGHTS, WEIGHTS, chances};
pub use hunk::Hunk;
pub(crate) use hunk::hunk_text;
use inquest_stacktrace::Trace;

use crate::change::{Change, SetAside};
use crate::error::Result;
use crate::reviews::comments_on;
use crate::risk::{self, History, Proof, Risk};
use crate::text::{Symptom, TextSearch, retold};
use crate::votes::{self, Electorate, Vote};
use crate::{Comment, Commit, CommitId, PastSymptom, PathFilter, Range, Repository, SyntaxChange};

/// How many commits that make the same change a suspect names.
const MAX_TWINS: usize = 10;
/// The chance that the culprit is among the commits that touched a line which is labelled faulty.
const LABEL_TRUST: f64 = 0.9;

/// What is known about a failure.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// A trace, a log or a description. It may be empty when `trace` is given.
    pub symptom: &'a str,
    /// The symptom's trace, if it is parsed already. Otherwise one is looked for in the symptom.
    pub trace: Option<&'a Trace>,
    pub lines: &'a [SuspiciousLine],
    /// It applies to the first repository.
    pub filter: &'a PathFilter,
    pub knowledge: &'a Knowledge,
}

/// What is known about a project besides its history.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// Its earlier alerts and reports.
    pub symptoms: Vec<PastSymptom>,
    pub comments: Vec<Comment>,
    /// Commits that are known to have brought bugs in.
    pub culprits: Vec<CommitId>,
}

/// A line of the bad revision that fault localization suspects.
#[derive(Clone, Debug)]
pub struct SuspiciousLine {
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    pub score: f64,
    pub label: Option<Label>,
}

/// What a person has said of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label {
    Clean,
    Faulty,
}

/// The answer to a [`Query`].
#[derive(Clone, Debug)]
pub struct Ranking {
    /// Every commit that is not set aside, the most suspect first. Of equals, the newest is first.
    pub suspects: Vec<Suspect>,
    pub set_aside: Vec<(CommitId, SetAside)>,
    /// Whether the symptom has a stack, whose clues have weights of their own.
    pub has_stack: bool,
    /// Why the order is only a guess, if it is.
    pub guess: Option<String>,
    /// What else the user should know about it.
    pub notes: Vec<String>,
}

/// A commit that may have brought in the bug.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub commit: Commit,
    /// The place of its repository among those that were searched.
    pub source: usize,
    /// The chance that it is the culprit, if one of the suspects is.
    pub score: f64,
    /// What the score is made of.
    pub clues: Clues,
    /// Whether anything ties it to the symptom.
    pub is_supported: bool,
    /// The chance that such a commit is faulty, whatever the symptom.
    pub risk: f64,
    /// Phrases in plain words, the strongest first. There is at least one.
    pub reasons: Vec<String>,
    /// The change that fits the failure best. A commit that changes no text has none.
    pub hunk: Option<Hunk>,
    /// The first of the things that it changed in the hunk's file.
    pub changes: Vec<SyntaxChange>,
    /// Other commits that make the same change.
    pub same_changes: Vec<CommitId>,
}

/// A commit of a range, and all that speaks for or against it but its words.
struct Candidate<'a> {
    commit: &'a Commit,
    source: usize,
    votes: Vec<Vote>,
    risk: Risk,
    /// How a later commit shows that it was faulty, and which.
    proof: Option<(Proof, CommitId)>,
    twins: Vec<CommitId>,
    /// The build or revision that had this change already.
    shipped_in: Option<&'a str>,
}

impl Repository {
    /// Ranks the commits of the range. It reads nothing newer than `bad`.
    pub fn rank(&self, range: &Range, query: &Query) -> Result<Ranking> {
        rank(&[(self, range)], query)
    }
}

/// Ranks the commits of several repositories in one list.
pub fn rank(sources: &[(&Repository, &Range)], query: &Query) -> Result<Ranking> {
    let symptom = console::strip_ansi_codes(query.symptom);
    let parsed = query.trace.is_none().then(|| inquest_stacktrace::parse(query.symptom).ok()).flatten();
    let trace = query.trace.or(parsed.as_ref());
    // A trace ranks the same whether it comes as text or parsed.
    let stack = trace.filter(|trace| !trace.frames.is_empty());
    let symptom = stack.map_or(symptom.clone(), |trace| retold(&symptom, trace).into());
    let query = Query { symptom: &symptom, trace, ..*query };
    let (mut candidates, mut changes, mut comments) = (Vec::new(), Vec::new(), Vec::new());
    let everything = PathFilter::default();
    for (source, &(repository, range)) in sources.iter().enumerate() {
        // Suspicious lines, too, are those of the first repository.
        let query = if source == 0 { query } else { Query { filter: &everything, lines: &[], ..query } };
        let own_changes = repository.changes(&range.commits, query.filter)?;
        let own_comments = comments_on(&range.commits, &query.knowledge.comments);
        let culprits = &query.knowledge.culprits;
        let history =
            History { commits: &range.commits, changes: &own_changes, comments: &own_comments, culprits };
        candidates.extend(examine((source, repository, range), history, &query)?);
        changes.extend(own_changes);
        comments.extend(own_comments);
    }
    let commits: Vec<&Commit> = candidates.iter().map(|candidate| candidate.commit).collect();
    let words = Symptom::new(query.symptom, trace.filter(|_| stack.is_none()));
    let search = TextSearch::new(words, &commits, &changes, &comments, &query.knowledge.symptoms);

    let ranked: Vec<usize> = (0..changes.len()).filter(|&at| changes[at].set_aside.is_none()).collect();
    let clues = clues::gather(&ranked, &candidates, &changes, &search);
    let describe = |((&at, clues), score): ((&usize, &Clues), f64)| {
        let (candidate, shared) = (&candidates[at], search.shared(at));
        let (hunk, syntax) = hunk::best(&changes[at], &candidate.votes, &search, at).unzip();
        let changes = syntax.unwrap_or_default();
        let suspect = Suspect {
            commit: candidate.commit.clone(),
            source: candidate.source,
            score,
            clues: *clues,
            is_supported: !candidate.votes.is_empty() || !shared.is_empty(),
            risk: candidate.risk.chance(),
            reasons: explain::reasons(candidate, &shared, &changes),
            hunk,
            changes,
            same_changes: candidate.twins.clone(),
        };
        (at, suspect)
    };
    let scores = with_labels(
        chances(&clues, if stack.is_some() { &STACK_WEIGHTS } else { &WEIGHTS }),
        ranked.iter().map(|at| &candidates[*at]),
    );
    let mut suspects: Vec<_> = ranked.iter().zip(&clues).zip(scores).map(describe).collect();
    suspects.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    let first = suspects.first().filter(|_| suspects.len() > 1);
    Ok(Ranking {
        has_stack: stack.is_some(),
        guess: first
            .and_then(|(at, first)| explain::doubt(first, &candidates[*at].votes, &search.shared(*at))),
        suspects: suspects.into_iter().map(|(_, suspect)| suspect).collect(),
        set_aside: commits
            .iter()
            .zip(&changes)
            .filter_map(|(commit, change)| Some((commit.id, change.set_aside?)))
            .collect(),
        notes: explain::notes(&candidates, &changes),
    })
}

/// A person's word outweighs all other clues, which then mostly order the commits that it does not concern.
fn with_labels<'c, 'r: 'c>(
    scores: Vec<f64>,
    candidates: impl Iterator<Item = &'c Candidate<'r>>,
) -> Vec<f64> {
    let support = |candidate: &Candidate| -> f64 {
        candidate
            .votes
            .iter()
            .filter(|vote| vote.electorate == Electorate::Labels)
            .map(|vote| vote.weight)
            .sum()
    };
    let supports: Vec<f64> = candidates.map(support).collect();
    let total: f64 = supports.iter().sum();
    if total == 0.0 {
        return scores;
    }
    let mixed = |(score, support): (f64, f64)| (1.0 - LABEL_TRUST) * score + LABEL_TRUST * support / total;
    scores.into_iter().zip(supports).map(mixed).collect()
}

fn examine<'a>(
    (source, repository, range): (usize, &Repository, &'a Range),
    history: History,
    query: &Query,
) -> Result<Vec<Candidate<'a>>> {
    let votes = votes::collect((repository, range, query.filter), history.changes, query)?;
    let (risks, proofs) = (repository.risks(range, history), risk::proofs(history.commits, history.changes));
    let (branch, elsewhere) =
        range.elsewhere.as_ref().map_or(("", &[][..]), |(name, commits)| (name, commits));
    let twins = twins(history, elsewhere, &repository.changes(elsewhere, query.filter)?);
    let candidate = |(at, (votes, twins)): (usize, (Vec<Vote>, Vec<CommitId>))| {
        let commit = &range.commits[at];
        let earlier =
            range.shipped.as_ref().filter(|(ids, _)| ids.contains(&commit.id)).map(|(_, name)| name.as_str());
        let backported = elsewhere.iter().any(|other| twins.contains(&other.id)).then_some(branch);
        let proof = proofs[at].map(|(proof, by)| (proof, range.commits[by].id));
        Candidate { commit, source, votes, risk: risks[at], proof, twins, shipped_in: earlier.or(backported) }
    };
    Ok(votes.into_iter().zip(twins).enumerate().map(candidate).collect())
}

/// For each commit of the history, those of it or of the other branch that have its patch or name it as their origin.
fn twins(history: History, branch: &[Commit], branch_changes: &[Change]) -> Vec<Vec<CommitId>> {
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
    let mut bearers: HashMap<Mark, Vec<CommitId>> = HashMap::new();
    for entry in branch.iter().zip(branch_changes).chain(own()) {
        marks(entry).into_iter().for_each(|mark| bearers.entry(mark).or_default().push(entry.0.id));
    }
    let others = |entry: (&Commit, &Change)| {
        let mut twins = Vec::new();
        for &id in marks(entry).iter().flat_map(|mark| bearers[mark].iter().take(MAX_TWINS)) {
            twins.extend((id != entry.0.id && !twins.contains(&id) && twins.len() < MAX_TWINS).then_some(id));
        }
        twins
    };
    own().map(others).collect()
}
