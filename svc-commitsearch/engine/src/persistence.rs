//! Chooses the commits to test in order to check that a failure persists from its first commit to the bad revision.
//!
//! A bug may have been fixed by one commit and reintroduced by a later one. Testing any commit between those two
//! reveals that. So each sample is placed where it separates the most pairs of commits, and commits are weighted by how
//! close their changes are to the failing code.

use std::collections::{HashMap, HashSet};

use crate::change::Role;
use crate::error::Result;
use crate::{Commit, CommitId, Range, Ranking, Repository};

/// The weights of a commit that changes a failing file, other code, or any other file except documentation.
const WEIGHTS: (f64, f64, f64) = (10.0, 1.0, 0.1);
/// A commit's weight is multiplied by 1 plus this factor times its score as a suspect.
const SUSPECT_FACTOR: f64 = 20.0;

/// Chooses samples along one line of descent from the first failing commit to the bad revision.
pub struct PersistenceSampler {
    /// The commits after the first failing one, oldest first, with their weights. A merge represents all the commits
    /// that it merged.
    path: Vec<(CommitId, f64)>,
    other_parents: Vec<OtherParent>,
}

/// A parent of a merge that is not on the line of descent, and from which the failure may have come instead. This
/// happens, for example, when the line is a release branch that received a backport.
#[derive(Clone, Copy)]
pub struct OtherParent {
    pub commit: CommitId,
    /// Whether the merge took all failing files from this parent, and so discarded the versions on the line of descent.
    pub supplied_files: bool,
}

impl PersistenceSampler {
    /// Creates a sampler. The failing files are `files`, which the failure is known to execute, and the files that
    /// `first` changed.
    pub fn new(
        repository: &Repository,
        (range, ranking): (&Range, &Ranking),
        first: CommitId,
        files: impl IntoIterator<Item = String>,
    ) -> Result<PersistenceSampler> {
        let changed = |old: Option<CommitId>, new: &Commit| -> Result<Vec<String>> {
            let old = old.map(|old| repository.commit(old)).transpose()?.map(|old| old.tree);
            Ok(repository.changed_files(old, new.tree)?.iter().map(|it| it.path().to_owned()).collect())
        };
        let mut files: HashSet<String> = files.into_iter().collect();
        if let Some(commit) = range.commits.iter().find(|commit| commit.id == first) {
            files.extend(changed(commit.parents.first().copied(), commit)?);
        }
        let weigh = |path: &String| match Role::of(path) {
            Role::Docs => 0.0,
            _ if files.contains(path) => WEIGHTS.0,
            Role::Code => WEIGHTS.1,
            Role::Other | Role::Test | Role::Vendored => WEIGHTS.2,
        };
        let scores: HashMap<_, _> = ranking.suspects.iter().map(|it| (it.commit.id, it.score)).collect();
        let (mut path, mut other_parents) = (Vec::new(), Vec::new());
        for (parent, commit) in line_of_descent(range, first) {
            let weight = changed(Some(parent), commit)?.iter().map(weigh).fold(0.0, f64::max);
            path.push((commit.id, weight * (1.0 + SUSPECT_FACTOR * scores.get(&commit.id).unwrap_or(&0.0))));
            if commit.parents.len() > 1 {
                let distance = |parent: CommitId| -> Result<usize> {
                    Ok(changed(Some(parent), commit)?.iter().filter(|it| weigh(it) == WEIGHTS.0).count())
                };
                let distances = commit.parents.iter().map(|&it| Ok((distance(it)?, it)));
                // If several parents are equally close, the first is chosen.
                let nearest = distances.collect::<Result<Vec<_>>>()?.into_iter().min_by_key(|it| it.0);
                if let Some((least, other)) = nearest.filter(|it| !repository.is_ancestor(first, it.1)) {
                    other_parents.push(OtherParent {
                        commit: other,
                        supplied_files: least == 0 && distance(parent)? > 0,
                    });
                }
            }
        }
        Ok(PersistenceSampler { path, other_parents })
    }

    /// The parents outside the line of descent from which a merge took most of the failing files, newest first.
    pub fn other_parents(&self) -> impl Iterator<Item = OtherParent> {
        self.other_parents.iter().rev().copied()
    }

    /// The next commit to test. Returns `None` if the failure cannot have been fixed and reintroduced between the
    /// tested commits.
    pub fn next_sample(&self, is_tried: impl Fn(CommitId) -> bool) -> Option<CommitId> {
        let mut best = (0.0, None);
        for gap in self.path.split_inclusive(|(commit, _)| is_tried(*commit)) {
            let (mut before, total) = (0.0, gap.iter().map(|(_, weight)| weight).sum::<f64>());
            for (commit, weight) in &gap[..gap.len() - 1] {
                before += weight;
                if before * (total - before) > best.0 {
                    best = (before * (total - before), Some(*commit));
                }
            }
        }
        best.1
    }
}

/// The commits after `first` up to `bad`, oldest first, each paired with its parent on that line of descent.
fn line_of_descent(range: &Range, first: CommitId) -> Vec<(CommitId, &Commit)> {
    let mut links: HashMap<CommitId, (CommitId, &Commit)> = HashMap::new();
    for commit in range.commits.iter().rev() {
        if let Some(parent) = commit.parents.iter().find(|it| **it == first || links.contains_key(it)) {
            links.insert(commit.id, (*parent, commit));
        }
    }
    let back = std::iter::successors(links.get(&range.bad), |(parent, _)| links.get(parent));
    let mut line: Vec<_> = back.copied().collect();
    line.reverse();
    line
}
