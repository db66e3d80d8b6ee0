//! The command line of the `faults` benchmark.

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_enum)]
    pub(super) bus: Bus,
    #[arg(long, default_value_t = 1)]
    pub(super) seed: u64,
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1000..=1_000_000))]
    pub(super) reports: u64,
    /// How many times to inject each fault
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=20))]
    pub(super) rounds: u8,
    /// The number of replicas of each service, with NATS
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=8))]
    pub(super) replicas: u16,
    /// The binary to test [default: the one beside this program]
    #[arg(long)]
    pub(super) inquest: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Bus {
    /// `inquest up`
    Embedded,
    /// The five services, with a cluster of three NATS servers
    Nats,
}
