//! Carries a test's committed files back to the commits before they changed.
//!
//! A commit that adds or changes a test can make it fail on a bug that is much older. Its parent passes only because
//! it lacks that test, so the earlier commits are run with the later files.

use std::collections::BTreeMap;

use inquest_stacktrace::{Trace, file_name};

use super::FailureMatcher;
use crate::CommitId;
use crate::change::Role;
use crate::error::Result;

/// Words in the names of scripts that are tests, wherever they lie.
const TEST_NAMES: [&str; 3] = ["check", "repro", "test"];

impl FailureMatcher<'_> {
    /// From now on, the commits before this one get those files of the failing test that it changed. `traces`
    /// and `log` are what the test showed. Returns whether there are any such files.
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
        // Where nothing says which file holds the failing test, any may.
        let is_unknown = traces.is_empty() && self.added_files.is_empty();
        // The data and helpers of a test go with it.
        if !has_only_tests && !is_unknown && !changed.iter().any(is_named) {
            return Ok(false);
        }
        self.indexes.borrow_mut().clear();
        self.carried.extend(changed.iter().map(|path| (path.clone(), commit)));
        Ok(!changed.is_empty())
    }

    /// A file that the command names may also be the program, as in `python shop.py 3`.
    fn is_test_file(&self, path: &str) -> bool {
        let name = file_name(path).to_lowercase();
        let has_test_name = TEST_NAMES.iter().any(|word| name.contains(word));
        Role::of(path) == Role::Test || (self.is_test(path) && has_test_name)
    }

    /// The files to put into a commit besides the test's own, by their paths.
    pub fn carried_files(&self, commit: CommitId) -> BTreeMap<String, Vec<u8>> {
        let content =
            |path: &String| self.repository.read_source(self.origin_of(commit, path)?, path).ok()?;
        self.carried.keys().filter_map(|path| Some((path.clone(), content(path)?))).collect()
    }

    /// The later commit whose file this commit is run with, if there is one.
    pub(super) fn origin_of(&self, commit: CommitId, path: &str) -> Option<CommitId> {
        self.carried.get(path).copied().filter(|origin| !self.repository.is_ancestor(*origin, commit))
    }
}
