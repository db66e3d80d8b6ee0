//! Tests TALK's rules, and how labels are applied and undone.

use inquest_localize_engine::{Change, Formula, Label, LabelError, LabelKind, Rules, Session};

use crate::{assert_close, column, letters, spectra};

const R1: Rules = Rules { root_cause: true, focus: false };
const R2: Rules = Rules { root_cause: false, focus: true };

fn clean(letter: u8) -> Label {
    Label { element: column(letter), kind: LabelKind::Clean }
}

fn faulty(letter: u8) -> Label {
    Label { element: column(letter), kind: LabelKind::Faulty }
}

/// `a` fails only together with `c`, which many passing tests cover too. `b` is a bystander.
fn symptom_and_cause(rules: Rules) -> Session {
    Session::new(
        spectra(4, &["ac-", "abc-", "bc+", "c+", "c+", "c+", "c+", "c+", "c+", "d+"]),
        Formula::Ochiai,
        rules,
    )
}

#[test]
fn without_rules_a_label_only_removes_its_element() {
    let mut talk = symptom_and_cause(Rules::NONE);
    assert_eq!(letters(&talk.top(9)), "abcd");
    assert_eq!(talk.label(&[clean(b'a')]).unwrap(), [Change::Cleared { element: 0 }]);
    assert_eq!(letters(&talk.top(9)), "bcd");
}

#[test]
fn rule_one_passes_suspicion_to_the_cause() {
    let mut talk = symptom_and_cause(R1);
    let changes = talk.label(&[clean(b'a')]).unwrap();
    let rows = talk.top(9);
    assert_eq!(letters(&rows), "cbd");
    assert_close(rows[0].score, 2.0 / 18f64.sqrt() + 1.0);
    assert_eq!(
        changes[1].describe(talk.spectra()),
        "c is the likeliest cause of the failures that reach a; its score goes from 0.471 to 1.471."
    );
}

#[test]
fn rule_one_can_lower_the_cause_and_skips_a_line_that_never_fails() {
    let rows = ["ab-", "ab+", "ab+", "ab+", "acd-", "e+"];
    let mut talk = Session::new(spectra(5, &rows), Formula::Ochiai, R1);
    let changes = talk.label(&[clean(b'a')]).unwrap();
    assert!(matches!(changes[1], Change::SuspicionPassed { cause: 1, before, after, .. } if after < before));
    assert_eq!(talk.label(&[clean(b'e')]).unwrap(), [Change::Cleared { element: 4 }]);
}

#[test]
fn rule_two_lifts_the_shortest_failing_test_after_the_first_label() {
    let mut talk = Session::new(spectra(5, &["abcd-", "ae-", "e+", "e+"]), Formula::Ochiai, R2);
    assert_eq!(letters(&talk.top(9)), "abcde");
    assert_eq!(talk.label(&[clean(b'a')]).unwrap()[1], Change::Focused { test: 1, remaining: 1 });
    assert_eq!(letters(&talk.top(9)), "ebcd");
    assert_close(talk.top(1)[0].score, 10.0 / 6f64.sqrt());
    assert_eq!(talk.label(&[clean(b'e')]).unwrap()[1], Change::Focused { test: 0, remaining: 3 });
}

#[test]
fn after_a_fault_the_tests_that_it_does_not_explain_come_first() {
    let mut talk = Session::new(spectra(5, &["ab-", "ab-", "cde-", "de+"]), Formula::Ochiai, Rules::BOTH);
    let changes = talk.label(&[faulty(b'a')]).unwrap();
    assert_eq!(changes[0], Change::FaultFound { element: 0, unexplained_tests: 1 });
    assert_eq!(letters(&talk.top(9)), "cdeb");
    assert_eq!(
        talk.label(&[faulty(b'c')]).unwrap(),
        [Change::FaultFound { element: 2, unexplained_tests: 0 }]
    );
    assert_eq!(letters(&talk.faults()), "ac");
}

#[test]
fn labels_apply_together_or_not_at_all() {
    let mut talk = symptom_and_cause(Rules::BOTH);
    talk.label(&[clean(b'a')]).unwrap();
    let contradicts = |name: &str| Err(LabelError::Contradicts { name: name.into(), kind: LabelKind::Clean });
    assert_eq!(talk.label(&[clean(b'b'), faulty(b'a')]), contradicts("a"));
    assert_eq!(talk.label(&[clean(b'b'), faulty(b'b')]), contradicts("b"));
    assert_eq!(talk.label(&[clean(b'b'), clean(b'z')]), Err(LabelError::UnknownElement(25)));
    assert_eq!(talk.label(&[clean(b'a')]), Ok(Vec::new()));
    assert_eq!(talk.undo(column(b'b')), Err(LabelError::NotLabelled { name: "b".into() }));
    assert_eq!(talk.labels(), [clean(b'a')]);
}

#[test]
fn undoing_any_label_equals_never_giving_it() {
    let mut random = fastrand::Rng::with_seed(1);
    for formula in Formula::ALL.repeat(10) {
        let mut row = |sign| ('a'..='l').filter(|_| random.bool()).chain([sign]).collect::<String>();
        let rows: Vec<String> = "----++++++++".chars().map(&mut row).collect();
        let fresh = Session::new(
            spectra(12, &rows.iter().map(String::as_str).collect::<Vec<_>>()),
            formula,
            Rules::BOTH,
        );
        let mut labels = vec![clean(b'a'), clean(b'd'), faulty(b'f'), clean(b'h'), clean(b'k')];
        random.shuffle(&mut labels);

        let mut erring = fresh.clone();
        erring.label(&labels).unwrap();
        erring.undo(labels.remove(random.usize(..labels.len())).element).unwrap();
        let mut careful = fresh;
        for label in labels {
            careful.label(&[label]).unwrap();
        }
        assert_eq!(erring.top(12), careful.top(12));
    }
}
