//! Damages a server's disk, and compares the server's data with what it had acknowledged.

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
    /// How many times to inject the fault
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The binary to test [default: the one beside this program]
    #[arg(long)]
    inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fault {
    /// Lose all data that was not synced, while the server is busy. This needs root
    PowerCuts,
    /// Flip one bit of the data directory, while the server is stopped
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
