//! Measures the culprit's rank from a trace alone, and how well the top score is calibrated.

use anyhow::Result;
use inquest_commitsearch_engine::{FEATURE_NAMES, STACK_WEIGHTS};

use super::accuracy::{format_metrics, sample, search, tied_ranks};
use super::args::Args;
use super::case::Case;
use super::fit::fit;
use crate::tools;

/// The lower bounds of the ranges into which the top scores are grouped.
const BANDS: [f64; 4] = [0.0, 0.5, 0.7, 0.8];

pub(super) fn run(args: &Args, cases: &[Case]) -> Result<()> {
    let (mut samples, mut scores, mut blamed) = (Vec::new(), Vec::new(), 0);
    for case in cases {
        let (_, ranking) = search(args, case, Vec::new())?;
        let trace = inquest_stacktrace::parse(&case.symptom).unwrap_or_default();
        blamed += usize::from(
            tools::blamed(&args.clone_of(case), &case.bad, &trace)?.as_ref() == Some(&case.culprit),
        );
        scores.push(ranking.suspects.iter().map(|suspect| suspect.score).collect::<Vec<_>>());
        samples.push(sample(case, &ranking));
    }
    args.write_features(cases, &samples)?;
    let unused: Vec<&str> =
        FEATURE_NAMES.into_iter().zip(STACK_WEIGHTS).filter(|it| it.1 == 0.0).map(|it| it.0).collect();
    let fitted = FEATURE_NAMES.iter().zip(fit(samples.iter(), &unused)).filter(|it| it.1 != 0.0);
    println!(
        "Fitted to these: {}",
        fitted.map(|(name, weight)| format!("{name} {weight:.2}")).collect::<Vec<_>>().join(", ")
    );
    let all = samples.iter().zip(&scores);
    println!(
        "MRR, recall@1 and recall@10 of {} cases: {}",
        cases.len(),
        format_metrics(all.clone().map(|(it, scores)| tied_ranks(it, scores)))
    );
    println!(
        "The culprit is first in {}, and `git blame` names it in {blamed}.",
        samples.iter().filter(|it| it.culprit == Some(0)).count()
    );
    for (least, below) in BANDS.iter().zip(BANDS[1..].iter().chain(&[f64::INFINITY])) {
        let band = all
            .clone()
            .filter(|(_, scores)| scores.first().is_some_and(|first| (*least..*below).contains(first)));
        let right = band.clone().filter(|(it, _)| it.culprit == Some(0)).count();
        println!("A first score from {least:.1}: right in {right} of {}.", band.count());
    }
    Ok(())
}
