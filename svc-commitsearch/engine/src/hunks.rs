//! Splits a commit into hunks. Any subset of them can be applied to the commit's parent or reverted at a later commit.

use std::collections::HashSet;
use std::ops::Range;

use gix::bstr::ByteSlice;
use inquest_source::{Source, is_word};

use crate::change::Role;
use crate::change::diff::{Lines, Span, changed_spans};
use crate::draft::{Edits, Objects};
use crate::error::Result;
use crate::rank::hunk_text;
use crate::tree_diff::{FileChange, Version};
use crate::{CommitId, Hunk, Repository};

/// The difference between a commit and its first parent. A hunk is identified by its position, which is deterministic.
pub struct CommitHunks<'r> {
    repository: &'r Repository,
    pub commit: CommitId,
    pub parent: CommitId,
    files: Vec<File>,
    /// Each hunk's index into `files`, and its lines. A hunk without lines adds, deletes, moves or replaces the whole
    /// file.
    hunks: Vec<(usize, Option<Span>)>,
}

struct File {
    change: FileChange,
    /// The file's content before and after the commit. A missing or binary version is empty.
    old: Vec<u8>,
    new: Vec<u8>,
}

impl Repository {
    /// Splits a commit into hunks. Returns `None` for a commit without a parent.
    pub fn hunks(&self, commit: CommitId) -> Result<Option<CommitHunks<'_>>> {
        let own = self.commit(commit)?;
        let Some(&parent) = own.parents.first() else { return Ok(None) };
        let (mut files, mut hunks) = (Vec::new(), Vec::new());
        for change in self.pair_renames(self.changed_files(Some(self.commit(parent)?.tree), own.tree)?)? {
            let text = |version: &Option<Version>| {
                version.as_ref().filter(|it| it.is_regular()).map_or(Ok(None), |it| self.text(it.id))
            };
            let (old, new) = (text(&change.old)?, text(&change.new)?);
            let spans = old
                .as_ref()
                .zip(new.as_ref())
                .map(|(old, new)| changed_spans(&Lines::new(old), &Lines::new(new)));
            let [from, to] = [&change.old, &change.new].map(|it| it.as_ref().map(|it| (&it.path, it.kind)));
            hunks.extend((spans.is_none() || from != to).then_some((files.len(), None)));
            hunks.extend(spans.into_iter().flatten().map(|span| (files.len(), Some(span))));
            files.push(File { change, old: old.unwrap_or_default(), new: new.unwrap_or_default() });
        }
        Ok(Some(CommitHunks { repository: self, commit, parent, files, hunks }))
    }
}

