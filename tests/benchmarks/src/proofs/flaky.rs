//! Runs `inquest suspects --test` on generated histories whose bug appears only in some runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use fastrand::Rng;

use crate::answer::{self, Answer};
use crate::statistics::median_seconds;
use crate::tools;

const REPORT: &str = "Traceback (most recent call last):\n  File \"/srv/app/pool.py\", line 6, in take\n    \
                      return free[0]\nIndexError: list index out of range\n";
const TEST: &str = "python3 -S -c 'import pool; pool.take()'";

#[derive(clap::Args)]
pub(super) struct Args {
    /// How many histories to generate
    #[arg(long, default_value_t = 100)]
    histories: u64,
    /// The share of runs that fail at the culprit and later commits
    #[arg(long, default_value_t = 0.5)]
    rate: f64,
}

pub(super) fn run(args: &Args, inquest: &Path) -> Result<()> {
    let (mut counts, mut times) = (BTreeMap::<String, u32>::new(), Vec::new());
    for seed in 0..args.histories {
        let work = tempfile::tempdir()?;
        let repository = work.path().join("pool");
        let culprit = make_history(&repository, args.rate, &mut Rng::with_seed(seed))?;
        fs::write(work.path().join("report.txt"), REPORT)?;
        let mut command = Command::new(inquest);
        command.current_dir(&repository).env("INQUEST_CACHE", work.path().join("cache"));
        let answer = Answer::of(command.args(["suspects", "../report.txt", "--good", "v1", "--test", TEST]))?;
        let result = match answer::verified(&answer.json) {
            Some(commit) if commit == culprit => "the culprit verified".to_owned(),
            Some(_) => "AN INNOCENT COMMIT VERIFIED".to_owned(),
            None => format!("none verified, with the finding {}", answer.json["verification"]["finding"]),
        };
        *counts.entry(result).or_default() += 1;
        times.push(answer.time);
    }
    counts.iter().for_each(|(result, count)| println!("{count:>4} {result}"));
    println!("The median verification took {:.1} s.", median_seconds(times.into_iter()));
    Ok(())
}

/// Creates 10 to 60 commits that all edit the failing function in the same way, so that a ranking cannot distinguish
/// them. Returns the culprit.
fn make_history(repository: &Path, rate: f64, rng: &mut Rng) -> Result<String> {
    fs::create_dir(repository)?;
    let git = |args: &[&str]| {
        let identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"];
        tools::output(tools::command("git", repository).args(identity).args(args))
    };
    git(&["init", "-q"])?;
    let count = rng.usize(10..=60);
    let (first_bad, mut culprit) = (rng.usize(1..=count), String::new());
    for number in 0..=count {
        let busy = if number >= first_bad { number as f64 + rate * 256.0 } else { number as f64 };
        let source = format!(
            "import os\n\ndef take():\n    busy = {busy:.1} - {number}\n    free = [1] * (os.urandom(1)[0] >= busy)\n    \
             return free[0]\n"
        );
        fs::write(repository.join("pool.py"), source)?;
        git(&["add", "-A"])?;
        git(&["commit", "-q", "-m", &format!("Tune the pool, step {number}")])?;
        if number == 0 {
            git(&["tag", "v1"])?;
        } else if number == first_bad {
            culprit = git(&["rev-parse", "HEAD"])?.trim().to_owned();
        }
    }
    Ok(culprit)
}
