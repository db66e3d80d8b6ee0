//! Chooses the part of a commit to show.

use std::fmt::Write;
use std::ops::Range;

use crate::change::{Change, ChangedFile, Edit};
use crate::history::Scope;
use crate::text::TextSearch;
use crate::votes::{Vote, VoteKind};
use crate::{Action, Construct, SyntaxChange};

/// How many removed and how many added lines a hunk shows, and how long each may be.
const MAX_HUNK_LINES: usize = 12;
const MAX_HUNK_LINE_CHARS: usize = 200;
/// How many of a file's syntax changes a suspect lists.
const MAX_CHANGES: usize = 20;
/// A suspicious line's vote for a place, beside a frame's.
const LINES_WEIGHT: f64 = 5.0;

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

/// The edit with the most votes, or else the one that shares the most telling terms with the symptom, and the
/// syntax changes of its file, the nearest first. `commit` is the change's place in the search.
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

    // In a long run of new lines, the part to show is the one that was voted for.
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
        // That a method changed says less than what changed in it.
        (!is_near, change.action == Action::Changed && change.construct <= Construct::Method)
    });
    changes.truncate(MAX_CHANGES);
    changes
}

/// Each side is its lines, counted from 0, and their text. So many of the new lines are `skipped`.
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
