//! Trains the risk model on a history of commits, and applies it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::features::{HistoryStats, RISK_FEATURE_NAMES, RiskFeatures};
use super::labels::fault_evidence;
use super::trees::{self, Forest};
use crate::change::Change;
use crate::text::hash;
use crate::{Commit, CommitId};

/// The newest commits, up to this share of the history, are too recent for their faults to have been found.
pub(super) const TOO_RECENT_SHARE: f64 = 0.2;

#[derive(Serialize, Deserialize)]
pub(crate) struct RiskModel {
    forest: Forest,
    stats: HistoryStats,
    /// The features of the commits that `stats` already includes, by the hash of the commit id.
    known: HashMap<u64, RiskFeatures>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Risk {
    pub(crate) log_odds: f64,
    /// A description of the feature that raises the risk most.
    pub(crate) cause: &'static str,
}

/// Commits with their changes and review comments, newest first.
#[derive(Clone, Copy)]
pub(crate) struct History<'a> {
    pub(crate) commits: &'a [Commit],
    pub(crate) changes: &'a [Change],
    pub(crate) comments: &'a [Vec<&'a str>],
    pub(crate) culprits: &'a [CommitId],
}

impl Risk {
    pub(crate) fn chance(self) -> f64 {
        trees::chance(self.log_odds)
    }
}

impl RiskModel {
    pub(super) fn train(history: History) -> RiskModel {
        let (mut stats, mut known, mut samples) = (HistoryStats::default(), HashMap::new(), Vec::new());
        let (labels, too_recent) = (history.labels(), history.newest(TOO_RECENT_SHARE));
        for at in history.ranked().rev() {
            let features = history.add_commit(at, &mut stats);
            known.insert(history.key(at), features);
            if at >= too_recent || history.culprits.contains(&history.commits[at].id) {
                samples.push((features, labels[at]));
            }
        }
        RiskModel { forest: Forest::train(&samples), stats, known }
    }

    pub(super) fn assess(mut self, history: History) -> Vec<Risk> {
        let mut risks = vec![Risk::default(); history.commits.len()];
        for at in history.ranked().rev() {
            let features = self.known.get(&history.key(at)).copied();
            let (log_odds, cause) =
                self.forest.predict(&features.unwrap_or_else(|| history.add_commit(at, &mut self.stats)));
            risks[at] = Risk { log_odds, cause: RISK_FEATURE_NAMES[cause] };
        }
        risks
    }
}

impl History<'_> {
    pub(super) fn ranked(self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.commits.len()).filter(move |&at| self.changes[at].excluded.is_none())
    }

    pub(super) fn newest(self, share: f64) -> usize {
        (self.commits.len() as f64 * share) as usize
    }

    pub(super) fn labels(self) -> Vec<bool> {
        let fault_evidence = fault_evidence(self.commits, self.changes).into_iter().zip(self.commits);
        fault_evidence
            .map(|(evidence, commit)| evidence.is_some() || self.culprits.contains(&commit.id))
            .collect()
    }

    fn key(self, at: usize) -> u64 {
        hash(self.commits[at].id.0.as_bytes())
    }

    fn add_commit(self, at: usize, stats: &mut HistoryStats) -> RiskFeatures {
        stats.add_commit(&self.commits[at], &self.changes[at], self.comments[at].len())
    }
}
