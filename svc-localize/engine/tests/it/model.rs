//! Tests the default ranking method, `evidence`.

use std::sync::Arc;

use inquest_localize_engine::{
    Change, Formula, Label, LabelKind, Method, Session, Spectra, SpectraBuilder, Test,
};

use crate::{assert_close, column, letters, spectra};

fn session(spectra: Arc<Spectra>) -> Session {
    Session::new(spectra, Formula::Ochiai, Method::Evidence)
}

fn label(letter: u8, kind: LabelKind) -> [Label; 1] {
    [Label { element: column(letter), kind }]
}

#[test]
fn a_line_of_the_shortest_failing_test_leads_its_equals() {
    assert_eq!(letters(&session(spectra(4, &["acd-", "b-", "abcd+"])).top(1)), "b");
    let two_faults = [vec!["ab-", "ac-"], vec!["a+"; 60]].concat();
    assert_eq!(letters(&session(spectra(3, &two_faults)).top(3)), "bca");
}

#[test]
fn scores_are_chances_and_a_clean_label_lowers_the_chance_of_a_common_fault() {
    let mut session = session(spectra(4, &["ab-", "ac-", "d+"]));
    assert_close(session.top(9).iter().map(|row| row.score).sum(), 1.0);
    let changes = session.label(&label(b'a', LabelKind::Clean)).unwrap();
    assert!(
        matches!(changes[1], Change::Rescored { tests: 2, before, after } if before > 0.5 && after == 0.0)
    );
    assert_eq!(session.top(9).iter().map(|row| row.score).collect::<Vec<_>>(), [0.5, 0.5, 0.0]);
}

#[test]
fn a_found_fault_turns_the_list_to_the_tests_that_it_does_not_explain() {
    let mut session = session(spectra(4, &["ab-", "ab-", "ab-", "cd-", "d+"]));
    let first = session.top(9);
    assert_eq!(letters(&first), "abcd");
    session.label(&label(b'a', LabelKind::Faulty)).unwrap();
    assert_eq!(letters(&session.top(9)), "cdb");
    session.label(&label(b'd', LabelKind::Clean)).unwrap();
    session.undo(column(b'a')).unwrap();
    session.undo(column(b'd')).unwrap();
    assert_eq!(session.top(9), first);
}

#[test]
fn after_a_fault_that_explains_every_test_they_all_count_again() {
    let rows = [vec!["abd-"; 30], vec!["acd-"; 10], vec!["ad+"; 160]].concat();
    let mut session = session(spectra(4, &rows));
    session.label(&label(b'a', LabelKind::Faulty)).unwrap();
    let top = session.top(1);
    assert!(letters(&top) == "b" && top[0].score > 0.5, "{top:?}");
}

#[test]
fn a_branch_where_only_failing_tests_go_one_way_outranks_equal_counts() {
    // Lines 1 and 2 are covered alike, and only failing tests skip line 3.
    let mut builder = SpectraBuilder::new((1..=3).map(|line| format!("a.c:{line}")).collect()).unwrap();
    for (covered, failed) in [(&[0, 1][..], true), (&[0, 1, 2], false), (&[0, 1, 2], false)] {
        builder.add_test(Test { name: "t".into(), failed }, covered.into()).unwrap();
    }
    let session = session(Arc::new(builder.finish().unwrap()));
    assert_eq!(letters(&session.top(2)), "ba");
    assert_eq!(session.reasons(1), ["failing tests skip line 3, as 0 of the 2 passing ones here do"]);
}
