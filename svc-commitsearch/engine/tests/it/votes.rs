//! Tests of the votes of suspicious lines.

use inquest_commitsearch_engine::{Exclusion, FEATURE_NAMES};

use crate::fixture::{Fixture, TABLE, scored};

fn table() -> Fixture {
    Fixture::with(&[("table.c", TABLE)])
}

#[test]
fn a_change_to_the_line_beats_a_change_to_its_function() {
    let repo = table();
    repo.edit("table.c", "slot >=", "slot >", "Line");
    repo.edit("table.c", "count_access(table)", "count_access(table, 1)", "Function");
    repo.edit("table.c", "length = 0", "length = 1", "Elsewhere");
    repo.edit("table.c", "\"table.h\"\n", "\"table.h\"\n#include <stdio.h>\n", "Shift");
    let ranking = repo.rank("", &[("/tmp/build/table.c", 7)]);
    assert_eq!(scored(&ranking), ["Line", "Function"]);
    let reasons = [
        "changed table.c:7, line 1 of the ranking before verification",
        "changed lookup, which holds line 1 of the ranking before verification",
    ];
    assert_eq!(ranking.suspects[0].reasons[..2], reasons);
    assert_eq!(ranking.guess, None);
}

#[test]
fn votes_are_one_over_the_rank_and_fade_with_each_later_change() {
    let repo = Fixture::with(&[("limits.txt", "width = 1\n--\nheight = 1\n")]);
    repo.edit("limits.txt", "width = 1", "width = 2", "Older");
    repo.edit("limits.txt", "width = 2", "width = 3", "Newer");
    repo.edit("limits.txt", "height = 1", "height = 2", "Second line");
    let ranking = repo.rank("", &[("limits.txt", 1), ("limits.txt", 3)]);
    let votes = FEATURE_NAMES.iter().position(|name| *name == "lines").unwrap();
    let scores: Vec<String> =
        ranking.suspects.iter().map(|s| format!("{} {:.2}", s.commit.subject, s.features[votes])).collect();
    assert_eq!(scores, ["Newer 1.00", "Older 0.90", "Second line 0.50"]);
}

#[test]
fn a_removed_check_is_blamed_through_the_line_beside_it() {
    let repo = table();
    repo.edit("table.c", "    if (slot >= table->length) return -1;\n", "", "Drop the check");
    repo.edit("table.c", "base + slot", "slot + base", "Reorder");
    let ranking = repo.rank("", &[("table.c", 6)]);
    assert_eq!(scored(&ranking), ["Drop the check", "Reorder"]);
    assert_eq!(
        ranking.suspects[0].reasons[0],
        "removed code next to table.c:6, line 1 of the ranking before verification"
    );
    assert!(ranking.suspects[0].hunk.as_ref().unwrap().text.contains("-    if (slot >="));
}

#[test]
fn reformatting_is_excluded_and_lines_are_followed_through_it() {
    let repo = table();
    repo.edit("table.c", "slot >=", "slot >", "Culprit");
    repo.replace("table.c", ")\n{", ") {");
    repo.replace("table.c", ") return -1;", ")\n        return -1; /* Out of range. */");
    repo.replace("table.c", "\n", "\r\n");
    let format = repo.edit("table.c", "    ", "\t", "Reformat");
    let ranking = repo.rank("", &[("table.c", 5)]);
    assert_eq!(ranking.excluded, [(format, Exclusion::Cosmetic)]);
    assert_eq!(
        ranking.suspects[0].reasons[0],
        "changed table.c:5, line 1 of the ranking before verification"
    );
    assert!(ranking.suspects[0].score > 0.999);
}

#[test]
fn reformatting_inside_a_real_change_gets_no_vote() {
    let repo = table();
    repo.edit("table.c", "slot >=", "slot >", "Culprit");
    repo.replace("table.c", ") return -1;", ")\n        return -1;");
    repo.edit("table.c", "length = 0", "length = 1", "Tidy and tune");
    assert_eq!(scored(&repo.rank("", &[("table.c", 6)])), ["Culprit"]);
}

#[test]
fn commits_in_the_ignore_file_are_skipped() {
    let repo = table();
    repo.edit("table.c", "slot >=", "slot >", "Culprit");
    let rename = repo.edit("table.c", "slot", "index", "Rename a variable");
    repo.write(
        ".git-blame-ignore-revs",
        format!("\u{feff}# Renames\r\n\r\n{rename} # slot\r\n{}\r\n", "0".repeat(40)),
    );
    repo.commit("Ignore it");
    let ranking = repo.rank("", &[("table.c", 6)]);
    assert_eq!(ranking.excluded, [(rename, Exclusion::Ignored)]);
    assert_eq!(scored(&ranking), ["Culprit"]);
    assert!(ranking.suspects[0].reasons[0].contains("table.c:6"));
}

#[test]
fn lines_are_followed_through_renames_and_moves() {
    let repo = table();
    repo.edit("table.c", "slot >=", "slot >", "Culprit");
    repo.git(&["mv", "table.c", "cells.c"]);
    repo.edit("cells.c", "length = 0", "length = 1", "Rename the file");
    let text = std::fs::read_to_string(repo.path().join("cells.c")).unwrap();
    let (lookup, clear) = text.split_at(text.find("void clear").unwrap());
    repo.write("cells.c", clear);
    repo.write("src/find.c", format!("int a;\nint b;\n{lookup}"));
    repo.commit("Split the file");
    let ranking = repo.rank("", &[("src/find.c", 8)]);
    assert_eq!(scored(&ranking), ["Culprit"]);
    assert!(ranking.suspects[0].reasons[0].contains("src/find.c:8"));
}

#[test]
fn a_commit_inside_a_merge_gets_the_vote_and_the_merge_none() {
    let repo = table();
    repo.git(&["checkout", "-q", "-b", "side"]);
    repo.edit("table.c", "slot >=", "slot >", "Culprit");
    repo.git(&["checkout", "-q", "main"]);
    repo.edit("table.c", "length = 0", "length = 1", "Elsewhere");
    repo.git(&["merge", "-q", "-m", "Merge", "side"]);
    let ranking = repo.rank("", &[("table.c", 6)]);
    assert_eq!(scored(&ranking), ["Culprit"]);
    assert_eq!(ranking.excluded, [(repo.id("HEAD"), Exclusion::PlainMerge)]);
}

#[test]
fn a_merge_is_blamed_only_for_its_own_changes() {
    let repo = table();
    repo.git(&["checkout", "-q", "-b", "side"]);
    repo.edit("table.c", "length = 0", "length = 1", "Side");
    repo.git(&["checkout", "-q", "main"]);
    repo.filler("a");
    repo.git(&["merge", "-q", "--no-commit", "side"]);
    repo.edit("table.c", "slot >=", "slot >", "Merge");
    assert_eq!(scored(&repo.rank("", &[("table.c", 6)])), ["Merge"]);
    assert_eq!(scored(&repo.rank("clear", &[])), ["Side"]);
}
