//! Fits the weights that rank the lines of a crash to the lines of real fixes, and cross-validates them by leaving out
//! one project at a time.

use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use inquest_localize_engine::{CRASH_FEATURE_NAMES, CRASH_WEIGHTS, CrashFeatures};

use super::args::Args;
use super::case::Case;
use crate::line_weights::{Sample, Suspect, fit};

/// The initial weights, which were chosen without fitting. There are few cases, so the fit is regularized toward these
/// weights.
const START: CrashFeatures = [3.0, 0.5, 1.0, 0.8, 1.5, 0.5, -2.5, 4.0, 2.0, -0.7, 1.0];
const PENALTY: f64 = 0.05;

pub(super) fn fit_weights(cases: &[Case], args: &Args) -> Result<()> {
    let mut samples = Vec::new();
    for (case, evidence) in
        cases.iter().flat_map(|case| args.from.iter().map(move |evidence| (case, *evidence)))
    {
        let log =
            fs::read_to_string(args.directory(case, evidence)?.join("progress.log")).unwrap_or_default();
        let mut suspects = Vec::new();
        for (_, record) in log.lines().filter_map(|line| line.split_once("line_features: features ")) {
            let (name, offset, features): (String, f64, CrashFeatures) = serde_json::from_str(record)?;
            let (file, line) = name.rsplit_once(':').unwrap_or_default();
            suspects.push(Suspect { features, offset, is_faulty: case.is_faulty(file, line.parse()?) });
        }
        samples.extend((!suspects.is_empty()).then_some((&case.repo, Sample { suspects, weight: 0.0 })));
    }
    anyhow::ensure!(!samples.is_empty(), "no case has been verified in {}", args.out.display());
    let weight = 1.0 / samples.len() as f64;
    samples.iter_mut().for_each(|(_, sample)| sample.weight = weight);
    let fit_without =
        |repo: &str| fit(samples.iter().filter(|it| it.0 != repo).map(|it| &it.1), START, PENALTY);
    for ((name, fitted), used) in CRASH_FEATURE_NAMES.iter().zip(fit_without("")).zip(CRASH_WEIGHTS) {
        println!("{name:<22} fitted {fitted:5.2}, in use {used:5.2}");
    }
    let mut ranks = Vec::new();
    for repo in samples.iter().map(|it| it.0).collect::<BTreeSet<_>>() {
        let weights = fit_without(repo);
        ranks.extend(samples.iter().filter(|it| it.0 == repo).filter_map(|it| it.1.rank(&weights)));
    }
    let within = |most: usize| ranks.iter().filter(|rank| **rank <= most).count();
    println!(
        "With each project left out, a line of the fix is first in {} and in the top five in {} of {}.",
        within(1),
        within(5),
        samples.len()
    );
    Ok(())
}
