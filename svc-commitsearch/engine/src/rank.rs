//! Joins the signals into one list of suspects.

use std::fmt::Write;

use inquest_stacktrace::{Trace, file_name};

use crate::change::{Change, ChangedFile, Edit, SetAside};
use crate::error::Result;
use crate::history::Scope;
use crate::text::{TextMatch, TextSearch};
use crate::votes::{self, Electorate, Vote};
use crate::{Commit, CommitId, PathFilter, Range, Repository};

/// The signals' weights. Suspicious lines come from runs of the program, so they count most.
const LINES_WEIGHT: f64 = 3.0;
const FRAMES_WEIGHT: f64 = 0.6;
const TEXT_WEIGHT: f64 = 1.0;
/// A BM25 score below this is about one rare term. Text that weak is not scaled up to full strength.
const WEAK_TEXT_SCORE: f64 = 4.0;
/// Votes that add up to less than this are too few to rely on.
const WEAK_VOTES: f64 = 0.2;
/// With text alone, the first suspect must lead the second by this factor.
const CLEAR_LEAD: f64 = 1.2;
/// How many frames lend their words to the search.
const MAX_SEARCHED_FRAMES: usize = 30;
const MAX_VOTE_REASONS: usize = 3;
const MAX_REASON_TERMS: usize = 5;
/// How many removed and how many added lines a hunk shows, and how long each may be.
const MAX_HUNK_LINES: usize = 12;
const MAX_HUNK_LINE_CHARS: usize = 200;

/// What is known about a failure.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    /// A trace, a log or a description. It may be empty when `trace` is given.
    pub symptom: &'a str,
    /// The symptom's trace, if it is parsed already. Otherwise one is looked for in the symptom.
    pub trace: Option<&'a Trace>,
    pub lines: &'a [SuspiciousLine],
    pub filter: &'a PathFilter,
}

/// A line of the bad revision that fault localization suspects.
#[derive(Clone, Debug)]
pub struct SuspiciousLine {
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    pub score: f64,
}

/// The answer to a [`Query`].
#[derive(Clone, Debug)]
pub struct Ranking {
    /// Every commit that is not set aside, the most suspect first. Of equals, the newest is first.
    pub suspects: Vec<Suspect>,
    pub set_aside: Vec<(CommitId, SetAside)>,
    /// Why the order is only a guess, if it is.
    pub guess: Option<String>,
}

/// A commit that may have brought in the bug.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub commit: Commit,
    /// From 0 to 1. It orders the commits of one search and is no probability.
    pub score: f64,
    /// Phrases in plain words, the strongest first. There is at least one.
    pub reasons: Vec<String>,
    /// The change that fits the failure best. A commit that changes no text has none.
    pub hunk: Option<Hunk>,
}

/// A run of changed lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub file: String,
    /// Where it starts in the commit's version of the file, counted from 1.
    pub line: u32,
    /// Empty outside a function.
    pub function: String,
    /// The lines in the manner of a unified diff, under their `@@` heading.
    pub text: String,
}

impl Repository {
    /// Ranks the commits of the range. It reads nothing newer than `bad`.
    pub fn rank(&self, range: &Range, query: &Query) -> Result<Ranking> {
        let changes = self.changes(range, query.filter)?;
        let parsed = query.trace.is_none().then(|| inquest_stacktrace::parse(query.symptom).ok()).flatten();
        let query = &Query { trace: query.trace.or(parsed.as_ref()), ..*query };
        let votes = votes::collect(self, range, &changes, query)?;
        let search = TextSearch::new(&words(query), &range.commits, &changes);
        let matches: Vec<TextMatch> = (0..changes.len()).map(|commit| search.matches(commit)).collect();

        let tally = |electorate| -> Vec<f64> {
            let sum = |votes: &Vec<Vote>| {
                votes.iter().filter(|v| v.electorate == electorate).map(|v| v.weight).sum()
            };
            votes.iter().map(sum).collect()
        };
        let signals = [
            Signal::new(LINES_WEIGHT, tally(Electorate::Lines), 1.0),
            Signal::new(FRAMES_WEIGHT, tally(Electorate::Frames), 1.0),
            Signal::new(TEXT_WEIGHT, matches.iter().map(|found| found.score).collect(), WEAK_TEXT_SCORE),
        ];
        let total: f64 = signals.iter().map(|signal| signal.weight).sum();
        let score =
            |commit: usize| signals.iter().map(|s| s.share(commit)).sum::<f64>() / total.max(f64::EPSILON);

        let mut order: Vec<usize> =
            (0..changes.len()).filter(|&at| changes[at].set_aside.is_none()).collect();
        order.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
        let describe = |&at: &usize| Suspect {
            commit: range.commits[at].clone(),
            score: score(at),
            reasons: reasons(&votes[at], &matches[at]),
            hunk: best_hunk(&changes[at], &votes[at], &search),
        };
        let suspects: Vec<Suspect> = order.iter().map(describe).collect();
        let set_aside = range.commits.iter().zip(&changes);
        Ok(Ranking {
            guess: order.first().and_then(|&first| doubt(&suspects, &votes[first], &matches[first])),
            suspects,
            set_aside: set_aside
                .filter_map(|(commit, change)| Some((commit.id, change.set_aside?)))
                .collect(),
        })
    }
}

/// The text to search for. The trace comes first, so that a long log around it cannot crowd it out.
fn words(query: &Query) -> String {
    let symptom = console::strip_ansi_codes(query.symptom);
    let mut parts = Vec::new();
    if let Some(trace) = query.trace {
        parts.extend([trace.kind.as_str(), trace.message.as_str()]);
        for frame in trace.frames.iter().take(MAX_SEARCHED_FRAMES) {
            parts.extend([frame.function.as_str(), file_name(&frame.file)]);
        }
    }
    parts.push(&symptom);
    parts.join("\n")
}

