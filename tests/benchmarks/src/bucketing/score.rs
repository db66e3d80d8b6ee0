//! Scores buckets with BCubed precision and recall, and with the two error rates used for Windows Error Reporting.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;

/// The score of one report, or the mean score of several reports.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Score {
    precision: f64,
    recall: f64,
    /// The share of reports outside their bug's largest bucket.
    split: f64,
    /// The share of reports whose bug is not the most common bug of their bucket.
    mixed: f64,
}

impl Score {
    pub(super) const HEADINGS: &str = "      P      R     F1  split  mixed";

    pub(super) fn of_each(buckets: &[impl Eq + Hash], bugs: &[impl Eq + Hash]) -> Vec<Score> {
        let score = |((precision, mixed), (recall, split))| Score { precision, recall, split, mixed };
        purity(buckets, bugs).into_iter().zip(purity(bugs, buckets)).map(score).collect()
    }

    pub(super) fn mean(scores: impl Iterator<Item = Score> + Clone) -> Score {
        let count = scores.clone().count().max(1) as f64;
        let mean = |part: fn(Score) -> f64| scores.clone().map(part).sum::<f64>() / count;
        Score {
            precision: mean(|score| score.precision),
            recall: mean(|score| score.recall),
            split: mean(|score| score.split),
            mixed: mean(|score| score.mixed),
        }
    }

    pub(super) fn f1(self) -> f64 {
        2.0 * self.precision * self.recall / (self.precision + self.recall).max(f64::MIN_POSITIVE)
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (split, mixed) = (100.0 * self.split, 100.0 * self.mixed);
        write!(f, "{:>7.3}{:>7.3}{:>7.3}{split:>6.1}%{mixed:>6.1}%", self.precision, self.recall, self.f1())
    }
}

/// Returns two numbers for each report: the share of its group that has the same label, and 1 if its label is not the
/// most common one in the group (otherwise 0). The earliest label wins a tie.
fn purity<G: Eq + Hash, L: Eq + Hash>(groups: &[G], labels: &[L]) -> Vec<(f64, f64)> {
    let pairs = || groups.iter().zip(labels);
    let (sizes, counts) = (tally(groups), tally(pairs()));
    let mut commonest: HashMap<&G, &L> = HashMap::new();
    for (group, label) in pairs() {
        let best = commonest.entry(group).or_insert(label);
        if counts[&(group, label)] > counts[&(group, *best)] {
            *best = label;
        }
    }
    let purity = |(group, label)| {
        (counts[&(group, label)] as f64 / sizes[group] as f64, f64::from(commonest[group] != label))
    };
    pairs().map(purity).collect()
}

pub(super) fn tally<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_case_gives_the_scores_of_the_definitions() {
        let names = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
        let score = Score::mean(Score::of_each(&names("aaab"), &names("xxyy")).into_iter());
        let found = [score.precision, score.recall, score.f1(), score.split, score.mixed];
        let expected = [2.0 / 3.0, 0.75, 12.0 / 17.0, 0.25, 0.25];
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-9),
            "{found:?}"
        );
    }
}
