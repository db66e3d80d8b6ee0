//! Measures the run time of `inquest suspects`, compared with `git log -p` on the same range.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::args::Args;
use super::case::Case;
use crate::tools::time_process;

/// One case in this many is also searched over a range ten times as long.
const LONG_EVERY: usize = 5;

pub(super) fn run(args: &Args, cases: &[Case]) -> Result<()> {
    let (inquest, symptom) =
        (std::env::current_exe()?.with_file_name("inquest"), tempfile::NamedTempFile::new()?);
    let [mut git, mut cold, mut indexed] = [(); 3].map(|()| Vec::new());
    let mut growth = Vec::new();
    for (number, case) in cases.iter().enumerate() {
        fs::write(&symptom, &case.symptom)?;
        let search = |good: &str, has_index: bool| {
            let mut command = Command::new(&inquest);
            command.args(["--json", "suspects", "--good", good, "--bad", &case.bad]).arg(symptom.path());
            if has_index {
                command.arg("--index").arg(&args.index)
            } else {
                command.arg("--no-index")
            };
            time_process(command.arg("--repo").arg(args.clone_of(case)))
        };
        // The first search fills the index and the page cache.
        search(&case.good, true)?;
        let own = [search(&case.good, false)?, search(&case.good, true)?];
        cold.push(own[0]);
        indexed.push(own[1]);
        let mut log = Command::new("git");
        log.args(["log", "-p", &format!("{}..{}", case.good, case.bad)]).current_dir(args.clone_of(case));
        // Git fails on a file that a partial clone lacks.
        git.extend(time_process(log.env("GIT_NO_LAZY_FETCH", "1")).ok());

        let (repository, range) = args.open(case)?;
        let history = repository.history(range.bad, 10 * range.commits.len())?;
        let (is_inside, mut start) = (|id| history.iter().find(|commit| commit.id == id), range.bad);
        while let Some(&parent) = is_inside(start).and_then(|commit| commit.parents.first()) {
            start = parent;
        }
        if let Some(long) =
            repository.range(Some(&start.to_string()), &case.bad).ok().filter(|_| number % LONG_EVERY == 0)
        {
            let (good, times) = (start.to_string(), long.commits.len() as f64 / range.commits.len() as f64);
            search(&good, true)?;
            let long = [search(&good, false)?, search(&good, true)?];
            growth.push([0, 1].map(|at| long[at].div_duration_f64(own[at]) * 10.0 / times));
        }
    }
    for (name, mut times) in [("git log -p", git), ("no index", cold), ("indexed", indexed)] {
        times.sort();
        let (median, slowest): (&Duration, _) =
            times.get(times.len() / 2).zip(times.last()).context("nothing was timed")?;
        println!("{name:<12} median {median:.0?}, slowest {slowest:.0?}, of {} cases", times.len());
    }
    for (at, name) in ["no index", "indexed"].into_iter().enumerate() {
        growth.sort_by(|a, b| a[at].total_cmp(&b[at]));
        let median = growth.get(growth.len() / 2).context("no range could be made longer")?[at];
        println!(
            "{name:<12} ten times the range takes {median:.1} times as long, in the median of {} cases",
            growth.len()
        );
    }
    Ok(())
}
