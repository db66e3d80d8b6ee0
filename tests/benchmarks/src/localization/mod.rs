//! Measures the accuracy of fault localization on spectra with known faults, and its speed.

mod cost;
mod faults;
mod fit;
mod reference;
mod speed;

use std::path::PathBuf;

use anyhow::Result;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    measure: Measure,
}

#[derive(clap::Subcommand)]
enum Measure {
    /// Replay TALK, and compare each run with `reference.csv`
    Reference(Data),
    /// Count each method's inspections: for one fault, for two faults, and for a user who makes one mistake
    Cost(Data),
    /// Fit the default method's weights, and cross-validate them by leaving out one program at a time
    Fit(Data),
    /// Compare the run time with FLITSR's on the largest matrices
    Flitsr {
        #[command(flatten)]
        data: Data,
        /// FLITSR's executable, from `pip install flitsr==3.0.0`
        #[arg(long, default_value = "flitsr")]
        flitsr: PathBuf,
        /// How many matrices
        #[arg(long, default_value_t = 3)]
        count: usize,
    },
    /// Time the first ranking and each round on 10,000 tests of 500,000 lines
    Large,
}

#[derive(clap::Args)]
struct Data {
    /// A directory with `reference.csv`, and SET/PROGRAM-FAULT/ directories of `matrix.gz`, `spectra.gz` and `faults`
    directory: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    match &args.measure {
        Measure::Reference(data) => reference::run(&data.directory),
        Measure::Cost(data) => cost::run(&faults::load(&data.directory)?),
        Measure::Fit(data) => fit::run(&faults::load(&data.directory)?),
        Measure::Flitsr { data, flitsr, count } => {
            speed::compare_with_flitsr(faults::load(&data.directory)?, flitsr, *count)
        }
        Measure::Large => speed::large(),
    }
}
