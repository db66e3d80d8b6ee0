//! Bisects a commit graph, weighted by the suspects' scores. This module only chooses commits, and runs nothing.
//!
//! The caller has already seen the bad revision fail. The good revision is assumed to pass, and is tested only when the
//! proof needs its result.

use std::collections::HashMap;

use crate::{CommitId, Range, Ranking};

/// The share of the total weight that is distributed by score. The rest is spread evenly, so that a wrong ranking costs
/// only a few more tests than plain bisection.
const SCORED_SHARE: f64 = 0.95;
/// An excluded commit's part of the evenly spread weight, relative to a suspect's part.
const EXCLUDED_WEIGHT: f64 = 0.05;

/// The result of running the reproducer at a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    Fails,
    Passes,
    /// The commit does not build, or the run gives no information about the bug.
    Untestable,
}

/// The next step of a bisection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the reproducer at this commit, and pass the result to [`Bisection::revise`].
    Test(CommitId),
    Done(BisectionResult),
}

/// The result of a bisection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BisectionResult {
    /// The reproducer failed at this commit and passed at each of its parents.
    Verified(CommitId),
    /// The reproducer fails at this commit, which is `good` or one of its ancestors.
    OlderThanGood(CommitId),
    /// One of these commits is the first to fail, but untestable commits hide which. The most likely is listed first.
    Undecided(Vec<CommitId>),
}

/// The state of one bisection.
#[derive(Clone, Debug)]
pub struct Bisection {
    /// The commits of the range, then `good`, then the other parents outside the range. Parents come after their
    /// children.
    nodes: Vec<Node>,
    good: usize,
    /// The index of the commit through which the failure is known to have reached the bad revision.
    tip: usize,
}

#[derive(Clone, Debug)]
struct Node {
    id: CommitId,
    parents: Vec<usize>,
    /// A bit set with the index of this node and of each of its ancestors.
    ancestry: Vec<u64>,
    weight: f64,
    seen: Option<Observation>,
}

impl Node {
    fn descends_from(&self, other: usize) -> bool {
        self.ancestry[other / 64] & (1 << (other % 64)) != 0
    }
}

impl Bisection {
    pub fn new(range: &Range, ranking: &Ranking) -> Bisection {
        let mut ids: Vec<CommitId> = range.commits.iter().map(|commit| commit.id).collect();
        let good = ids.len();
        let mut positions: HashMap<CommitId, usize> = ids.iter().copied().zip(0..).collect();
        for &id in [range.good].iter().chain(range.commits.iter().flat_map(|commit| &commit.parents)) {
            positions.entry(id).or_insert_with(|| {
                ids.push(id);
                ids.len() - 1
            });
        }
        let weights = weights(&ids, ranking);
        let node = |(at, &id): (usize, &CommitId)| Node {
            id,
            parents: match range.commits.get(at) {
                Some(commit) => commit.parents.iter().map(|parent| positions[parent]).collect(),
                // The other commits outside the range are ancestors of `good`.
                None if at == good => (good + 1..ids.len()).collect(),
                None => Vec::new(),
            },
            ancestry: vec![0; ids.len().div_ceil(64)],
            weight: weights[at],
            seen: None,
        };
        let mut nodes: Vec<Node> = ids.iter().enumerate().map(node).collect();
        for at in (0..nodes.len()).rev() {
            let (node, older) = nodes[at..].split_first_mut().expect("the place is inside the list");
            node.ancestry[at / 64] |= 1 << (at % 64);
            for parent in node.parents.iter().map(|parent| &older[parent - at - 1]) {
                node.ancestry.iter_mut().zip(&parent.ancestry).for_each(|(own, inherited)| *own |= inherited);
            }
        }
        Bisection { nodes, good, tip: 0 }
    }

    /// Replaces all observations. A commit that passed earlier may have failed in a later run.
    pub fn revise(&mut self, observe: impl Fn(CommitId) -> Option<Observation>) {
        self.nodes.iter_mut().for_each(|node| node.seen = observe(node.id));
    }

    /// Restricts the search to the ancestors of a failing commit, even if other branches fail too.
    pub fn follow(&mut self, commit: CommitId) {
        self.tip = self.nodes.iter().position(|node| node.id == commit).unwrap_or(self.tip);
    }

