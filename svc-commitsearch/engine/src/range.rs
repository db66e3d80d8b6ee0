//! Finds the range to search: the commits that the bad revision has and the good revision lacks.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use gix::bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::limits::MAX_RANGE_COMMITS;
use crate::{Commit, CommitId, Repository};

/// How many first parents a search goes back when there is neither a good revision nor a tag.
const UNTAGGED_DEPTH: usize = 500;
/// The most tags or builds that are compared to find the nearest one.
const MAX_COMPARED_ANCESTORS: usize = 10;
/// The most commits on the good revision's own branch that are searched for cherry-picks.
const MAX_BRANCH_COMMITS: usize = 200;

/// The candidate commits of a search.
#[derive(Clone, Debug)]
pub struct Range {
    pub bad: CommitId,
    /// The ancestor of `bad` that is assumed not to have the bug.
    pub good: CommitId,
    /// The name to show for `good`: the revision as the user wrote it, its tag, or its short id.
    pub good_name: String,
    /// Whether the clone has no commit before `good`.
    pub good_is_oldest: bool,
    /// The candidates. Every commit comes before its parents, so `bad` is first.
    pub commits: Vec<Commit>,
    /// The commits that an earlier build already contained, which makes them less suspicious, and that build's name.
    pub shipped: Option<(HashSet<CommitId>, String)>,
    /// If the good revision is on another branch: its name, and the newest commits that are only on that branch.
    pub(crate) good_branch: Option<(String, Vec<Commit>)>,
    /// Messages for the user about how the range was chosen.
    pub notes: Vec<String>,
}

impl Range {
    /// Sets the name that is shown for the good revision.
    pub fn rename_good(&mut self, name: String) {
        *self.good_branch.as_mut().map_or(&mut self.good_name, |(name, _)| name) = name;
    }
}

impl Repository {
    /// Finds the commits after `good` up to `bad`.
    ///
    /// `good` defaults to the nearest tag before `bad`, or else to a commit a limited distance back.
    pub fn range(&self, good: Option<&str>, bad: &str) -> Result<Range> {
        let bad = self.resolve(bad)?;
        if self.is_shallow_boundary(bad) {
            return Err(Error::NoEarlierCommit { bad, shallow: true });
        }
        let mut range = match good {
            Some(name) => self.range_from(name.trim(), bad)?,
            None => self.default_range(bad)?,
        };
        // The changes of the oldest commit in a shallow clone are unknown, so that commit cannot be a suspect.
        let count = range.commits.len();
        range.commits.retain(|commit| !self.is_shallow_boundary(commit.id));
        if range.commits.len() < count || self.is_shallow_boundary(range.good) && good.is_none() {
            range.notes.push(
                "The clone is shallow, so older commits were not searched; `git fetch --unshallow --tags` gets them."
                    .to_owned(),
            );
        }
        Ok(range)
    }

    /// Creates a range without commits, for a repository that is at the same commit in two builds.
    pub fn empty_range(&self, commit: CommitId) -> Result<Range> {
        self.assemble(commit, commit.short(), &[], commit, Vec::new())
    }

    /// Extends a range to start at `earlier`, because a bug may first show one build after it was introduced. Returns
    /// `None` if `earlier` is not an ancestor of the range's start, or if the range would be too long.
    pub fn extend_back_to(&self, range: &Range, earlier: &str) -> Option<Range> {
        let wider = self.range(Some(earlier), &range.bad.to_string()).ok()?;
        let fresh: HashSet<CommitId> = range.commits.iter().map(|commit| commit.id).collect();
        let shipped: HashSet<CommitId> =
            wider.commits.iter().map(|it| it.id).filter(|id| !fresh.contains(id)).collect();
        let name = range.good_branch.as_ref().map_or(&range.good_name, |(name, _)| name).clone();
        (!shipped.is_empty() && self.is_ancestor(wider.good, range.good)).then(|| Range {
            shipped: Some((shipped, name)),
            good_branch: range.good_branch.clone(),
            notes: range.notes.clone(),
            ..wider
        })
    }

    /// Extends a range backwards by `steps` tags, or as far as the history and the size limit allow. Returns `None` if
    /// the range cannot grow.
    pub fn widen(&self, range: &Range, steps: usize) -> Option<Range> {
        let mut wider: Option<Range> = None;
        for _ in 0..steps {
            let start = wider.as_ref().unwrap_or(range).good;
            let Ok(earlier) = self.range(None, &start.to_string()) else { break };
            let Ok(next) = self.range(Some(&earlier.good.to_string()), &range.bad.to_string()) else { break };
            wider = Some(Range { good_name: earlier.good_name, ..next });
        }
        wider
    }

