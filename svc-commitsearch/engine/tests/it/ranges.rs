//! Tests of choosing the range of commits.

use std::fmt::Write;

use inquest_commitsearch_engine::{Error, MAX_RANGE_COMMITS, Range, Repository};

use crate::fixture::Fixture;

fn subjects(range: &Range) -> Vec<&str> {
    range.commits.iter().map(|commit| commit.subject.as_str()).collect()
}

fn history(names: &[&str]) -> Fixture {
    let repo = Fixture::with(&[("a.txt", "a")]);
    for name in names {
        repo.filler(name);
    }
    repo
}

#[test]
fn a_range_holds_bad_and_neither_good_nor_anything_newer() {
    let repo = history(&["a", "b", "c", "d"]);
    let range = repo.open().range(Some(" HEAD~3\n"), "main^").unwrap();
    assert_eq!(subjects(&range), ["c", "b"]);
    assert!(range.notes.is_empty());
}

#[test]
fn good_defaults_to_the_nearest_tag_before_bad() {
    let repo = history(&["a", "b", "c", "d"]);
    repo.git(&["tag", "-a", "-m", "Release", "v2", "HEAD~3"]);
    repo.git(&["tag", "v3", "HEAD~1"]);
    repo.git(&["tag", "v4", "HEAD"]);
    repo.git(&["tag", "a-tree", "HEAD^{tree}"]);
    let range = repo.open().range(None, "v3").unwrap();
    assert_eq!((range.good_name.as_str(), subjects(&range)), ("v2", vec!["c", "b"]));
}

#[test]
fn a_merged_branch_does_not_lead_to_an_older_tag() {
    let repo = history(&["a", "b"]);
    repo.git(&["tag", "v2"]);
    repo.filler("c");
    repo.git(&["checkout", "-q", "-b", "side", "v1"]);
    repo.filler("side");
    repo.git(&["checkout", "-q", "main"]);
    repo.git(&["merge", "-q", "-m", "merge", "side"]);
    assert_eq!(subjects(&repo.open().range(None, "HEAD").unwrap()), ["merge", "side", "c"]);
}

#[test]
fn without_a_tag_the_search_starts_at_the_root_and_says_so() {
    let repo = history(&["a", "b"]);
    repo.git(&["tag", "-d", "v1"]);
    let range = repo.open().range(None, "HEAD").unwrap();
    assert_eq!(subjects(&range), ["b", "a"]);
    assert!(range.notes[0].contains("starts at the oldest commit"), "{:?}", range.notes);
    assert!(matches!(repo.open().range(None, "HEAD~2"), Err(Error::NoEarlierCommit { .. })));
}

#[test]
fn after_a_squash_the_search_starts_at_the_common_ancestor() {
    let repo = history(&["a", "b"]);
    repo.git(&["tag", "released"]);
    repo.git(&["reset", "-q", "--soft", "v1"]);
    repo.commit("squashed");
    repo.filler("c");
    let range = repo.open().range(Some("released"), "HEAD").unwrap();
    assert_eq!((range.good, subjects(&range)), (repo.id("v1"), vec!["c", "squashed"]));
    assert!(range.notes[0].starts_with("released is not an ancestor of"));
}

#[test]
fn ranges_that_make_no_sense_are_refused_with_the_cause() {
    let repo = history(&["a"]);
    repo.git(&["checkout", "-q", "--orphan", "other"]);
    repo.commit("unrelated");
    let error = |good, bad| repo.open().range(Some(good), bad).unwrap_err();
    assert!(matches!(error("main", "main"), Error::EmptyRange(_)));
    assert!(matches!(error("main", "v1"), Error::Reversed { .. }));
    assert!(matches!(error("other", "main"), Error::Unrelated { .. }));
    for unknown in ["v9", "", "--all", "v1..main", "main~99", "main:a.txt", "a\0b", &"f".repeat(40)] {
        assert!(matches!(error(unknown, "main"), Error::UnknownRevision { .. }), "{unknown:?}");
    }
}

#[test]
fn wrong_clocks_do_not_put_a_parent_before_its_child() {
    let repo = history(&["a"]);
    repo.set_clock(1_000_000_000);
    repo.filler("b");
    repo.filler("c");
    assert_eq!(subjects(&repo.open().range(Some("v1"), "HEAD").unwrap()), ["c", "b", "a"]);
}

#[test]
fn a_shallow_clone_is_searched_as_far_as_it_goes() {
    let repo = history(&["a", "b", "c", "d"]);
    let clone = |depth: &str| {
        let path = repo.beside(depth);
        repo.git(&["clone", "-q", "--no-local", "--depth", depth, ".", path.to_str().unwrap()]);
        Repository::open(&path).unwrap()
    };
    let shallow = clone("3");
    let range = shallow.range(None, "HEAD").unwrap();
    assert_eq!(subjects(&range), ["d", "c"]);
    assert!(range.notes[1].contains("shallow"));
    assert_eq!(subjects(&shallow.range(Some("HEAD~2"), "HEAD").unwrap()), ["d", "c"]);
    for error in [shallow.range(Some("v1"), "HEAD"), clone("1").range(None, "HEAD")] {
        assert!(error.unwrap_err().to_string().contains("git fetch --unshallow"));
    }
}

#[test]
fn a_long_history_is_bounded() {
    let repo = Fixture::new();
    let mut stream = String::new();
    for n in 0..MAX_RANGE_COMMITS + 2 {
        let committer = format!("Parser team <parser@example.com> {} +0000", 1_700_000_000 + n);
        write!(stream, "commit refs/heads/main\ncommitter {committer}\ndata 1\nx\n").unwrap();
    }
    std::fs::write(repo.beside("stream"), stream).unwrap();
    repo.git(&["-c", "alias.load=!git fast-import --quiet < ../stream", "load"]);

    let root = format!("HEAD~{}", MAX_RANGE_COMMITS + 1);
    assert!(matches!(repo.open().range(Some(&root), "HEAD"), Err(Error::RangeTooLarge { .. })));
    let range = repo.open().range(None, "HEAD").unwrap();
    assert_eq!(range.commits.len(), 500);
    assert!(range.notes[0].contains("500 commits back"));
}
