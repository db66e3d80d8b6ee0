//! Copies a test's committed files into the commits from before those files changed.
//!
//! A commit that adds or changes a test can make the test fail on a much older bug. The commit's parent passes only
//! because it lacks that test, so earlier commits are run with the newer test files.

use std::collections::BTreeMap;

use inquest_stacktrace::{Trace, file_name};

use super::FailureMatcher;
use crate::CommitId;
use crate::change::Role;
use crate::error::Result;

/// A script with one of these words in its name is a test, in whichever directory it is.
const TEST_NAMES: [&str; 3] = ["check", "repro", "test"];

impl FailureMatcher<'_> {
    /// Arranges for the commits before `commit` to run with the failing test's files that `commit` changed. `traces`
    /// and `log` are the test's output. Returns whether there are any such files.
    pub fn carry_back_tests(&mut self, commit: CommitId, traces: &[Trace], log: &str) -> Result<bool> {
        let (repository, mut changed) = (self.repository, Vec::new());
        let own = repository.commit(commit)?;
        for parent in &own.parents {
            let changes = repository.changed_files(Some(repository.commit(*parent)?.tree), own.tree)?;
            changed.extend(changes.into_iter().filter_map(|change| Some(change.new?.path)));
        }
        let on_stack: Vec<String> = traces.iter().flat_map(|trace| self.files_of(trace)).collect();
        let has_only_tests = changed.iter().all(|path| matches!(Role::of(path), Role::Test | Role::Docs));
        changed.retain(|path| {
            self.is_test_file(path) && !self.is_added(path) && !self.carried.contains_key(path)
        });
        let is_named = |path: &String| {
            on_stack.contains(path) || [log, &self.command].iter().any(|text| text.contains(file_name(path)))
        };
        // If nothing shows which file contains the failing test, it may be any of them.
        let is_unknown = traces.is_empty() && self.added_files.is_empty();
        // If one file is copied, all changed test files are, because a test needs its data and helpers.
        if !has_only_tests && !is_unknown && !changed.iter().any(is_named) {
            return Ok(false);
        }
        self.indexes.borrow_mut().clear();
        self.carried.extend(changed.iter().map(|path| (path.clone(), commit)));
        Ok(!changed.is_empty())
    }

    /// Whether the file is a test. It is not enough that the command names the file, which may also be the program, as
    /// in `python shop.py 3`.
    fn is_test_file(&self, path: &str) -> bool {
        let name = file_name(path).to_lowercase();
        let has_test_name = TEST_NAMES.iter().any(|word| name.contains(word));
        Role::of(path) == Role::Test || (self.is_test(path) && has_test_name)
    }

    /// The files from later commits to copy into `commit` before it is tested, by path.
    pub fn carried_files(&self, commit: CommitId) -> BTreeMap<String, Vec<u8>> {
        let content =
            |path: &String| self.repository.read_source(self.origin_of(commit, path)?, path).ok()?;
        self.carried.keys().filter_map(|path| Some((path.clone(), content(path)?))).collect()
    }

    /// The later commit whose version of `path` is used when `commit` is tested, if there is one.
    pub(super) fn origin_of(&self, commit: CommitId, path: &str) -> Option<CommitId> {
        self.carried.get(path).copied().filter(|origin| !self.repository.is_ancestor(*origin, commit))
    }
}
