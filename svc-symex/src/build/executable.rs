//! The result of an instrumented build.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use inquest_proto::v1::Driver;
use inquest_runtimes::Host;
use inquest_symex_engine::{Examples, Input, Options, Outcome};
use tempfile::TempDir;

use super::driver::Drivers;
use crate::Failure;

/// An instrumented executable in a temporary directory. Dropping it deletes the directory.
pub struct Executable {
    _directory: TempDir,
    path: PathBuf,
    binary: String,
    readable: Vec<PathBuf>,
    drivers: Option<Drivers>,
}

impl Executable {
    /// Writes the executable under its original file name, since some programs depend on their name.
    pub(super) fn new(binary: &str, content: &[u8], host: &Host) -> Result<Self, Failure> {
        let mut builder = tempfile::Builder::new();
        let directory =
            builder.prefix("inquest-binary-").permissions(Permissions::from_mode(0o700)).tempdir();
        let directory = directory.map_err(Failure::io("create a directory in", std::env::temp_dir()))?;
        let path = directory.path().join(Path::new(binary).file_name().unwrap_or("program".as_ref()));
        fs::write(&path, content)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
            .map_err(Failure::io("write", &path))?;
        Ok(Self {
            _directory: directory,
            path,
            binary: binary.to_owned(),
            readable: host.readable(),
            drivers: None,
        })
    }

    pub(super) fn with_drivers(self, drivers: Option<Drivers>) -> Self {
        Self { drivers, ..self }
    }

    pub(crate) fn has_drivers(&self) -> bool {
        self.drivers.is_some()
    }

    /// If the executable was built from a library's tests, restricts the search to running those tests.
    pub fn add_drivers_to(&self, options: &mut Options) {
        if let Some(drivers) = &self.drivers {
            let documents = options.examples.documents.clone();
            options.examples =
                Examples { commands: drivers.commands(), documents, options: Vec::new() }.into();
            options.invents_invocations = false;
        }
    }

    /// If the executable was built from a library's tests, returns a standalone program for the test that an input
    /// runs.
    pub fn driver_for(&self, input: &Input, outcome: &Outcome) -> Option<Driver> {
        self.drivers.as_ref()?.driver_for(input, outcome.failure().map_or(&[], |crash| &crash.frames))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path at which the build created the executable, relative to the repository's root.
    pub fn binary(&self) -> &str {
        &self.binary
    }

    /// The paths that its runs may read, besides the system's directories.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }
}
