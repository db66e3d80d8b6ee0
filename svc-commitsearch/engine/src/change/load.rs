//! Loads the changes of commits from the index, or computes them from the commits' trees.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::diff::{Lines, changed_spans, overlap};
use super::file::Budget;
use super::{Change, ChangedFile, Exclusion, Role};
use crate::error::Result;
use crate::text::{Field, TermCounter, hash};
use crate::tree_diff::{FileChange, Version};
use crate::{Commit, CommitId, PathFilter, Repository, lockfile};

/// The most changed text that one search holds in memory, over all its commits.
const MAX_RANGE_BYTES: usize = 512 << 20;
const MAX_THREADS: usize = 8;
/// The number of consecutive commits that a thread takes at a time. Consecutive commits share most of their objects.
const BATCH_COMMITS: usize = 16;
const IGNORE_FILE: &str = ".git-blame-ignore-revs";
const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;
/// The shortest abbreviated commit id that the ignore file may use.
const MIN_ID_DIGITS: usize = 7;

impl Repository {
    /// Returns one change for each of `commits`, in the same order. The first commit must be the newest.
    pub(crate) fn changes(&self, commits: &[Commit], filter: &PathFilter) -> Result<Vec<Change>> {
        let batches: Vec<&[Commit]> = commits.chunks(BATCH_COMMITS).collect();
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let (next, share) = (AtomicUsize::new(0), MAX_RANGE_BYTES / commits.len().max(1));
        let work = |repository: &Repository| -> Result<Vec<(usize, Change)>> {
            let mut done = Vec::new();
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                let Some(batch) = batches.get(number) else { return Ok(done) };
                for (at, commit) in (number * BATCH_COMMITS..).zip(*batch) {
                    done.push((at, repository.filtered_change(commit, filter)?.within(share)));
                }
            }
        };
        let mut done = std::thread::scope(|scope| -> Result<_> {
            let others = (1..threads.min(batches.len())).map(|_| self.clone());
            let others: Vec<_> = others.map(|repository| scope.spawn(move || work(&repository))).collect();
            let mut done = work(self)?;
            for other in others {
                done.extend(other.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            }
            Ok(done)
        })?;
        done.sort_by_key(|(at, _)| *at);
        let mut changes: Vec<Change> = done.into_iter().map(|(_, change)| change).collect();
        let ignored = self.ignored_commits(commits)?;
        for (_, change) in commits.iter().zip(&mut changes).filter(|(commit, _)| ignored.contains(&commit.id))
        {
            change.excluded = Some(Exclusion::Ignored);
        }
        Ok(changes)
    }

    /// The commits that `.git-blame-ignore-revs` lists at the newest commit.
    fn ignored_commits(&self, commits: &[Commit]) -> Result<HashSet<CommitId>> {
        let Some(newest) = commits.first() else { return Ok(HashSet::new()) };
        let file = self.read_file(newest.id, IGNORE_FILE, MAX_IGNORE_FILE_BYTES)?.unwrap_or_default();
        let text = inquest_text::decode(&file).to_ascii_lowercase();
        let entries = text.lines().filter_map(|line| line.split('#').next());
        let listed: HashSet<&str> = entries.filter_map(|entry| entry.split_whitespace().next()).collect();
        let is_listed = |id: &CommitId| {
            let id = id.to_string();
            (MIN_ID_DIGITS..=id.len()).any(|digits| listed.contains(&id[..digits]))
        };
        Ok(commits.iter().map(|commit| commit.id).filter(is_listed).collect())
    }

    fn filtered_change(&self, commit: &Commit, filter: &PathFilter) -> Result<Change> {
        let filtered = || Change { excluded: Some(Exclusion::Filtered), ..Change::default() };
        let mut change = match self.index.as_ref().and_then(|index| index.change(commit.id)) {
            Some(change) => change,
            None => {
                let files = self.own_files(commit)?;
                if !files.is_empty() && !files.iter().any(|file| filter.accepts(file.path())) {
                    return Ok(filtered());
                }
                let change = self.read_change(commit, files)?;
                if let Some(index) = self.index.as_ref().filter(|_| !change.is_partial) {
                    index.store_change(commit.id, &change);
                }
                change
            }
        };
        let changes_anything = !change.files.is_empty();
        change.files.retain(|file| filter.accepts(&file.path));
        if changes_anything && change.files.is_empty() {
            return Ok(filtered());
        }
        let reason = if commit.parents.len() > 1 { Exclusion::PlainMerge } else { Exclusion::Cosmetic };
        change.excluded = change.files.iter().all(|file| file.is_cosmetic).then_some(reason);
        Ok(change)
    }

