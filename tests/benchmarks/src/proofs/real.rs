//! Runs `inquest investigate` in a developer's clone of each real regression.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use inquest_symex_engine::{Input, directory};
use serde::Deserialize;

use crate::answer::{self, Answer};
use crate::statistics::median_seconds;
use crate::tools;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory with `cases.jsonl`
    data: PathBuf,
    /// A directory with a clone for each case, named by its id and checked out at its bad revision. Each has its
    /// dependencies installed as its developer would, in `.venv` or `node_modules`
    #[arg(long, value_name = "DIR")]
    clones: PathBuf,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// Pass no good revision, so that Inquest has to find one
    #[arg(long)]
    without_good: bool,
    /// Save each case's answer and progress in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Case {
    id: String,
    language: String,
    good: Option<String>,
    bad: String,
    /// `None` for a feature that never worked. Verifying any commit is then an error.
    culprit: Option<String>,
    trace: String,
    reproducer: Option<String>,
    input: Option<CaseInput>,
}

#[derive(Deserialize)]
struct CaseInput {
    args: Vec<String>,
    stdin: String,
    files: BTreeMap<String, String>,
}

#[derive(Default)]
struct Score {
    with_culprit: usize,
    verified: usize,
    innocent: usize,
    times: Vec<Duration>,
}

pub(super) fn run(args: &Args, inquest: &Path) -> Result<()> {
    let list = args.data.join("cases.jsonl");
    let text = fs::read_to_string(&list).with_context(|| format!("cannot read {}", list.display()))?;
    let mut scores: BTreeMap<String, Score> = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let case: Case = serde_json::from_str(line)?;
        if !args.only.is_empty() && !args.only.iter().any(|start| case.id.starts_with(start)) {
            continue;
        }
        let answer = investigate(&case, args, inquest).with_context(|| case.id.clone())?;
        let score = scores.entry(case.language.clone()).or_default();
        score.with_culprit += usize::from(case.culprit.is_some());
        score.times.push(answer.time);
        let result = match (answer::verified(&answer.json), case.culprit.as_deref()) {
            (None, None) => "no culprit",
            (None, Some(_)) => "missed",
            (verified, culprit) if verified == culprit => {
                score.verified += 1;
                "verified"
            }
            _ => {
                score.innocent += 1;
                "INNOCENT"
            }
        };
        let (finding, builds) = (answer.json["finding"].as_str().unwrap_or_default(), &answer.json["builds"]);
        println!(
            "{:<20} {result:<13} {finding:<18} {builds} commits, {:.1} s",
            case.id,
            answer.time.as_secs_f64()
        );
        if let Some(out) = &args.out {
            fs::create_dir_all(out)?;
            fs::write(out.join(format!("{}.json", case.id)), answer.json.to_string())?;
            fs::write(out.join(format!("{}.log", case.id)), &answer.stderr)?;
        }
    }
    println!(
        "\n| Language | Cases | Culprit verified | Innocent commits verified | Median time |\n|---|--:|--:|--:|--:|"
    );
    for (language, Score { with_culprit, verified, innocent, times }) in scores {
        let (cases, median) = (times.len(), median_seconds(times.into_iter()));
        println!("| {language} | {cases} | {verified} of {with_culprit} | {innocent} | {median:.1} s |");
    }
    Ok(())
}

/// Investigates one case. It starts with an empty cache, like a user's first run.
fn investigate(case: &Case, args: &Args, inquest: &Path) -> Result<Answer> {
    let (clone, work) = (std::path::absolute(args.clones.join(&case.id))?, tempfile::tempdir()?);
    let head = tools::output(tools::command("git", &clone).args(["rev-parse", "HEAD"]))?;
    ensure!(head.trim() == case.bad, "{} is not checked out at {}", clone.display(), case.bad);
    fs::write(work.path().join("trace.txt"), &case.trace)?;
    let mut command = Command::new(inquest);
    command.current_dir(&clone).env("INQUEST_CACHE", work.path().join("cache"));
    command.arg("investigate").arg(work.path().join("trace.txt")).arg("--out").arg(work.path());
    if let Some(good) = case.good.as_ref().filter(|_| !args.without_good) {
        command.args(["--good", good]);
    }
    tools::activate_environment(&mut command, &clone)?;
    match (&case.input, &case.reproducer) {
        (Some(CaseInput { args, stdin, files }), _) => {
            let args = args.iter().map(|arg| arg.clone().into_bytes()).collect();
            let files = files.iter().map(|(path, content)| (path.clone(), content.clone().into_bytes()));
            let test = work.path().join("input");
            directory::write_test(&test, &Input::new(args, stdin.clone().into_bytes(), files), None)?;
            Answer::of(command.arg("--input").arg(test))
        }
        (None, Some(source)) => {
            let (file, test) = default_test(&case.language, source)?;
            let path = clone.join(&file);
            fs::create_dir_all(path.parent().unwrap_or(&clone))?;
            fs::write(&path, source)?;
            let answer = Answer::of(command.args(["--test", &test, "--test-file", &file]));
            fs::remove_file(path)?;
            answer
        }
        (None, None) => bail!("it has neither a reproducer nor an input"),
    }
}

/// Returns the path where a developer would save this source in the clone, and the command that runs it.
fn default_test(language: &str, source: &str) -> Result<(String, String)> {
    let (file, command) = match language {
        "python" => ("check.py", "python check.py"),
        "node" if source.contains(".ts\"") => ("check.ts", "npx tsx check.ts"),
        "node" => ("check.js", "node check.js"),
        "go" if source.starts_with("package main") => ("check/main.go", "go run ./check"),
        "go" => ("check_test.go", "go test -run TestRepro ."),
        "rust" => ("examples/check.rs", "cargo run --example check"),
        "java" => {
            let class = source.split_once("public class ").and_then(|(_, rest)| rest.split(' ').next());
            let file = format!("{}.java", class.context("the reproducer has no public class")?);
            return Ok((file.clone(), format!("java {file}")));
        }
        other => bail!("there is no default way to run a reproducer in {other}"),
    };
    Ok((file.to_owned(), command.to_owned()))
}
