//! Builds a source snapshot in the sandbox: for a user's test, or with the instrumenting compiler.

mod cache;
mod driver;
mod executable;
mod metadata_hash;
mod selection;
mod steps;
mod toolchain;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use inquest_manifest::BuildSystem;
use inquest_proto::v1::{Driver, Manifest, Sanitizer, TestCommand, Trace};
use inquest_runtimes::{Artifact, CompilerCache, Host, Request, Workspace, native, prepare};
use sha2::{Digest, Sha256};

use crate::Failure;
use cache::Cache;
use driver::Drivers;
pub use executable::Executable;
use selection::{Library, Selector};
use steps::Steps;
use toolchain::Toolchain;

/// The subdirectory of the cache for compiler caches.
const COMPILER_CACHES: &str = "compilers";

/// Describes how to build a snapshot with the instrumenting compiler.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    /// The manifest. If it is empty, the build is discovered and the report selects the executable.
    pub manifest: &'a Manifest,
    pub sanitizer: Sanitizer,
    pub report: Option<&'a Trace>,
    pub caller: Caller<'a>,
}

/// Which program calls the code of the report's frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller<'a> {
    /// A program that the repository's build creates.
    Own,
    /// Like `Own`, but for a report of a library, the program is built from the library's tests.
    OwnOrLifted,
    Given(&'a Driver),
}

impl<'a> Caller<'a> {
    pub fn of(driver: Option<&'a Driver>) -> Self {
        driver.map_or(Self::Own, Self::Given)
    }
}

/// Builds snapshots in the sandbox, and caches the results.
#[derive(Clone, Default)]
pub struct Builder {
    cache: Option<Cache>,
    wrapper: Option<PathBuf>,
    /// Whether `wrapper` is another tool's compiler, whose executables are not instrumented for Inquest.
    is_other_compiler: bool,
    host: Host,
    project: String,
}

impl Builder {
    /// Creates a builder that stores executables and compiler caches in `cache_directory`, which must exist. The
    /// default builder caches nothing. For `wrapper`, see [`Config`](crate::Config).
    pub fn new(cache_directory: impl Into<PathBuf>, wrapper: Option<PathBuf>) -> Self {
        Self { cache: Some(Cache(cache_directory.into())), wrapper, ..Self::default() }
    }

    /// Creates a builder that uses another tool's compiler, for benchmarks. It caches nothing, and the manifest must
    /// name the executable if the repository has one.
    pub fn with_other_compiler(compiler: PathBuf) -> Self {
        Self { wrapper: Some(compiler), is_other_compiler: true, ..Self::default() }
    }

