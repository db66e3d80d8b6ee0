//! The commits that a bad revision has and a good one lacks.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use gix::bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::limits::MAX_RANGE_COMMITS;
use crate::{Commit, CommitId, Repository};

/// How far back a search goes when no good revision is named and there is no tag.
const UNTAGGED_DEPTH: usize = 500;
/// How many tags or builds are compared to find the nearest.
const MAX_COMPARED_ANCESTORS: usize = 10;
/// How many commits of the good revision's own branch are searched for cherry-picks.
const MAX_BRANCH_COMMITS: usize = 200;

/// The candidates of a search.
#[derive(Clone, Debug)]
pub struct Range {
    pub bad: CommitId,
    /// The ancestor of `bad` that is taken to be free of the bug.
    pub good: CommitId,
    /// The revision that was given for `good`, its tag, or its short id.
    pub good_name: String,
    /// Whether the clone has no commit before `good`.
    pub good_is_oldest: bool,
    /// Every commit comes before its parents, so `bad` is first.
    pub commits: Vec<Commit>,
    /// Those of `commits` that an earlier build had already, which makes them less suspect, and that build's name.
    pub shipped: Option<(HashSet<CommitId>, String)>,
    /// If the good revision is on another branch: its name, and the newest commits that only it has.
    pub(crate) good_branch: Option<(String, Vec<Commit>)>,
    /// What the user should know about how the range was chosen.
    pub notes: Vec<String>,
}

impl Range {
    /// Gives the good revision the name by which people know it.
    pub fn rename_good(&mut self, name: String) {
        *self.good_branch.as_mut().map_or(&mut self.good_name, |(name, _)| name) = name;
    }
}

impl Repository {
    /// Finds the commits after `good` up to `bad`.
    ///
    /// Without `good`, it is the nearest tag before `bad`, or else the start of a bounded history.
    pub fn range(&self, good: Option<&str>, bad: &str) -> Result<Range> {
        let bad = self.resolve(bad)?;
        if self.is_shallow_boundary(bad) {
            return Err(Error::NoEarlierCommit { bad, shallow: true });
        }
        let mut range = match good {
            Some(name) => self.range_from(name.trim(), bad)?,
            None => self.default_range(bad)?,
        };
        // What the last commit of a shallow clone changed is unknown, so it cannot be a suspect.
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

    /// A range without commits, for a repository that is the same in two builds.
    pub fn empty_range(&self, commit: CommitId) -> Result<Range> {
        self.assemble(commit, commit.short(), &[], commit, Vec::new())
    }

    /// Widens a range to start at `earlier`, since a bug may surface a build late. Nothing if that is no
    /// ancestor of its start, or makes it too long.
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

    /// The range from `steps` tags before this one's start, or from as far back as the history and the limit on a
    /// range allow. Nothing if it cannot grow.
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

    /// About `count` commits from `tip` back, each before its parents.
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

    /// A commit counts as its own ancestor.
    pub fn is_ancestor(&self, ancestor: CommitId, commit: CommitId) -> bool {
        self.git
            .merge_base(ancestor.0, commit.0)
            .is_ok_and(|base| base.is_some_and(|base| base == ancestor.0))
    }

    /// The newest commit of the published main branch that comes before `commit`.
    pub fn fork_point(&self, commit: CommitId) -> Option<CommitId> {
        let parent = self.commit(commit).ok()?.parents.first().copied()?;
        let main = self.resolve(if self.git.is_bare() { "HEAD" } else { "refs/remotes/origin/HEAD" }).ok()?;
        self.git.merge_base(parent.0, main.0).ok()?.map(|base| CommitId(base.detach()))
    }

    /// Of the marked commits, the ancestor of `bad` that leaves the shortest range, if one is near enough.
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
        // Merged branches can make the range far longer than its first-parent line.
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

    /// The first marked commits on the ways back from `bad`, newest first.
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

    /// The first name of each tagged commit. A broken tag, or one of a tree or a file, is passed over.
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

    /// The commits of `good..bad`, unless there are too many.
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

/// Orders commits newest first, as far as that keeps each before its parents. Clocks cannot be trusted for that.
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
