//! Reproduces real crashes of C and C++ projects from their traces alone, beside AFL++ and `git blame`.

mod ablation;
mod case;
mod chain;
mod peer;
mod subject;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};

use self::case::Case;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files with one case on each line. Cases in other languages are passed over
    #[arg(required = true, value_name = "CASES")]
    lists: Vec<PathBuf>,
    /// A directory with a clone for each case, named by its id. Each has the case's fix too
    #[arg(long, value_name = "DIR")]
    clones: PathBuf,
    /// Only the cases whose ids start with one of these
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// The time for each search
    #[arg(long, default_value = "120s", value_parser = humantime::parse_duration)]
    budget: Duration,
    /// Also runs AFL++ on each case
    #[arg(long, conflicts_with = "ablate")]
    peer: bool,
    /// Only searches: once with the whole engine, and once without each of these parts. Join parts with `+` to
    /// switch them off together
    #[arg(long, value_name = "PART", value_delimiter = ',')]
    ablate: Vec<String>,
    /// How many cases to work on at once, each on a core of its own
    #[arg(long, default_value_t = 1, value_name = "N")]
    jobs: usize,
    /// Keeps each case's answer, progress and reproducer in this directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The binary to measure [default: the one beside this program]
    #[arg(long, value_name = "FILE")]
    inquest: Option<PathBuf>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let cases = case::read(args)?;
    if args.ablate.is_empty() {
        chain::print(&for_each(&cases, args.jobs, |case| chain::measure(case, args))?);
    } else {
        ablation::print(&for_each(&cases, args.jobs, |case| ablation::measure(case, args))?);
    }
    Ok(())
}

impl Args {
    fn inquest(&self) -> Result<PathBuf> {
        let beside = || Ok(env::current_exe()?.with_file_name("inquest"));
        Ok(self.inquest.as_ref().map_or_else(beside, std::path::absolute)?)
    }
}

/// Each thread stays on a core of its own, with all that it starts.
fn for_each<T: Send>(
    cases: &[Case],
    jobs: usize,
    measure: impl Fn(&Case) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let waiting = Mutex::new(cases.iter());
    let next = || waiting.lock().ok()?.next();
    let cores = crate::generators::allowed_cores();
    let work = |job: usize| -> Result<Vec<T>> {
        crate::generators::stay_on_core(*cores.get(job).context("there are more jobs than cores")?)?;
        std::iter::from_fn(next).map(|case| measure(case).with_context(|| case.id.clone())).collect()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs).map(|job| scope.spawn(move || work(job))).collect();
        let results =
            threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(results.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