    /// Returns about `count` commits, going back from `tip`. Each commit comes before its parents.
    pub fn history(&self, tip: CommitId, count: usize) -> Result<Vec<Commit>> {
        let (mut commits, mut seen) = (HashMap::new(), HashSet::from([tip]));
        let (mut queue, mut pending) = (BinaryHeap::new(), vec![tip]);
        let mut history = Vec::new();
        while history.len() < count {
            for id in pending.drain(..).filter(|&id| !self.is_shallow_boundary(id)) {
                let commit = self.commit(id)?;
                queue.push((commit.time, id));
                commits.insert(id, commit);
            }
            let Some(commit) = queue.pop().and_then(|(_, id)| commits.remove(&id)) else { break };
            pending.extend(commit.parents.iter().filter(|&&parent| seen.insert(parent)));
            history.push(commit);
        }
        Ok(children_first(history, tip))
    }

    /// Whether `ancestor` is an ancestor of `commit`. A commit counts as its own ancestor.
    pub fn is_ancestor(&self, ancestor: CommitId, commit: CommitId) -> bool {
        self.git
            .merge_base(ancestor.0, commit.0)
            .is_ok_and(|base| base.is_some_and(|base| base == ancestor.0))
    }

    /// The newest ancestor of `commit`, other than itself, that is on the published main branch.
    pub fn fork_point(&self, commit: CommitId) -> Option<CommitId> {
        let parent = self.commit(commit).ok()?.parents.first().copied()?;
        let main = self.resolve(if self.git.is_bare() { "HEAD" } else { "refs/remotes/origin/HEAD" }).ok()?;
        self.git.merge_base(parent.0, main.0).ok()?.map(|base| CommitId(base.detach()))
    }

    /// Finds the ancestor of `bad` in `marks` that results in the shortest range. Returns `None` if none is near
    /// enough.
    pub fn nearest_ancestor<T>(
        &self,
        bad: CommitId,
        marks: HashMap<CommitId, T>,
    ) -> Result<Option<(CommitId, T)>> {
        let mut ancestors = Vec::new();
        for (id, mark) in self.frontier(bad, marks)? {
            ancestors.extend(self.between(id, bad)?.map(|ids| (ids.len(), (id, mark))));
        }
        Ok(ancestors.into_iter().min_by_key(|(length, _)| *length).map(|(_, nearest)| nearest))
    }

    fn range_from(&self, name: &str, bad: CommitId) -> Result<Range> {
        let good = self.resolve(name)?;
        if good == bad {
            return Err(Error::EmptyRange(bad));
        }
        let base = self.git.merge_base(good.0, bad.0)?.map(|id| CommitId(id.detach()));
        let base = base.ok_or(Error::Unrelated { good, bad, shallow: self.is_shallow() })?;
        if base == bad {
            return Err(Error::Reversed { good, bad });
        }
        let ids = self.between(good, bad)?.ok_or(Error::RangeTooLarge { good, bad })?;
        let name = if name == good.to_string() { good.short() } else { name.to_owned() };
        if base == good {
            return self.assemble(good, name, &ids, bad, Vec::new());
        }
        let note = format!(
            "{name} is not an ancestor of {}, so the search starts at their common ancestor, {}.",
            bad.short(),
            base.short()
        );
        let branch = self.between(base, good)?.unwrap_or_default().into_iter().take(MAX_BRANCH_COMMITS);
        let good_branch = Some((name, branch.map(|id| self.commit(id)).collect::<Result<_>>()?));
        Ok(Range { good_branch, ..self.assemble(base, base.short(), &ids, bad, vec![note])? })
    }

    fn default_range(&self, bad: CommitId) -> Result<Range> {
        let Some((good, tag)) = self.nearest_ancestor(bad, self.tags()?)? else {
            return self.untagged_range(bad);
        };
        let ids = self.between(good, bad)?.ok_or(Error::RangeTooLarge { good, bad })?;
        let note = format!("No good revision was named, so the search starts at the previous tag, {tag}.");
        self.assemble(good, tag, &ids, bad, vec![note])
    }

