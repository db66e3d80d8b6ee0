//! Fits the weights of the spectrum features, and cross-validates them by leaving out one program at a time.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use inquest_localize_engine::{FEATURE_NAMES, Features, Formula, WEIGHTS, features};

use super::faults::{Costs, Fault};
use crate::line_weights::{Sample, Suspect, fit};

/// The strength of the L2 regularization.
const PENALTY: f64 = 0.01;

pub(super) fn run(faults: &[Fault]) -> Result<()> {
    let mut sets = BTreeMap::<&str, usize>::new();
    faults.iter().for_each(|fault| *sets.entry(&fault.set).or_default() += 1);
    let sample = |fault: &Fault| {
        let suspect = |(element, features)| Suspect {
            features,
            offset: 0.0,
            is_faulty: fault.elements.contains(&element),
        };
        let suspects = features(&fault.spectra, Formula::Ochiai).into_iter().map(suspect).collect();
        // All sets of faults have equal weight, so that the largest set does not dominate.
        Sample { suspects, weight: 1.0 / (sets[&*fault.set] * sets.len()) as f64 }
    };
    let samples: Vec<_> = faults.iter().map(|fault| (fault, sample(fault))).collect();
    let fit_without = |program: &str| {
        fit(
            samples.iter().filter(|it| it.0.program() != program).map(|it| &it.1),
            Features::default(),
            PENALTY,
        )
    };
    for ((name, fitted), used) in FEATURE_NAMES.iter().zip(fit_without("")).zip(WEIGHTS) {
        println!("{name:<14} fitted {fitted:5.2}, in use {used:5.2}");
    }
    let mut costs = Costs::default();
    for program in faults.iter().map(Fault::program).collect::<BTreeSet<_>>() {
        let weights = fit_without(program);
        // Clean labels do not reorder the default method's list, so the rank is the number of inspections.
        for (fault, sample) in samples.iter().filter(|it| it.0.program() == program) {
            costs.add(fault, sample.rank(&weights).unwrap_or(fault.spectra.names().len()));
        }
    }
    costs.print("each program left out");
    Ok(())
}
