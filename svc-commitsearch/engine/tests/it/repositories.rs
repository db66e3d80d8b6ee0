//! Tests of opening repositories and creating snapshots.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use inquest_commitsearch_engine::{Error, MAX_SNAPSHOT_BYTES, Repository, Snapshot};

use crate::fixture::{Fixture, TABLE, rank_at, scored};

fn listing(snapshot: &Snapshot) -> Vec<String> {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&snapshot.tar_gz[..]));
    let describe = |entry: std::io::Result<tar::Entry<_>>| {
        let (mut entry, mut content) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut content).unwrap();
        assert_eq!(entry.header().mtime().unwrap(), 946_684_800);
        let link = entry.link_name().unwrap().map(|to| format!("-> {}", to.display())).unwrap_or_default();
        format!("{} {:o} {link}{content}", entry.path().unwrap().display(), entry.header().mode().unwrap())
    };
    archive.entries().unwrap().map(describe).collect()
}

fn state_of(directory: &Path) -> Vec<u8> {
    Command::new("find").arg(directory).args(["-printf", "%p %s %T@\n"]).output().unwrap().stdout
}

#[test]
fn every_kind_of_clone_gives_the_same_ranking() {
    let repo = Fixture::with(&[("src/table.c", TABLE)]);
    repo.edit("src/table.c", "slot >=", "slot >", "Allow the last slot");
    repo.filler("a");
    let (bare, linked) = (repo.beside("bare.git"), repo.beside("linked"));
    repo.git(&["clone", "-q", "--bare", "--no-local", ".", bare.to_str().unwrap()]);
    repo.git(&["worktree", "add", "-q", "--detach", linked.to_str().unwrap()]);
    assert!(Command::new("chmod").args(["-R", "a-w"]).arg(&bare).status().unwrap().success());
    // Only root can change a file's owner. For other users, the clone is merely read-only.
    Command::new("chown").args(["-fR", "54321"]).arg(&bare).status().unwrap();

    for path in [repo.path(), repo.path().join("src"), repo.path().join(".git"), bare.clone(), linked] {
        let ranking = rank_at(&path, "", &[("src/table.c", 6)], &[]);
        assert_eq!(scored(&ranking), ["Allow the last slot"], "{}", path.display());
    }
    assert_eq!(Repository::open(&repo.path().join("src")).unwrap().subdirectory(), "src");
    assert_eq!(Repository::open(&bare).unwrap().subdirectory(), "");
    Command::new("chmod").args(["-R", "u+w"]).arg(&bare).status().unwrap();
}

#[test]
fn nothing_is_written_and_nothing_configured_is_run() {
    let repo = Fixture::with(&[("table.c", TABLE), (".gitattributes", "*.c filter=spy diff=spy\n")]);
    let head = repo.edit("table.c", "slot >=", "slot >", "Allow the last slot");
    let spy = format!("touch '{}'", repo.beside("ran").display());
    for key in
        ["filter.spy.smudge", "filter.spy.clean", "diff.spy.textconv", "diff.external", "core.fsmonitor"]
    {
        repo.git(&["config", key, &spy]);
    }
    repo.write("table.c", "work in progress");
    let before = state_of(&repo.beside(""));

    assert_eq!(scored(&repo.rank("slot", &[("table.c", 6)])), ["Allow the last slot"]);
    let snapshot = repo.open().snapshot(head, MAX_SNAPSHOT_BYTES).unwrap();
    assert!(listing(&snapshot)[1].contains("slot > table"));
    assert_eq!(state_of(&repo.beside("")), before);
}

#[test]
fn a_path_that_is_no_repository_is_named() {
    let repo = Fixture::new();
    fs::create_dir(repo.beside("plain")).unwrap();
    assert!(matches!(Repository::open(&repo.beside("plain")), Err(Error::NotARepository { .. })));
    assert!(matches!(Repository::open(&repo.beside("absent")), Err(Error::NoDirectory { .. })));
    assert!(matches!(repo.open().resolve("HEAD"), Err(Error::NoCommits)));
    // Not every version of git can create a reftable, so the test creates only its marker file.
    repo.write(".git/reftable/tables.list", "");
    assert!(matches!(Repository::open(&repo.path()), Err(Error::Reftable(_))));
}