    /// Takes toolchains and dependencies from this host as well as from the system.
    #[must_use]
    pub fn on(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// Separates this builder's caches from other projects, since a build can write anything into its cache.
    #[must_use]
    pub fn for_project(self, project: impl Into<String>) -> Self {
        Self { project: project.into(), ..self }
    }

    /// Builds a `.tar.gz` for a user's test. Settings that neither the test nor the manifest specifies are discovered
    /// from the commit's files. The report selects the language and whether to use AddressSanitizer.
    pub fn for_test(
        &self,
        snapshot: &[u8],
        manifest: Option<&Manifest>,
        test: &TestCommand,
        report: Option<&Trace>,
        cancel: &AtomicBool,
    ) -> Result<Artifact, Failure> {
        let default = Manifest::default();
        let request = Request { manifest: manifest.unwrap_or(&default), test, report, cancel };
        Ok(prepare(self.workspace(snapshot)?, request)?)
    }

    /// Builds a `.tar.gz` with the instrumenting compiler and without optimisation, so that every line has code
    /// of its own.
    pub fn build(&self, snapshot: &[u8], recipe: Recipe, cancel: &AtomicBool) -> Result<Executable, Failure> {
        let Recipe { manifest, sanitizer, report, caller } = recipe;
        let toolchain = match &self.wrapper {
            Some(compiler) if self.is_other_compiler => Toolchain::other(compiler),
            wrapper => Toolchain::find(wrapper.as_deref())?,
        };
        let is_given = !manifest.build.trim().is_empty() && !BuildSystem::is_default_build(&manifest.build);
        let report = report.filter(|_| !is_given || manifest.binary.is_empty());
        let mut workspace = self.workspace(snapshot)?;
        let selector = Selector::new(&workspace.source, manifest, report, !self.is_other_compiler);
        let may_lift = selector.library.as_ref().zip(report).filter(|_| caller == Caller::OwnOrLifted);
        let key = self.key(snapshot, Recipe { report, ..recipe }, &toolchain);
        let cached = self.cache.as_ref().zip(key).filter(|_| may_lift.is_none());
        if let Some((binary, content)) = cached.as_ref().and_then(|(cache, key)| cache.fetch(key)) {
            return Executable::new(&binary, &content, &self.host);
        }

        native::set_up_build_tools(&mut workspace)?;
        toolchain.set_up(&mut workspace, sanitizer)?;
        workspace.set_all(&manifest.env);
        let mut steps = Steps { workspace, manifest, report, is_given, cancel };
        let (mut drivers, no_library) = (None, Library::default());
        let (binary, path) = match (caller, may_lift) {
            (Caller::Given(driver), _) => {
                let library = selector.library.as_ref().unwrap_or(&no_library);
                steps.build_driver(&mut Drivers::given(driver), &selector, library, true)?
            }
            (_, Some((library, report))) => {
                let (program, lifted) = steps.build_caller(&selector, library, report)?;
                drivers = lifted;
                program
            }
            _ => steps.build_program(&selector)?,
        };
        let content = fs::read(&path).map_err(Failure::io("read", &path))?;
        if let Some(Err(error)) = cached.map(|(cache, key)| cache.store(&key, &binary, &content)) {
            tracing::warn!(%error, "a build is not cached");
        }
        Ok(Executable::new(&binary, &content, &self.host)?.with_drivers(drivers))
    }

    /// Makes `inquest-cc` available to a build for bitcode of this LLVM version.
    pub(crate) fn set_up_for_bitcode(&self, workspace: &mut Workspace, llvm: u32) -> Result<(), Failure> {
        Toolchain::find_for(self.wrapper.as_deref(), llvm)?.expose_program(workspace)
    }

    /// Wraps an executable that was built elsewhere.
    pub(crate) fn use_prebuilt(&self, content: &[u8], manifest: &Manifest) -> Result<Executable, Failure> {
        Executable::new(&manifest.binary, content, &self.host)
    }

    pub(crate) fn workspace(&self, snapshot: &[u8]) -> Result<Workspace, Failure> {
        let cache =
            self.cache.as_ref().map(|it| CompilerCache::new(it.0.join(COMPILER_CACHES), &self.owner()));
        Ok(Workspace::new(snapshot, &self.host, cache.as_ref())?)
    }

    /// Waits for the project's running builds, then deletes everything that its builds have cached.
    pub(crate) fn clear_caches(&self) -> std::io::Result<()> {
        let Some(cache) = &self.cache else { return Ok(()) };
        CompilerCache::new(cache.0.join(COMPILER_CACHES), &self.owner()).clear()?;
        cache.remove_of(&self.owner_digest())
    }

    fn owner_digest(&self) -> String {
        hex::encode(&Sha256::digest(self.owner())[..8])
    }

    /// Identifies whose code may have written to the caches: the developer's clone, or the server's project.
    fn owner(&self) -> String {
        let clone = self.host.clone_root();
        clone.map_or_else(|| self.project.clone(), |clone| clone.display().to_string())
    }

    /// Computes the cache key from all inputs of a build. Returns `None` if a change to an input could go unnoticed.
    fn key(&self, snapshot: &[u8], recipe: Recipe, toolchain: &Toolchain) -> Option<String> {
        let Recipe { manifest, sanitizer, report, caller } = recipe;
        let driver = if let Caller::Given(driver) = caller { Some(driver) } else { None };
        let Manifest { program, build, binary, workdir, env, .. } = manifest;
        let frames =
            report.iter().flat_map(|report| &report.frames).map(|frame| (&frame.function, &frame.file));
        let report = (report.map(|report| &report.kind), frames.collect::<Vec<_>>());
        let program = binary.is_empty().then_some(program);
        let mut digest = Sha256::new().chain_update(Sha256::digest(snapshot));
        digest.update(format!(
            "{:?}",
            (self.owner(), program, build, binary, workdir, env, sanitizer, report, driver)
        ));
        metadata_hash::add_files(&mut digest, toolchain.files());
        metadata_hash::add_installed_libraries(&mut digest)?;
        metadata_hash::add_trees(&mut digest, &self.host.read_only)?;
        Some(format!("{}-{}", self.owner_digest(), hex::encode(digest.finalize())))
    }
}

/// Finds the clang that `inquest-cc` uses.
pub fn find_compiler() -> Result<PathBuf, Failure> {
    find_compiler_for(0)
}

/// Finds a clang for `inquest-cc` that can read bitcode of this LLVM version.
pub fn find_compiler_for(llvm: u32) -> Result<PathBuf, Failure> {
    Toolchain::find_for(None, llvm).map(Toolchain::clang)
}
