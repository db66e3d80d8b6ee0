//! Tests of bisection, sampling and flakiness.

use std::collections::HashSet;

use inquest_commitsearch_engine::Observation::{Fails, Passes, Untestable};
use inquest_commitsearch_engine::{
    Bisection, BisectionResult, CommitId, FailureRate, Observation, PersistenceSampler, Step,
};

use crate::fixture::Fixture;

/// Creates a linear history: `v1`, followed by `count` commits named `step0`, `step1` and so on.
fn line_of(count: usize) -> (Fixture, Vec<CommitId>) {
    let repo = Fixture::with(&[("a.txt", "a")]);
    let commits = (0..count).map(|n| repo.filler(&format!("step{n}"))).collect();
    (repo, commits)
}

fn start(repo: &Fixture, lines: &[(&str, u32)]) -> Bisection {
    Bisection::new(&repo.open().range(Some("v1"), "HEAD").unwrap(), &repo.rank("", lines))
}

/// Runs a bisection to its end, and returns the result and the tested commits. `HEAD` is known to fail.
fn run(
    repo: &Fixture,
    mut bisection: Bisection,
    observe: impl Fn(CommitId) -> Observation,
) -> (BisectionResult, Vec<CommitId>) {
    let (bad, mut tested) = (repo.id("HEAD"), Vec::new());
    loop {
        bisection
            .revise(|it| if it == bad { Some(Fails) } else { tested.contains(&it).then(|| observe(it)) });
        match bisection.step() {
            Step::Done(result) => return (result, tested),
            Step::Test(commit) => {
                assert!(!tested.contains(&commit), "{commit} is tested twice");
                tested.push(commit);
            }
        }
    }
}

/// Simulates a bug in `culprit` and its descendants. The `broken` commits do not build.
fn bug_from(
    repo: &Fixture,
    culprit: CommitId,
    broken: &[CommitId],
) -> impl Fn(CommitId) -> Observation + use<> {
    let later = repo.git(&["rev-list", "--ancestry-path", &format!("{culprit}..HEAD")]);
    let failing: HashSet<String> = later.lines().map(str::to_owned).chain([culprit.to_string()]).collect();
    let broken = broken.to_vec();
    move |commit| match (broken.contains(&commit), failing.contains(&commit.to_string())) {
        (true, _) => Untestable,
        (_, true) => Fails,
        _ => Passes,
    }
}

#[test]
fn a_likely_suspect_is_proved_in_two_tests() {
    let (repo, commits) = line_of(32);
    let guided = start(&repo, &[("notes/step9.txt", 1)]);
    let (result, tested) = run(&repo, guided.clone(), bug_from(&repo, commits[9], &[]));
    assert_eq!(result, BisectionResult::Verified(commits[9]));
    assert_eq!(HashSet::from_iter(tested), HashSet::from([commits[9], commits[8]]));

    // Plain bisection takes five tests, and one more at an end of the range. A wrong ranking costs two more.
    let blind = start(&repo, &[]);
    for &culprit in &commits {
        for (bisection, most) in [(&blind, 1 + 6), (&guided, 1 + 2 + 5)] {
            let (result, tested) = run(&repo, bisection.clone(), bug_from(&repo, culprit, &[]));
            assert_eq!(result, BisectionResult::Verified(culprit));
            assert!(tested.len() <= most, "{} tests", tested.len());
        }
    }
}

#[test]
fn the_result_can_be_at_either_end_of_the_range() {
    let (repo, _) = line_of(3);
    let result = |observation| run(&repo, start(&repo, &[]), |_| observation).0;
    assert_eq!(result(Fails), BisectionResult::OlderThanGood(repo.id("v1")));
    assert_eq!(result(Passes), BisectionResult::Verified(repo.id("HEAD")));
}

