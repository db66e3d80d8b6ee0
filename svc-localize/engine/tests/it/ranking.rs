//! Tests the formulas, the tie rule and the spectra builder.

use inquest_localize_engine::{
    Counts, Formula, Group, MAX_ELEMENTS, Rules, Session, SpectraBuilder, SpectraError, Test,
};

use crate::{assert_close, letters, spectra};

#[test]
fn formulas_follow_their_definitions() {
    let counts = Counts { failing_covered: 3, passing_covered: 1, failing: 4, passing: 9 };
    assert_close(Formula::Ochiai.score(counts), 0.75);
    assert_close(Formula::Tarantula.score(counts), 27.0 / 31.0);
    assert_close(Formula::Jaccard.score(counts), 0.6);
    assert_close(Formula::DStar.score(counts), 4.5);
    assert_close(Formula::Op2.score(counts), 2.9);
}

#[test]
fn formulas_are_finite_at_their_edges() {
    let perfect = Counts { failing_covered: 2, passing_covered: 0, failing: 2, passing: 0 };
    assert_close(Formula::Tarantula.score(perfect), 1.0);
    assert_close(Formula::DStar.score(perfect), 8.0);
    for formula in Formula::ALL {
        assert_eq!(formula.score(Counts::default()), 0.0);
        assert_eq!(
            formula.score(Counts { passing_covered: 5, failing: 1, passing: 5, ..Counts::default() }),
            0.0
        );
        assert_eq!(formula.name().to_uppercase().parse::<Formula>().unwrap(), formula);
    }
    assert!("barinel".parse::<Formula>().unwrap_err().to_string().contains("choose ochiai"));
}

#[test]
fn scores_within_rounding_tie_and_go_to_the_earliest_column() {
    let scores = vec![0.3, 1.0 - 1e-6, 0.1 + 0.2, 1.0 - 1e-12, 1.0];
    let talk = Session::resume(spectra(5, &["abcde-"]), &scores);
    for count in 0..=6 {
        assert_eq!(letters(&talk.top(count)), "debac"[..count.min(5)]);
    }
}

#[test]
fn a_row_has_its_counts_and_its_group() {
    let talk = Session::new(spectra(4, &["abc-", "abd+", "ab+"]), Formula::Ochiai, Rules::NONE);
    let rows = talk.top(4);
    assert_eq!(letters(&rows), "cabd");
    assert_eq!(rows[2].counts, Counts { failing_covered: 1, passing_covered: 2, failing: 1, passing: 2 });
    assert_eq!(rows[2].group, Group { first: 0, size: 2, next: None });
    assert_eq!(rows[0].group, Group { first: 2, size: 1, next: None });
    assert_eq!(talk.spectra().indistinguishable(1).collect::<Vec<_>>(), [0]);
}

#[test]
fn the_builder_sorts_columns_and_refuses_what_is_inconsistent() {
    let builder = |names: &[&str]| SpectraBuilder::new(names.iter().map(|&name| name.to_owned()).collect());
    let test = || Test { name: "t".into(), failed: true };
    assert_eq!(builder(&[]).unwrap_err(), SpectraError::NoElements);
    assert_eq!(builder(&["a", ""]).unwrap_err(), SpectraError::BadName { column: 2 });
    assert_eq!(builder(&["a", "a"]).unwrap_err(), SpectraError::RepeatedName { name: "a".into() });
    assert_eq!(builder(&["a"]).unwrap().finish().unwrap_err(), SpectraError::NoTests);
    let too_many = SpectraBuilder::new(vec![String::new(); MAX_ELEMENTS + 1]);
    assert!(matches!(too_many, Err(SpectraError::TooLarge { what: "elements", .. })));

    let mut two = builder(&["a", "b"]).unwrap();
    assert!(matches!(two.add_test(test(), vec![2]), Err(SpectraError::UnknownColumn { column: 2, .. })));
    two.add_test(test(), vec![1, 0, 1]).unwrap();
    assert_eq!(two.finish().unwrap().covered_by(0), [0, 1]);
}

#[test]
fn weak_spectra_come_with_warnings() {
    assert!(spectra(2, &["ab-", "a+"]).warnings().is_empty());
    assert!(spectra(2, &["ab-"]).warnings()[0].starts_with("no test passes"));
    assert!(
        spectra(2, &["ab-", "-", "a+"]).warnings()[0].starts_with("1 of the 2 failing tests cover nothing")
    );
}