    fn untagged_range(&self, bad: CommitId) -> Result<Range> {
        let mut line = Vec::new();
        let mut commit = self.commit(bad)?;
        while let Some(&parent) = commit.parents.first().filter(|_| line.len() < UNTAGGED_DEPTH) {
            line.push(parent);
            commit = self.commit(parent)?;
        }
        // Merged branches can make the range much longer than its chain of first parents.
        while let Some(&good) = line.last() {
            if let Some(ids) = self.between(good, bad)? {
                let start = if self.commit(good)?.parents.is_empty() {
                    "at the oldest commit".to_owned()
                } else {
                    format!("{} commits back", ids.len())
                };
                let note = format!(
                    "No good revision was named and no earlier tag is near, so the search starts {start}, {}.",
                    good.short()
                );
                return self.assemble(
                    good,
                    format!("{} (no earlier tag)", good.short()),
                    &ids,
                    bad,
                    vec![note],
                );
            }
            if line.len() == 1 {
                return Err(Error::RangeTooLarge { good, bad });
            }
            line.truncate(line.len() / 2);
        }
        Err(Error::NoEarlierCommit { bad, shallow: self.is_shallow() })
    }

    /// The first marked commit on each path back from `bad`, newest first.
    fn frontier<T>(&self, bad: CommitId, mut marks: HashMap<CommitId, T>) -> Result<Vec<(CommitId, T)>> {
        marks.remove(&bad);
        let mut found = Vec::new();
        let mut seen = HashSet::from([bad]);
        let mut queue = BinaryHeap::from([(0, Reverse(0), bad)]);
        while let Some((.., id)) = queue.pop() {
            if marks.is_empty() || found.len() == MAX_COMPARED_ANCESTORS || seen.len() > 2 * MAX_RANGE_COMMITS
            {
                break;
            }
            if let Some(mark) = marks.remove(&id) {
                found.push((id, mark));
                continue;
            }
            for parent in self.commit(id)?.parents {
                if seen.insert(parent) {
                    queue.push((self.commit(parent)?.time, Reverse(seen.len()), parent));
                }
            }
        }
        Ok(found)
    }

    /// Maps each tagged commit to its first tag. Broken tags, and tags of trees or files, are skipped.
    fn tags(&self) -> Result<HashMap<CommitId, String>> {
        let mut tags = HashMap::new();
        for mut tag in self.git.references()?.tags()?.flatten() {
            let name = tag.name().shorten().to_str_lossy().into_owned();
            if let Ok(id) = tag.peel_to_id() {
                tags.entry(CommitId(id.detach())).or_insert(name);
            }
        }
        Ok(tags)
    }

    /// The commits of `good..bad`, or `None` if there are too many.
    fn between(&self, good: CommitId, bad: CommitId) -> Result<Option<Vec<CommitId>>> {
        let mut ids = Vec::new();
        for commit in self.git.rev_walk([bad.0]).with_hidden([good.0]).all()?.take(MAX_RANGE_COMMITS + 1) {
            ids.push(CommitId(commit?.id));
        }
        Ok((ids.len() <= MAX_RANGE_COMMITS).then_some(ids))
    }

    fn assemble(
        &self,
        good: CommitId,
        good_name: String,
        ids: &[CommitId],
        bad: CommitId,
        notes: Vec<String>,
    ) -> Result<Range> {
        let commits = ids.iter().map(|&id| self.commit(id)).collect::<Result<Vec<_>>>()?;
        let good_is_oldest = self.commit(good)?.parents.is_empty();
        Ok(Range {
            bad,
            good,
            good_name,
            good_is_oldest,
            commits: children_first(commits, bad),
            shipped: None,
            good_branch: None,
            notes,
        })
    }
}

/// Orders commits newest first, but always puts a commit before its parents, since commit times can be wrong.
fn children_first(commits: Vec<Commit>, tip: CommitId) -> Vec<Commit> {
    let mut children: HashMap<CommitId, usize> = HashMap::new();
    for parent in commits.iter().flat_map(|commit| &commit.parents) {
        *children.entry(*parent).or_default() += 1;
    }
    let mut waiting: HashMap<CommitId, Commit> =
        commits.into_iter().map(|commit| (commit.id, commit)).collect();
    let mut ordered = Vec::with_capacity(waiting.len());
    let mut ready = BinaryHeap::from([(0, tip)]);
    while let Some(commit) = ready.pop().and_then(|(_, id)| waiting.remove(&id)) {
        for parent in &commit.parents {
            let count = children.entry(*parent).or_default();
            *count -= 1;
            if let (0, Some(parent)) = (*count, waiting.get(parent)) {
                ready.push((parent.time, parent.id));
            }
        }
        ordered.push(commit);
    }
    ordered
}