impl CommitHunks<'_> {
    pub fn positions(&self) -> Range<usize> {
        0..self.hunks.len()
    }

    /// The path of a hunk's file after the commit.
    pub fn path(&self, hunk: usize) -> &str {
        self.file(hunk).change.path()
    }

    /// Whether a hunk changes the program itself, rather than its tests or documents.
    pub fn is_in_product(&self, hunk: usize) -> bool {
        !matches!(Role::of(self.path(hunk)), Role::Test | Role::Docs)
    }

    /// The text that a hunk removes, and the text that it adds.
    pub fn texts(&self, hunk: usize) -> (&[u8], &[u8]) {
        let (file, (old, new)) = (self.file(hunk), self.span(hunk));
        (Lines::new(&file.old).get(old), Lines::new(&file.new).get(new))
    }

    pub fn shown(&self, hunk: usize) -> Hunk {
        let (path, (old, new), (removed, added)) = (self.path(hunk), self.span(hunk), self.texts(hunk));
        let source = Source::new(path, &self.file(hunk).new);
        let function = source.function_at(new.start).map(|it| it.name.clone()).unwrap_or_default();
        let text = hunk_text((&old, &removed.to_str_lossy()), (&new, &added.to_str_lossy()), &function, 0);
        Hunk { file: path.to_owned(), line: new.start as u32 + 1, function, text }
    }

    /// Creates a draft that applies only these hunks to the parent. `hunks` must be in ascending order.
    pub fn apply(&self, hunks: &[usize]) -> Result<CommitId> {
        let mut objects = Objects::new();
        for own in hunks.chunk_by(|a, b| self.hunks[*a].0 == self.hunks[*b].0) {
            let File { change, old, new } = self.file(own[0]);
            let is_whole = self.hunks[own[0]].1.is_none();
            if let Some(version) = change.old.as_ref().filter(|_| is_whole) {
                objects.entry(version.path.clone()).or_insert(None);
            }
            let Some(version) = (if is_whole { &change.new } else { &change.old }) else { continue };
            let object = if self.hunks.iter().any(|it| it.0 == self.hunks[own[0]].0 && it.1.is_some()) {
                let (new, spans) =
                    (Lines::new(new), own.iter().filter_map(|hunk| self.hunks[*hunk].1.clone()));
                self.repository
                    .object(version.kind, &replaced(old, spans.map(|(from, to)| (from, new.get(to)))))?
            } else {
                (version.kind, version.id)
            };
            objects.insert(version.path.clone(), Some(object));
        }
        self.repository.draft_of(self.parent, &objects)
    }

    /// The edits that revert these hunks at a later commit, including any later changes inside them. Returns `None` if
    /// a hunk's file no longer exists, or if later changes made two hunks overlap.
    pub fn revert(&self, hunks: &[usize], later: CommitId) -> Result<Option<Edits>> {
        let mut edits = Edits::new();
        for own in hunks.chunk_by(|a, b| self.hunks[*a].0 == self.hunks[*b].0) {
            let File { change, old, new } = self.file(own[0]);
            let (Some(_), Some(version)) = (&change.old, &change.new) else {
                edits.insert(change.path().to_owned(), change.old.as_ref().map(|_| old.clone()));
                continue;
            };
            let Some((path, now)) = self.successor(version, later)? else { return Ok(None) };
            let since = changed_spans(&Lines::new(new), &Lines::new(&now));
            let (old, spans) = (Lines::new(old), own.iter().filter_map(|hunk| self.hunks[*hunk].1.clone()));
            let parts: Vec<_> = spans.map(|(from, to)| (follow(&since, to), old.get(from))).collect();
            if parts.windows(2).any(|pair| pair[1].0.start < pair[0].0.end) {
                return Ok(None);
            }
            edits.insert(path, Some(replaced(&now, parts.into_iter())));
        }
        Ok(Some(edits))
    }

    /// Returns `hunks`, plus the hunks that removed a name which their old code uses, such as an import or a helper.
    pub fn with_removed_names(&self, hunks: &[usize]) -> Vec<usize> {
        let words = |text| -> HashSet<&[u8]> { <[u8]>::split(text, |byte| !is_word(*byte)).collect() };
        let needed: HashSet<_> = hunks.iter().flat_map(|hunk| words(self.texts(*hunk).0)).collect();
        let is_needed = |other: &usize| {
            let remaining = || words(&self.file(*other).new);
            hunks.iter().any(|hunk| self.hunks[*hunk].0 == self.hunks[*other].0)
                && !(&words(self.texts(*other).0) & &needed).is_subset(&remaining())
        };
        self.positions().filter(|hunk| hunks.contains(hunk) || is_needed(hunk)).collect()
    }

    /// A hunk's lines before and after the commit, counted from 0. The ranges are empty for a file that only moved.
    pub(crate) fn span(&self, hunk: usize) -> Span {
        let File { change, old, new } = self.file(hunk);
        let count = |text| if change.versions().count() == 1 { Lines::new(text).count() } else { 0 };
        self.hunks[hunk].1.clone().unwrap_or_else(|| (0..count(old), 0..count(new)))
    }

    fn file(&self, hunk: usize) -> &File {
        &self.files[self.hunks[hunk].0]
    }

    /// The path and the content that one of the commit's files has at a later commit.
    fn successor(&self, version: &Version, later: CommitId) -> Result<Option<(String, Vec<u8>)>> {
        let (repository, mut path) = (self.repository, version.path.clone());
        if repository.entry_at(later, &path)?.is_none() {
            let trees = (repository.commit(self.commit)?.tree, repository.commit(later)?.tree);
            let changes = repository.pair_renames(repository.changed_files(Some(trees.0), trees.1)?)?;
            let moved = changes.iter().find(|change| change.old.as_ref().is_some_and(|old| old.path == path));
            path = moved.map_or(path.clone(), |change| change.path().to_owned());
        }
        Ok(repository.text_at(later, &path)?.map(|text| (path, text.into_bytes())))
    }
}

/// Replaces ranges of lines in a text. The ranges must be in ascending order.
fn replaced<'t>(text: &[u8], parts: impl Iterator<Item = (Range<usize>, &'t [u8])>) -> Vec<u8> {
    let (lines, mut result, mut next) = (Lines::new(text), Vec::new(), 0);
    for (run, replacement) in parts {
        result.extend([lines.get(next..run.start), replacement].concat());
        next = run.end;
    }
    [&result, lines.get(next..lines.count())].concat()
}

/// Maps a range of lines through `changes`. The range grows to include any change that overlaps it.
fn follow(changes: &[Span], lines: Range<usize>) -> Range<usize> {
    let (mut start, mut end) = (lines.start, lines.end);
    for (old, new) in changes {
        // A hunk that keeps its length is assumed to have been edited line by line.
        let inside = |line: usize, edge: usize| {
            if old.len() == new.len() { new.start + line - old.start } else { edge }
        };
        if old.end <= lines.start {
            start = new.end + lines.start - old.end;
        } else if old.start < lines.start {
            start = inside(lines.start, new.start);
        }
        if old.end <= lines.end && (old.start < lines.end || lines.is_empty()) {
            end = new.end + lines.end - old.end;
        } else if old.start < lines.end {
            end = inside(lines.end, if lines.is_empty() { new.start } else { new.end });
        }
    }
    start..end.max(start)
}