#[test]
fn a_partial_clone_is_archived_only_without_what_its_head_lacks_too() {
    let repo = Fixture::with(&[("table.c", TABLE), ("assets/film.bin", "large")]);
    let first = repo.id("HEAD");
    let second = repo.edit("table.c", "slot", "place", "Rename");
    for file in ["HEAD:assets/film.bin", "HEAD~1:table.c"] {
        let id = repo.git(&["rev-parse", file]);
        let (directory, name) = id.trim().split_at(2);
        std::fs::remove_file(repo.path().join(".git/objects").join(directory).join(name)).unwrap();
    }
    let snapshot = repo.open().snapshot(second, MAX_SNAPSHOT_BYTES).unwrap();
    assert!(!listing(&snapshot).concat().contains("film.bin"));
    assert!(snapshot.problems[0].contains("assets/film.bin"), "{:?}", snapshot.problems);
    assert!(repo.open().snapshot(first, MAX_SNAPSHOT_BYTES).is_err());
}

#[test]
fn a_snapshot_keeps_modes_and_links_and_never_varies() {
    let long = format!("{}/{}.c", "d".repeat(90), "f".repeat(90));
    let repo = Fixture::with(&[("configure", "run"), (&long, "long")]);
    fs::set_permissions(repo.path().join("configure"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("configure", repo.path().join("setup")).unwrap();
    let first = repo.commit("Add a link");
    let second = repo.commit("Change nothing");

    let snapshot = repo.open().snapshot(first, MAX_SNAPSHOT_BYTES).unwrap();
    let directory = format!("{} 755 ", "d".repeat(90));
    assert_eq!(
        listing(&snapshot),
        ["configure 755 run", &directory, &format!("{long} 644 long"), "setup 777 -> configure"]
    );
    assert_eq!(snapshot.tar_gz, repo.open().snapshot(second, MAX_SNAPSHOT_BYTES).unwrap().tar_gz);
    assert!(matches!(repo.open().snapshot(first, 1000), Err(Error::SnapshotTooLarge { limit: 1000, .. })));
}

#[test]
fn a_submodule_is_in_the_snapshot_when_the_clone_has_it() {
    let library = Fixture::with(&[("lib.c", "int one;")]);
    let repo = Fixture::with(&[("main.c", "int main;")]);
    repo.git(&["submodule", "add", "-q", library.path().to_str().unwrap(), "deps/zlib"]);
    let head = repo.commit("Add a dependency");
    let bare = repo.beside("bare.git");
    repo.git(&["clone", "-q", "--bare", ".", bare.to_str().unwrap()]);

    let whole = repo.open().snapshot(head, MAX_SNAPSHOT_BYTES).unwrap();
    assert!(listing(&whole).contains(&"deps/zlib/lib.c 644 int one;".to_owned()));
    assert!(whole.problems.is_empty());
    let without = Repository::open(&bare).unwrap().snapshot(head, MAX_SNAPSHOT_BYTES).unwrap();
    assert!(without.problems[0].starts_with("the submodule \"deps/zlib\" at "), "{:?}", without.problems);
    assert_eq!(scored(&repo.rank("crash in zlib", &[])), ["Add a dependency"]);
}

#[test]
fn each_commit_gets_its_own_version_of_a_submodule_that_was_moved_and_removed() {
    let library = Fixture::with(&[("lib.c", "int one;")]);
    let repo = Fixture::with(&[("main.c", "int main;")]);
    repo.git(&["submodule", "add", "-q", "--name", "third/z", library.path().to_str().unwrap(), "zlib"]);
    let added = repo.commit("Add a dependency");
    library.edit("lib.c", "one", "two", "Count on");
    repo.git(&["submodule", "update", "-q", "--remote"]);
    repo.git(&["mv", "zlib", "z"]);
    let moved = repo.commit("Update and move it");
    repo.git(&["rm", "-q", "z"]);
    repo.commit("Do without it");

    for (commit, file) in [(added, "zlib/lib.c 644 int one;"), (moved, "z/lib.c 644 int two;")] {
        let files = listing(&repo.open().snapshot(commit, MAX_SNAPSHOT_BYTES).unwrap());
        assert!(files.contains(&file.to_owned()), "{files:?}");
    }
}

#[test]
fn one_file_is_read_as_it_was_committed() {
    let repo = Fixture::with(&[("a/b.txt", "old")]);
    repo.edit("a/b.txt", "old", "new", "Renew");
    let read = |path, limit| repo.open().read_file(repo.id("v1"), path, limit);
    assert_eq!(read("a/b.txt", 3).unwrap().unwrap(), b"old");
    for absent in ["a", "a/c.txt", "a/b.txt/c", "../a/b.txt", ""] {
        assert_eq!(read(absent, 3).unwrap(), None, "{absent}");
    }
    assert_eq!(read("a/b.txt", 2).unwrap_err().to_string(), "a/b.txt has 3 bytes; the limit is 2");
}