#[test]
fn unbuildable_commits_are_skipped_and_their_results_are_not_guessed() {
    let (repo, commits) = line_of(10);
    let good = repo.id("v1");
    let result = |culprit: usize, broken: &[CommitId]| {
        let mut result =
            run(&repo, start(&repo, &[("notes/step5.txt", 1)]), bug_from(&repo, commits[culprit], broken)).0;
        if let BisectionResult::Undecided(remaining) = &mut result {
            remaining.sort_by_key(|id| commits.iter().position(|commit| commit == id));
        }
        result
    };
    assert_eq!(result(2, &commits[4..8]), BisectionResult::Verified(commits[2]));
    assert_eq!(result(5, &commits[4..5]), BisectionResult::Undecided(commits[4..6].to_vec()));
    assert_eq!(result(5, &commits[5..7]), BisectionResult::Undecided(commits[5..8].to_vec()));
    assert_eq!(result(5, &[good]), BisectionResult::Verified(commits[5]));
    assert_eq!(result(0, &[good]), BisectionResult::Undecided(vec![good, commits[0]]));
}

#[test]
fn every_commit_of_a_graph_can_be_the_culprit() {
    let repo = Fixture::with(&[("a.txt", "a")]);
    repo.git(&["branch", "early"]);
    repo.filler("release");
    repo.git(&["tag", "-f", "v1"]);
    repo.git(&["branch", "late"]);
    for branch in ["early", "late", "main"] {
        repo.git(&["checkout", "-q", branch]);
        repo.filler(&format!("{branch}1"));
        repo.filler(&format!("{branch}2"));
    }
    repo.git(&["merge", "-q", "-m", "Merge", "early", "late"]);
    repo.filler("last");

    let bisection = start(&repo, &[("notes/late2.txt", 1)]);
    for commit in repo.open().range(Some("v1"), "HEAD").unwrap().commits {
        let (result, tested) = run(&repo, bisection.clone(), bug_from(&repo, commit.id, &[]));
        assert_eq!(result, BisectionResult::Verified(commit.id), "{}", commit.subject);
        assert!(
            commit.parents.iter().chain([&commit.id]).all(|id| tested.contains(id) || *id == repo.id("HEAD"))
        );
    }

    // The release fixed an old bug, and the early branch reintroduces it.
    let (root, old_line) = (repo.id("v1^"), bug_from(&repo, repo.id("early^"), &[]));
    let (result, _) = run(&repo, bisection, |commit| if commit == root { Fails } else { old_line(commit) });
    assert_eq!(result, BisectionResult::OlderThanGood(root));
}

#[test]
fn a_failure_that_was_fixed_is_not_where_the_present_one_began() {
    let (repo, commits) = line_of(6);
    let observed = [Passes, Fails, Fails, Passes, Fails, Fails];
    let mut bisection = start(&repo, &[]);
    bisection.revise(|commit| commits.iter().position(|it| *it == commit).map(|at| observed[at]));
    assert_eq!(bisection.step(), Step::Done(BisectionResult::Verified(commits[4])));
}

#[test]
fn samples_lie_between_the_commits_that_touch_the_failing_code() {
    let repo = Fixture::with(&[("a.c", "int a;"), ("README.md", "")]);
    let change = |file: &str, text: &str| {
        repo.write(file, text);
        repo.commit(text)
    };
    let first = change("a.c", "int b;");
    change("README.md", "one");
    let fix = change("a.c", "int c;");
    let after_fix = change("README.md", "two");
    change("a.c", "int d;");
    change("README.md", "three");
    let repository = repo.open();
    let (range, ranking) = (repository.range(Some("v1"), "HEAD").unwrap(), repo.rank("", &[]));
    let sampler = PersistenceSampler::new(&repository, (&range, &ranking), first, []).unwrap();
    let sample = sampler.next_sample(|_| false).unwrap();
    assert!([fix, after_fix].contains(&sample));
    assert_eq!(sampler.next_sample(|commit| commit == sample), None);
}

#[test]
fn a_rarer_failure_takes_more_passes_to_rule_out() {
    let needed = |failures, runs| FailureRate { runs, failures }.passes_needed(1e-4, 100);
    // Seven failures followed by eight passes have the probability 1 / C(16, 8).
    assert_eq!(needed(7, 7), Some(8));
    assert_eq!(needed(12, 24), Some(20));
    assert_eq!(needed(2, 24), None);
}