    /// The files that the commit changed relative to all of its parents.
    fn own_files(&self, commit: &Commit) -> Result<Vec<FileChange>> {
        let first = commit.parents.first().map(|&id| self.commit(id)).transpose()?;
        let mut changed = self.changed_files(first.map(|parent| parent.tree), commit.tree)?;
        for &parent in commit.parents.iter().skip(1) {
            let also = self.changed_files(Some(self.commit(parent)?.tree), commit.tree)?;
            let also: HashSet<&str> = also.iter().map(FileChange::path).collect();
            changed.retain(|file| also.contains(file.path()));
        }
        Ok(changed)
    }

    fn read_change(&self, commit: &Commit, files: Vec<FileChange>) -> Result<Change> {
        let mut files: Vec<_> =
            self.pair_renames(files)?.into_iter().map(|file| (Role::of(file.path()), file)).collect();
        files.sort_by_key(|(role, _)| *role);
        let (mut change, mut budget) = (Change::default(), Budget::FOR_A_COMMIT);
        for (role, file) in files {
            let path = file.path().to_owned();
            let renamed_from = file.old.as_ref().map(|old| old.path.clone()).filter(|old| *old != path);
            let mut terms = TermCounter::default();
            [&path].into_iter().chain(&renamed_from).for_each(|path| terms.add(Field::Path, path));
            // Ignore the budget while all files so far are cosmetic, so that even a large reformatting is recognised.
            let is_wanted = budget.text > 0
                || lockfile::is_lockfile(&path)
                || change.files.iter().rev().all(|file| file.is_cosmetic);
            let mut changed = ChangedFile {
                path,
                renamed_from,
                role,
                is_new: file.old.is_none(),
                ..ChangedFile::default()
            };
            change.is_partial |= file.versions().any(|it| it.is_regular() && !self.git.has_object(it.id));
            if let Some((old, new)) = if is_wanted { self.texts(&file)? } else { None } {
                let (old, new) = (Lines::new(&old), Lines::new(&new));
                let mut spans = changed_spans(&old, &new);
                for &parent in commit.parents.iter().skip(1) {
                    let other = self.find_file(self.commit(parent)?.tree, &changed.path)?;
                    let other = other.map(|blob| self.text(blob)).transpose()?.flatten().unwrap_or_default();
                    let theirs = changed_spans(&Lines::new(&other), &new);
                    spans.retain(|(_, ours)| theirs.iter().any(|(_, theirs)| overlap(ours, theirs)));
                }
                if spans.is_empty() && commit.parents.len() > 1 {
                    continue;
                }
                let is_in_place = matches!((&file.old, &file.new), (Some(a), Some(b)) if a.path == b.path && a.kind == b.kind);
                changed.analyse((&old, &new), &spans, is_in_place, &mut budget, &mut terms);
            }
            changed.terms = terms.finish();
            change.files.push(changed);
        }
        change.patch = patch_id(&change.files);
        Ok(change)
    }

    /// Reads the old and the new content of a file, or returns `None` if it is not text. A missing version is empty.
    fn texts(&self, file: &FileChange) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        if !file.versions().all(Version::is_regular) {
            return Ok(None);
        }
        let read =
            |side: &Option<Version>| side.as_ref().map_or(Ok(Some(Vec::new())), |side| self.text(side.id));
        Ok(read(&file.old)?.zip(read(&file.new)?))
    }
}

impl Change {
    /// Drops the edits and search terms of each file that no longer fits in `bytes`.
    fn within(mut self, mut bytes: usize) -> Change {
        for file in &mut self.files {
            let size: usize = file.edits.iter().map(|edit| edit.added.len() + edit.removed.len()).sum();
            match bytes.checked_sub(size + file.terms.bytes()) {
                Some(left) => bytes = left,
                None => (file.edits, file.terms) = Default::default(),
            }
        }
        self
    }
}

/// Hashes a change without its line numbers and white space, like `git patch-id`. Returns `None` if any file has no
/// text edits.
fn patch_id(files: &[ChangedFile]) -> Option<u64> {
    let mut patch = Vec::new();
    for file in files {
        file.edits.first()?;
        patch.extend_from_slice(file.path.as_bytes());
        for (sign, text) in file.edits.iter().flat_map(|edit| [(0, &edit.removed), (1, &edit.added)]) {
            patch.push(sign);
            patch.extend(text.bytes().filter(|byte| !byte.is_ascii_whitespace()));
        }
    }
    (!files.is_empty()).then(|| hash(&patch))
}
