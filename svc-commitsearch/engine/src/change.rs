//! What each commit of a range changed.

use std::collections::HashSet;
use std::ops::Range;
use std::panic::resume_unwind;

use gix::bstr::ByteSlice;
use gix::diff::blob::{Algorithm, InternedInput, diff_with_slider_heuristics};

use crate::error::Result;
use crate::source::{self, Function, Source};
use crate::tree_diff::{FileChange, Version};
use crate::{Commit, CommitId, PathFilter, Repository};

/// How much of the changed lines is kept for one file, one commit and a whole range.
const MAX_FILE_BYTES: usize = 100_000;
const MAX_COMMIT_BYTES: usize = 1 << 20;
const MAX_RANGE_BYTES: usize = 512 << 20;
const MAX_THREADS: usize = 4;
/// Fewer commits are not worth a thread and its caches.
const MIN_COMMITS_PER_THREAD: usize = 32;
const IGNORE_FILE: &str = ".git-blame-ignore-revs";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;
/// The shortest abbreviation that the ignore file may use.
const MIN_ID_DIGITS: usize = 7;

/// Why a commit is not a suspect. Bisection can still find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetAside {
    /// It changes only white space or comments, or nothing.
    Cosmetic,
    /// `.git-blame-ignore-revs` lists it.
    Ignored,
    /// It changes no file that the path filter accepts.
    Filtered,
    /// It merges its parents and changes nothing of its own.
    PlainMerge,
}

/// A commit's own changes. For a merge, those are the ones that none of its parents had.
pub(crate) struct Change {
    pub(crate) files: Vec<ChangedFile>,
    pub(crate) set_aside: Option<SetAside>,
}

pub(crate) struct ChangedFile {
    pub(crate) path: String,
    pub(crate) renamed_from: Option<String>,
    pub(crate) edits: Vec<Edit>,
}

/// One run of changed lines. Lines count from 0.
pub(crate) struct Edit {
    pub(crate) old: Range<usize>,
    pub(crate) new: Range<usize>,
    pub(crate) removed: String,
    pub(crate) added: String,
    /// The functions that hold the changed lines.
    pub(crate) functions: Vec<Function>,
}

impl Repository {
    /// Reads the change of each commit of the range, in the range's order.
    pub(crate) fn changes(&self, range: &crate::Range, filter: &PathFilter) -> Result<Vec<Change>> {
        let budget = MAX_COMMIT_BYTES.min(MAX_RANGE_BYTES / range.commits.len().max(1));
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let share = range.commits.len().div_ceil(threads).max(MIN_COMMITS_PER_THREAD);
        let parts: Vec<Result<Vec<Change>>> = std::thread::scope(|scope| {
            let mut workers = Vec::new();
            for commits in range.commits.chunks(share) {
                let repository = self.clone();
                let read = move |commit| repository.change(commit, filter, budget);
                workers.push(scope.spawn(move || commits.iter().map(read).collect()));
            }
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .collect()
        });
        let mut changes = Vec::with_capacity(range.commits.len());
        for part in parts {
            changes.extend(part?);
        }
        let ignored = self.ignored_commits(range)?;
        for (commit, change) in range.commits.iter().zip(&mut changes) {
            if ignored.contains(&commit.id) {
                change.set_aside = Some(SetAside::Ignored);
            }
        }
        Ok(changes)
    }

    /// The commits of the range that the ignore file at `bad` lists.
    pub(crate) fn ignored_commits(&self, range: &crate::Range) -> Result<HashSet<CommitId>> {
        let file = self.read_file(range.bad, IGNORE_FILE, MAX_IGNORE_FILE_BYTES)?.unwrap_or_default();
        let text = file.to_str_lossy().to_ascii_lowercase();
        let entries = text.lines().filter_map(|line| line.trim_start_matches('\u{feff}').split('#').next());
        let listed: HashSet<&str> = entries.filter_map(|entry| entry.split_whitespace().next()).collect();
        let is_listed = |id: &CommitId| {
            let id = id.to_string();
            (MIN_ID_DIGITS..=id.len()).any(|digits| listed.contains(&id[..digits]))
        };
        Ok(range.commits.iter().map(|commit| commit.id).filter(is_listed).collect())
    }

