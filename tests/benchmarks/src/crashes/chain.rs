//! Runs `inquest investigate` on a case, and scores its answer.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::args::Args;
use super::case::Case;
use super::peer;
use super::subject::Subject;
use crate::answer::verified;
use crate::statistics::median_seconds;
use crate::tools;

pub(super) struct Score {
    set: String,
    /// Whether the input crashes as reported, and no longer crashes after the fix.
    is_reproduced: bool,
    is_verified: bool,
    is_innocent_verified: bool,
    is_first: bool,
    is_blamed: bool,
    peer: Option<peer::PeerOutcome>,
    time: Duration,
    /// The duration of the search, the time when the `input` stage ended, and the time when the `commits` stage ended.
    stage_times: [Duration; 3],
}

/// Investigates one case. It starts with an empty cache, like a user's first run.
pub(super) fn measure(case: &Case, args: &Args) -> Result<Score> {
    let (out, cache) = (std::path::absolute(args.out.join(&case.id))?, tempfile::tempdir()?);
    fs::create_dir_all(&out)?;
    fs::write(out.join("trace.txt"), &case.text)?;
    let inquest = || -> Result<Command> {
        let mut command = Command::new(args.inquest()?);
        command.current_dir(&case.clone).env("INQUEST_CACHE", cache.path()).arg("--json");
        Ok(command)
    };
    let mut command = inquest()?;
    command.arg("investigate").arg(out.join("trace.txt")).args(["--good", &case.good, "--bad", &case.bad]);
    command.arg("--budget").arg(format!("{}s", args.budget.as_secs())).arg("--out").arg(&out);
    let (answer, time, stage_times) = follow(&mut command, &out)?;

    let reproducer = &answer["reproducer"];
    let needs_sanitizer = reproducer["command"].as_str().is_some_and(|it| it.contains("--sanitize"));
    let mut is_reproduced = false;
    if let Some(path) = reproducer["path"].as_str().filter(|_| reproducer["match"] == "same") {
        let mut replay = inquest()?;
        replay.args(["replay", path, "--check", "--rev", &case.fix]);
        is_reproduced =
            tools::start(replay.args(["--sanitize", "address"].iter().filter(|_| needs_sanitizer)))?
                .status
                .success();
    }
    let race = || {
        peer::race(&Subject::build(case, args, &cache.path().join("builds"), needs_sanitizer)?, args, &out)
    };
    let peer =
        args.peer.then(|| race().unwrap_or_else(|error| peer::PeerOutcome::Failed(format!("{error:#}"))));
    let score = Score {
        set: case.set.clone(),
        is_reproduced,
        is_verified: verified(&answer) == Some(&case.culprit),
        is_innocent_verified: verified(&answer).is_some_and(|commit| commit != case.culprit),
        is_first: answer["commits"][0]["sha"] == *case.culprit,
        is_blamed: case.blamed()?.as_ref() == Some(&case.culprit),
        peer,
        time,
        stage_times,
    };
    let input = match (is_reproduced, reproducer["match"].as_str()) {
        (true, _) => format!("reproduced in {:.1} s", stage_times[0].as_secs_f64()),
        (_, Some("same")) => "crashes after the fix".to_owned(),
        _ => "missed".to_owned(),
    };
    let commit =
        if score.is_innocent_verified { "INNOCENT" } else { answer["finding"].as_str().unwrap_or_default() };
    let peer = score.peer.as_ref().map(|outcome| format!("; AFL++: {outcome}")).unwrap_or_default();
    println!("{:<14} {input:<22} {commit:<16} {:>4.0} s{peer}", case.id, time.as_secs_f64());
    Ok(score)
}

/// Runs the command, and saves its answer and its timestamped progress in `out`. Returns the answer, the total time and
/// the stage times.
fn follow(command: &mut Command, out: &Path) -> Result<(Value, Duration, [Duration; 3])> {
    let (started, mut stage_times, mut log) = (Instant::now(), [Duration::ZERO; 3], String::new());
    let answer = out.join("answer.json");
    let mut child = command.stdout(fs::File::create(&answer)?).stderr(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stderr.take().context("there is no progress")?).lines() {
        let line = line?;
        if let Some((seconds, _)) =
            line.split_once("reproduced in ").and_then(|(_, rest)| rest.split_once(' '))
        {
            stage_times[0] = Duration::from_secs_f64(seconds.parse()?);
        }
        let stage = ["input", "commits"].iter().position(|name| line.split_whitespace().nth(1) == Some(name));
        stage.into_iter().for_each(|stage| stage_times[1 + stage] = started.elapsed());
        log += &format!("{:6.1} {line}\n", started.elapsed().as_secs_f64());
    }
    child.wait()?;
    let time = started.elapsed();
    fs::write(out.join("progress.log"), &log)?;
    let answer =
        serde_json::from_slice(&fs::read(answer)?).with_context(|| format!("there is no answer:\n{log}"))?;
    Ok((answer, time, stage_times))
}

pub(super) fn print(scores: &[Score]) {
    println!(
        "\n| Cases | | Reproduced | Verified | Innocent | Culprit first | `git blame` | AFL++ | Only AFL++ | Median time |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    let sets: BTreeSet<Option<&String>> = scores.iter().map(|score| Some(&score.set)).chain([None]).collect();
    for set in sets {
        let scores = || scores.iter().filter(|score| set.is_none_or(|set| *set == score.set));
        let is_won_by_peer = |score: &Score| score.peer.as_ref().is_some_and(peer::PeerOutcome::is_win);
        let tests: [&dyn Fn(&Score) -> bool; 8] = [
            &|_| true,
            &|score| score.is_reproduced,
            &|score| score.is_verified,
            &|score| score.is_innocent_verified,
            &|score| score.is_first,
            &|score| score.is_blamed,
            &is_won_by_peer,
            &|score| is_won_by_peer(score) && !score.is_reproduced,
        ];
        let counts = tests.map(|holds| scores().filter(|score| holds(score)).count().to_string()).join(" | ");
        let median = median_seconds(scores().filter(|score| score.is_reproduced).map(|score| score.time));
        println!("| {} | {counts} | {median:.0} s |", set.map_or("All", String::as_str));
    }
    let median =
        |part: fn(&Score) -> Duration| median_seconds(scores.iter().filter(|it| it.is_reproduced).map(part));
    println!(
        "\nMedians of the reproduced cases: search {:.1} s; build, shrinking and neighbours {:.1} s; spectra and ranking \
         {:.1} s; verification {:.1} s.",
        median(|score| score.stage_times[0]),
        median(|score| score.stage_times[1].saturating_sub(score.stage_times[0])),
        median(|score| score.stage_times[2].saturating_sub(score.stage_times[1])),
        median(|score| score.time.saturating_sub(score.stage_times[2])),
    );
}
