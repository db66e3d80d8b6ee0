//! Tests of the risk model.

use inquest_commitsearch_engine::{CommitId, Knowledge, Repository};

use crate::fixture::{Fixture, TABLE, reasons, search};

const ROUNDS: usize = 70;

/// Creates a history in which each round commits a script of three lines and then a C file of one line. `v1` is the
/// start of the last round. With `has_fixes`, each earlier C file gets a fix.
fn history(has_fixes: bool) -> (Fixture, Vec<CommitId>) {
    let repo = Fixture::with(&[("a.txt", "a")]);
    let mut native = Vec::new();
    for round in 0..=ROUNDS {
        repo.git(&["tag", "-f", "v1"]);
        repo.write(&format!("tools/t{round}.py"), format!("first = {round}\nsecond = 2\nthird = 3\n"));
        repo.commit("Script");
        let path = format!("core/c{round}.c");
        repo.write(&path, format!("int limit = {round} + 1;\n"));
        native.push(repo.commit("Native"));
        if has_fixes && round < ROUNDS {
            repo.edit(&path, "+ 1", "+ 2", "Fix the limit");
        }
    }
    (repo, native)
}

fn indexed(repo: &Fixture) -> Repository {
    repo.open().with_index(Some(repo.beside("index")))
}

/// The risk of the C commit minus the risk of the script commit.
fn excess(repo: &Fixture) -> f64 {
    let ranking = search(&indexed(repo), "zebra", &Knowledge::default());
    let risk = |subject: &str| ranking.suspects.iter().find(|it| it.commit.subject == subject).unwrap().risk;
    risk("Native") - risk("Script")
}

#[test]
fn risk_is_learned_from_the_commits_that_were_later_fixed() {
    let (repo, _) = history(true);
    let repository = indexed(&repo);
    let past = repository.history(repo.id("v1"), 1000).unwrap();
    assert!(excess(&repo) <= 0.0);

    let training = repository.train_risk(&past, &Knowledge::default()).unwrap();
    let validation = training.validation.unwrap();
    assert_eq!(training.faulty, ROUNDS);
    assert!(validation.model > 0.9 && validation.lines_added < 0.5, "{validation:?}");
    assert!(excess(&repo) > 0.2, "{}", excess(&repo));
}

#[test]
fn confirmed_culprits_train_the_model_but_a_model_newer_than_bad_is_not_used() {
    let (repo, culprits) = history(false);
    let (repository, knowledge) = (indexed(&repo), Knowledge { culprits, ..Knowledge::default() });
    let train = |tip| repository.train_risk(&repository.history(tip, 1000).unwrap(), &knowledge).unwrap();
    let (untrained, future) = (excess(&repo), repo.filler("later"));
    repo.git(&["checkout", "-q", "HEAD^"]);
    train(future);
    assert!((excess(&repo) - untrained).abs() < 1e-9);
    train(repo.id("v1"));
    assert!(excess(&repo) > 0.2, "{}", excess(&repo));
}

#[test]
fn a_revert_or_a_fix_that_names_a_commit_is_a_reason() {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    let cited = repo.edit("table.c", "slot >=", "slot >", "Cited");
    repo.filler("Reverted");
    repo.git(&["revert", "--no-edit", "HEAD"]);
    let revert = repo.id("HEAD");
    let fix = repo.edit(
        "table.c",
        "length = 0",
        "length = 1",
        &format!("Mend\n\nFixes: {} (\"Cited\")", cited.short()),
    );
    let ranking = repo.rank("zebra", &[]);
    assert!(reasons(&ranking, "Cited").contains(&format!("a later fix, {}, names it", fix.short())));
    assert!(reasons(&ranking, "Reverted").contains(&format!("{} reverts it", revert.short())));
}
