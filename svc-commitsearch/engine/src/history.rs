//! Follows lines and functions through the commits of a range, across renames, moves and merges.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use gix::ObjectId;
use inquest_source::{Function, Source};

use crate::change::Change;
use crate::error::Result;
use crate::line_map::{LineMap, Origin};
use crate::tree_diff::FileChange;
use crate::{Commit, CommitId, Range, Repository};

/// A cache is cleared when it reaches this many entries.
const MAX_CACHED: usize = 256;
/// The most files of a commit that are searched for a function that moved between files.
const MAX_MOVE_CANDIDATES: usize = 100;

/// A file and a line in it, counted from 0.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Location {
    pub(crate) path: String,
    pub(crate) line: usize,
}

/// Whether a target is a single line or the whole function that contains the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    Line,
    Function,
}

/// What a commit did to a target, which is a line or function that is being followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    Changed,
    Added,
    RemovedBeside,
    Moved,
}

/// One commit's change to a target.
pub(crate) struct Touch {
    /// The index of the target in the list passed to [`Tracer::follow_back`].
    pub(crate) target: usize,
    /// The index of the commit in the range.
    pub(crate) commit: usize,
    pub(crate) action: Action,
    /// How many later commits touched the same target.
    pub(crate) later: u32,
    /// The target's location in this commit.
    pub(crate) location: Location,
}

/// What a commit did to a target relative to one parent, and the target's locations in that parent.
struct Step {
    action: Option<Action>,
    before: Vec<Location>,
}

/// A target's locations in the parents of a commit.
type Origins = Vec<(CommitId, Location)>;

/// Follows lines between commits, and caches recently read versions of files.
pub(crate) struct Tracer<'a> {
    repository: &'a Repository,
    trees: HashMap<CommitId, ObjectId>,
    files: HashMap<(CommitId, String), Option<ObjectId>>,
    sources: HashMap<ObjectId, Option<Rc<Source>>>,
    maps: HashMap<(ObjectId, ObjectId), Rc<LineMap>>,
    changes: HashMap<(CommitId, CommitId), Rc<Vec<FileChange>>>,
}

/// One version of a text file.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: String,
    pub(crate) blob: ObjectId,
    pub(crate) source: Rc<Source>,
}