    fn change(&self, commit: &Commit, filter: &PathFilter, mut budget: usize) -> Result<Change> {
        let trees = commit.parents.iter().map(|&id| Ok(self.commit(id)?.tree)).collect::<Result<Vec<_>>>()?;
        let other_trees = trees.get(1..).unwrap_or_default();
        let mut changed = self.changed_files(trees.first().copied(), commit.tree)?;
        for &tree in other_trees {
            let also = self.changed_files(Some(tree), commit.tree)?;
            let also: HashSet<&str> = also.iter().map(FileChange::path).collect();
            changed.retain(|file| also.contains(file.path()));
        }
        let changes_anything = !changed.is_empty();
        changed.retain(|file| filter.accepts(file.path()));
        if changes_anything && changed.is_empty() {
            return Ok(Change { files: Vec::new(), set_aside: Some(SetAside::Filtered) });
        }

        let mut files = Vec::new();
        let mut is_cosmetic = true;
        for file in self.pair_renames(changed)? {
            let path = file.path().to_owned();
            let renamed_from = file.old.as_ref().map(|old| old.path.clone()).filter(|old| *old != path);
            let texts = if budget > 0 || is_cosmetic { self.texts(&file)? } else { None };
            let Some((old, new)) = texts else {
                is_cosmetic = false;
                files.push(ChangedFile { path, renamed_from, edits: Vec::new() });
                continue;
            };
            let mut spans = changed_spans(&old, &new);
            for &tree in other_trees {
                let other = self.find_file(tree, &path)?.map(|blob| self.text(blob)).transpose()?.flatten();
                let theirs = changed_spans(&other.unwrap_or_default(), &new);
                spans.retain(|(_, ours)| theirs.iter().any(|(_, theirs)| overlap(ours, theirs)));
            }
            if spans.is_empty() && !other_trees.is_empty() {
                continue;
            }
            is_cosmetic = is_cosmetic
                && matches!((&file.old, &file.new), (Some(a), Some(b)) if a.path == b.path && a.kind == b.kind)
                && Source::new(&path, &old).code() == Source::new(&path, &new).code();
            let edits = edits(&path, &old, &new, spans, budget.min(MAX_FILE_BYTES));
            budget =
                budget.saturating_sub(edits.iter().map(|edit| edit.removed.len() + edit.added.len()).sum());
            files.push(ChangedFile { path, renamed_from, edits });
        }
        let reason = if other_trees.is_empty() { SetAside::Cosmetic } else { SetAside::PlainMerge };
        Ok(Change { files, set_aside: is_cosmetic.then_some(reason) })
    }

    /// Both versions of a text file. A missing version is empty.
    fn texts(&self, file: &FileChange) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        if !file.versions().all(Version::is_regular) {
            return Ok(None);
        }
        let read =
            |side: &Option<Version>| side.as_ref().map_or(Ok(Some(Vec::new())), |side| self.text(side.id));
        Ok(read(&file.old)?.zip(read(&file.new)?))
    }
}

/// The old and the new lines of each run of changes.
type Spans = Vec<(Range<usize>, Range<usize>)>;

fn changed_spans(old: &[u8], new: &[u8]) -> Spans {
    let diff = diff_with_slider_heuristics(Algorithm::Histogram, &InternedInput::new(old, new));
    let widen = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks().map(|hunk| (widen(hunk.before), widen(hunk.after))).collect()
}

/// Whether two runs share a line, or one is a removal at the other's place.
fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    if a.is_empty() || b.is_empty() {
        a.start <= b.end && b.start <= a.end
    } else {
        a.start < b.end && b.start < a.end
    }
}

fn edits(path: &str, old: &[u8], new: &[u8], spans: Spans, mut budget: usize) -> Vec<Edit> {
    let old_lines: Vec<&[u8]> = old.lines_with_terminator().collect();
    let new_lines: Vec<&[u8]> = new.lines_with_terminator().collect();
    let functions = source::functions(path, new);
    let mut edits = Vec::new();
    for (old, new) in spans {
        if budget == 0 {
            break;
        }
        let mut take = |lines: &[&[u8]]| {
            let mut text = lines.concat();
            text.truncate(budget);
            budget -= text.len();
            text.to_str_lossy().into_owned()
        };
        let (added, removed) = (take(&new_lines[new.clone()]), take(&old_lines[old.clone()]));
        // A removal at a function's edge lies outside it.
        let inside = functions.iter().filter(|f| f.lines.start < new.end && new.start < f.lines.end);
        let functions = inside.cloned().collect();
        edits.push(Edit { old, new, removed, added, functions });
    }
    edits
}
