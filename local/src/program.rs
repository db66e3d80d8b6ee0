//! The program that `replay`, `export` and `jobs` run tests on: an existing executable, or a revision to build.

use std::{collections::BTreeMap, path::PathBuf, sync::atomic::AtomicBool, time::Duration};

use anyhow::{Context, Result, anyhow};
use inquest_client::Progress;
use inquest_commitsearch::{MAX_MANIFEST_BYTES, MAX_SNAPSHOT_BYTES, Repository, manifest_at};
use inquest_proto::v1::{Manifest, Sanitizer};
use inquest_server::SandboxAccess;
use inquest_symex::{Caller, Executable, PlainExecutor, Recipe};
use inquest_symex_engine::{Input, directory::Stored};

use crate::{cache, files, inputs};

pub enum Program {
    Binary(PathBuf),
    Revision(Revision),
}

/// A revision of a repository, and how to build it.
pub struct Revision {
    pub repository: PathBuf,
    pub revision: String,
    /// A manifest file to use instead of the revision's own manifest.
    pub manifest: Option<PathBuf>,
    pub sanitizer: Sanitizer,
}

/// How to run tests on this machine.
pub struct RunSettings {
    pub program: Program,
    pub access: SandboxAccess,
    /// The arguments for a test that is a plain file. If there are none, the manifest's fixed arguments are used.
    pub fixed_args: Vec<Vec<u8>>,
    /// A run that takes longer counts as a hang.
    pub timeout: Duration,
}

/// An executable that is ready to run tests.
pub(crate) struct PreparedProgram {
    pub(crate) path: PathBuf,
    pub(crate) readable: Vec<PathBuf>,
    /// The arguments for a test that is a plain file. A stored test already contains all of its arguments.
    fixed_args: Vec<Vec<u8>>,
    /// The manifest's environment variables, for instrumented runs.
    pub(crate) env: BTreeMap<String, String>,
    /// Keeps a built executable from being deleted.
    _built: Option<Executable>,
}

impl PreparedProgram {
    pub(crate) fn input_of(&self, stored: &Stored) -> Input {
        stored.whole_input(&self.fixed_args)
    }

    pub(crate) fn plain_executor<'a>(
        &'a self,
        timeout: Duration,
        cancel: &'a AtomicBool,
    ) -> PlainExecutor<'a> {
        PlainExecutor { path: &self.path, readable: &self.readable, timeout, cancel }
    }
}

impl Revision {
    /// Returns the revision's files as a `.tar.gz`, and its manifest.
    pub(crate) fn snapshot(&self) -> Result<(Vec<u8>, Manifest)> {
        let given =
            self.manifest.as_deref().map(|path| files::read_text(path, MAX_MANIFEST_BYTES)).transpose()?;
        let repository = Repository::open(&self.repository)
            .context("there is no program to run; give --binary FILE or --repo DIR")?;
        let commit = repository.resolve(&self.revision)?;
        let manifest = manifest_at(&repository, commit, given.as_deref())?.unwrap_or_default();
        Ok((repository.snapshot(commit, MAX_SNAPSHOT_BYTES)?.tar_gz, manifest))
    }
}

impl RunSettings {
    /// Returns the executable, and first builds it if the program is a revision. If the manifest names no executable,
    /// the frames of a test's recorded crash identify it.
    pub(crate) fn prepare(
        &self,
        tests: &[Stored],
        cancel: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<PreparedProgram> {
        let (mut fixed_args, readable) = (self.fixed_args.clone(), self.access.readable_directories()?);
        let revision = match &self.program {
            Program::Revision(revision) => revision,
            Program::Binary(path) => {
                return Ok(PreparedProgram {
                    path: path.clone(),
                    readable,
                    fixed_args,
                    env: Default::default(),
                    _built: None,
                });
            }
        };
        progress.activity(&format!("building {}", revision.revision));
        let (snapshot, manifest) = revision.snapshot()?;
        let crash = tests.iter().find_map(|test| test.crash.as_ref()).map(Into::into);
        let driver = inputs::driver_of(tests)?;
        let caller = Caller::of(driver.as_ref());
        let recipe =
            Recipe { manifest: &manifest, sanitizer: revision.sanitizer, report: crash.as_ref(), caller };
        let built = cache::builder(&self.access, &revision.repository, progress)?
            .build(&snapshot, recipe, cancel)
            .map_err(|failure| anyhow!("{}", format!("{failure}\n{}", failure.log()).trim_end()))?;
        if fixed_args.is_empty() {
            fixed_args.extend(
                manifest.input.into_iter().flat_map(|shape| shape.fixed_args).map(String::into_bytes),
            );
        }
        Ok(PreparedProgram {
            path: built.path().to_owned(),
            readable,
            fixed_args,
            env: manifest.env,
            _built: Some(built),
        })
    }
}
