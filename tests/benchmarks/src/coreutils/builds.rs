//! The layout of the directory that `prepare` creates.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::tools;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Build {
    /// inquest-cc
    Inquest,
    /// gcc with gcov, always at -O0
    Gcov,
    /// AFL++
    Afl,
    /// AFL++ with CmpLog
    Cmplog,
    /// The clang that inquest-cc uses, with no instrumentation
    Plain,
}

impl Build {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Inquest => "inquest",
            Self::Gcov => "gcov",
            Self::Afl => "afl",
            Self::Cmplog => "cmplog",
            Self::Plain => "plain",
        }
    }
}

pub(crate) struct Builds {
    pub(super) directory: PathBuf,
}

impl Builds {
    pub(crate) fn open(directory: &Path) -> anyhow::Result<Self> {
        let real =
            directory.canonicalize().with_context(|| format!("cannot find {}", directory.display()))?;
        Ok(Self { directory: real })
    }

    pub(crate) fn binary(&self, build: Build, program: &str) -> anyhow::Result<PathBuf> {
        let path = self.tree(build).join("src").join(program);
        ensure!(path.is_file(), "{} is missing: run `coreutils prepare`", path.display());
        Ok(path)
    }

    /// Returns the path of the copy of inquest-cc that linked the Inquest build.
    pub(crate) fn inquest_cc(&self) -> PathBuf {
        self.directory.join("bin/inquest-cc")
    }

    /// Returns the clang that inquest-cc uses.
    pub(crate) fn clang(&self) -> anyhow::Result<String> {
        let mut command = tools::command(&self.inquest_cc().to_string_lossy(), &self.directory);
        let toolchain = tools::output(command.arg("--inquest-toolchain"))?;
        let clang = toolchain.lines().find_map(|line| line.strip_prefix("clang="));
        Ok(clang.context("inquest-cc does not name its clang")?.to_owned())
    }

    /// Returns the optimisation level of two builds whose speed is compared. Fails if their levels differ.
    pub(crate) fn common_optimisation(&self, builds: [Build; 2]) -> anyhow::Result<String> {
        let [first, second] = builds.map(|build| {
            let missing = || format!("{} is missing: run `coreutils prepare`", self.tree(build).display());
            self.optimisation(build).with_context(missing)
        });
        let (first, second, [one, other]) = (first?, second?, builds.map(Build::name));
        ensure!(first == second, "the {one} build has {first} and the {other} build {second}: rebuild one");
        Ok(first)
    }

    /// Returns the build's `-O` option, or `None` if the build has not been started.
    pub(super) fn optimisation(&self, build: Build) -> Option<String> {
        Some(fs::read_to_string(self.optimisation_file(build)).ok()?.trim().to_owned())
    }

    pub(super) fn optimisation_file(&self, build: Build) -> PathBuf {
        self.tree(build).join(".optimisation")
    }

    pub(super) fn tree(&self, build: Build) -> PathBuf {
        self.directory.join(build.name())
    }

    /// Returns the directory to which the gcov build writes its counts. The path is compiled in, because `env -i` would
    /// drop an environment variable.
    pub(super) fn replay_directory(&self) -> PathBuf {
        self.directory.join("replay")
    }
}
