//! Runs a whole investigation of each case, and scores its verdict.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Args, Case};
use crate::proofs::{Answer, activate_environment, median_seconds, verified};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(super) enum Evidence {
    /// What Sentry's SDK sends
    Event,
    /// The same without the frames of the application, which often hold the whole input
    BareEvent,
    Traceback,
}

#[derive(Default)]
struct Score {
    cases: usize,
    with_culprit: usize,
    verified: usize,
    innocent: usize,
    /// Of those reproduced: how many have a line of the fix among the first five, and the times to the verdict.
    in_top_five: usize,
    times: Vec<Duration>,
}

pub(super) fn run(cases: &[Case], args: &Args) -> Result<()> {
    let mut scores: BTreeMap<Evidence, Score> = BTreeMap::new();
    for (evidence, case) in
        args.from.iter().flat_map(|evidence| cases.iter().map(move |case| (*evidence, case)))
    {
        // A report that is refused counts as a miss.
        let refused = inquest_stacktrace::parse(&case.trace)
            .err()
            .map(|_| (serde_json::json!({ "finding": "refused" }), Duration::ZERO));
        let answer = || investigate(case, evidence, args).map(|it| (it.json, it.time));
        let (json, time) = refused.map_or_else(answer, Ok).with_context(|| case.id.clone())?;
        let score = scores.entry(evidence).or_default();
        let is_reproduced = json["reproducer"]["match"] == "same";
        let is_faulty = |line: &Value| {
            case.faulty.iter().any(|it| (&it["file"], &it["line"]) == (&line["file"], &line["line"]))
        };
        score.cases += 1;
        score.with_culprit += usize::from(case.culprit.is_some());
        score.in_top_five += usize::from(
            is_reproduced && json["lines"].as_array().into_iter().flatten().take(5).any(is_faulty),
        );
        score.times.extend(is_reproduced.then_some(time));
        let result = match verified(&json) {
            None => json["finding"].as_str().unwrap_or_default(),
            commit if commit == case.culprit.as_deref() => {
                score.verified += 1;
                "verified"
            }
            Some(_) => {
                score.innocent += 1;
                "INNOCENT"
            }
        };
        let input = if is_reproduced { "reproduced" } else { "missed" };
        println!(
            "{:<20} {:<10} {input:<11} {result:<18} {:>4.0} s",
            case.id,
            format!("{evidence:?}"),
            time.as_secs_f64()
        );
    }
    println!(
        "\n| From | Reproduced | Culprit verified | Innocent commits verified | A line of the fix in the top five | Median time |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (evidence, Score { cases, with_culprit, verified, innocent, in_top_five, times }) in scores {
        let (reproduced, median) = (times.len(), median_seconds(times.into_iter()));
        println!(
            "| {evidence:?} | {reproduced} of {cases} | {verified} of {with_culprit} | {innocent} | {in_top_five} of {reproduced} | {median:.0} s |"
        );
    }
    Ok(())
}

/// Every case starts with an empty cache, as a first attempt does.
fn investigate(case: &Case, evidence: Evidence, args: &Args) -> Result<Answer> {
    let out = std::path::absolute(args.out.join(format!("{}-{evidence:?}", case.id)))?;
    let (clone, cache) = (std::path::absolute(args.clones.join(&case.id))?, tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    fs::write(out.join("report"), report_of(case, evidence, &args.data)?)?;
    let beside = || env::current_exe().map(|own| own.with_file_name("inquest"));
    let mut command = Command::new(args.inquest.as_ref().map_or_else(beside, std::path::absolute)?);
    command.current_dir(&clone).env("INQUEST_CACHE", cache.path()).arg("investigate").arg(out.join("report"));
    command.args(["--bad", &case.bad]).args(case.good.iter().flat_map(|good| ["--good", good]));
    command.arg("--budget").arg(format!("{}s", args.budget.as_secs())).arg("--out").arg(&out);
    activate_environment(&mut command, &clone)?;
    let answer = Answer::of(&mut command)?;
    fs::write(out.join("answer.json"), answer.json.to_string())?;
    fs::write(out.join("progress.log"), &answer.stderr)?;
    Ok(answer)
}

fn report_of(case: &Case, evidence: Evidence, data: &Path) -> Result<String> {
    if evidence == Evidence::Traceback {
        return Ok(case.trace.clone());
    }
    let path = data.join("events").join(format!("{}.json", case.id));
    let mut event: Value =
        serde_json::from_slice(&fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?)?;
    if evidence == Evidence::BareEvent {
        for exception in event["exception"]["values"].as_array_mut().into_iter().flatten() {
            let frames = exception["stacktrace"]["frames"].as_array_mut();
            frames.into_iter().for_each(|frames| frames.retain(|frame| frame["module"] != "__main__"));
        }
    }
    Ok(event.to_string())
}
