//! Runs a whole investigation of each case, and scores its verdict.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::args::{Args, Evidence};
use super::case::Case;
use crate::answer::{Answer, verified};
use crate::statistics::median_seconds;

#[derive(Default)]
struct Score {
    cases: usize,
    with_culprit: usize,
    verified: usize,
    innocent: usize,
    /// The number of verified cases in which a line of the fix ranks first. The next two fields also count only
    /// verified cases.
    first: usize,
    in_top_five: usize,
    patched: usize,
    /// The time to the verdict for each reproduced case.
    times: Vec<Duration>,
}

pub(super) fn run(cases: &[Case], args: &Args) -> Result<()> {
    let mut scores: BTreeMap<Evidence, Score> = BTreeMap::new();
    for (evidence, case) in
        args.from.iter().flat_map(|evidence| cases.iter().map(move |case| (*evidence, case)))
    {
        // A report that Inquest cannot parse counts as a miss.
        let refused = inquest_stacktrace::parse(&case.trace)
            .err()
            .map(|_| (serde_json::json!({ "finding": "refused" }), Duration::ZERO));
        let answer = || investigate(case, evidence, args).map(|it| (it.json, it.time));
        let (json, time) = refused.map_or_else(answer, Ok).with_context(|| case.id.clone())?;
        let score = scores.entry(evidence).or_default();
        let is_reproduced = json["reproducer"]["match"] == "same" || json["match"] == "same";
        let is_faulty = |line: &Value| {
            case.is_faulty(
                line["file"].as_str().unwrap_or_default(),
                line["line"].as_u64().unwrap_or_default(),
            )
        };
        let rank = json["lines"].as_array().into_iter().flatten().position(is_faulty).map(|at| at + 1);
        score.cases += 1;
        score.with_culprit += usize::from(case.culprit.is_some());
        score.times.extend(is_reproduced.then_some(time));
        let result = match verified(&json) {
            None => json["finding"].as_str().unwrap_or_default(),
            commit if commit == case.culprit.as_deref() => {
                score.verified += 1;
                score.first += usize::from(rank == Some(1));
                score.in_top_five += usize::from(rank.is_some_and(|rank| rank <= 5));
                score.patched += usize::from(json["fix"].is_object());
                "verified"
            }
            Some(_) => {
                score.innocent += 1;
                "INNOCENT"
            }
        };
        let patch = if json["fix"].is_object() { "patch" } else { "" };
        let input = if is_reproduced { "reproduced" } else { "missed" };
        println!(
            "{:<20} {:<10} {input:<11} {result:<18} line {:<3} {patch:<6} {:>4.0} s",
            case.id,
            format!("{evidence:?}"),
            rank.map_or("-".to_owned(), |rank| rank.to_string()),
            time.as_secs_f64()
        );
    }
    println!(
        "\n| From | Reproduced | Culprit verified | Innocent commits verified | Of those verified, a line of the fix first | In the top five | A checked patch | Median time |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (evidence, Score { cases, with_culprit, verified, innocent, first, in_top_five, patched, times }) in
        scores
    {
        let (reproduced, median) = (times.len(), median_seconds(times.into_iter()));
        println!(
            "| {evidence:?} | {reproduced} of {cases} | {verified} of {with_culprit} | {innocent} | {first} | {in_top_five} | {patched} | {median:.0} s |"
        );
    }
    Ok(())
}

/// Investigates one case. It starts with an empty cache, like a user's first run.
fn investigate(case: &Case, evidence: Evidence, args: &Args) -> Result<Answer> {
    let (out, cache) = (args.directory(case, evidence)?, tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    fs::write(out.join("report"), report_of(case, evidence, &args.data)?)?;
    let mut command = args.inquest(case, cache.path())?;
    command.env("INQUEST_LOG", "error,line_features=trace").arg("investigate").arg(out.join("report"));
    command.args(["--bad", &case.bad]).args(case.good.iter().flat_map(|good| ["--good", good]));
    command.arg("--budget").arg(format!("{}s", args.budget.as_secs())).arg("--out").arg(&out);
    command.args(args.no_fix.then_some("--no-fix"));
    if evidence == Evidence::Test {
        fs::write(out.join("app.py"), &case.reproducer)?;
        command.args(["--test", "python3 app.py", "--test-file"]).arg(out.join("app.py"));
    }
    let answer = Answer::of(&mut command)?;
    fs::write(out.join("answer.json"), answer.json.to_string())?;
    fs::write(out.join("progress.log"), &answer.stderr)?;
    Ok(answer)
}

fn report_of(case: &Case, evidence: Evidence, data: &Path) -> Result<String> {
    if evidence >= Evidence::Traceback {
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
