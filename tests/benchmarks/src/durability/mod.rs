//! Harms a server's disk, and compares what it then holds with what it had acknowledged.

mod bit_flips;
mod ledger;
mod power_cuts;

use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum)]
    fault: Fault,
    /// How often it happens
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The program to test [default: the one beside this]
    #[arg(long)]
    inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fault {
    /// Everything that was not synced is lost, while the server is busy. This needs root
    PowerCuts,
    /// One bit of the data directory changes, while the server is down
    BitFlips,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let inquest = args.inquest.clone().unwrap_or(std::env::current_exe()?.with_file_name("inquest"));
    let random = Rng::with_seed(args.seed);
    match args.fault {
        Fault::PowerCuts => power_cuts::run(&inquest, args.count, random),
        Fault::BitFlips => {
            tokio::runtime::Runtime::new()?.block_on(bit_flips::run(&inquest, args.count, random))
        }
    }
}
