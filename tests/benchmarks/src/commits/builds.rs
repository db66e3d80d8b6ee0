//! Counts the builds that bisection needs to verify each culprit. The builds are simulated: the culprit and its
//! descendants fail, and all other commits pass.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use inquest_commitsearch_engine::{Bisection, BisectionResult, CommitId, Observation, Range, Ranking, Step};

use super::case::Case;

pub(super) fn run(cases: &[Case], searches: &[(Range, Ranking)]) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let [mut weighted, mut skipping, mut plain] = [(); 3].map(|()| Vec::new());
    for (case, (range, ranking)) in cases.iter().zip(searches) {
        let culprit = CommitId::from_hex(&case.culprit).context("the culprit is no full commit id")?;
        let mut failing = HashSet::from([culprit]);
        for commit in range.commits.iter().rev() {
            failing.extend(commit.parents.iter().any(|parent| failing.contains(parent)).then_some(commit.id));
        }
        let count = |ranking: &Ranking, broken: Option<CommitId>| {
            let (mut bisection, mut tried) = (Bisection::new(range, ranking), HashSet::from([range.bad]));
            let observe = |commit| match (broken == Some(commit), failing.contains(&commit)) {
                (true, _) => Observation::Untestable,
                (_, true) => Observation::Fails,
                _ => Observation::Passes,
            };
            loop {
                bisection.revise(|commit| tried.contains(&commit).then(|| observe(commit)));
                let builds = tried.len() as u32 - 1;
                match bisection.step() {
                    Step::Test(commit) => drop(tried.insert(commit)),
                    Step::Done(BisectionResult::Undecided(left))
                        if broken.is_some() && left.contains(&culprit) =>
                    {
                        return Ok(builds);
                    }
                    Step::Done(verdict) => {
                        ensure!(verdict == BisectionResult::Verified(culprit), "{culprit}: {verdict:?}");
                        return Ok(builds);
                    }
                }
            }
        };
        let mut even = ranking.clone();
        even.suspects.iter_mut().for_each(|suspect| suspect.score = 1.0);
        weighted.push(count(ranking, None)?);
        skipping.push(count(ranking, Some(range.commits[random.usize(1..range.commits.len())].id))?);
        plain.push(count(&even, None)?);
    }
    println!(
        "\nBuilds after `bad`, until the culprit and its parent are both tested: the mean, the median, and the share with at most three."
    );
    for (name, mut counts) in
        [("weighted", weighted), ("with a broken commit", skipping), ("even weights", plain)]
    {
        counts.sort_unstable();
        let (mean, few) = (counts.iter().sum::<u32>(), counts.iter().filter(|&&count| count <= 3).count());
        let all = counts.len() as f64;
        println!(
            "{name:<28} {:.2} {} {:.2}",
            f64::from(mean) / all,
            counts[counts.len() / 2],
            few as f64 / all
        );
    }
    Ok(())
}
