//! Tests of drafts, hunks, patches and delta debugging.

use std::convert::Infallible;

use inquest_commitsearch_engine::{CommitId, Edits, Repository, minimize};

use crate::fixture::Fixture;

const LETTERS: &str = "a\nb\nc\nd\ne\nf\ng\nh\n";

fn text(repository: &Repository, commit: CommitId, path: &str) -> String {
    repository.text_at(commit, path).unwrap().unwrap_or_default().replace('\n', "")
}

#[test]
fn delta_debugging_finds_the_items_that_fail_together_in_few_runs() {
    for needed in [&[0][..], &[63], &[5, 40], &[1, 2, 33, 62]] {
        let mut runs = 0;
        let fails = |set: &[usize]| {
            runs += 1;
            Ok::<_, Infallible>(Some(needed.iter().all(|item| set.contains(item))))
        };
        assert_eq!(minimize((0..64).collect(), fails), Ok((needed.to_vec(), true)));
        assert!(runs <= 13 * needed.len(), "{runs} runs for {needed:?}");
    }
    assert_eq!(minimize(vec![1, 2], |_| Ok::<_, Infallible>(None)), Ok((vec![1, 2], false)));
}

#[test]
fn any_hunks_apply_to_the_parent_and_nothing_is_written_to_the_repository() {
    let fixture = Fixture::with(&[("a.txt", LETTERS), ("gone/z.txt", "z\n"), ("old.txt", "1\n2\n3\n4\n")]);
    fixture.write("a.txt", "A\nb\nc\ne\nf\ng\nh\ni\n");
    fixture.git(&["rm", "--quiet", "gone/z.txt", "old.txt"]);
    fixture.write("new/name.txt", "1\n2\n3\n5\n");
    let commit = fixture.commit("Change all");
    let (repository, objects) = (fixture.open(), fixture.git(&["count-objects"]));
    let hunks = repository.hunks(commit).unwrap().unwrap();
    let files = |set: &[usize]| {
        let draft = hunks.apply(set).unwrap();
        let paths = repository.files(draft).unwrap();
        paths
            .iter()
            .map(|path| format!("{path}={}", text(&repository, draft, path)))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(files(&[1, 5]), "a.txt=abcefgh gone/z.txt=z old.txt=1235");
    assert_eq!(files(&[0, 2, 3, 4]), "a.txt=Abcdefghi new/name.txt=1234");
    let all = hunks.apply(&hunks.positions().collect::<Vec<_>>()).unwrap();
    assert_eq!(repository.patch_between(commit, all).unwrap().unwrap(), "");
    assert_eq!(fixture.git(&["count-objects"]), objects);
}

#[test]
fn a_hunk_is_reverted_after_its_file_has_moved_and_its_neighbours_and_lines_have_changed() {
    let fixture = Fixture::with(&[("a.txt", LETTERS)]);
    let culprit = fixture.edit("a.txt", "c\nd\ne\nf\n", "C\nd\ne\n", "Break it");
    fixture.git(&["mv", "a.txt", "b.txt"]);
    let bad = fixture.edit("b.txt", "b\nC\n", "B\nCC\n", "Go on");
    let later = fixture.edit("b.txt", "a\n", "0\na\n", "Add a line");
    let repository = fixture.open();
    let hunks = repository.hunks(culprit).unwrap().unwrap();
    let reverted = |set: &[usize], at| {
        text(&repository, repository.draft(at, &hunks.revert(set, at).unwrap().unwrap()).unwrap(), "b.txt")
    };
    assert_eq!(reverted(&[0], bad), "aBcdegh");
    assert_eq!(reverted(&[1], later), "0aBCCdefgh");
}

#[test]
fn a_written_patch_applies_with_git_and_gits_patches_apply_here() {
    let fixture = Fixture::with(&[
        ("a b.txt", "1\n\n3"),
        ("dos.txt", "1\r\n2\r\n"),
        ("gone.txt", "x\n"),
        ("same.txt", LETTERS),
    ]);
    let (repository, base) = (fixture.open(), fixture.id("HEAD"));
    let edits = [
        ("a b.txt", Some("0\n\n3")),
        ("dos.txt", Some("1\r\n3\r\n")),
        ("gone.txt", None),
        ("é/new.txt", Some("n\n")),
    ];
    let edits: Edits =
        edits.into_iter().map(|(path, text)| (path.to_owned(), text.map(Into::into))).collect();
    let draft = repository.draft(base, &edits).unwrap();
    std::fs::write(fixture.beside("patch"), repository.patch_between(base, draft).unwrap().unwrap()).unwrap();
    fixture.git(&["apply", fixture.beside("patch").to_str().unwrap()]);
    let applied = fixture.commit("Apply it");
    assert_eq!(repository.patch_between(draft, applied).unwrap().unwrap(), "");

    fixture.git(&["mv", "same.txt", "moved.txt"]);
    fixture.write("image", [0, 1, 2]);
    let head = fixture.edit("dos.txt", "3", "4", "Go on");
    for command in [&["diff", "--binary", "v1", "HEAD"][..], &["format-patch", "v1"]] {
        fixture.git(&[command, &["--output", fixture.beside("patch").to_str().unwrap()]].concat());
        let patched = repository.apply_patch(base, &std::fs::read(fixture.beside("patch")).unwrap()).unwrap();
        assert_eq!(repository.patch_between(patched, head).unwrap().unwrap(), "", "{command:?}");
    }
}

#[test]
fn a_patch_that_leaves_the_repository_or_does_not_fit_is_refused() {
    let fixture = Fixture::with(&[("a.txt", LETTERS)]);
    let refusal = |patch: &str| {
        fixture.open().apply_patch(fixture.id("HEAD"), patch.as_bytes()).unwrap_err().to_string()
    };
    for path in ["b/../x", "/etc/x", "b/.git/config"] {
        assert!(
            refusal(&format!("--- /dev/null\n+++ {path}\n@@ -0,0 +1 @@\n+x\n")).contains("not a path"),
            "{path}"
        );
    }
    assert!(refusal("--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-z\n+y\n").contains("does not apply to a.txt"));
    assert!(refusal("no patch").contains("cannot be read"));
}

#[test]
fn a_patch_that_has_lost_its_trailing_white_space_applies() {
    let fixture = Fixture::with(&[("a.txt", "0\n\n1\n2\n\n\n3\n")]);
    let (repository, base) = (fixture.open(), fixture.id("HEAD"));
    let patch = b"--- a/a.txt\n+++ b/a.txt\n@@ -1,6 +1,6 @@\n 0\n\n-1\n+9\n 2";
    let draft = repository.apply_patch(base, patch).unwrap();
    assert_eq!(repository.text_at(draft, "a.txt").unwrap().unwrap(), "0\n\n9\n2\n\n\n3\n");
}
