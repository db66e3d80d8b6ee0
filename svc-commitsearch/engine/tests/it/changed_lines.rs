//! Tests of following a commit's lines to the bad revision.

use inquest_commitsearch_engine::CommitId;

use crate::fixture::{Fixture, TABLE};

fn lines(repo: &Fixture, culprit: CommitId) -> Vec<String> {
    let repository = repo.open();
    let lines = repository.lines_changed_by(&repository.range(Some("v1"), "HEAD").unwrap(), culprit).unwrap();
    lines
        .iter()
        .map(|l| format!("{}:{}{}", l.file, l.line, if l.beside_removal { " beside" } else { "" }))
        .collect()
}

#[test]
fn written_lines_are_followed_through_edits_renames_and_merges() {
    let repo = Fixture::with(&[("table.c", TABLE)]);
    repo.git(&["checkout", "-q", "-b", "side"]);
    let culprit = repo.edit("table.c", "slot >=", "slot >", "Culprit");
    repo.git(&["checkout", "-q", "main"]);
    repo.edit("table.c", "\"table.h\"\n", "\"table.h\"\n#include <stdio.h>\n", "Shift");
    repo.git(&["merge", "-q", "-m", "Merge", "side"]);
    let merge = repo.id("HEAD");
    repo.git(&["mv", "table.c", "cells.c"]);
    repo.edit("cells.c", "return -1", "return MISSING", "Rename and edit");
    assert_eq!(lines(&repo, culprit), ["cells.c:7"]);
    assert!(lines(&repo, merge).is_empty());

    repo.edit("cells.c", ") return MISSING", ")\n return MISSING", "Reformat");
    assert_eq!(lines(&repo, culprit), ["cells.c:7", "cells.c:8"]);
}

#[test]
fn a_removal_is_shown_by_its_neighbours_even_after_the_function_moves() {
    let repo = Fixture::with(&[("table.c", TABLE), ("find.c", "int a;\n")]);
    let culprit = repo.edit("table.c", "    if (slot >= table->length) return -1;\n", "", "Drop the check");
    assert_eq!(lines(&repo, culprit), ["table.c:5 beside", "table.c:6 beside"]);

    let text = std::fs::read_to_string(repo.path().join("table.c")).unwrap();
    let (lookup, clear) = text.split_at(text.find("void clear").unwrap());
    repo.write("table.c", clear);
    repo.write("find.c", format!("int a;\n{lookup}"));
    repo.commit("Move");
    assert_eq!(lines(&repo, culprit), ["find.c:6 beside", "find.c:7 beside"]);
}
