//! Fault localization on spectra with known faults, and its speed.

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
    /// Replays TALK, and compares each run with `reference.csv`
    Reference(Data),
    /// The inspections of each method: for one fault, for two, and for a user who errs once
    Cost(Data),
    /// Fits the default method's weights, and measures them on each program when it is left out
    Fit(Data),
    /// Times whole processes on the largest matrices, beside FLITSR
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
    /// Times the first list and each round on 10,000 tests of 500,000 lines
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
