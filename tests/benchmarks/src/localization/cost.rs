//! Measures how much of a program a user must inspect with each method.

use std::sync::Arc;

use anyhow::Result;
use inquest_localize_engine::{Formula, Label, LabelKind, Method, Rules, Session, SpectraBuilder};

use super::faults::{Costs, Fault, inspect, inspections};

const METHODS: [(&str, Method); 3] = [
    ("static", Method::Talk(Rules::NONE)),
    ("talk", Method::Talk(Rules::BOTH)),
    ("evidence", Method::Evidence),
];
/// A wrong label is corrected after this many rounds.
const MISLED_ROUNDS: usize = 5;
/// Spectra with fewer elements count as tiny. One inspection more or less in them shifts the mean of a whole set.
const TINY_ELEMENTS: usize = 10;

pub(super) fn run(faults: &[Fault]) -> Result<()> {
    println!(
        "The mean share of the elements inspected, in percent (and the faults found within five inspections)."
    );
    let pairs: Vec<(Fault, &Fault)> =
        faults.windows(2).filter_map(|pair| Some((joined(&pair[0], &pair[1])?, &pair[1]))).collect();
    for (name, method) in METHODS {
        let start = |fault: &Fault| Session::new(fault.spectra.clone(), Formula::Ochiai, method);
        let [mut one, mut larger, mut erring, mut two] = [(); 4].map(|()| Costs::default());
        for fault in faults {
            let count = inspections(&mut start(fault), &[&fault.elements])?;
            one.add(fault, count);
            if fault.spectra.names().len() >= TINY_ELEMENTS {
                larger.add(fault, count);
            }
            erring.add(fault, inspections_with_wrong_label(start(fault), &fault.elements)?);
        }
        for (both, second) in &pairs {
            two.add(both, inspections(&mut start(both), &[&both.elements, &second.elements])?);
        }
        println!();
        for (costs, what) in
            [(one, "one fault"), (larger, "without tiny ones"), (erring, "one error"), (two, "two faults")]
        {
            costs.print(&format!("{name}, {what}"));
        }
    }
    Ok(())
}

/// Counts the inspections of a user who wrongly labels the first element as faulty, and corrects the label some rounds
/// later.
fn inspections_with_wrong_label(mut session: Session, fault: &[u32]) -> Result<usize> {
    let element = session.top(1)[0].element;
    if !fault.contains(&element) {
        session.label(&[Label { element, kind: LabelKind::Faulty }])?;
        for _ in 0..MISLED_ROUNDS {
            if inspect(&mut session, &[fault])?.kind == LabelKind::Faulty {
                break;
            }
        }
        session.undo(element)?;
        session.label(&[Label { element, kind: LabelKind::Clean }])?;
    }
    inspections(&mut session, &[fault])
}

/// Combines two faulty versions of a program into spectra with both faults.
///
/// The versions must have the same elements and tests, and each fault must fail a test that the other does not. A test
/// fails if it fails in either version, and has the coverage of that version. The result's `elements` are those of
/// `first`.
fn joined(first: &Fault, second: &Fault) -> Option<Fault> {
    let (a, b) = (&first.spectra, &second.spectra);
    let is_same_program = a.names() == b.names() && a.tests().len() == b.tests().len();
    let is_apart = || {
        [(a, b), (b, a)]
            .iter()
            .all(|(own, other)| own.failing_tests().iter().any(|&test| !other.failed(test)))
            && first.elements.iter().all(|element| !second.elements.contains(element))
    };
    (is_same_program && is_apart()).then_some(())?;
    let mut builder = SpectraBuilder::new(a.names().to_vec()).ok()?;
    for row in 0..a.tests().len() as u32 {
        let source = if b.failed(row) && !a.failed(row) { b } else { a };
        builder.add_test(source.tests()[row as usize].clone(), source.covered_by(row).to_vec()).ok()?;
    }
    let (set, name, elements) = (first.set.clone(), first.name.clone(), first.elements.clone());
    Some(Fault { set, name, spectra: Arc::new(builder.finish().ok()?), elements })
}
