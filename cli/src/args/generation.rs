//! The options of test generation, which `explore` and `jobs generate` share.

use std::time::Duration;

use clap::builder::PossibleValuesParser;
use inquest_symex_engine::{Limits, Techniques};

use super::values;

#[derive(clap::Args)]
pub(crate) struct EngineArgs {
    /// A run that takes longer than this counts as a hang
    #[arg(long, default_value = "1s", value_parser = values::long_duration, value_name = "TIME")]
    pub(crate) timeout: Duration,
    /// Turn off these parts of the engine, to measure their effect
    #[arg(long, value_name = "PART", value_delimiter = ',', value_parser = PossibleValuesParser::new(Techniques::NAMES))]
    pub(crate) disable: Vec<String>,
}

// The size limits of a generated input.
#[derive(clap::Args)]
#[group(id = "shape")]
pub(crate) struct ShapeArgs {
    /// The maximum number of generated arguments
    #[arg(long, default_value_t = Limits::default().args as u32, value_name = "N")]
    pub(crate) args: u32,
    /// The maximum size of each generated argument, in bytes
    #[arg(long, default_value_t = Limits::default().arg_bytes as u32, value_name = "N")]
    pub(crate) arg_bytes: u32,
    /// The maximum size of standard input, in bytes
    #[arg(long, default_value_t = Limits::default().stdin_bytes as u32, value_name = "N")]
    pub(crate) stdin_bytes: u32,
    /// The maximum size of a generated file named `A` in the working directory, in bytes. With 0 there is no file
    #[arg(long, default_value_t = Limits::default().file_bytes as u32, value_name = "N")]
    pub(crate) file_bytes: u32,
}
