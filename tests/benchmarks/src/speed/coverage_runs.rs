//! Compares the runs per second of Inquest's mutation loop and of AFL++ on each program.

use std::path::PathBuf;
use std::time::Duration;

use crate::coreutils::{Build, Builds, Set};
use crate::generators::{Shape, afl, inquest};
use crate::statistics::geometric_mean;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The directory that `coreutils prepare` created
    builds: PathBuf,
    /// Measure these programs instead of the default ten
    #[arg(long, value_delimiter = ',', value_name = "PROGRAMS")]
    only: Vec<String>,
    /// The time for each tool on each program
    #[arg(long, default_value = "5s", value_parser = humantime::parse_duration, value_name = "TIME")]
    budget: Duration,
    #[command(flatten)]
    shape: Shape,
    /// The binary to measure
    #[arg(long, default_value = "target/release/inquest", value_name = "BINARY")]
    inquest: PathBuf,
    /// Also disable these parts of Inquest's engine, such as `rewinding`
    #[arg(long, value_delimiter = ',', value_name = "PARTS")]
    disable: Vec<String>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (builds, inquest) = (Builds::open(&args.builds)?, inquest::find(&args.inquest)?);
    let programs = Set::Ten.programs(&args.only)?;
    let level = builds.common_optimisation([Build::Inquest, Build::Afl])?;
    println!("Runs a second at {level}\n{:<16}{:>9}{:>9}{:>8}", "program", "Inquest", "AFL++", "ratio");
    let parts = args.disable.iter().map(String::as_str).chain(["solving"]);
    let options: Vec<_> = parts.map(|part| format!("--disable={part}")).collect();
    let mut ratios = Vec::new();
    for program in programs {
        let out = args.builds.join("results/speed").join(program);
        let binary = builds.binary(Build::Inquest, program)?;
        let peer =
            afl::Target { binary: builds.binary(Build::Afl, program)?, cmplog: None, readable: Vec::new() };
        let ours =
            inquest::explore(&inquest, &binary, args.shape, args.budget, &options, &out)?.runs_per_second();
        let theirs = peer.fuzz(args.shape, args.budget, &out)?.runs_per_second();
        println!("{program:<16}{ours:>9.0}{theirs:>9.0}{:>8.2}", ours / theirs);
        ratios.push(ours / theirs);
    }
    println!("{:<34}{:>8.2}", "geometric mean", geometric_mean(ratios.into_iter()));
    Ok(())
}
