//! Fits the weights of the default method's clues: those under which the known faults are likeliest.

use std::collections::BTreeMap;

use anyhow::Result;
use inquest_localize_engine::{CLUE_NAMES, Clues, Formula, WEIGHTS, clues};

use super::faults::{Costs, Fault};

/// Draws the weights toward 0.
const PENALTY: f64 = 0.3;
const STEPS: usize = 150;
const STEP_SIZE: f64 = 0.01;
const MOMENTUM: f64 = 0.8;

struct Case<'f> {
    fault: &'f Fault,
    /// Each suspect's clues, and whether it is faulty.
    suspects: Vec<(Clues, bool)>,
    /// Keeps a program with many faults from deciding everything.
    weight: f64,
}

pub(super) fn run(faults: &[Fault]) -> Result<()> {
    let mut programs = BTreeMap::<&str, f64>::new();
    faults.iter().for_each(|fault| *programs.entry(fault.program()).or_default() += 1.0);
    let cases: Vec<Case> = faults.iter().map(|fault| Case::of(fault, programs[fault.program()])).collect();
    for ((name, fitted), used) in CLUE_NAMES.iter().zip(fit(cases.iter())).zip(WEIGHTS) {
        println!("{name:<14} fitted {fitted:5.2}, in use {used:5.2}");
    }
    let mut costs = Costs::default();
    for program in programs.keys() {
        let weights = fit(cases.iter().filter(|case| case.fault.program() != *program));
        for case in cases.iter().filter(|case| case.fault.program() == *program) {
            costs.add(case.fault, case.rank(&weights));
        }
    }
    costs.print("each program left out");
    Ok(())
}

/// Gradient ascent on the logarithm of the chance that the odds give to a fault's elements.
fn fit<'c>(cases: impl Iterator<Item = &'c Case<'c>> + Clone) -> Clues {
    let (mut weights, mut velocity) = (Clues::default(), Clues::default());
    for _ in 0..STEPS {
        let mut slope = weights.map(|weight| -PENALTY * weight);
        for case in cases.clone().filter(|case| case.suspects.iter().any(|suspect| suspect.1)) {
            let (of_faulty, of_all) = (case.mean_clues(&weights, true), case.mean_clues(&weights, false));
            (0..slope.len()).for_each(|at| slope[at] += case.weight * (of_faulty[at] - of_all[at]));
        }
        for at in 0..slope.len() {
            velocity[at] = MOMENTUM * velocity[at] + STEP_SIZE * slope[at];
            weights[at] += velocity[at];
        }
    }
    weights
}

fn log_odds(clues: &Clues, weights: &Clues) -> f64 {
    clues.iter().zip(weights).map(|(clue, weight)| clue * weight).sum()
}

impl<'f> Case<'f> {
    fn of(fault: &'f Fault, faults_of_program: f64) -> Self {
        let suspects = clues(&fault.spectra, Formula::Ochiai).into_iter();
        let suspects = suspects.map(|(element, clues)| (clues, fault.elements.contains(&element))).collect();
        Self { fault, suspects, weight: faults_of_program.sqrt().recip() }
    }

    /// Weighted by the odds.
    fn mean_clues(&self, weights: &Clues, only_faulty: bool) -> Clues {
        let (mut sums, mut all) = (Clues::default(), 0.0);
        for (clues, _) in self.suspects.iter().filter(|(_, is_faulty)| *is_faulty || !only_faulty) {
            let odds = log_odds(clues, weights).exp();
            all += odds;
            sums.iter_mut().zip(clues).for_each(|(sum, clue)| *sum += odds * clue);
        }
        sums.map(|sum| sum / all)
    }

    /// Clean labels do not reorder the default method's list, so this is its number of inspections.
    fn rank(&self, weights: &Clues) -> usize {
        let mut ranked: Vec<_> =
            self.suspects.iter().map(|(clues, is_faulty)| (log_odds(clues, weights), *is_faulty)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.iter().position(|suspect| suspect.1).map_or(self.fault.spectra.names().len(), |at| at + 1)
    }
}
