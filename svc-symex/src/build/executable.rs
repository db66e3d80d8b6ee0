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

/// An instrumented executable in a directory of its own, which is removed when this is dropped.
pub struct Executable {
    _directory: TempDir,
    path: PathBuf,
    binary: String,
    readable: Vec<PathBuf>,
    drivers: Option<Drivers>,
}

impl Executable {
    /// The file keeps its name, since some programs act on it.
    pub(super) fn new(binary: &str, content: &[u8], host: &Host) -> Result<Self, Failure> {
        let mut builder = tempfile::Builder::new();
        let directory =
            builder.prefix("inquest-binary-").permissions(Permissions::from_mode(0o700)).tempdir();
        let directory = directory.map_err(Failure::io("make a directory in", std::env::temp_dir()))?;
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

    /// If it was made of a library's tests, those are the only ways to call it.
    pub fn add_drivers_to(&self, options: &mut Options) {
        if let Some(drivers) = &self.drivers {
            let documents = options.examples.documents.clone();
            options.examples =
                Examples { commands: drivers.commands(), documents, options: Vec::new() }.into();
            options.invents_invocations = false;
        }
    }

    /// If it was made of a library's tests: a program of its own for the test that an input runs.
    pub fn driver_for(&self, input: &Input, outcome: &Outcome) -> Option<Driver> {
        self.drivers.as_ref()?.driver_for(input, outcome.failure().map_or(&[], |crash| &crash.frames))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the build left it, relative to the repository's root.
    pub fn binary(&self) -> &str {
        &self.binary
    }

    /// What its runs may read besides the system's directories.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }
}
