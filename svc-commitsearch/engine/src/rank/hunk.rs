//! Chooses the hunk of a commit to show to the user.

use std::fmt::Write;
use std::ops::Range;

use crate::change::{Change, ChangedFile, Edit};
use crate::history::Scope;
use crate::text::TextSearch;
use crate::votes::{Vote, VoteKind};
use crate::{Action, Construct, SyntaxChange};

/// The most removed lines and the most added lines that a hunk shows, and the longest line.
const MAX_HUNK_LINES: usize = 12;
const MAX_HUNK_LINE_CHARS: usize = 200;
/// The most syntax changes that are listed for a suspect.
const MAX_CHANGES: usize = 20;
/// The weight of a suspicious or labelled line's vote when choosing a hunk, relative to a frame's vote.
const LINES_WEIGHT: f64 = 5.0;

/// A block of consecutive changed lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hunk {
    pub file: String,
    /// The hunk's first line in the commit's version of the file, counted from 1.
    pub line: u32,
    /// The name of the enclosing function, or empty if there is none.
    pub function: String,
    /// The lines in unified diff format, with their `@@` header.
    pub text: String,
}

/// Chooses the edit with the most votes, or else the edit whose terms match the symptom best. Also returns the syntax
/// changes of the edit's file, nearest first. `commit` is the commit's index in `search`.
pub(super) fn best(
    change: &Change,
    votes: &[Vote],
    search: &TextSearch,
    commit: usize,
) -> Option<(Hunk, Vec<SyntaxChange>)> {
    let support = |file: &ChangedFile, edit: &Edit| -> f64 {
        let is_here = |vote: &&Vote| match &vote.location {
            Some((_, location)) if location.path != file.path => false,
            Some((Scope::Line, location)) => {
                edit.new.start <= location.line + 1 && location.line <= edit.new.end
            }
            Some((Scope::Function, location)) => {
                edit.functions.iter().any(|f| f.lines.contains(&location.line))
            }
            None => false,
        };
        let weight = |vote: &Vote| {
            if matches!(vote.kind, VoteKind::Lines | VoteKind::Labels) { LINES_WEIGHT } else { 1.0 }
        };
        votes.iter().filter(is_here).map(|vote| vote.weight * weight(vote)).sum()
    };
    let best_first = |a: (f64, f64), b: (f64, f64)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1));
    let most_support =
        |file: &ChangedFile| file.edits.iter().map(|edit| support(file, edit)).fold(0.0, f64::max);
    let files = change
        .files
        .iter()
        .zip(search.file_scores(commit, change))
        .filter(|(file, _)| !file.edits.is_empty());
    let (_, file) = files
        .map(|(file, score)| ((most_support(file).abs(), score.abs()), file))
        .min_by(|a, b| best_first(a.0, b.0))?;
    let edits =
        file.edits.iter().map(|edit| ((support(file, edit).abs(), search.relevance(edit).abs()), edit));
    let (_, edit) = edits.min_by(|a, b| best_first(a.0, b.0))?;

    // In a long block of new lines, show the part that received a vote.
    let voted = votes.iter().filter_map(|vote| vote.location.as_ref()).find(|(scope, location)| {
        *scope == Scope::Line && location.path == file.path && edit.new.contains(&location.line)
    });
    let voted = voted.map_or(0, |(_, location)| location.line - edit.new.start);
    let skipped = if voted < MAX_HUNK_LINES { 0 } else { voted - MAX_HUNK_LINES / 2 };
    let function = if let [only] = &edit.functions[..] { only.name.clone() } else { String::new() };
    let new = &edit.new;
    let text = hunk_text((&edit.old, &edit.removed), (new, &edit.added), &function, skipped);
    let hunk = Hunk { file: file.path.clone(), line: (new.start + skipped + 1) as u32, function, text };
    Some((hunk, nearest_first(file, edit)))
}

fn nearest_first(file: &ChangedFile, edit: &Edit) -> Vec<SyntaxChange> {
    let is_here = |name: &str| {
        edit.functions.iter().any(|function| name.rsplit(['.', ':']).next() == Some(&function.name))
    };
    let mut changes = file.syntax.clone();
    changes.sort_by_cached_key(|change| {
        let is_near = match change.construct {
            Construct::Key => edit.added.contains(&change.name) || edit.removed.contains(&change.name),
            _ => is_here(&change.scope) || is_here(&change.name),
        };
        // List what changed inside a method before the fact that the method changed.
        (!is_near, change.action == Action::Changed && change.construct <= Construct::Method)
    });
    changes.truncate(MAX_CHANGES);
    changes
}

/// Formats a hunk. Each side is passed as its line range, counted from 0, and its text. The first `skipped` added lines
/// are omitted.
pub(crate) fn hunk_text(
    (old, removed): (&Range<usize>, &str),
    (new, added): (&Range<usize>, &str),
    function: &str,
    skipped: usize,
) -> String {
    let start = |lines: &Range<usize>| lines.start + usize::from(!lines.is_empty());
    let mut text = format!("@@ -{},{} +{},{} @@ {function}", start(old), old.len(), start(new), new.len());
    text.truncate(text.trim_end().len());
    write_lines(&mut text, '-', removed, 0);
    write_lines(&mut text, '+', added, skipped);
    text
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
