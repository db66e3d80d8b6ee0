//! Searches for each case's crash with one part of the engine disabled at a time.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use inquest_stacktrace::Match;
use inquest_symex_engine::{Control, Summary, reproduce};

use super::args::Args;
use super::case::Case;
use super::subject::Subject;

pub(super) struct Search {
    /// The parts that were disabled.
    without: String,
    found_after: Option<Duration>,
    summary: Summary,
}

/// Runs all searches for one case. Returns no searches if the case cannot be built.
pub(super) fn measure(case: &Case, args: &Args) -> Result<Vec<Search>> {
    let cache = std::path::absolute(args.out.join(&case.id).join("builds"))?;
    let subject = match Subject::build(case, args, &cache, false) {
        Ok(subject) => subject,
        Err(error) => return Ok((println!("{:<14} is left out: {error:#}", case.id), Vec::new()).1),
    };
    let control =
        Control { budget: args.budget, cancel: &AtomicBool::new(false), progress: &|_| {}, found: &drop };
    let mut searches = Vec::new();
    for without in
        ["nothing"].into_iter().chain(args.ablate.iter().map(String::as_str).filter(|it| *it != "nothing"))
    {
        let mut options = subject.options.clone();
        without
            .split('+')
            .filter(|part| *part != "nothing")
            .try_for_each(|part| options.techniques.disable(part))?;
        let reproduction = reproduce(subject.executable.path(), &case.trace, &options, &control)?;
        let outcome = reproduction
            .result
            .as_ref()
            .map_or_else(ToString::to_string, |it| it.comparison.difference.clone());
        let found = reproduction.result.ok().filter(|found| found.comparison.level == Match::Same);
        let search = Search {
            without: without.to_owned(),
            found_after: found.map(|it| it.found_after),
            summary: reproduction.summary,
        };
        let Summary { runs, covered_lines, queries, .. } = search.summary;
        let outcome = search.found_after.map_or(outcome, |time| format!("{:.1} s", time.as_secs_f64()));
        println!(
            "{:<14} without {without:<20} {runs:>8} runs {queries:>7} queries {covered_lines:>6} lines  {outcome}",
            case.id
        );
        searches.push(search);
    }
    Ok(searches)
}

pub(super) fn print(cases: &[Vec<Search>]) {
    println!(
        "\n| Without | Reproduced | Searching | Queries a second of solving | Answers a second of solving |"
    );
    println!("|---|--:|--:|--:|--:|");
    let variants = cases.iter().map(Vec::len).max().unwrap_or(0);
    for variant in 0..variants {
        let searches: Vec<&Search> = cases.iter().filter_map(|case| case.get(variant)).collect();
        let total = |part: &dyn Fn(&Search) -> f64| searches.iter().map(|search| part(search)).sum::<f64>();
        let solving = total(&|it| it.summary.time_for("solving").as_secs_f64()).max(f64::MIN_POSITIVE);
        println!(
            "| {} | {} of {} | {:.0} s | {:.0} | {:.0} |",
            searches[0].without,
            searches.iter().filter(|search| search.found_after.is_some()).count(),
            searches.len(),
            total(&|it| it.found_after.unwrap_or(it.summary.elapsed).as_secs_f64()),
            total(&|it| it.summary.queries as f64) / solving,
            total(&|it| it.summary.solved.iter().map(|(_, count)| *count as f64).sum()) / solving,
        );
    }
    let whole: Vec<&Summary> = cases.iter().filter_map(|case| Some(&case.first()?.summary)).collect();
    let Some(first) = whole.first() else { return };
    let time = |name: &str| whole.iter().map(|it| it.time_for(name).as_secs_f64()).sum::<f64>();
    let times: Vec<String> =
        first.times.iter().map(|(name, _)| format!("{name} {:.0} s", time(name))).collect();
    let answers = |index: usize| whole.iter().map(|it| it.solved[index].1).sum::<u64>();
    let answers: Vec<String> =
        first.solved.iter().enumerate().map(|(index, it)| format!("{} {}", it.0, answers(index))).collect();
    println!("\nThe whole engine's time: {}.\nIts answers: {}.", times.join(", "), answers.join(", "));
}