/// One kind of evidence, with a value for each commit.
struct Signal {
    /// Zero when the signal says nothing about any commit.
    weight: f64,
    values: Vec<f64>,
    scale: f64,
}

impl Signal {
    /// Scales the values so that the best is 1, unless it is below `floor`.
    fn new(weight: f64, values: Vec<f64>, floor: f64) -> Signal {
        let best = values.iter().copied().fold(0.0, f64::max);
        Signal { weight: if best > 0.0 { weight } else { 0.0 }, values, scale: best.max(floor) }
    }

    fn share(&self, commit: usize) -> f64 {
        // An empty sum is negative zero, which would print with its sign.
        self.weight * self.values[commit].abs() / self.scale
    }
}

fn doubt(suspects: &[Suspect], votes: &[Vote], text: &TextMatch) -> Option<String> {
    let [first, second, ..] = suspects else { return None };
    let reason = if first.score == 0.0 {
        "nothing in the symptom matches any commit, so the newest come first"
    } else if votes.iter().map(|vote| vote.weight).sum::<f64>() >= WEAK_VOTES {
        return None;
    } else if text.score < WEAK_TEXT_SCORE {
        "the symptom shares only common words with these commits"
    } else if first.score < CLEAR_LEAD * second.score {
        "it rests on shared words alone, and several commits match about equally"
    } else {
        return None;
    };
    Some(format!("This order is only a guess: {reason}."))
}

fn reasons(votes: &[Vote], text: &TextMatch) -> Vec<String> {
    let mut reasons = Vec::new();
    for electorate in [Electorate::Lines, Electorate::Frames] {
        let mut votes: Vec<&Vote> = votes.iter().filter(|vote| vote.electorate == electorate).collect();
        // A function gathers the weight of all its lines, but a line says more to the reader.
        if let Some(line) = votes.iter().position(|vote| matches!(vote.place, Some((Scope::Line, _)))) {
            votes[..=line].rotate_right(1);
        }
        reasons.extend(votes.iter().take(MAX_VOTE_REASONS).map(|vote| vote.reason.clone()));
    }
    let best = &text.terms[..text.terms.len().min(MAX_REASON_TERMS)];
    let is_part =
        |term: &str| best.iter().any(|(whole, _)| whole != term && whole.split('_').any(|part| part == term));
    for (in_message, lead) in [(true, "its message shares"), (false, "its changes share")] {
        let terms = best.iter().filter(|term| term.1 == in_message && !is_part(&term.0));
        let terms: Vec<&str> = terms.map(|term| term.0.as_str()).collect();
        if !terms.is_empty() {
            reasons.push(format!("{lead} words with the symptom: {}", terms.join(", ")));
        }
    }
    if reasons.is_empty() {
        reasons.push("it is in the range; nothing else points to it".to_owned());
    }
    reasons
}

/// The edit with the most votes, or else the one that shares the most telling terms with the symptom.
fn best_hunk(change: &Change, votes: &[Vote], search: &TextSearch) -> Option<Hunk> {
    let support = |file: &ChangedFile, edit: &Edit| -> f64 {
        let is_here = |vote: &&Vote| match &vote.place {
            Some((_, place)) if place.path != file.path => false,
            Some((Scope::Line, place)) => edit.new.start <= place.line + 1 && place.line <= edit.new.end,
            Some((Scope::Function, place)) => edit.functions.iter().any(|f| f.lines.contains(&place.line)),
            None => false,
        };
        let weight =
            |vote: &Vote| if vote.electorate == Electorate::Lines { LINES_WEIGHT } else { FRAMES_WEIGHT };
        votes.iter().filter(is_here).map(|vote| vote.weight * weight(vote)).sum()
    };
    let edits = change.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)));
    let scored = edits.map(|(file, edit)| (support(file, edit), search.relevance(file, edit), file, edit));
    let (.., file, edit) = scored.min_by(|a, b| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)))?;

    // In a long run of new lines, the part to show is the one that was voted for.
    let voted = votes.iter().filter_map(|vote| vote.place.as_ref()).find(|(scope, place)| {
        *scope == Scope::Line && place.path == file.path && edit.new.contains(&place.line)
    });
    let voted = voted.map_or(0, |(_, place)| place.line - edit.new.start);
    let skipped = if voted < MAX_HUNK_LINES { 0 } else { voted - MAX_HUNK_LINES / 2 };
    let start = |lines: &std::ops::Range<usize>| lines.start + usize::from(!lines.is_empty());
    let function = if let [only] = &edit.functions[..] { only.name.clone() } else { String::new() };
    let (old, new) = (&edit.old, &edit.new);
    let mut text = format!("@@ -{},{} +{},{} @@ {function}", start(old), old.len(), start(new), new.len());
    text.truncate(text.trim_end().len());
    write_lines(&mut text, '-', &edit.removed, 0);
    write_lines(&mut text, '+', &edit.added, skipped);
    Some(Hunk { file: file.path.clone(), line: (new.start + skipped + 1) as u32, function, text })
}

fn write_lines(text: &mut String, sign: char, lines: &str, skipped: usize) {
    let omit = |text: &mut String, count: usize| {
        if count > 0 {
            let _ = write!(text, "\n ... {count} more");
        }
    };
    omit(text, skipped);
    for line in lines.lines().skip(skipped).take(MAX_HUNK_LINES) {
        text.extend(['\n', sign].into_iter().chain(line.chars().take(MAX_HUNK_LINE_CHARS)));
    }
    omit(text, lines.lines().count().saturating_sub(skipped + MAX_HUNK_LINES));
}
