//! Reproduces real crashes of C and C++ projects from their traces alone, and compares Inquest with AFL++ and
//! `git blame`.

mod ablation;
mod args;
mod case;
mod chain;
mod peer;
mod subject;

use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};

pub(crate) use self::args::Args;
use self::case::Case;

pub(crate) fn run(args: &Args) -> Result<()> {
    let cases = case::read(args)?;
    if args.ablate.is_empty() {
        chain::print(&for_each(&cases, args.jobs, |case| chain::measure(case, args))?);
    } else {
        ablation::print(&for_each(&cases, args.jobs, |case| ablation::measure(case, args))?);
    }
    Ok(())
}

/// Measures all cases on `jobs` threads. Each thread is pinned to its own core, together with its child processes.
fn for_each<T: Send>(
    cases: &[Case],
    jobs: usize,
    measure: impl Fn(&Case) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let waiting = Mutex::new(cases.iter());
    let next = || waiting.lock().ok()?.next();
    let cores = crate::generators::allowed_cores();
    let work = |job: usize| -> Result<Vec<T>> {
        crate::generators::pin_to_core(*cores.get(job).context("there are more jobs than cores")?)?;
        std::iter::from_fn(next).map(|case| measure(case).with_context(|| case.id.clone())).collect()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..jobs).map(|job| scope.spawn(move || work(job))).collect();
        let results =
            threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(results.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
