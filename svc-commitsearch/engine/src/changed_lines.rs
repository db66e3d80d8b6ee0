//! Finds the lines of the bad revision that one commit is responsible for.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use inquest_source::is_word;

use crate::error::Result;
use crate::history::{File, Tracer};
use crate::line_map::Origin;
use crate::{Commit, CommitHunks, CommitId, Range, Repository};

/// The most files of a commit that are followed.
const MAX_FOLLOWED_FILES: usize = 1_000;

/// A line of the bad revision that a commit is responsible for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedLine {
    pub file: String,
    /// The line number, counted from 1.
    pub line: u32,
    /// Whether the commit removed code next to the line, rather than writing it.
    pub beside_removal: bool,
}

/// The marked lines of each file. The flag is true for a line that is only next to a removal.
type Marks = BTreeMap<String, BTreeMap<usize, bool>>;

impl Repository {
    /// The lines of code that `culprit` wrote or removed code next to, with their line numbers at `bad`. The lines are
    /// followed through later edits, moves and renames.
    pub fn lines_changed_by(&self, range: &Range, culprit: CommitId) -> Result<Vec<ChangedLine>> {
        let mut tracer = Tracer::new(self);
        let marks = written(&mut tracer, &self.commit(culprit)?)?;
        follow(&mut tracer, range, culprit, marks)
    }

    /// Like [`Repository::lines_changed_by`], but returns a separate list for each of `hunks`.
    pub fn lines_of_hunks(
        &self,
        range: &Range,
        all: &CommitHunks,
        hunks: &[usize],
    ) -> Result<Vec<Vec<ChangedLine>>> {
        let mut tracer = Tracer::new(self);
        let lines_of = |&hunk: &usize| {
            let Some(file) = tracer.file(all.commit, all.path(hunk))? else { return Ok(Vec::new()) };
            let (source, lines) = (&file.source, all.span(hunk).1);
            let is_code = |line: &usize| {
                *line < source.line_count() && source.line(*line).iter().any(|it| is_word(*it))
            };
            let mut marks: BTreeMap<usize, bool> =
                lines.clone().filter(is_code).map(|line| (line, false)).collect();
            if marks.is_empty() {
                let sides = [(0..lines.start).rfind(is_code), (lines.end..source.line_count()).find(is_code)];
                marks.extend(sides.into_iter().flatten().map(|line| (line, true)));
            }
            follow(&mut tracer, range, all.commit, Marks::from([(file.path.clone(), marks)]))
        };
        hunks.iter().map(lines_of).collect()
    }
}

/// Follows the marked lines of the commit `start` forward to the end of the range.
fn follow(tracer: &mut Tracer, range: &Range, start: CommitId, mut first: Marks) -> Result<Vec<ChangedLine>> {
    let mut marks: HashMap<CommitId, Marks> = HashMap::new();
    for commit in range.commits.iter().rev().skip_while(|commit| commit.id != start) {
        let mut here = std::mem::take(&mut first);
        for parent in &commit.parents {
            for (path, lines) in marks.get(parent).into_iter().flatten() {
                carry(tracer, commit.id, *parent, (path, lines), &mut here)?;
            }
        }
        marks.insert(commit.id, here);
    }
    let mut found = Vec::new();
    for (file, lines) in marks.remove(&range.bad).unwrap_or_default() {
        let changed = |(line, beside_removal): (usize, bool)| ChangedLine {
            file: file.clone(),
            line: line as u32 + 1,
            beside_removal,
        };
        found.extend(lines.into_iter().map(changed));
    }
    Ok(found)
}

/// Marks the lines of a commit that differ from all of its parents.
fn written(tracer: &mut Tracer, commit: &Commit) -> Result<Marks> {
    let mut marks = Marks::new();
    let Some(&first) = commit.parents.first() else { return Ok(marks) };
    for change in tracer.changes(commit.id, first)?.iter().take(MAX_FOLLOWED_FILES) {
        let Some(new) = tracer.file(commit.id, change.path())? else { continue };
        let code = (0..new.source.line_count()).filter(|&line| !new.source.line(line).is_empty());
        let mut lines: BTreeMap<usize, bool> = code.map(|line| (line, false)).collect();
        for &parent in &commit.parents {
            let Some(old) = tracer.earlier(commit.id, parent, &new, None)? else { continue };
            let map = tracer.map(&old, &new);
            lines.retain(|&line, beside_removal| {
                let is_kept = matches!(map.origin(line), Origin::Kept(_));
                *beside_removal |= is_kept;
                !is_kept || map.is_beside_removal(line)
            });
        }
        if !lines.is_empty() {
            marks.insert(new.path, lines);
        }
    }
    Ok(marks)
}

/// Follows the marked lines of one file from `parent` to `commit`, and adds them to `marks`.
fn carry(
    tracer: &mut Tracer,
    commit: CommitId,
    parent: CommitId,
    (path, lines): (&String, &BTreeMap<usize, bool>),
    marks: &mut Marks,
) -> Result<()> {
    if tracer.blob(commit, path)? == tracer.blob(parent, path)? {
        marks.entry(path.clone()).or_default().extend(lines);
        return Ok(());
    }
    let Some(old) = tracer.file(parent, path)? else { return Ok(()) };
    for new in successors(tracer, commit, parent, &old, lines)? {
        let map = tracer.map(&old, &new);
        for line in 0..new.source.line_count() {
            let marked = map.origin(line).old_lines().filter_map(|line| lines.get(&line)).min();
            if let Some(&beside_removal) = marked {
                marks.entry(new.path.clone()).or_default().insert(line, beside_removal);
            }
        }
    }
    Ok(())
}

/// The files of `commit` that may contain the marked lines of `old`: the file itself, which may have been renamed, and
/// the files that its marked functions moved to.
fn successors(
    tracer: &mut Tracer,
    commit: CommitId,
    parent: CommitId,
    old: &File,
    lines: &BTreeMap<usize, bool>,
) -> Result<Vec<File>> {
    let changes = tracer.changes(commit, parent)?;
    let own =
        changes.iter().find(|change| change.old.as_ref().is_some_and(|version| version.path == old.path));
    let mut files = Vec::from_iter(tracer.file(commit, own.map_or(&old.path, |change| change.path()))?);
    let has = |file: &File, name: &str| file.source.function_named(name).is_some();
    let marked = lines.keys().filter_map(|&line| old.source.function_at(line)).map(|f| f.name.as_str());
    let gone: BTreeSet<&str> = marked.filter(|name| !files.iter().any(|file| has(file, name))).collect();
    for change in changes.iter().take(if gone.is_empty() { 0 } else { MAX_FOLLOWED_FILES }) {
        let before = tracer.file(parent, change.path())?;
        let is_new_there = |name: &str| !before.as_ref().is_some_and(|before| has(before, name));
        let after = tracer.file(commit, change.path())?;
        files.extend(after.filter(|after| gone.iter().any(|name| has(after, name) && is_new_there(name))));
    }
    Ok(files)
}
