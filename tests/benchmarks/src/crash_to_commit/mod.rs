//! Measures how often Inquest finds the faulty line and the culprit from a crash report, for faults that are seeded in
//! real C libraries.

mod c_text;
mod case;
mod coverage;
mod history;
mod mutate;
mod pool;
mod prepare;
mod rewrite;
mod run;
mod score;
mod screen;
mod subject;
mod tools;

use std::path::Path;

use anyhow::Context;
use subject::Subject;
pub(crate) use tools::Build;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    phase: Phase,
}

#[derive(clap::Subcommand)]
enum Phase {
    /// Seed the faults, and create a history and a crash report for each
    Prepare(prepare::Args),
    /// Investigate the prepared cases and score the answers
    Run(run::Args),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    match args.phase {
        Phase::Prepare(args) => prepare::prepare(&args),
        Phase::Run(args) => run::run(&args),
    }
}

/// Copies one subject from the directory of unpacked packages, and adds its driver and Makefile.
pub(crate) fn copy_subject(sources: &Path, package: &str) -> anyhow::Result<Build> {
    let subject = Subject::load_all(sources, package)?.pop().context("there is no such subject")?;
    Build::new(&subject, subject.files.iter().map(|file| file.lines.join("\n") + "\n"))
}
