//! The arguments that name files of spectra.

use std::path::{Path, PathBuf};

use anyhow::Result;
use inquest_client::UsageError;
use inquest_localize_engine::{Checkout, LoadedSpectra, ReadError, Spectra, read_spectra};

use crate::{args::SourceArgs, output::note};

#[derive(clap::Args)]
pub(crate) struct Inputs {
    /// The spectra, in one of three forms: a matrix file and a spectra file; a GZoltar directory; or files and
    /// directories with each test's coverage (LCOV, coverage.py, Cobertura, Clover, JaCoCo or Go) and the tests'
    /// results (JUnit XML)
    #[arg(required = true, value_name = "INPUT")]
    pub(super) inputs: Vec<PathBuf>,
    /// The name of a failing test, for coverage that comes without results. May be repeated
    #[arg(long, value_name = "TEST")]
    failing: Vec<String>,
    #[command(flatten)]
    pub(super) source: SourceArgs,
}

impl Inputs {
    /// Names a directory of coverage and results, whose source files are under the current directory.
    pub(crate) fn of_directory(directory: &Path) -> Self {
        Self {
            inputs: vec![directory.to_owned()],
            failing: Vec::new(),
            source: SourceArgs { source: ".".into() },
        }
    }

    /// Reads the spectra, and adds each element's source text if its file is found.
    pub(crate) fn read(&self) -> Result<Spectra> {
        let checkout: Checkout = self.source.checkout()?;
        let LoadedSpectra { mut spectra, warnings } =
            read_spectra(&self.inputs, &self.failing).map_err(|error| match error {
                ReadError::WrongInputs { .. } => anyhow::Error::from(UsageError(error.to_string())),
                error => error.into(),
            })?;
        warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
        checkout.describe(&mut spectra);
        Ok(spectra)
    }
}
