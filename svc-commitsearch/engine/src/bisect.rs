//! Bisection of a commit graph, weighted by the suspects' scores. It runs nothing itself.
//!
//! The caller has seen the bad revision fail. The good one is taken to pass, and is tested only when the proof
//! needs it.

use std::collections::HashMap;

use crate::{CommitId, Range, Ranking};

/// The share of the weight that follows the scores. The rest is spread evenly, so that a wrong
/// ranking costs only a few tests more than plain bisection.
const SCORED_SHARE: f64 = 0.95;
/// The even weight of a commit that is no suspect, beside one that is.
const EXCLUDED_WEIGHT: f64 = 0.05;

/// What the reproducer did at a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    Fails,
    Passes,
    /// The commit does not build, or the run says nothing about the bug.
    Untestable,
}

/// What to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Run the reproducer at this commit and [`Bisection::record`] the result.
    Test(CommitId),
    Done(Verdict),
}

/// How a bisection ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The reproducer was seen to fail at this commit and to pass at each of its parents.
    Verified(CommitId),
    /// The reproducer fails at this commit, which is `good` or one of its ancestors.
    OlderThanGood(CommitId),
    /// Untestable commits hide which of these is the first to fail. The likeliest is first.
    Undecided(Vec<CommitId>),
}

/// The state of one bisection.
#[derive(Clone, Debug)]
pub struct Bisection {
    /// The range's commits, then `good`, then the range's other parents. Parents come after their children.
    nodes: Vec<Node>,
    good: usize,
    /// The commit through which the failure is known to have reached the bad revision.
    tip: usize,
}

#[derive(Clone, Debug)]
struct Node {
    id: CommitId,
    parents: Vec<usize>,
    /// One bit for the node itself and for each of its ancestors.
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

    /// Replaces all observations, since further runs can overturn a pass.
    pub fn revise(&mut self, observe: impl Fn(CommitId) -> Option<Observation>) {
        self.nodes.iter_mut().for_each(|node| node.seen = observe(node.id));
    }

    /// Looks only among the ancestors of a failing commit from now on, although other branches fail too.
    pub fn follow(&mut self, commit: CommitId) {
        self.tip = self.nodes.iter().position(|node| node.id == commit).unwrap_or(self.tip);
    }

    /// The next commit to test, which has no observation yet, or the verdict.
    pub fn step(&self) -> Step {
        let test = |at: usize| Step::Test(self.nodes[at].id);
        let failing = self.oldest_failure();
        let Node { id, parents, .. } = &self.nodes[failing];
        if failing >= self.good {
            return Step::Done(Verdict::OlderThanGood(*id));
        }
        let candidates = self.candidates();
        if let Some(probe) = self.choose(&candidates, failing) {
            return test(probe);
        }
        // That a parent passes may so far be inferred. The proof needs it to be seen.
        if let Some(&parent) = parents.iter().find(|&&parent| self.nodes[parent].seen.is_none()) {
            return test(parent);
        }
        let passes = |&parent: &usize| self.nodes[parent].seen == Some(Observation::Passes);
        if !parents.is_empty() && parents.iter().all(passes) {
            return Step::Done(Verdict::Verified(*id));
        }
        // A branch can bring back a bug that the good revision's own line had fixed.
        let is_older =
            |&&parent: &&usize| parent >= self.good && self.nodes[parent].seen == Some(Observation::Fails);
        Step::Done(match parents.iter().find(is_older) {
            Some(&parent) => Verdict::OlderThanGood(self.nodes[parent].id),
            None => Verdict::Undecided(self.remaining()),
        })
    }

    /// The commits that may still be the first to fail, the likeliest first.
    pub fn remaining(&self) -> Vec<CommitId> {
        let mut candidates = self.candidates();
        candidates.sort_by(|&a, &b| self.nodes[b].weight.total_cmp(&self.nodes[a].weight));
        candidates.into_iter().map(|at| self.nodes[at].id).collect()
    }

    /// The oldest commit that is known to have the present failure.
    pub fn first_failure(&self) -> CommitId {
        self.nodes[self.oldest_failure()].id
    }

    /// A failure that a later commit does not have was fixed, and so is not where the present one began.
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

    /// The untested candidate that says the most.
    fn choose(&self, candidates: &[usize], failing: usize) -> Option<usize> {
        let weight = |&at: &usize| self.nodes[at].weight;
        let is_untested = |at: &usize| self.nodes[*at].seen.is_none();
        let total: f64 = candidates.iter().map(weight).sum();
        let is_broken = |&at: &usize| self.nodes[at].seen == Some(Observation::Untestable);
        let broken: Vec<usize> = candidates.iter().copied().filter(is_broken).collect();
        let gain = |at: usize| {
            let below: f64 =
                candidates.iter().filter(|&&other| self.nodes[at].descends_from(other)).map(weight).sum();
            // Broken commits come in runs, so the neighbours of one are likely to be broken too.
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

/// How likely each commit is to be the culprit.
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
