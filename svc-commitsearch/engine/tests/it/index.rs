//! Tests of the index of commits.

use std::fs;
use std::path::{Path, PathBuf};

use inquest_commitsearch_engine::Knowledge;

use crate::fixture::{Fixture, TABLE, search};

fn records(index: &Path) -> Vec<PathBuf> {
    let inside = |directory: PathBuf| directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    inside(index.join("changes")).flat_map(inside).collect()
}

fn answer(repo: &Fixture, index: Option<PathBuf>) -> String {
    format!(
        "{:?}",
        search(&repo.open().with_index(index), "lookup reads past the slot", &Knowledge::default())
    )
}

fn history() -> Fixture {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    repo.edit("table.c", "slot >=", "slot >", "Widen");
    repo.edit("table.c", "length = 0", "length = 1", "Tune");
    repo
}

#[test]
fn the_index_grows_by_the_new_commits_and_changes_no_answer() {
    let repo = history();
    let index = repo.beside("index");
    assert_eq!(answer(&repo, Some(index.clone())), answer(&repo, None));
    let written = || {
        records(&index).iter().map(|path| path.metadata().unwrap().modified().unwrap()).collect::<Vec<_>>()
    };
    let before = written();
    repo.filler("a");
    assert_eq!(answer(&repo, Some(index.clone())), answer(&repo, None));
    assert!((before.len(), written().len()) == (2, 3) && before.iter().all(|time| written().contains(time)));
}

#[test]
fn a_damaged_record_is_rebuilt() {
    let repo = history();
    let index = repo.beside("index");
    let expected = answer(&repo, Some(index.clone()));
    let record = &records(&index)[0];
    let whole = fs::read(record).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for damaged in [Vec::new(), whole[..whole.len() / 2].to_vec(), flipped(0), flipped(whole.len() / 2)] {
        fs::write(record, damaged).unwrap();
        assert_eq!(answer(&repo, Some(index.clone())), expected);
        assert_eq!(fs::read(record).unwrap().len(), whole.len());
    }
}

#[test]
fn a_search_works_when_the_index_cannot_be_written() {
    let repo = history();
    assert_eq!(answer(&repo, Some(repo.path().join("table.c/index"))), answer(&repo, None));
}