impl<'a> Tracer<'a> {
    pub(crate) fn new(repository: &'a Repository) -> Tracer<'a> {
        let (trees, files, sources, maps, changes) = Default::default();
        Tracer { repository, trees, files, sources, maps, changes }
    }

    /// Finds every commit of the range that touched the targets, which are locations in `bad`. Targets are followed
    /// through excluded commits, but those commits are not reported.
    pub(crate) fn follow_back(
        &mut self,
        range: &Range,
        changes: &[Change],
        targets: &[(Scope, Location)],
    ) -> Result<Vec<Touch>> {
        // For each commit that is still to be visited: the targets, their locations in it, and how often later commits
        // touched them.
        let mut pending: HashMap<CommitId, BTreeMap<(usize, Location), u32>> = HashMap::new();
        pending
            .insert(range.bad, targets.iter().enumerate().map(|(n, (_, at))| ((n, at.clone()), 0)).collect());
        let mut touches = Vec::new();
        for (index, (commit, change)) in range.commits.iter().zip(changes).enumerate() {
            let mut touched = BTreeSet::new();
            for ((target, location), mut later) in pending.remove(&commit.id).unwrap_or_default() {
                let (action, origins) = match commit.parents[..] {
                    [parent] if !change.touches(&location.path) => (None, vec![(parent, location.clone())]),
                    _ => self.step_back(commit, targets[target].0, &location)?,
                };
                if let Some(action) = action.filter(|_| change.excluded.is_none()) {
                    if touched.insert(target) {
                        touches.push(Touch { target, commit: index, action, later, location });
                    }
                    later += 1;
                }
                for (parent, location) in origins {
                    let count = pending.entry(parent).or_default().entry((target, location)).or_insert(later);
                    *count = later.min(*count);
                }
            }
        }
        Ok(touches)
    }

    /// Follows a target from a commit to its parents. A commit is credited only with what differs from all of its
    /// parents. If one parent has the target unchanged, only that parent is followed.
    fn step_back(
        &mut self,
        commit: &Commit,
        scope: Scope,
        location: &Location,
    ) -> Result<(Option<Action>, Origins)> {
        let mut steps = Vec::new();
        for &parent in &commit.parents {
            let step = self.step(commit.id, parent, scope, location)?;
            if step.action.is_none() {
                return Ok((None, step.before.into_iter().map(|location| (parent, location)).collect()));
            }
            steps.push((parent, step));
        }
        let action = steps.iter().filter_map(|(_, step)| step.action).min().unwrap_or(Action::Added);
        let origins =
            steps.into_iter().flat_map(|(id, step)| step.before.into_iter().map(move |at| (id, at)));
        Ok((Some(action), origins.collect()))
    }

    fn step(
        &mut self,
        commit: CommitId,
        parent: CommitId,
        scope: Scope,
        location: &Location,
    ) -> Result<Step> {
        if self.blob(commit, &location.path)? == self.blob(parent, &location.path)? {
            return Ok(Step { action: None, before: vec![location.clone()] });
        }
        let Some(new) = self.file(commit, &location.path)? else {
            return Ok(Step { action: None, before: Vec::new() });
        };
        let function = new.source.function_at(location.line);
        let Some(old) = self.earlier(commit, parent, &new, function)? else {
            return Ok(Step { action: Some(Action::Added), before: Vec::new() });
        };
        let map = self.map(&old, &new);
        let at = |line| Location { path: old.path.clone(), line };
        if let (Scope::Function, Some(function)) = (scope, function) {
            let Some(before) = counterpart(&old.source, &map, function) else {
                return Ok(Step { action: Some(Action::Added), before: Vec::new() });
            };
            let is_same = old.source.code_of(before.lines.clone()).trim_ascii()
                == new.source.code_of(function.lines.clone()).trim_ascii();
            return Ok(Step {
                action: (!is_same).then_some(Action::Changed),
                before: vec![at(before.lines.start)],
            });
        }
        let origin = map.origin(location.line);
        let action = match origin {
            Origin::Edited(_) => Some(Action::Changed),
            Origin::Added => Some(Action::Added),
            _ if map.is_beside_removal(location.line) => Some(Action::RemovedBeside),
            Origin::Moved(_) => Some(Action::Moved),
            Origin::Kept(_) | Origin::Blank => None,
        };
        Ok(Step { action, before: origin.old_lines().map(at).collect() })
    }

    /// Finds the file of `parent` that the lines of `new` come from: the same path, the path before a rename, or the
    /// file that `function` was moved out of.
    pub(crate) fn earlier(
        &mut self,
        commit: CommitId,
        parent: CommitId,
        new: &File,
        function: Option<&Function>,
    ) -> Result<Option<File>> {
        let mut old = self.file(parent, &new.path)?;
        if old.is_none() {
            let changes = self.changes(commit, parent)?;
            if let Some(from) =
                changes.iter().find(|file| file.path() == new.path).and_then(|f| f.old.as_ref())
            {
                old = self.file(parent, &from.path)?;
            }
        }
        let Some(Function { name, .. }) = function else { return Ok(old) };
        let has_function =
            |file: &Option<File>| file.as_ref().is_some_and(|f| f.source.function_named(name).is_some());
        if has_function(&old) {
            return Ok(old);
        }
        for change in
            self.changes(commit, parent)?.iter().filter(|f| f.old.is_some()).take(MAX_MOVE_CANDIDATES)
        {
            let before = self.file(parent, change.old.as_ref().map_or("", |old| &old.path))?;
            if has_function(&before) && !has_function(&self.file(commit, change.path())?) {
                return Ok(before);
            }
        }
        Ok(old)
    }

    /// Reads a file of a commit. Returns `None` if the file is missing or not text.
    pub(crate) fn file(&mut self, commit: CommitId, path: &str) -> Result<Option<File>> {
        let Some(blob) = self.blob(commit, path)? else { return Ok(None) };
        let repository = self.repository;
        let source = cached(&mut self.sources, blob, || {
            Ok(repository.text(blob)?.map(|text| Rc::new(Source::new(path, &text))))
        })?;
        Ok(source.map(|source| File { path: path.to_owned(), blob, source }))
    }

    pub(crate) fn blob(&mut self, commit: CommitId, path: &str) -> Result<Option<ObjectId>> {
        let tree = self.tree(commit)?;
        let repository = self.repository;
        cached(&mut self.files, (commit, path.to_owned()), || repository.find_file(tree, path))
    }

    pub(crate) fn map(&mut self, old: &File, new: &File) -> Rc<LineMap> {
        if self.maps.len() >= MAX_CACHED {
            self.maps.clear();
        }
        let entry = self.maps.entry((old.blob, new.blob));
        entry.or_insert_with(|| Rc::new(LineMap::between(&old.source, &new.source))).clone()
    }

    /// The files that differ between a commit and one parent, with renames paired.
    pub(crate) fn changes(&mut self, commit: CommitId, parent: CommitId) -> Result<Rc<Vec<FileChange>>> {
        let (old, new) = (self.tree(parent)?, self.tree(commit)?);
        let repository = self.repository;
        cached(&mut self.changes, (commit, parent), || {
            Ok(Rc::new(repository.pair_renames(repository.changed_files(Some(old), new)?)?))
        })
    }

    fn tree(&mut self, commit: CommitId) -> Result<ObjectId> {
        let repository = self.repository;
        cached(&mut self.trees, commit, || Ok(repository.commit(commit)?.tree))
    }
}

/// The old version of a function: the function with the same name, or else the one with which it shares most lines.
fn counterpart<'s>(old: &'s Source, map: &LineMap, function: &Function) -> Option<&'s Function> {
    let origins: Vec<usize> = function.lines.clone().flat_map(|line| map.origin(line).old_lines()).collect();
    let shared = |other: &&Function| origins.iter().filter(|line| other.lines.contains(line)).count();
    let namesake = old.functions().iter().filter(|other| other.name == function.name).max_by_key(shared);
    namesake.or_else(|| {
        old.functions().iter().max_by_key(shared).filter(|best| 2 * shared(best) > best.lines.len())
    })
}

fn cached<K: std::hash::Hash + Eq, V: Clone>(
    cache: &mut HashMap<K, V>,
    key: K,
    compute: impl FnOnce() -> Result<V>,
) -> Result<V> {
    if let Some(value) = cache.get(&key) {
        return Ok(value.clone());
    }
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    let value = compute()?;
    cache.insert(key, value.clone());
    Ok(value)
}
