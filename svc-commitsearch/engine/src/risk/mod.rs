//! Estimates how likely a commit is to be faulty, regardless of the symptom.
//!
//! The `model` learns from the repository's own history: `labels` finds the faulty commits, `features` describes each
//! commit as it looked at the time, and `trees` fits the features to the labels. A search uses the newest model in the
//! index that saw no commit after the bad revision, or else trains a model on its range.

mod features;
mod labels;
mod model;
mod trees;

use std::collections::HashSet;

pub(crate) use labels::{FaultEvidence, fault_evidence};
use model::TOO_RECENT_SHARE;
pub(crate) use model::{History, Risk, RiskModel};

use crate::error::{Error, Result};
use crate::reviews::comments_on;
use crate::{Commit, CommitId, Knowledge, PathFilter, Range, Repository};

/// Validation trains on this share of the history, the oldest, and tests on the later commits that are not too recent.
const VALIDATION_SPLIT: f64 = 0.55;

/// What a model was trained on, and how well such a model predicts later commits.
#[derive(Clone, Copy, Debug)]
pub struct Training {
    pub commits: usize,
    pub faulty: usize,
    /// The result of validation, or `None` if the later commits were all faulty or all clean.
    pub validation: Option<Validation>,
}

/// The area under the ROC curve, for the model and for a baseline that only counts added lines. The area is the
/// probability that a faulty commit is ranked above a clean one.
#[derive(Clone, Copy, Debug)]
pub struct Validation {
    pub commits: usize,
    pub model: f64,
    pub lines_added: f64,
}

impl Repository {
    /// Analyses the commits and stores their changes in the index.
    pub fn index_commits(&self, commits: &[Commit]) -> Result<()> {
        self.changes(commits, &PathFilter::default()).map(drop)
    }

    /// Indexes the commits, which come from [`Repository::history`], then trains a model on them and stores it.
    pub fn train_risk(&self, commits: &[Commit], knowledge: &Knowledge) -> Result<Training> {
        let (changes, comments) =
            (self.changes(commits, &PathFilter::default())?, comments_on(commits, &knowledge.comments));
        let history =
            History { commits, changes: &changes, comments: &comments, culprits: &knowledge.culprits };
        let (model, labels) = (RiskModel::train(history), history.labels());
        if let Some((index, tip)) = self.index.as_ref().zip(commits.first()) {
            index
                .store_model(tip.id, &model)
                .map_err(|cause| Error::Index { path: index.0.clone(), cause })?;
        }
        let faulty = labels.iter().filter(|&&is_faulty| is_faulty).count();
        Ok(Training { commits: history.ranked().count(), faulty, validation: validate(history, &labels) })
    }

    pub(crate) fn risks(&self, range: &Range, history: History) -> Vec<Risk> {
        self.stored_model(range).unwrap_or_else(|| RiskModel::train(history)).assess(history)
    }

    fn stored_model(&self, range: &Range) -> Option<RiskModel> {
        let index = self.index.as_ref()?;
        let mut tips: Vec<Commit> =
            index.model_tips().into_iter().filter_map(|tip| self.commit(tip).ok()).collect();
        tips.sort_by_key(|tip| std::cmp::Reverse(tip.time));
        let (inside, start): (HashSet<CommitId>, _) =
            (range.commits.iter().map(|it| it.id).collect(), self.commit(range.good).ok()?);
        let is_past = |tip: &&Commit| {
            inside.contains(&tip.id) || tip.time <= start.time && self.is_ancestor(tip.id, start.id)
        };
        tips.iter().filter(is_past).find_map(|tip| index.model(tip.id))
    }
}

/// Trains a model on the older commits and tests it on newer ones. Training uses only the labels that follow from the
/// older commits.
fn validate(history: History, labels: &[bool]) -> Option<Validation> {
    let split = history.newest(1.0 - VALIDATION_SPLIT);
    let History { commits, changes, comments, .. } = history;
    let past = History {
        commits: &commits[split..],
        changes: &changes[split..],
        comments: &comments[split..],
        ..history
    };
    let risks = RiskModel::train(past).assess(history);
    let judged: Vec<usize> =
        history.ranked().filter(|at| (history.newest(TOO_RECENT_SHARE)..split).contains(at)).collect();
    let (faulty, clean): (Vec<usize>, Vec<usize>) = judged.iter().partition(|&&at| labels[at]);
    let area = |score: &dyn Fn(usize) -> f64| {
        let (faulty, clean) =
            (faulty.iter().map(|&at| score(at)), clean.iter().map(|&at| score(at)).collect::<Vec<_>>());
        let pairs = faulty.len() * clean.len();
        let wins = faulty.flat_map(|a| clean.iter().map(move |b| f64::from(a.total_cmp(b) as i8 + 1) / 2.0));
        (pairs > 0).then(|| wins.sum::<f64>() / pairs as f64)
    };
    Some(Validation {
        commits: judged.len(),
        model: area(&|at| risks[at].log_odds)?,
        lines_added: area(&|at| changes[at].files.iter().map(|file| f64::from(file.added_lines)).sum())?,
    })
}