    /// Returns the next commit to test, which has no observation yet, or the final result.
    pub fn step(&self) -> Step {
        let test = |at: usize| Step::Test(self.nodes[at].id);
        let failing = self.oldest_failure();
        let Node { id, parents, .. } = &self.nodes[failing];
        if failing >= self.good {
            return Step::Done(BisectionResult::OlderThanGood(*id));
        }
        let candidates = self.candidates();
        if let Some(probe) = self.choose(&candidates, failing) {
            return test(probe);
        }
        // So far, a parent may only be inferred to pass. The proof needs an actual passing run.
        if let Some(&parent) = parents.iter().find(|&&parent| self.nodes[parent].seen.is_none()) {
            return test(parent);
        }
        let passes = |&parent: &usize| self.nodes[parent].seen == Some(Observation::Passes);
        if !parents.is_empty() && parents.iter().all(passes) {
            return Step::Done(BisectionResult::Verified(*id));
        }
        // A merged branch can reintroduce a bug that was already fixed on the good revision's branch.
        let is_older =
            |&&parent: &&usize| parent >= self.good && self.nodes[parent].seen == Some(Observation::Fails);
        Step::Done(match parents.iter().find(is_older) {
            Some(&parent) => BisectionResult::OlderThanGood(self.nodes[parent].id),
            None => BisectionResult::Undecided(self.remaining()),
        })
    }

    /// The commits that may still be the first to fail, most likely first.
    pub fn remaining(&self) -> Vec<CommitId> {
        let mut candidates = self.candidates();
        candidates.sort_by(|&a, &b| self.nodes[b].weight.total_cmp(&self.nodes[a].weight));
        candidates.into_iter().map(|at| self.nodes[at].id).collect()
    }

    /// The oldest commit that is known to have the current failure.
    pub fn first_failure(&self) -> CommitId {
        self.nodes[self.oldest_failure()].id
    }

    /// The index of the oldest commit with the current failure. A failing commit with a passing descendant does not
    /// count, because its failure was fixed.
    fn oldest_failure(&self) -> usize {
        let passing = self.passing();
        let has_lasted = |at: &usize| {
            self.nodes[*at].seen == Some(Observation::Fails)
                && !passing.iter().any(|node| node.descends_from(*at))
        };
        let tip = &self.nodes[if has_lasted(&self.tip) { self.tip } else { 0 }];
        (0..self.nodes.len()).rfind(|at| tip.descends_from(*at) && has_lasted(at)).unwrap_or(0)
    }

    fn passing(&self) -> Vec<&Node> {
        self.nodes.iter().filter(|node| node.seen == Some(Observation::Passes)).collect()
    }

    fn candidates(&self) -> Vec<usize> {
        let (failing, passing) = (self.oldest_failure(), self.passing());
        let is_open = |&at: &usize| {
            self.nodes[failing].descends_from(at) && !passing.iter().any(|node| node.descends_from(at))
        };
        (failing..self.nodes.len()).filter(is_open).collect()
    }

    /// Chooses the untested candidate whose result gives the most information.
    fn choose(&self, candidates: &[usize], failing: usize) -> Option<usize> {
        let weight = |&at: &usize| self.nodes[at].weight;
        let is_untested = |at: &usize| self.nodes[*at].seen.is_none();
        let total: f64 = candidates.iter().map(weight).sum();
        let is_broken = |&at: &usize| self.nodes[at].seen == Some(Observation::Untestable);
        let broken: Vec<usize> = candidates.iter().copied().filter(is_broken).collect();
        let gain = |at: usize| {
            let below: f64 =
                candidates.iter().filter(|&&other| self.nodes[at].descends_from(other)).map(weight).sum();
            // Untestable commits tend to be consecutive, so a commit near one is probably untestable too.
            let distance = broken.iter().map(|other| other.abs_diff(at)).min().unwrap_or(1) as f64;
            below.min(total - below) * (distance / (distance + broken.len() as f64)).powi(2)
        };
        let gains = candidates
            .iter()
            .copied()
            .filter(|at| *at != failing && is_untested(at))
            .map(|at| (gain(at), at));
        gains.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| at)
    }
}

/// The probability of each commit being the culprit.
fn weights(ids: &[CommitId], ranking: &Ranking) -> Vec<f64> {
    let own = ranking.suspects.iter().filter(|suspect| suspect.source == 0);
    let scores: HashMap<CommitId, f64> = own.map(|suspect| (suspect.commit.id, suspect.score)).collect();
    let shares = |values: Vec<f64>| {
        let total = values.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        values.into_iter().map(move |value| value / total)
    };
    let scored = shares(ids.iter().map(|id| scores.get(id).copied().unwrap_or_default()).collect());
    let even =
        shares(ids.iter().map(|id| if scores.contains_key(id) { 1.0 } else { EXCLUDED_WEIGHT }).collect());
    scored.zip(even).map(|(scored, even)| SCORED_SHARE * scored + (1.0 - SCORED_SHARE) * even).collect()
}
