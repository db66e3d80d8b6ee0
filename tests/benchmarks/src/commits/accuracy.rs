//! Measures the culprit's rank, with weights that were fitted to the other repositories.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use inquest_commitsearch_engine::{
    FEATURE_NAMES, Features, Knowledge, PastSymptom, PathFilter, Query, Range, Ranking, STACK_WEIGHTS,
    chances,
};

use super::args::Args;
use super::builds;
use super::case::Case;
use super::fit::{Sample, fit};

const KINDS: [&str; 3] = ["log", "report", "fix-prose"];
const ABLATIONS: [(&str, &[&str]); 3] = [
    ("without the syntax diff", &["names", "logic"]),
    ("without risk", &["risk", "cited"]),
    ("without function history", &["frames", "functions"]),
];

pub(super) fn run(args: &Args, cases: &[Case]) -> Result<()> {
    let (mut searches, mut without_log) = (Vec::new(), Vec::new());
    for case in cases {
        let (range, ranking) = search(args, case, past_symptoms(args, case, cases)?)?;
        without_log.push(sample(case, &search(args, case, Vec::new())?.1));
        searches.push((range, ranking));
    }
    let samples: Vec<Sample> =
        cases.iter().zip(&searches).map(|(case, (_, ranking))| sample(case, ranking)).collect();
    args.write_features(cases, &samples)?;
    let fitted = fit(samples.iter().filter(|it| !it.has_stack), &[]);
    println!(
        "Fitted to all without a stack: {}",
        FEATURE_NAMES
            .iter()
            .zip(fitted)
            .map(|(name, weight)| format!("{name} {weight:.2}"))
            .collect::<Vec<_>>()
            .join(", ")
    );

    println!("\nMRR, recall@1 and recall@10: of all cases, and then of {}.", KINDS.join(", "));
    let held_out = cross_validate(cases, &samples, &[]);
    print_row("each repository left out", cases, &samples, &held_out);
    print_row("without IQF", cases, &without_log, &cross_validate(cases, &without_log, &[]));
    for (name, features) in ABLATIONS {
        print_row(name, cases, &samples, &cross_validate(cases, &samples, features));
    }
    let built_in = |samples: &[Sample]| -> Vec<_> {
        samples.iter().map(|it| chances(&it.features, it.built_in_weights())).collect()
    };
    print_row("the built-in weights", cases, &samples, &built_in(&samples));
    print_row("the same without IQF", cases, &without_log, &built_in(&without_log));
    for repo in repositories(cases) {
        let ranks = (0..cases.len())
            .filter(|&at| cases[at].repo == repo)
            .map(|at| tied_ranks(&samples[at], &held_out[at]));
        println!("{repo:<28} {}", format_metrics(ranks));
    }
    for (is_guess, name) in [(true, "called a guess"), (false, "not called one")] {
        let ranks: Vec<_> = (0..cases.len())
            .filter(|&at| searches[at].1.guess.is_some() == is_guess)
            .map(|at| tied_ranks(&samples[at], &held_out[at]))
            .collect();
        println!("{:<28} {}", format!("{} {name}", ranks.len()), format_metrics(ranks.into_iter()));
    }

    for ((_, ranking), chances) in searches.iter_mut().zip(held_out) {
        ranking.suspects.iter_mut().zip(chances).for_each(|(suspect, chance)| suspect.score = chance);
    }
    builds::run(cases, &searches)
}

pub(super) fn search(args: &Args, case: &Case, symptoms: Vec<PastSymptom>) -> Result<(Range, Ranking)> {
    let (repository, range) = args.open(case)?;
    let (filter, knowledge) = (&PathFilter::default(), &Knowledge { symptoms, ..Knowledge::default() });
    let ranking = repository
        .rank(&range, &Query { symptom: &case.symptom, trace: None, lines: &[], filter, knowledge })?;
    Ok((range, ranking))
}

/// Returns the symptoms of the repository's other cases that were fixed before this case's bad revision.
fn past_symptoms(args: &Args, case: &Case, cases: &[Case]) -> Result<Vec<PastSymptom>> {
    let (repository, range) = args.open(case)?;
    let (now, mut symptoms) = (range.commits.first().context("the range is empty")?.time, Vec::new());
    for other in cases.iter().filter(|other| other.repo == case.repo && other.fix != case.fix) {
        if repository.commit(repository.resolve(&other.fix)?)?.time < now {
            symptoms.push(PastSymptom::new(
                &other.symptom,
                inquest_stacktrace::parse(&other.symptom).ok().as_ref(),
            ));
        }
    }
    Ok(symptoms)
}

pub(super) fn sample(case: &Case, ranking: &Ranking) -> Sample {
    Sample {
        has_stack: ranking.has_stack,
        features: ranking.suspects.iter().map(|suspect| suspect.features).collect::<Vec<Features>>(),
        culprit: ranking.suspects.iter().position(|suspect| suspect.commit.id.to_string() == case.culprit),
    }
}

pub(super) fn repositories(cases: &[Case]) -> BTreeSet<&str> {
    cases.iter().map(|case| case.repo.as_str()).collect()
}

fn cross_validate(cases: &[Case], samples: &[Sample], without: &[&str]) -> Vec<Vec<f64>> {
    let mut scores = vec![Vec::new(); cases.len()];
    for repo in repositories(cases) {
        let weights = fit(
            samples
                .iter()
                .zip(cases)
                .filter(|(it, case)| case.repo != repo && !it.has_stack)
                .map(|(it, _)| it),
            without,
        );
        for at in (0..cases.len()).filter(|&at| cases[at].repo == repo) {
            let own = if samples[at].has_stack { &STACK_WEIGHTS } else { &weights };
            scores[at] = chances(&samples[at].features, own);
        }
    }
    scores
}

/// Returns the ranks of the culprit and the commits that tie with it. The range is empty if the culprit is not ranked.
pub(super) fn tied_ranks(sample: &Sample, scores: &[f64]) -> std::ops::Range<usize> {
    let Some(own) = sample.culprit.map(|at| scores[at]) else { return 0..0 };
    1 + scores.iter().filter(|&&other| other > own).count()
        ..1 + scores.iter().filter(|&&other| other >= own).count()
}

pub(super) fn format_metrics(ranks: impl Iterator<Item = std::ops::Range<usize>>) -> String {
    let ranks: Vec<_> = ranks.collect();
    let mean = |worth: fn(usize) -> f64| {
        let each = ranks
            .iter()
            .map(|tied_ranks| tied_ranks.clone().map(worth).sum::<f64>() / tied_ranks.len().max(1) as f64);
        each.sum::<f64>() / ranks.len() as f64
    };
    format!(
        "{:.3} {:.3} {:.3}",
        mean(|rank| 1.0 / rank as f64),
        mean(|rank| f64::from(rank == 1)),
        mean(|rank| f64::from(rank <= 10))
    )
}

fn print_row(name: &str, cases: &[Case], samples: &[Sample], scores: &[Vec<f64>]) {
    let of = |kind: Option<&str>| {
        let wanted = (0..cases.len()).filter(|&at| kind.is_none_or(|kind| cases[at].symptom_kind == kind));
        format_metrics(wanted.map(|at| tied_ranks(&samples[at], &scores[at])))
    };
    println!("{name:<28} {} | {}", of(None), KINDS.map(Some).map(of).join(" | "));
}
