//! Reproduces real exceptions of Python projects from their reports alone, and proves their commits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::proofs::{Answer, activate_environment, median_seconds, verified};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The directory with `cases.jsonl` and `events`. Cases in other languages are passed over
    data: PathBuf,
    /// A directory with a clone for each case, named by its id, with its dependencies in `.venv`
    #[arg(long, value_name = "DIR")]
    clones: PathBuf,
    /// The reports to start from
    #[arg(long, value_delimiter = ',', default_value = "event,bare-event,traceback")]
    from: Vec<Evidence>,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// The time for each search
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// Keeps each case's answer, progress and reproducer in this directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Evidence {
    /// What Sentry's SDK sends
    Event,
    /// The same without the frames of the application, which often hold the whole input
    BareEvent,
    Traceback,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    language: String,
    good: Option<String>,
    bad: String,
    /// None for a feature that never worked, so that no commit may be verified.
    culprit: Option<String>,
    trace: String,
    #[serde(default)]
    faulty: Vec<Value>,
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

pub(crate) fn run(args: &Args) -> Result<()> {
    let list = args.data.join("cases.jsonl");
    let text = fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    let mut cases = lines.map(serde_json::from_str).collect::<Result<Vec<Case>, _>>()?;
    cases.retain(|it| {
        it.language == "python" && (args.only.is_empty() || args.only.iter().any(|id| it.id.starts_with(id)))
    });
    let mut scores: BTreeMap<Evidence, Score> = BTreeMap::new();
    for (evidence, case) in
        args.from.iter().flat_map(|evidence| cases.iter().map(move |case| (*evidence, case)))
    {
        let Answer { json, time, .. } = investigate(case, evidence, args).with_context(|| case.id.clone())?;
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
